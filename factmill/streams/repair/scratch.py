"""Ordered tables in a temporary SQLite file, so that a repair's memory does not grow with the store."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple, TypeVar

from factmill.errors import StorageError
from factmill.processors.step import Outgoing

ItemT = TypeVar("ItemT")

_BATCH_ITEMS = 2000
_BATCH_BYTES = 2 * 2**20


class KeyDifference(NamedTuple):
    """A key with its value in each of two tables. None stands for no row."""

    key: bytes
    old: bytes | None
    new: bytes | None


class ScratchTable:
    """Keys and values, as `Rows`."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db = db
        self._name = name
        db.execute(f"CREATE TABLE {name} (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL)")

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._db.execute(f"SELECT key, value FROM {self._name} ORDER BY key")

    def __contains__(self, key: bytes) -> bool:
        return self.get(key) is not None

    @property
    def is_empty(self) -> bool:
        return next(iter(self), None) is None

    def get(self, key: bytes, /) -> bytes | None:
        try:
            row = self._db.execute(f"SELECT value FROM {self._name} WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            raise _failure(error) from error
        return row[0] if row else None

    def prefetch(self, keys: Iterable[bytes], /) -> None:
        pass

    def between(self, start: bytes, stop: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        query = f"SELECT key, value FROM {self._name} WHERE key >= ? AND key < ? ORDER BY key"
        try:
            yield from self._db.execute(query, (start, stop))
        except sqlite3.Error as error:
            raise _failure(error) from error

    def update(self, records: Iterable[Outgoing]) -> None:
        """Apply records in order. A value of None deletes its key."""
        upsert = f"INSERT INTO {self._name} VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        delete = f"DELETE FROM {self._name} WHERE key = ?"
        for batch in in_batches(records, size_of_record):
            latest = dict(batch)
            self._db.executemany(upsert, [(key, value) for key, value in latest.items() if value is not None])
            self._db.executemany(delete, [(key,) for key, value in latest.items() if value is None])

    def differences(self, wanted: "ScratchTable") -> Iterator[KeyDifference]:
        """Yield each key whose value is another in `wanted`, in descending order."""
        query = f"""
            SELECT key, old.value, new.value
            FROM (SELECT key FROM {self._name} UNION SELECT key FROM {wanted._name})
            LEFT JOIN {self._name} AS old USING (key)
            LEFT JOIN {wanted._name} AS new USING (key)
            WHERE old.value IS NOT new.value
            ORDER BY key DESC
        """
        return map(KeyDifference._make, self._db.execute(query))


NewTable = Callable[[], ScratchTable]


@contextmanager
def scratch_tables() -> Iterator[NewTable]:
    """Yield a function that makes empty tables. They are gone when the block ends, or the process does."""
    db = sqlite3.connect("")
    numbers = count()
    try:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("PRAGMA cache_size = -65536")
        yield lambda: ScratchTable(db, f"table{next(numbers)}")
    except sqlite3.Error as error:
        raise _failure(error) from error
    finally:
        db.close()


def size_of_record(record: tuple[object, ...]) -> int:
    """Count the bytes of a record's key and value."""
    return sum(len(part) for part in record if isinstance(part, bytes))


def in_batches(items: Iterable[ItemT], size_of: Callable[[ItemT], int]) -> Iterator[list[ItemT]]:
    """Cut items into lists that are bounded in length and in bytes."""
    batch: list[ItemT] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _failure(error: sqlite3.Error) -> StorageError:
    return StorageError(f"the repair's temporary file failed: {error}. TMPDIR says where it is kept")
