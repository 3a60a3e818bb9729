"""Removing records from the store's logs, and deleted rows from a SQLite file."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from factmill.errors import StorageError
from factmill.processors.step import Record
from factmill.processors.topics import Topic
from factmill.streams.embedded.batch import end_of, records_from
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.embedded.database import connect, execute_when_unlocked, storage_errors, topic_table, transaction

_READER_WAIT_SECONDS = 60
# Writers wait while a checkpoint waits for a reader, so each attempt is short.
_ATTEMPT_MILLISECONDS = 100
_RETRY_SECONDS = 0.1


def remove_records(db: sqlite3.Connection, topic: Topic, is_unwanted: Callable[[Record], bool]) -> None:
    """Delete some records of a topic that is kept by time. Their offsets are not used again."""
    table = topic_table(topic)
    offsets = [(record.offset,) for record in records_from(Blocks(db), topic, 0) if is_unwanted(record)]
    if offsets:
        db.execute("INSERT OR REPLACE INTO compacted VALUES (?, ?)", (topic.name, end_of(db, topic)))
        db.executemany(f"DELETE FROM {table} WHERE offset = ?", offsets)


def shred_store(path: Path) -> None:
    """Do as `shred_database` does, for the store, whose blocks hold the values of deleted rows too."""
    with storage_errors(path), closing(connect(path)) as db:
        has_blocks = db.execute("PRAGMA table_info(blocks)").fetchall()
        if has_blocks:
            with transaction(db):
                Blocks(db).drop_all_unused()
    shred_database(path)


def shred_database(path: Path) -> None:
    """Write a SQLite file anew and empty its log, while other processes have it open. Raises StorageError.

    SQLite's `secure_delete` would not do, since an earlier release or another build may have written without it.
    """
    with storage_errors(path), closing(connect(path)) as db:
        execute_when_unlocked(db, "VACUUM")
        db.execute(f"PRAGMA busy_timeout = {_ATTEMPT_MILLISECONDS}")
        deadline = time.monotonic() + _READER_WAIT_SECONDS
        while True:
            is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not is_blocked:
                return
            if time.monotonic() > deadline:
                raise StorageError(
                    f"{path} still holds erased text, because a reader such as an export or a backup is using it. "
                    "Erase again once that has ended"
                )
            time.sleep(_RETRY_SECONDS)
