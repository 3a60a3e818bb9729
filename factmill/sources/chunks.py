"""A file's or a pipe's bytes in chunks, unzipped if need be."""

import select
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase

from factmill.processors.dead_letters import InvalidInput
from factmill.sources.payload import Pause

CHUNK = 2**18
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP = 16 + zlib.MAX_WBITS
_PAUSE_SECONDS = 0.05
# Real data shrinks about tenfold, and the most repetitive logs a hundredfold. Deflate's limit is 1,032.
_BOMB_RATIO = 500
_BOMB_SIZE = 16 * 2**20


def read_chunks(stream: BufferedIOBase, on_read: Callable[[int], None]) -> Iterator[bytes | Pause]:
    """Gzip is known by its first bytes, not by a name. Raises InvalidInput where it is damaged."""
    head = stream.read(len(_GZIP_MAGIC))
    on_read(len(head))
    chunks = _raw_chunks(head, stream, on_read)
    return _unzip(chunks) if head == _GZIP_MAGIC else chunks


def _raw_chunks(head: bytes, stream: BufferedIOBase, on_read: Callable[[int], None]) -> Iterator[bytes | Pause]:
    yield head
    may_wait = not stream.seekable()
    while chunk := stream.read1(CHUNK):
        on_read(len(chunk))
        yield chunk
        if may_wait and not _has_more(stream):
            yield Pause()


def _has_more(stream: BufferedIOBase) -> bool:
    try:
        return bool(select.select([stream], [], [], _PAUSE_SECONDS)[0])
    except (OSError, ValueError):
        return True


def _unzip(chunks: Iterator[bytes | Pause]) -> Iterator[bytes | Pause]:
    member, packed, unpacked = zlib.decompressobj(_GZIP), 0, 0
    for chunk in chunks:
        if isinstance(chunk, Pause):
            yield chunk
            continue
        rest, is_full = chunk, False
        while rest or is_full:
            if member.eof:
                if not (rest := rest.lstrip(b"\x00")):
                    break
                member = zlib.decompressobj(_GZIP)
            try:
                unzipped = member.decompress(rest, CHUNK)
            except zlib.error as error:
                raise InvalidInput(
                    "unreadable", f"the gzip data is damaged, so the rest was not read: {error}"
                ) from None
            offered, rest = len(rest), member.unused_data if member.eof else member.unconsumed_tail
            packed, unpacked = packed + offered - len(rest), unpacked + len(unzipped)
            if unpacked > _BOMB_SIZE:
                if unpacked > _BOMB_RATIO * packed:
                    detail = f"the gzip data grows over {_BOMB_RATIO} times, so the rest was not read; unzip it first"
                    raise InvalidInput("too_large", detail + " if it is sound")
                packed = unpacked = 0
            is_full = len(unzipped) == CHUNK
            yield unzipped
    if not member.eof:
        raise InvalidInput("unreadable", "the gzip data ends early, so the rest of it is missing")
