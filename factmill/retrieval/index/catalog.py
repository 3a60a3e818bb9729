"""The catalog's file: its schema, its connections and its progress row."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from factmill.streams.embedded.database import connect, storage_errors
from factmill.streams.engine import Positions

FORMAT = 1
"""Part of the index folder's name. Raise it when the schema, the passages or the terms change."""

TABLES = {
    # Numbers are never used again, so a stale one in the keyword index or a graph can only miss.
    "facts": "(number INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, id TEXT, parent TEXT, title TEXT, headline TEXT,"
    " passages INTEGER, digest BLOB, head TEXT, text BLOB, UNIQUE (scope, id))",
    "passages": "(fact INTEGER, place INTEGER, text TEXT, section TEXT, page INTEGER, overlap INTEGER, terms TEXT,"
    " UNIQUE (fact, place))",
    "supporters": "(number INTEGER PRIMARY KEY, scope TEXT, ref TEXT, fact_id TEXT, time INTEGER, record TEXT,"
    " UNIQUE (scope, ref))",
    "attributes": "(scope TEXT, name TEXT, value TEXT, supporter INTEGER, spelt TEXT,"
    " PRIMARY KEY (scope, name, value, supporter)) WITHOUT ROWID",
    "links": "(scope TEXT, id TEXT, type TEXT, start TEXT, finish TEXT, record TEXT, UNIQUE (scope, id))",
    "vectors": "(scope TEXT, fact_id TEXT, model TEXT, dimensions INTEGER, data BLOB, UNIQUE (scope, fact_id, model))",
    "journal": "(seq INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, kind TEXT, key TEXT, fact INTEGER, other TEXT)",
}
_INDEXES = {
    "children": "facts (scope, parent) WHERE parent NOT NULL",
    "support": "supporters (scope, fact_id, time)",
    "newest": "supporters (scope, time, fact_id)",
    "outgoing": "links (scope, start, type)",
    "incoming": "links (scope, finish, type)",
}


class Change(NamedTuple):
    """Something was added, altered or withdrawn. Look it up to learn which.

    kind         key            other
    fact         the fact id    its parent's ref
    provenance   the ref        the id of the fact that it supports, or did; an edit gives one change for each
    vector       the fact id
    link         the start      the end
    reset        Anything may have changed, in any scope.
    """

    scope: str
    kind: Literal["fact", "provenance", "vector", "link", "reset"]
    key: str
    fact: int | None = None
    """The fact's number in this index."""
    other: str | None = None


class Progress(msgspec.Struct):
    read: Positions = {}
    """What the catalog holds."""
    searchable: Positions = {}
    """What the keyword index holds too."""
    indexed: int = 0
    """The last journal entry that the keyword index holds."""
    generation: int = 0
    """Rises when the index is emptied to be built again."""
    current_at: float = 0.0
    """When the writer was last known to have read everything."""


class Catalog:
    """Reads from any thread, each on a connection that it borrows."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "catalog.db"
        self._idle: list[sqlite3.Connection] = []
        self._lock = threading.Lock()

    def create(self) -> None:
        with storage_errors(self.path), closing(connect(self.path)) as db:
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                db.execute("PRAGMA journal_mode = WAL")
                db.execute("BEGIN IMMEDIATE")
                for name, columns in TABLES.items():
                    db.execute(f"CREATE TABLE {name} {columns}")
                for name, columns in _INDEXES.items():
                    db.execute(f"CREATE INDEX {name} ON {columns}")
                db.execute("CREATE TABLE progress AS SELECT ? AS body", (msgspec.json.encode(Progress()),))
                db.execute(f"PRAGMA user_version = {FORMAT}")
                db.execute("COMMIT")

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with storage_errors(self.path):
            with self._lock:
                db = self._idle.pop() if self._idle else None
            if db is None:
                db = connect(self.path)
                db.execute(f"PRAGMA mmap_size = {2**31 - 2**16}")
            try:
                yield db
            finally:
                self._idle.append(db)

    def rows(self, query: str, *arguments: object) -> list[Any]:
        with self.connection() as db:
            return db.execute(query, arguments).fetchall()

    def gathered(self, row: str, rest: str, *arguments: object) -> list[Any]:
        """Many rows in one step. sqlite3 gives up the GIL for each row, and a busy process is slow to hand it back."""
        found: list[Any] = msgspec.json.decode(self.rows(f"SELECT json_group_array({row}) {rest}", *arguments)[0][0])
        return found

    def progress(self) -> Progress:
        return msgspec.json.decode(self.rows("SELECT body FROM progress")[0][0], type=Progress)

    def changes(self, after: int, through: int) -> list[Change] | None:
        """None if the journal no longer reaches back so far."""
        query = "SELECT scope, kind, key, fact, other FROM journal WHERE seq > ? AND seq <= ? ORDER BY seq"
        rows = self.rows(query, after, through)
        return [Change(*row) for row in rows] if len(rows) == through - after else None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def listed(values: object) -> str:
    """A list as one argument, for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(values).decode()
