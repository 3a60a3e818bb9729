"""The third tier, in SQLite, which the processes of one data folder share. Whatever goes wrong there is a miss."""

import hashlib
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from factmill.cache.entries import FORMAT, CacheEntry, pack, unpack
from factmill.retrieval.index.catalog import listed, total_of

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, key TEXT UNIQUE, total INTEGER, expires REAL, entry BLOB);
CREATE INDEX IF NOT EXISTS expiring ON entries (expires);
CREATE TABLE IF NOT EXISTS tags (
    tag INTEGER, id INTEGER REFERENCES entries ON DELETE CASCADE, PRIMARY KEY (tag, id)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tagged ON tags (id);
CREATE TABLE IF NOT EXISTS swept (tier TEXT PRIMARY KEY, seq INTEGER);
"""
_USED_BYTES = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DiskTier:
    """Stores entries, and also how far into the journal each lasting tier has been swept of withdrawn text."""

    name = "l3"

    def __init__(self, folder: Path, size: int) -> None:
        self.path = folder / f"cache-v{FORMAT}.db"
        self._size = size
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._reported = ""

    def get(self, key: str) -> CacheEntry | None:
        row = self._attempt(lambda db: db.execute("SELECT entry FROM entries WHERE key = ?", (key,)).fetchone())
        return unpack(row[0]) if row else None

    def put(self, key: str, entry: CacheEntry, ttl: float) -> None:
        """Store an entry for `ttl` seconds. When the file is full, the entries that would expire first go."""

        def insert(db: sqlite3.Connection) -> None:
            now = time.time()
            db.execute("DELETE FROM entries WHERE key = ? OR expires < ?", (key, now))
            row = (key, total_of(entry.positions), now + ttl, pack(entry))
            number = db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            tags = "INSERT OR IGNORE INTO tags SELECT value, ? FROM json_each(?)"
            db.execute(tags, (number, _hashed(entry.footprint.tags())))
            oldest = "DELETE FROM entries WHERE id = (SELECT id FROM entries ORDER BY expires LIMIT 1)"
            while db.execute(_USED_BYTES).fetchone()[0] > self._size:
                if not db.execute(oldest).rowcount:
                    break

        self._attempt(insert)

    def erase(self, tags: Collection[str], before: int) -> int | None:
        """Delete the entries with these tags whose positions add up to less than `before`, and count them.

        Returns None if it failed.
        """
        tagged = "SELECT id FROM tags WHERE tag IN (SELECT value FROM json_each(?))"
        query = f"DELETE FROM entries WHERE id IN ({tagged}) AND total < ?"
        count = self._attempt(lambda db: db.execute(query, (_hashed(tags), before)).rowcount)
        if count:
            # The log still holds the pages as they were written.
            self._attempt(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())
        return count

    def swept(self, tier: str) -> int | None:
        row = self._attempt(lambda db: db.execute("SELECT seq FROM swept WHERE tier = ?", (tier,)).fetchone())
        return row[0] if row else None

    def set_swept(self, tier: str, seq: int) -> None:
        self._attempt(lambda db: db.execute("INSERT OR REPLACE INTO swept VALUES (?, ?)", (tier, seq)))

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _attempt(self, work: Callable[[sqlite3.Connection], ResultT]) -> ResultT | None:
        """Run `work` in a transaction. Returns None if SQLite fails."""
        with self._lock:
            try:
                if not self._db:
                    self._db = sqlite3.connect(self.path, timeout=0.25, check_same_thread=False)
                    self._db.executescript(_SCHEMA)
                with self._db:
                    return work(self._db)
            except sqlite3.Error as error:
                self._fail(error)
                return None

    def _fail(self, error: sqlite3.Error) -> None:
        self._close()
        if str(error) != self._reported:
            log.warning("The cache goes on without %s: %s", self.path, error)
        self._reported = str(error)
        if getattr(error, "sqlite_errorcode", 0) in _DAMAGE:
            for file in self.path.parent.glob(f"{self.path.name}*"):
                with suppress(OSError):
                    file.unlink()


def _hashed(tags: Collection[str]) -> str:
    return listed([int.from_bytes(hashlib.blake2b(tag.encode(), digest_size=7).digest()) for tag in tags])
