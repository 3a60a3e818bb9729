"""Turns bytes into text, for every file that a user gives us.

A stream comes out as UTF-8. Bytes that do not decode stay invalid in it, so that a reader can refuse the record
that holds them and keep the others.
"""

import codecs
import json
import logging
import math
import re
from itertools import chain
from pathlib import Path
from typing import cast

from factmill.errors import UsageError
from factmill.sources.chunks import CHUNK, Chunks
from factmill.sources.payload import Pause

_UTF8 = "utf-8"
_WESTERN = "cp1252"
_BY_MARK = {"utf-8-sig": _UTF8, "utf-16": "utf_16", "utf-32": "utf_32"}
_UNMARKED_UTF16 = ("utf-16-le", "utf-16-be")
_CODE_PAGES = [_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949", "big5"]
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_HIGH_BYTES = bytes(range(0x80, 0x100))
_CONTEXT_BYTES = 64
# Python's own decoders for these names insist on a byte-order mark.
_LITTLE_ENDIAN = {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}

# This error handler leaves a character that `surrogateescape` writes as 0xFF, a byte that UTF-8 never has.
_KEEP_INVALID = "factmill.keep_invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", error.end))

log = logging.getLogger(__name__)


def decode_file(data: bytes, name: str | Path) -> str:
    """Return a whole file's text, with line feeds for its line endings.

    Raises UsageError, with `name` and the line, if some of the bytes do not decode.
    """
    chunks = as_utf8(iter([data]), str(name))
    utf8 = b"".join(chunk for chunk in chunks if isinstance(chunk, bytes))
    try:
        return text_of(utf8)
    except UnicodeDecodeError as error:
        raise UsageError(f"{name}:{line_of(error)}: this line cannot be read as text; save the file as UTF-8") from None


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Return the lines of a small text file that are not blank, with their numbers. Raises UsageError."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    lines = decode_file(data, path).split("\n")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def text_of(utf8: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, with line feeds for its line endings. `errors` is as for `bytes.decode`."""
    return utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode(errors=errors)


def line_of(error: UnicodeDecodeError) -> int:
    """Return the number of the line at which `text_of` failed."""
    return error.object.count(b"\n", 0, error.start) + 1


def as_utf8(chunks: Chunks, name: str, encoding: str | None = None, *, guess: bool = True) -> Chunks:
    """Yield a stream as UTF-8, with no byte-order mark.

    `encoding` is the user's choice, which only a byte-order mark overrules. Without `guess`, no code page is tried.
    """
    first = b""
    for chunk in chunks:
        if isinstance(chunk, Pause):
            yield chunk
            continue
        first += chunk
        if not encoding and first.isascii() and json.detect_encoding(first) not in _UNMARKED_UTF16:
            # ASCII reads the same in UTF-8 and in every code page, so the choice waits for a chunk that has more.
            yield first
            first = b""
        elif first[-1:].isascii() or len(first) > CHUNK:
            # A chunk that ends in any other byte may end inside a character, so it waits for the next one.
            break
    if not first:
        return
    chosen = _choose_encoding(first, encoding, guess)
    if not encoding and chosen in _CODE_PAGES:
        advice = "If that is wrong, save it as UTF-8 or ingest it with --encoding."
        log.warning("%r is not UTF-8, and was read as %s. %s", name, chosen, advice)
    recoded = _recode(chain([first], chunks), chosen)
    yield cast(bytes, next(recoded)).removeprefix(codecs.BOM_UTF8)
    yield from recoded


def _choose_encoding(chunk: bytes, named: str | None, guess: bool) -> str:
    unicode_form = json.detect_encoding(chunk)
    if unicode_form in _BY_MARK:
        return _BY_MARK[unicode_form]
    if named:
        return named
    if unicode_form in _UNMARKED_UTF16:
        return unicode_form
    if not guess or _is_mostly_utf8(chunk):
        return _UTF8

    # The library takes a while to load, and Unicode does not need it.
    from charset_normalizer import from_bytes

    # With no threshold, the library returns every code page that decodes, however odd the text looks.
    matches = from_bytes(_sample(chunk), threshold=math.inf, cp_isolation=_CODE_PAGES, preemptive_behaviour=False)
    # A few accents fit many code pages equally well, and the Western one is by far the most used.
    best = min(matches, key=lambda match: (match.chaos, _WESTERN not in match.could_be_from_charset), default=None)
    return best.encoding if best else _UTF8


def _sample(chunk: bytes) -> bytes:
    """Return the part of a chunk to judge by. The library always reads its start, and fails on half a character."""
    found = _NOT_ASCII.search(chunk)
    if not found:
        return chunk
    if len(chunk) > CHUNK:
        chunk = chunk.rstrip(_HIGH_BYTES)
    return chunk[max(0, found.start() - _CONTEXT_BYTES) :]


def _is_mostly_utf8(chunk: bytes) -> bool:
    """Tell whether a chunk is UTF-8, perhaps damaged. The library would let one bad line garble all the others."""
    decodable = len(chunk.decode(errors="ignore"))
    multibyte = decodable - len(chunk.decode("ascii", "ignore"))
    invalid = len(chunk.decode(errors="replace")) - decodable
    return multibyte >= invalid


def _recode(chunks: Chunks, encoding: str) -> Chunks:
    if encoding == _UTF8:
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(_LITTLE_ENDIAN.get(encoding, encoding))(_KEEP_INVALID)
    for chunk in chunks:
        if isinstance(chunk, Pause):
            yield chunk
        else:
            yield decoder.decode(chunk).encode(errors="surrogateescape")
    yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
