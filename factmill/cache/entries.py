"""A stored result, and the key that it is stored under."""

import hashlib
import socket
from pathlib import Path
from typing import Any

import msgspec
from pydantic import BaseModel

from factmill.cache.footprints import Footprint
from factmill.settings import Settings
from factmill.streams.engine import Positions

FORMAT = 1
"""Part of every key, of the disk tier's file name and of the prefix in Redis."""

_SHAPING_NOTHING = {"config", "data", "scope", "broker", "kafka", "server", "index", "redis", "cache", "watch"}
"""Any other setting is taken to shape results, so that a new one cannot be forgotten."""


class CacheEntry(msgspec.Struct, array_like=True):
    positions: Positions
    """The result reflects every record before these."""
    born: float
    """No tier keeps it for longer than its own time to live after this."""
    is_worth_disk: bool
    footprint: Footprint
    document: bytes


pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(CacheEntry).decode


def unpack(stored: bytes | None) -> CacheEntry | None:
    """What is damaged is a miss."""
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
    """None if a part is not plain data, such as a function of the caller's."""
    try:
        return hashlib.sha256(_encode(parts)).hexdigest()
    except (TypeError, ValueError, OverflowError):
        return None


def history_of(settings: Settings, instance: str) -> str:
    """Names the stream that positions refer to. A copy of an embedded folder goes its own way."""
    place = "" if settings.broker else f"{socket.gethostname()}:{settings.data.resolve()}"
    return hashlib.sha256(f"{instance} {place}".encode(errors="replace")).hexdigest()[:16]


def edition_of(settings: Settings, version: str) -> str:
    """Names the code and the settings, which shape every result. Secrets are masked in it."""
    shaping = settings.model_dump_json(exclude=_SHAPING_NOTHING).encode()
    synonyms = path.read_bytes() if (path := settings.search.synonyms) else b""
    return hashlib.sha256(f"{FORMAT} {version}".encode() + shaping + synonyms).hexdigest()


def files_in(folder: Path | None) -> list[tuple[str, bytes]]:
    """A digest of each file, since users' templates and workflows are read anew when they change."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".j2", ".yaml", ".yml")) if folder else []
    return [(str(path), hashlib.sha256(path.read_bytes()).digest()) for path in paths if path.is_file()]
