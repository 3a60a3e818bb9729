"""How every process that keeps a copy learns of an erasure, even one that is not running at the time.

A deleted row stays in its file until the space is used again. To shred a copy is to write it anew without such rows.

Once the stages have withdrawn the text, `erase` writes a notice to `flushes`. That topic is compacted, so each scope's
latest notice stays for good. A folder that has been shredded has a file that names the latest erasure it covers.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from factmill.processors.step import Outgoing

_KEY_END = b"/erased"
_SHREDDED = "shredded"


class _Notice(msgspec.Struct):
    erased_at: int
    """This is in epoch milliseconds, and later than that of any earlier notice."""


def erasure_notice(scope: str, erased_at: int) -> Outgoing:
    return scope.encode() + _KEY_END, msgspec.json.encode(_Notice(erased_at))


def erasures_in(flushes: Iterable[Outgoing]) -> dict[str, int]:
    """Return the time of each scope's last erasure among some records of `flushes`."""
    erasures = {}
    for key, value in flushes:
        if key and value and key.endswith(_KEY_END):
            # A record that is malformed must not stop every node and worker for good.
            with suppress(ValueError):
                scope = key.removesuffix(_KEY_END).decode()
                erasures[scope] = msgspec.json.decode(value, type=_Notice).erased_at
    return erasures


def is_shredded(folder: Path, erased_at: int) -> bool:
    """Tell whether a folder has been shredded since an erasure."""
    try:
        return int((folder / _SHREDDED).read_text()) >= erased_at
    except (FileNotFoundError, ValueError):
        return False


def note_shredded(folder: Path, erased_at: int) -> None:
    if not is_shredded(folder, erased_at):
        (folder / _SHREDDED).write_text(str(erased_at))
