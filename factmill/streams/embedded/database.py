"""The data folder's SQLite file: opening it, its schema and its migrations.

manifest        one row, with the rules in force; the format version is the file's `user_version`
checkpoints     each stage's offsets and counts
commits         the recent commits, for readers' bookmarks
compacted       the offset up to which each topic's old tombstones, or its erased records, are removed
state:<stage>   the stage's rows
topic:<name>    a kept topic. A compacted one holds each key once, at its latest offset, recent tombstones too.
blocks, unused  the values of those two kinds of table, as blocks.py describes
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from factmill.errors import StorageError
from factmill.models.rules import Shape
from factmill.processors.topics import Topic
from factmill.streams.embedded import blocks, commits
from factmill.streams.engine import Checkpoint
from factmill.streams.manifest import FORMAT, Manifest, migrations_from
from factmill.streams.stage import Stage
from factmill.streams.sweeps import Seed
from factmill.streams.topology import Topology

FILE_NAME = "factmill.db"
DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _keep_as_it_is(db: sqlite3.Connection) -> None:
    """Formats 2 and 3 only add tables, optional fields and addresses. What is missing is created afterwards."""


MIGRATIONS: dict[int, Callable[[sqlite3.Connection], object]] = {1: _keep_as_it_is, 2: _keep_as_it_is}
"""Each migration leads from an old format to the next. They run in the transaction that raises the version."""

_LOCK_TIMEOUT_SECONDS = 600
_LOCK_POLL_SECONDS = 0.003
_TABLES_WITH_VALUES = """
    SELECT name FROM sqlite_master WHERE type = 'table' AND (name GLOB 'state:*' OR name GLOB 'topic:*')"""


def state_table(stage: Stage) -> str:
    return f'"state:{stage.name}"'


def topic_table(topic: Topic) -> str:
    return f'"topic:{topic.name}"'


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    """Raise SQLite's and the disk's errors as StorageError, with the file's name."""
    try:
        yield
    except sqlite3.Error as error:
        raise StorageError(f"{path}: {error}") from error
    except OSError as error:
        raise StorageError(f"{error.filename or path}: {error.strerror}") from error


def file_id(path: Path) -> tuple[int, int]:
    """Return what tells the file apart from another that takes its name. Raises StorageError or OSError."""
    status = path.stat()
    if not status.st_size:
        raise StorageError(f"{path} is empty")
    return status.st_dev, status.st_ino


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=5, isolation_level=None, check_same_thread=False)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Hold the folder's one write lock. Another process's batch is waited for."""
    execute_when_unlocked(db, "BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextmanager
def snapshot(db: sqlite3.Connection) -> Iterator[None]:
    """Read as of one commit, without the write lock. A row and the block with its value must be read so."""
    db.execute("BEGIN")
    try:
        yield
    finally:
        db.rollback()


def open_database(path: Path, topology: Topology, any_rules: bool = False) -> sqlite3.Connection:
    """Create, migrate or just check the file, and return the connection to write with.

    Unless `any_rules` is set, the topology's rules must be in force, or differ only by what an upgrade brings.
    """
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    db = connect(path)
    try:
        migrations_from(_stored_format(db) or FORMAT, MIGRATIONS, str(path.parent))
        # Without this, a row that INSERT OR REPLACE removes fires no trigger.
        db.execute("PRAGMA recursive_triggers = ON")
        # A statement of many rows keeps a journal of its own, which would otherwise go to a temporary file.
        db.execute("PRAGMA temp_store = MEMORY")
        execute_when_unlocked(db, "PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA cache_size = -262144")
        # A checkpoint writes each page once, however many batches have touched it since the last.
        db.execute("PRAGMA wal_autocheckpoint = 50000")
        db.execute("PRAGMA journal_size_limit = 268435456")
        tables = _tables(topology)
        present = {f'"{name}"' for (name,) in db.execute("SELECT name FROM sqlite_master")}
        if _stored_format(db) != FORMAT or tables.keys() - present:
            with transaction(db):
                _upgrade(db, tables, topology, str(path.parent))
        read_manifest(db).check_edition(topology.shape, str(path.parent))
        if not any_rules:
            _take_up_rules(db, topology.shape, str(path.parent))
    except BaseException:
        db.close()
        raise
    return db


def read_manifest(db: sqlite3.Connection) -> Manifest:
    return msgspec.json.decode(db.execute("SELECT body FROM manifest").fetchone()[0], type=Manifest)


def write_manifest(db: sqlite3.Connection, manifest: Manifest) -> None:
    db.execute("UPDATE manifest SET body = ?", (msgspec.json.encode(manifest),))


def _take_up_rules(db: sqlite3.Connection, shape: Shape, store_name: str) -> None:
    """Refuse other settings than those in force, and put this release's edition and defaults in force."""
    manifest = read_manifest(db)
    manifest.check_shape(shape, store_name)
    if manifest.upgraded(shape) is not manifest:
        with transaction(db):
            write_manifest(db, read_manifest(db).upgraded(shape))


def _upgrade(db: sqlite3.Connection, tables: dict[str, str], topology: Topology, store_name: str) -> None:
    stored = _stored_format(db)
    for migrate in migrations_from(stored or FORMAT, MIGRATIONS, store_name):
        migrate(db)
    for name, definition in tables.items():
        db.execute(f"CREATE TABLE IF NOT EXISTS {name} {definition}")
    db.execute(blocks.INDEX)
    # A stage that is turned off has its table too.
    for (name,) in db.execute(_TABLES_WITH_VALUES).fetchall():
        for trigger in blocks.triggers(name):
            db.execute(trigger)
    if not stored:
        db.execute("INSERT INTO manifest VALUES (?)", (msgspec.json.encode(Manifest.new(topology.shape)),))
    for stage in topology.stages:
        if isinstance(stage.sweep, Seed):
            # In a store that is older than the stage, this checkpoint starts the seed.
            checkpoint = Checkpoint().seeding_again() if stored else Checkpoint(basis=stage.basis)
            db.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, ?)", (stage.name, msgspec.json.encode(checkpoint)))
    commits.record_commit(db, time.time_ns() // 1_000_000)
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _tables(topology: Topology) -> dict[str, str]:
    """Return the definition of every table, by its quoted name."""
    tables = {
        '"manifest"': "(body BLOB NOT NULL)",
        '"checkpoints"': "(stage TEXT PRIMARY KEY, body BLOB NOT NULL)",
        '"commits"': f"({commits.COLUMNS})",
        '"compacted"': "(topic TEXT PRIMARY KEY, offset INTEGER NOT NULL)",
        **blocks.TABLES,
    }
    for stage in topology.stages:
        tables[state_table(stage)] = "(key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID"
    for topic in topology.topics:
        if topic.kept != "until read":
            unique = "UNIQUE" if topic.kept == "compacted" else ""
            tables[topic_table(topic)] = f"(offset INTEGER PRIMARY KEY, key BLOB {unique}, time INTEGER, value BLOB)"
    return tables


def _stored_format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def execute_when_unlocked(db: sqlite3.Connection, statement: str) -> None:
    """Run a statement that needs the write lock, once no other process holds that."""
    # SQLite's own wait backs off to 100 ms, and would seldom find the gap between a long ingest's batches.
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    db.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                db.execute(statement)
                return
            except sqlite3.OperationalError as error:
                is_locked = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_locked or time.monotonic() > deadline:
                    raise
                time.sleep(_LOCK_POLL_SECONDS)
    finally:
        db.execute("PRAGMA busy_timeout = 5000")
