"""How the catalog stores a fact's record and passages: together, compressed, in parts of bounded size.

Each part has some of the passages, and the slice of the fact's own text that they roughly come from. The passages thus
compress to little more than offsets into that slice. The first part also has the rest of the record.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from factmill.streams.embedded.blocks import compress, decompress
from factmill.text.passages import Passage

PASSAGES_PER_PART = 8
_MAX_SLICE_BYTES = 16 * 2**10

_pack = msgspec.msgpack.Encoder().encode
_read_text = msgspec.msgpack.Decoder(tuple[str, str]).decode
_read_json = msgspec.json.Decoder().decode


class _Part(msgspec.Struct, array_like=True, gc=False):
    text_slice: bytes
    passages: Sequence[Passage]
    headline: str = ""
    head: bytes = b""
    """The record's JSON, without `content` and `body`."""


class _HeadOfPart(msgspec.Struct, array_like=True, gc=False):
    """A part, with only its head decoded."""

    text_slice: msgspec.Raw
    passages: msgspec.Raw
    headline: str
    head: bytes


_read_part = msgspec.msgpack.Decoder(_Part).decode
_read_head = msgspec.msgpack.Decoder(_HeadOfPart).decode


def packed_text(content: str, body: str) -> bytes:
    return _pack((content, body))


def parts_of(text: bytes, passages: Sequence[Passage], headline: str, head: bytes) -> list[memoryview]:
    """Return a fact's parts. `text` is from `packed_text`."""
    count = max(math.ceil(len(passages) / PASSAGES_PER_PART), math.ceil(len(text) / _MAX_SLICE_BYTES))
    size = math.ceil(len(text) / count)
    parts = []
    for number in range(count):
        first = number * PASSAGES_PER_PART
        parts.append(_Part(text[number * size : (number + 1) * size], passages[first : first + PASSAGES_PER_PART]))
    parts[0].headline = headline
    parts[0].head = head
    return [compress(_pack(part)) for part in parts]


def with_head(first_part: bytes, head: bytes) -> memoryview:
    part = _read_head(decompress(first_part))
    part.head = head
    return compress(_pack(part))


def head_in(first_part: bytes) -> tuple[str, dict[str, Any]]:
    """Return a fact's headline, and its record without `content` and `body`."""
    part = _read_head(decompress(first_part))
    return part.headline, _read_json(part.head)


def passages_in(part: bytes) -> Sequence[Passage]:
    return _read_part(decompress(part)).passages


def text_in(parts: Iterable[bytes]) -> tuple[str, str]:
    """Return a fact's content and body, from all its parts in order."""
    return _read_text(b"".join(_read_part(decompress(part)).text_slice for part in parts))
