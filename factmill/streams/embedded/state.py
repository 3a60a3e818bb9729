"""A stage's table in the store."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

from factmill.errors import StorageError
from factmill.streams.embedded.blocks import Blocks, StoredValue
from factmill.streams.embedded.bulk import insert_rows, select_for_each
from factmill.streams.embedded.database import state_table
from factmill.streams.stage import Stage

_MAX_PREFETCHED_BYTES = 4096


class SqliteRows:
    """A stage's table as `Rows`, for one step. It remembers what it has prefetched, so it must not outlive a write."""

    def __init__(self, blocks: Blocks, stage: Stage) -> None:
        self._db = blocks.db
        self._load = blocks.load
        self._table = state_table(stage)
        self._get = f"SELECT value FROM {self._table} WHERE key = ?"
        self._known: dict[bytes, StoredValue] = {}

    def prefetch(self, keys: Iterable[bytes], /) -> None:
        wanted: dict[bytes, StoredValue] = dict.fromkeys(keys)
        # An earlier format has large values in its rows. Those are left for `get`, so that memory stays bounded.
        value = f"iif(length(value) <= {_MAX_PREFETCHED_BYTES}, value, NULL)"
        query = f"SELECT key, {value} FROM {{keys}} CROSS JOIN {self._table} ON key = column1"
        try:
            for key, stored in select_for_each(self._db, query, list(map(bytearray, wanted))):
                if stored is None:
                    del wanted[key]
                else:
                    wanted[key] = stored
        except sqlite3.Error as error:
            raise _failure(error) from error
        self._known |= wanted

    def get(self, key: bytes, /) -> bytes | None:
        try:
            if key in self._known:
                stored = self._known[key]
                return None if stored is None else self._load(stored)
            row = self._db.execute(self._get, (bytearray(key),)).fetchone()
            return self._load(row[0]) if row else None
        except sqlite3.Error as error:
            raise _failure(error) from error

    def between(self, start: bytes, stop: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        query = f"SELECT key, value FROM {self._table} WHERE key >= ? AND key < ? ORDER BY key"
        try:
            for key, stored in self._db.execute(query, (bytearray(start), bytearray(stop))):
                yield key, self._load(stored) or b""
        except sqlite3.Error as error:
            raise _failure(error) from error


def write_rows(blocks: Blocks, stage: Stage, changes: Mapping[bytes, bytes | None]) -> None:
    """Store a step's changes. A value of None deletes its row."""
    table = state_table(stage)
    stored = dict(zip(changes, blocks.store(changes.values()), strict=True))
    # In order of their keys, the rows go in at little more than half the cost.
    rows = [(bytearray(key), stored[key]) for key in sorted(stored)]
    upsert = f"INSERT INTO {table} VALUES {{rows}} ON CONFLICT (key) DO UPDATE SET value = excluded.value"
    insert_rows(blocks.db, upsert, [row for row in rows if row[1] is not None])
    blocks.db.executemany(f"DELETE FROM {table} WHERE key = ?", [(key,) for key, value in rows if value is None])


def _failure(error: sqlite3.Error) -> StorageError:
    return StorageError(f"cannot read state: {error}")
