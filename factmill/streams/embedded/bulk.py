"""Writing and looking up many rows with few statements. A statement costs Python several times what a row does.

Pass binary values as `bytearray`. sqlite3 binds those at once, but looks for an adapter for each `bytes`.
Prefer INSERT OR FAIL. With the other kinds, SQLite copies each page that it changes, to be able to undo that.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

_ROWS_PER_STATEMENT = 100


def insert_rows(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[object]]) -> None:
    """Run an INSERT for each row, in order. `{rows}` in the statement stands for what follows VALUES."""
    if not rows:
        return
    one_row = f"({','.join('?' * len(rows[0]))})"
    many_rows = statement.format(rows=",".join([one_row] * _ROWS_PER_STATEMENT))
    # The rest goes row by row, since a statement of each length would have to be compiled.
    rest = len(rows) - len(rows) % _ROWS_PER_STATEMENT
    for start in range(0, rest, _ROWS_PER_STATEMENT):
        db.execute(many_rows, list(chain.from_iterable(rows[start : start + _ROWS_PER_STATEMENT])))
    db.executemany(statement.format(rows=one_row), rows[rest:])


def select_for_each(db: sqlite3.Connection, query: str, keys: Sequence[object]) -> Iterator[Any]:
    """Yield a query's rows for all the keys. `{keys}` in the query stands for a table whose `column1` is a key."""
    many_keys = query.format(keys=f"(VALUES {','.join(['(?)'] * _ROWS_PER_STATEMENT)})")
    rest = len(keys) - len(keys) % _ROWS_PER_STATEMENT
    for start in range(0, rest, _ROWS_PER_STATEMENT):
        yield from db.execute(many_keys, keys[start : start + _ROWS_PER_STATEMENT]).fetchall()
    one_key = query.format(keys="(VALUES (?))")
    for key in keys[rest:]:
        yield from db.execute(one_key, (key,)).fetchall()
