"""A stored result, and the key that it is stored under."""

import hashlib
import socket
from pathlib import Path
from typing import Any

import msgspec
from pydantic import BaseModel

from factmill.cache.footprints import Footprint
from factmill.settings import Settings
from factmill.streams.engine import Bookmark, Positions

FORMAT = 6
"""Raise this when the same question would get another result, or leave another footprint.

It is part of every key, of the disk tier's file name, of the prefix in Redis and of each watch's state.
"""

BEYOND_ALL_POSITIONS = 2**62
"""No entry's positions add up to this much."""

_SHAPING_NOTHING = {"config", "data", "scope", "broker", "kafka", "server", "index", "redis", "cache", "watch"}
"""Any other setting is taken to shape results, so that a new one cannot be forgotten."""


class CacheEntry(msgspec.Struct, array_like=True):
    """A result as JSON, with what is needed to check it."""

    positions: Positions
    """The result reflects every record before these."""
    born: float
    """No tier keeps it for longer than its own time to live after this."""
    is_worth_disk: bool
    footprint: Footprint
    document: bytes
    bookmark: Bookmark | None = None
    """The history of the store that the positions belong to."""


pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(CacheEntry).decode


def unpack(stored: bytes | None) -> CacheEntry | None:
    """Decode a stored entry. One that is damaged is a miss."""
    try:
        return _unpack(stored) if stored else None
    except ValueError:
        return None


def _plain(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.__dict__
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be part of a key")


_encode = msgspec.msgpack.Encoder(enc_hook=_plain, order="deterministic").encode


def key_of(*parts: object) -> str | None:
    """Return a digest of the parts, or None if one is not plain data, such as a function of the caller's."""
    try:
        return hashlib.sha256(_encode(parts)).hexdigest()
    except (TypeError, ValueError, OverflowError):
        return None


def history_of(settings: Settings, instance: str) -> str:
    """Name the stream that positions refer to. A copy of an embedded folder goes its own way."""
    location = "" if settings.broker else f"{socket.gethostname()}:{settings.data.resolve()}"
    return hashlib.sha256(f"{instance} {location}".encode(errors="replace")).hexdigest()[:16]


def edition_of(settings: Settings, version: str) -> str:
    """Name the code and the settings, which shape every result. Secrets are masked in it."""
    shaping = settings.model_dump_json(exclude=_SHAPING_NOTHING).encode()
    synonyms = settings.search.synonyms.read_bytes() if settings.search.synonyms else b""
    return hashlib.sha256(f"{FORMAT} {version}".encode() + shaping + synonyms).hexdigest()


def files_in(folder: Path | None) -> list[tuple[str, bytes]]:
    """Return a digest of each template and workflow in the user's folder, since they are read anew when they change."""
    if not folder:
        return []
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".j2", ".yaml", ".yml"))
    return [(str(path), hashlib.sha256(path.read_bytes()).digest()) for path in paths if path.is_file()]
