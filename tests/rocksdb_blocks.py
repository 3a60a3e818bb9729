"""Reads the compressed blocks of a RocksDB table file. RocksDB itself does not show the rows that were replaced."""

import re
from contextlib import suppress
from io import BytesIO

_MAGIC = (0x88E241B785F4CFF7).to_bytes(8, "little")
_SNAPPY = b"\x01"
# A block ends in its kind of compression, which is none or Snappy, and a checksum of four bytes.
_TRAILER = re.compile(rb"(?<=[\x00\x01]....)", re.DOTALL)
_LONGEST_SHORT_LITERAL = 60


def is_table_file(data):
    return data.endswith(_MAGIC)


def compressed_blocks(data):
    """Yield each Snappy block's bytes. Every place that could be a block's start is tried."""
    stream = BytesIO(data)
    for start in (0, *(match.start() for match in _TRAILER.finditer(data))):
        stream.seek(start)
        with suppress(ValueError, IndexError):
            block = _unsnappy(stream)
            if block and stream.read(1) == _SNAPPY:
                yield block


def _unsnappy(stream):
    size = _varint(stream)
    block = bytearray()
    while len(block) < size:
        tag = stream.read(1)[0]
        kind, length = tag & 3, (tag >> 2) + 1
        if kind == 0:
            if length > _LONGEST_SHORT_LITERAL:
                length = _number(stream, length - _LONGEST_SHORT_LITERAL) + 1
            block += stream.read(length)
        elif kind == 1:
            _repeat(block, distance=(tag >> 5) * 256 + _number(stream, 1), length=(tag >> 2 & 7) + 4)
        else:
            _repeat(block, distance=_number(stream, 2 if kind == 2 else 4), length=length)
    if len(block) != size:
        raise ValueError("not a block")
    return bytes(block)


def _repeat(block, distance, length):
    if not 0 < distance <= len(block):
        raise ValueError("not a block")
    for _ in range(length):
        block.append(block[-distance])


def _number(stream, size):
    return int.from_bytes(stream.read(size), "little")


def _varint(stream):
    value = 0
    for shift in range(0, 35, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("not a block")
