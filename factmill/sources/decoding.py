"""Text in any usual encoding, as UTF-8."""

import codecs
import logging
from collections.abc import Iterator
from itertools import chain

from factmill.sources.payload import Pause

Chunks = Iterator[bytes | Pause]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNMARKED = {(False, True, False, True): "utf-16-le", (True, False, True, False): "utf-16-be"}
_WESTERN = "cp1252"
_CODE_PAGES = [_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949", "big5"]
_SAMPLE = 2**15

log = logging.getLogger(__name__)


def as_utf8(chunks: Chunks, name: str, encoding: str | None = None, *, guess: bool = True) -> Chunks:
    """With no byte-order mark. UTF-8 passes as it is, so that a damaged line is refused alone."""
    head = b""
    for chunk in chunks:
        if isinstance(chunk, Pause):
            yield chunk
        elif len(head := head + chunk) >= len(codecs.BOM_UTF32):
            break
    mark, marked = next(((mark, found) for mark, found in _MARKS if head.startswith(mark)), (b"", None))
    encoding = marked or encoding or _UNMARKED.get(tuple(byte == 0 for byte in head[:4]))  # type: ignore[arg-type]
    chunks = chain([head[len(mark) :]], chunks)
    yield from _guessing(chunks, name) if guess and not encoding else _recoded(chunks, encoding or "utf-8")


def _recoded(chunks: Chunks, encoding: str) -> Chunks:
    if encoding == "utf-8":
        yield from chunks
        return
    decode = codecs.getincrementaldecoder(encoding + "-le" if encoding in ("utf-16", "utf-32") else encoding)(
        "replace"
    ).decode
    for chunk in chunks:
        yield chunk if isinstance(chunk, Pause) else decode(chunk).encode(errors="replace")
    yield decode(b"", True).encode(errors="replace")


def _guessing(chunks: Chunks, name: str) -> Chunks:
    """ASCII is the same in all of them, so the choice waits for the first chunk that has more."""
    held = b""
    for chunk in chunks:
        if isinstance(chunk, Pause):
            yield chunk
            continue
        held += chunk
        text, used = codecs.utf_8_decode(held, "replace", False)
        if text.isascii():
            yield held[:used]
            held = held[used:]
            continue
        wide = len(text) - len(text.encode("ascii", "ignore"))
        is_utf8 = 2 * text.count("\ufffd") <= wide or held.count("\ufffd".encode()) > 0
        yield from _recoded(chain([held], chunks), "utf-8" if is_utf8 else _code_page(held, name))
        return
    yield held


def _code_page(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    words = b" ".join(word for word in data.replace(b",", b" ").replace(b";", b" ").split() if not word.isascii())
    matches = from_bytes(words[:_SAMPLE], cp_isolation=_CODE_PAGES, preemptive_behaviour=False)
    best = matches.best()
    western = next((match for match in matches if _WESTERN in match.could_be_from_charset), None)
    # A few accents fit many code pages equally well, and the Western one is by far the most used.
    is_latin = 2 * len(words.replace(b" ", b"").decode("ascii", "ignore")) >= len(words.replace(b" ", b""))
    is_western = best is None or (is_latin and (best.encoding != "cp1250" or (western and western.chaos <= best.chaos)))
    encoding = _WESTERN if best is None or is_western else best.encoding
    log.warning("%r is not UTF-8, and was read as %s. If that is wrong, give --encoding.", name, encoding)
    return encoding
