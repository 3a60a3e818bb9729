"""The catalog's file: its schema, its connections and its progress row."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from factmill.models.fields import micros, parse_time
from factmill.retrieval.index.links import TYPE_CODES
from factmill.settings import Settings
from factmill.streams.embedded.database import connect, storage_errors
from factmill.streams.engine import Bookmark, Positions, has_reached

FORMAT = 5
"""This is part of the index folder's name. Raise it when the schema, the passages or the terms change."""

TABLES = {
    # Numbers are never used again, so a stale one in the keyword index or a graph can only miss.
    "facts": "(number INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, id TEXT, parent TEXT, title TEXT,"
    " passages INTEGER, digest BLOB, leader TEXT, UNIQUE (scope, id))",
    "texts": "(fact INTEGER, part INTEGER, data BLOB, UNIQUE (fact, part))",
    "passages": "(fact INTEGER, place INTEGER, terms TEXT, UNIQUE (fact, place))",
    "supporters": "(number INTEGER PRIMARY KEY, scope TEXT, ref TEXT, fact_id TEXT, time INTEGER, record TEXT,"
    " UNIQUE (scope, ref))",
    "attributes": "(scope TEXT, name TEXT, value TEXT, supporter INTEGER, spelt TEXT,"
    " PRIMARY KEY (scope, name, value, supporter)) WITHOUT ROWID",
    "links": "(id BLOB PRIMARY KEY, scope TEXT, type INTEGER, start TEXT, finish TEXT, detail TEXT) WITHOUT ROWID",
    "vectors": "(scope TEXT, fact_id TEXT, model TEXT, dimensions INTEGER, data BLOB, UNIQUE (scope, fact_id, model))",
    "journal": "(seq INTEGER PRIMARY KEY AUTOINCREMENT, scope TEXT, kind TEXT, key TEXT, fact INTEGER, other TEXT)",
    # A mark says where the topics stood at one of the journal's entries. `total` is the sum of the offsets.
    "marks": "(seq INTEGER PRIMARY KEY, total INTEGER UNIQUE, positions BLOB, time INTEGER)",
}
_INDEXES = {
    "children": "facts (scope, parent) WHERE parent NOT NULL",
    "support": "supporters (scope, fact_id, time)",
    "newest": "supporters (scope, time, fact_id)",
    "incoming": "links (scope, finish, type)",
    "conflicts": f"links (scope) WHERE type = {TYPE_CODES['conflicting_facts']}",
}
_MARKS_TRIED = 200
_MMAP_BYTES = 2**31 - 2**16


class Change(NamedTuple):
    """Something was added, altered or withdrawn. Look it up to learn which.

    kind         key            other
    fact         the fact id    its parent's ref
    provenance   the ref        the id of the fact that it supports, or did; an edit gives one change for each
    vector       the fact id
    link         the start      the end. A mention is noted only if it is of a metric.
    withdrawn    the fact id, ref or link id of a record that was replaced or deleted, even one never held here
    flush        Cached results are void in the scope, or in all if it is empty.
    erasure      The same, and the scope's keyword index and graphs have been replaced.
    reset        Anything may have changed, in any scope.
    """

    scope: str
    kind: Literal["fact", "provenance", "vector", "link", "withdrawn", "flush", "erasure", "reset"]
    key: str
    fact: int | None = None
    """The fact's number in this index."""
    other: str | None = None
    link_type: str = ""

    def row(self) -> tuple[object, ...]:
        """Return the journal's columns. A link's type is stored after the kind, with a space between."""
        return self.scope, f"{self.kind} {self.link_type}".rstrip(), self.key, self.fact, self.other

    @classmethod
    def from_row(cls, scope: str, kind: Any, key: str, fact: int | None, other: str | None) -> "Change":
        kind, _, link_type = kind.partition(" ")
        return cls(scope, kind, key, fact, other, link_type)


class IndexProgress(msgspec.Struct):
    """How far the index has followed the topics. It is the catalog's one progress row."""

    read: Positions = {}
    """The catalog holds every record before these positions."""
    bookmark: Bookmark | None = None
    """The history of the store that `read` belongs to."""
    searchable: Positions = {}
    """The keyword index holds every record before these too."""
    indexed: int = 0
    """The last journal entry that the keyword index holds."""
    generation: int = 0
    """It rises when the index is emptied to be built again."""
    emptied_seq: int = 0
    """The journal entry that records the last emptying, if there was one."""
    emptied_at: float = 0.0
    """When that was. No result from before then is served."""
    current_at: float = 0.0
    """When the writer was last known to have read everything."""
    written_at: float = 0.0
    """When the oldest record of the last batch was written to its topic."""
    erasures: dict[str, int] = {}
    """The time of each erasure that has been read of and whose text is not shredded yet, by its scope."""


def file_name(*names: str) -> str:
    """Turn names, which may hold any character, into one name that is safe in a path."""
    return hashlib.md5("\0".join(names).encode(), usedforsecurity=False).hexdigest()


def index_folder(settings: Settings, instance: str) -> Path:
    """The folder is named for all that its contents depend on, so that a change in any of that starts a new index."""
    passages = settings.passages
    scopes = sorted(settings.index.scopes)
    name = file_name(instance, str(passages.size), str(passages.overlap), *scopes)
    return settings.data / "index" / f"v{FORMAT}-{name[:16]}"


def catalog_path(folder: Path) -> Path:
    return folder / "catalog.db"


def graph_path(folder: Path, scope: str, model: str, dimensions: int) -> Path:
    return folder / "graphs" / file_name(scope, model, str(dimensions))


def total_of(positions: Positions) -> int:
    """Return the sum of all the offsets, which rises with every record that is read."""
    return sum(sum(partitions.values()) for partitions in positions.values())


class Catalog:
    """Reads the catalog from any thread. Each read borrows a connection."""

    def __init__(self, folder: Path) -> None:
        self.path = catalog_path(folder)
        self._idle: list[sqlite3.Connection] = []
        self._lock = threading.Lock()

    def create(self) -> None:
        """Create the file and its tables, unless they exist."""
        with storage_errors(self.path), closing(connect(self.path)) as db:
            [version] = db.execute("PRAGMA user_version").fetchone()
            if version:
                return
            # Many rows are over half a kilobyte, and smaller pages would leave more room unused beside them.
            db.execute("PRAGMA page_size = 8192")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("BEGIN IMMEDIATE")
            for name, columns in TABLES.items():
                db.execute(f"CREATE TABLE {name} {columns}")
            for name, columns in _INDEXES.items():
                db.execute(f"CREATE INDEX {name} ON {columns}")
            db.execute("CREATE TABLE progress AS SELECT ? AS body", (msgspec.json.encode(IndexProgress()),))
            db.execute(f"PRAGMA user_version = {FORMAT}")
            db.execute("COMMIT")

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """Borrow a connection for the block. SQLite's errors become StorageError."""
        with storage_errors(self.path):
            with self._lock:
                db = self._idle.pop() if self._idle else None
            if db is None:
                db = connect(self.path)
                db.execute(f"PRAGMA mmap_size = {_MMAP_BYTES}")
                db.create_function("micros_of", 1, _micros_of, deterministic=True)
                db.create_function("bytes_of", 1, bytes.fromhex, deterministic=True)
            try:
                yield db
            finally:
                self._idle.append(db)

    def rows(self, query: str, *arguments: object) -> list[Any]:
        with self.connection() as db:
            return db.execute(query, arguments).fetchall()

    def gathered(self, row: str, rest: str, *arguments: object) -> list[Any]:
        """Run `SELECT row rest`, and return all its rows in one step, through JSON.

        sqlite3 gives up the GIL for each row, and a busy process is slow to hand it back.
        """
        [(encoded,)] = self.rows(f"SELECT json_group_array({row}) {rest}", *arguments)
        found: list[Any] = msgspec.json.decode(encoded)
        return found

    def progress(self) -> IndexProgress:
        return msgspec.json.decode(self.rows("SELECT body FROM progress")[0][0], type=IndexProgress)

    def changes(self, after: int, through: int) -> list[Change] | None:
        """Return the changes between two journal entries, or None if the journal no longer reaches back so far."""
        rows = self.journal(after, through)
        if not self.reaches_back(after, through):
            return None
        return [Change.from_row(*row[1:]) for row in sorted(rows)]

    def journal(self, after: int, through: int, condition: str = "1", *arguments: object) -> list[Any]:
        """Return the journal's rows, each with its `seq` first, in no order. Ask `reaches_back` afterwards."""
        rest = f"FROM journal WHERE seq > ? AND seq <= ? AND {condition}"
        return self.gathered("json_array(seq, scope, kind, key, fact, other)", rest, after, through, *arguments)

    def reaches_back(self, after: int, through: int) -> bool:
        """Return whether the journal still has every entry after `after`. The writer drops the oldest."""
        return after == through or bool(self.rows("SELECT 1 FROM journal WHERE seq = ?", after + 1))

    def seq_before(self, positions: Positions) -> int | None:
        """Find a journal entry that comes before every change beyond these positions, which may be another node's."""
        query = "SELECT seq, positions FROM marks WHERE total <= ? ORDER BY total DESC LIMIT ?"
        # The latest mark is nearly always the one, so it is tried alone first.
        for limit in (1, _MARKS_TRIED):
            for seq, marked in self.rows(query, total_of(positions), limit):
                if has_reached(positions, msgspec.json.decode(marked, type=Positions)):
                    return int(seq)
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _micros_of(value: object) -> int | None:
    """Read a time in any form that an artifact's metadata may have it. What is no time is NULL."""
    try:
        return micros(parse_time(value))
    except ValueError:
        return None


def listed(values: object) -> str:
    """Encode a list as one argument, for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(values).decode()
