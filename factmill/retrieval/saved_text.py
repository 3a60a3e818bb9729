"""Reading a small text file, however an editor saved it."""

import codecs
from pathlib import Path

from factmill.errors import UsageError


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Those that are not blank. What is neither UTF-8 nor marked as UTF-16 is taken as Windows-1252."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
