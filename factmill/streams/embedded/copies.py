"""Copies a SQLite file, even one that this process may not write.

SQLite has to create files beside a database in WAL mode in order to read it, unless they are there already. Its option
`immutable` avoids that by ignoring the log, which holds the latest commits. So such a database is read from a copy.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from factmill.errors import StorageError
from factmill.streams.embedded.database import connect

_LOG_SUFFIXES = ("-wal", "-journal")


def needs_a_copy(path: Path, error: sqlite3.Error) -> bool:
    """Tell whether SQLite failed only because it may not write the file or its folder."""
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    is_refusal = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
    return is_refusal and not is_writable and path.is_file()


def copy_database(source: Path, copy: Path) -> None:
    """Copy a database as of its last commit, into one file. Raises StorageError, OSError or SQLite's errors."""
    try:
        _vacuum_into(source, copy)
    except sqlite3.Error as error:
        if not needs_a_copy(source, error):
            raise
        with TemporaryDirectory(dir=copy.parent) as scratch:
            writable = Path(scratch) / source.name
            _copy_with_logs(source, writable)
            _vacuum_into(writable, copy)


def _vacuum_into(source: Path, copy: Path) -> None:
    # This is one read transaction, which holds up no writer. Unlike a copy of the pages, it omits deleted text.
    with closing(connect(source)) as db:
        db.execute("VACUUM INTO ?", (str(copy.absolute()),))


def _copy_with_logs(source: Path, copy: Path) -> None:
    before = _versions(source)
    for suffix in before:
        shutil.copyfile(f"{source}{suffix}", f"{copy}{suffix}")
    if _versions(source) != before:
        raise StorageError(f"{source} was written to while it was being read; try again")


def _versions(database: Path) -> dict[str, tuple[int, int]]:
    """Return the size and time of the database and of each log that it has, by the suffix of the file's name."""
    versions = {}
    for suffix in ("", *_LOG_SUFFIXES):
        file = Path(f"{database}{suffix}")
        if file.exists():
            status = file.stat()
            versions[suffix] = (status.st_size, status.st_mtime_ns)
    return versions
