"""The store's recent commits, by which a reader learns whether its positions still hold.

Offsets alone cannot say so. An older copy of the file that is put back soon gives the same offsets to other records.
So every commit that adds records has a number and a random token, and a reader keeps the last that it saw.
"""

import secrets
import sqlite3

from factmill.streams.engine import Bookmark, StoreRewound, TombstonesExpired

COLUMNS = "number INTEGER PRIMARY KEY, token INTEGER NOT NULL, time INTEGER NOT NULL, UNIQUE (time, number)"

_TOKEN_BITS = 63


def record_commit(db: sqlite3.Connection, now: int) -> None:
    db.execute("INSERT INTO commits VALUES (NULL, ?, ?)", (secrets.randbits(_TOKEN_BITS), now))


def forget_commits(db: sqlite3.Connection, cutoff: int) -> None:
    """Delete the commits that were followed by another before `cutoff`. A reader at one of them is too far behind."""
    # The plus sign makes SQLite search by time, and not through every commit from the newest back.
    db.execute("DELETE FROM commits WHERE number < (SELECT max(+number) FROM commits WHERE time < ?)", (cutoff,))


def newest_bookmark(db: sqlite3.Connection) -> Bookmark:
    """Return the bookmark of a reader that has read everything."""
    number, token = db.execute("SELECT number, token FROM commits ORDER BY number DESC LIMIT 1").fetchone()
    return Bookmark(commit=number, token=token, caught_up_at=number)


def check_bookmark(db: sqlite3.Connection, bookmark: Bookmark, needs_tombstones: bool) -> None:
    """Raise StoreRewound or TombstonesExpired if a reader cannot go on from a bookmark."""
    query = "SELECT (SELECT min(number) FROM commits), (SELECT token FROM commits WHERE number = ?)"
    oldest, token = db.execute(query, (bookmark.commit,)).fetchone()
    if bookmark.commit >= oldest and token != bookmark.token:
        raise StoreRewound("the store has been replaced by an older or another copy")
    if needs_tombstones and bookmark.caught_up_at < oldest:
        raise TombstonesExpired("the store no longer has every deletion since it was last read")
