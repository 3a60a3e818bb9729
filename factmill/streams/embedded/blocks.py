"""Keeps the values of a SQLite file's rows in compressed blocks, since one value alone hardly compresses.

A row's `value` is either the value itself or, as an integer, its address: a block's number and a slot in that block.
Short values stay in their rows, as do those that were written before format 3.

A value never moves. When its row is replaced or deleted, a trigger lists its address as unused. Once half of a block's
values are unused, the block is written again with their slots empty. So at most half of the values are ever waste.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

import cramjam
import msgspec
from cachetools import LRUCache

from factmill.errors import StorageError

TABLES = {
    '"blocks"': "(number INTEGER PRIMARY KEY, held INTEGER NOT NULL, data BLOB NOT NULL)",
    '"unused"': "(address INTEGER PRIMARY KEY, is_new INTEGER NOT NULL)",
}
INDEX = "CREATE INDEX IF NOT EXISTS newly_unused ON unused (address) WHERE is_new"

StoredValue = bytes | int | None

# Larger blocks compress little better, and reading one value means decompressing its whole block.
_BLOCK_BYTES = 32 * 2**10
_MIN_VALUE_BYTES = 64
_SLOT_BITS = 10
_LAST_SLOT = 2**_SLOT_BITS - 1
_ZSTD_LEVEL = 1
_CACHED_BYTES = 32 * 2**20
_PAGE_ROWS = 40_000
_PAGE_BYTES = 64 * 2**20

_UNUSED_IN_BLOCK = f"FROM unused WHERE address BETWEEN ?1 << {_SLOT_BITS} AND (?1 << {_SLOT_BITS}) + {_LAST_SLOT}"
_HALF_UNUSED = f"""
    SELECT number FROM blocks WHERE number IN (SELECT address >> {_SLOT_BITS} FROM unused WHERE is_new)
    AND held <= 2 * (SELECT count(*) {_UNUSED_IN_BLOCK.replace("?1", "number")})"""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[bytes]).decode


def triggers(table: str) -> Iterator[str]:
    """Yield the statements that make a table list the addresses that it stops using."""
    for event in ("UPDATE OF value", "DELETE"):
        yield f"""
            CREATE TRIGGER IF NOT EXISTS "{event} in {table}" AFTER {event} ON "{table}"
            WHEN typeof(old.value) = 'integer' BEGIN INSERT INTO unused VALUES (old.value, 1); END"""


class Blocks:
    """The blocks as one transaction sees them. One that stores values must call `finish` before it commits."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self._cache = LRUCache[int, list[bytes]](_CACHED_BYTES, getsizeof=_size_of)
        self._last_number = 0
        self._last_values: list[bytes] = []
        """Rows that are read in order mostly share a block, and this spares them the cache."""
        self._open_number = 0
        self._open_values: list[bytes] = []
        """This block is still being filled. The tables share it, so a small batch's copies of a text compress well."""
        self._open_bytes = 0

    def load(self, stored: StoredValue) -> bytes | None:
        """Return the value that a row's `value` stands for. Raises StorageError if its block is damaged."""
        if not isinstance(stored, int):
            return stored
        number = stored >> _SLOT_BITS
        if number != self._last_number:
            self._last_values = self._open_values if number == self._open_number else self._cached(number)
            self._last_number = number
        value: bytes = self._last_values[stored & _LAST_SLOT]
        return value

    def load_all(self, rows: Iterable[tuple[bytes, StoredValue]]) -> Iterator[tuple[bytes, bytes]]:
        """Yield keys with their values, in the order given, reading a block once for many of its values.

        The pages start small, so that a caller who wants only the first row pays for no more.
        """
        remaining = iter(rows)
        size = 1
        while page := _next_page(remaining, size):
            loaded = self._load_some(stored for _, stored in page)
            for key, stored in page:
                yield key, loaded.get(stored) or self.load(stored) or b""
            size = min(8 * size, _PAGE_ROWS)

    def store(self, values: Iterable[bytes | None]) -> list[bytearray | int | None]:
        """Return what to put in `value` for each of some values."""
        if not self._open_number:
            [self._open_number] = self.db.execute("SELECT coalesce(max(number), 0) + 1 FROM blocks").fetchone()
        stored: list[bytearray | int | None] = []
        for value in values:
            if value is None:
                stored.append(None)
            elif len(value) < _MIN_VALUE_BYTES:
                stored.append(bytearray(value))
            else:
                if self._open_bytes + len(value) > _BLOCK_BYTES:
                    self._close_block()
                stored.append((self._open_number << _SLOT_BITS) + len(self._open_values))
                self._open_values.append(value)
                self._open_bytes += len(value)
        return stored

    def finish(self) -> None:
        """Write the last block, and write again those that have become half unused."""
        self._close_block()
        for (number,) in self.db.execute(_HALF_UNUSED).fetchall():
            self._drop_unused(number)
        self.db.execute("UPDATE unused SET is_new = 0 WHERE is_new")

    def drop_all_unused(self) -> None:
        """Leave no value in any block that no row uses."""
        for (number,) in self.db.execute(f"SELECT DISTINCT address >> {_SLOT_BITS} FROM unused").fetchall():
            self._drop_unused(number)

    def _load_some(self, values: Iterable[StoredValue]) -> dict[StoredValue, bytes]:
        """Load values in the order of their addresses, until they fill a page."""
        loaded: dict[StoredValue, bytes] = {}
        size = 0
        for address in sorted(stored for stored in values if isinstance(stored, int)):
            loaded[address] = self.load(address) or b""
            size += len(loaded[address])
            if size > _PAGE_BYTES:
                break
        return loaded

    def _close_block(self) -> None:
        if self._open_values:
            self._write(self._open_number, self._open_values)
            self._open_number += 1
            self._open_values = []
            self._open_bytes = 0

    def _drop_unused(self, number: int) -> None:
        values = self._read(number)
        for (address,) in self.db.execute(f"SELECT address {_UNUSED_IN_BLOCK}", (number,)):
            values[address & _LAST_SLOT] = b""
        self.db.execute(f"DELETE {_UNUSED_IN_BLOCK}", (number,))
        self.db.execute("DELETE FROM blocks WHERE number = ?", (number,))
        if any(values):
            self._write(number, values)

    def _write(self, number: int, values: list[bytes]) -> None:
        held = len(values) - values.count(b"")
        self.db.execute("INSERT INTO blocks VALUES (?, ?, ?)", (number, held, compress(_encode(values))))

    def _cached(self, number: int) -> list[bytes]:
        values = self._cache.get(number)
        if values is None:
            values = self._read(number)
            if _size_of(values) <= _CACHED_BYTES:
                self._cache[number] = values
        return values

    def _read(self, number: int) -> list[bytes]:
        row = self.db.execute("SELECT data FROM blocks WHERE number = ?", (number,)).fetchone()
        try:
            return _decode(decompress(row[0] if row else b""))
        except (cramjam.DecompressionError, msgspec.DecodeError) as error:
            raise StorageError(f"block {number} of the store is damaged or missing: {error}") from error


def compress(data: bytes) -> memoryview:
    return memoryview(cramjam.zstd.compress(data, level=_ZSTD_LEVEL))


def decompress(data: bytes) -> memoryview:
    return memoryview(cramjam.zstd.decompress(data))


def _next_page(rows: Iterator[tuple[bytes, StoredValue]], limit: int) -> list[tuple[bytes, StoredValue]]:
    page = []
    size = 0
    for key, stored in islice(rows, limit):
        page.append((key, stored))
        size += len(stored) if isinstance(stored, bytes) else 0
        if size > _PAGE_BYTES:
            break
    return page


def _size_of(values: list[bytes]) -> int:
    return sum(map(len, values))
