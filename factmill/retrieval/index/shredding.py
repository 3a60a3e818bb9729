"""Removing what an erasure has left in an index's files. streams/erasures.py says how a node learns of one."""

import shutil
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from factmill.retrieval.index.catalog import graph_path
from factmill.retrieval.index.folder import WRITE_LOCK
from factmill.streams.erasures import is_shredded

_OPENING_SECONDS = 2


def clear_link_ends(db: sqlite3.Connection, scope: str) -> None:
    """Blank the ends of the links in a scope's journal, since an entity's name is taken from the text.

    Only results from before the erasure would be checked against these entries, and those are void.
    """
    db.execute("UPDATE journal SET key = '', other = NULL WHERE scope = ? AND kind LIKE 'link%'", (scope,))


def remove_graphs(db: sqlite3.Connection, folder: Path, scope: str) -> None:
    """Remove every saved graph but those of other scopes. A graph keeps the vectors that were removed from it."""
    others = db.execute("SELECT DISTINCT scope, model, dimensions FROM vectors WHERE scope != ?", (scope,))
    kept = {graph_path(folder, *names) for names in others}
    for file in folder.glob("graphs/*"):
        if file.with_suffix("") not in kept:
            file.unlink(missing_ok=True)


def remove_unshredded_indexes(data: Path, erased_at: int) -> list[Path]:
    """Remove the data folder's indexes that have not been shredded since an erasure. Returns those that are in use."""
    in_use = []
    for folder in sorted(data.glob("index/v*-*")):
        if is_shredded(folder, erased_at):
            continue
        if _is_being_opened(folder):
            in_use.append(folder)
            continue
        try:
            # Another process may remove the folder first.
            with suppress(FileNotFoundError), FileLock(folder / WRITE_LOCK, blocking=False):
                shutil.rmtree(folder)
        except Timeout:
            in_use.append(folder)
    return in_use


def _is_being_opened(folder: Path) -> bool:
    """A process opens an index a moment before it takes the write lock."""
    try:
        return time.time() - (folder / "used").stat().st_mtime < _OPENING_SECONDS
    except FileNotFoundError:
        return False
