"""Removes the records that a topic no longer has to keep, so that the file does not grow with the history.

Each call looks at a few more records than its batch has added, so that no batch pays for a long backlog.
"""

import sqlite3

from factmill.processors.topics import FACTS, VECTORS, Topic
from factmill.streams.embedded.database import topic_table

_DAY = 86_400_000
TOMBSTONE_LIFE_MS = 7 * _DAY
_EXTRA_RECORDS = 1000


def expire_records(db: sqlite3.Connection, topic: Topic, now: int, added: int) -> None:
    """Delete the oldest records of a topic that is kept by time."""
    table = topic_table(topic)
    cutoff = now - topic.days * _DAY
    oldest, written = db.execute(f"SELECT offset, time FROM {table} ORDER BY offset LIMIT 1").fetchone()
    if written < cutoff:
        stop = oldest + added + _EXTRA_RECORDS
        db.execute(f"DELETE FROM {table} WHERE offset < ? AND time < ?", (stop, cutoff))


def expire_tombstones(db: sqlite3.Connection, topic: Topic, now: int, added: int, before: int) -> None:
    """Delete the old tombstones of a compacted topic, up to the offset `before`. Each record is looked at once."""
    table = topic_table(topic)
    row = db.execute("SELECT offset FROM compacted WHERE topic = ?", (topic.name,)).fetchone()
    start = row[0] if row else 0
    stop = start
    query = f"SELECT offset, time FROM {table} WHERE offset >= ? AND offset < ? ORDER BY offset LIMIT ?"
    cursor = db.execute(query, (start, before, added + _EXTRA_RECORDS))
    for offset, written in cursor:
        if written >= now - TOMBSTONE_LIFE_MS:
            break
        stop = offset + 1
    cursor.close()
    if stop == start:
        return

    delete = f"DELETE FROM {table} AS record WHERE offset >= ? AND offset < ? AND value IS NULL"
    if topic is FACTS:
        # The embed stage may be turned off for any length of time, and then needs these to withdraw its vectors.
        delete += f" AND NOT EXISTS (SELECT 1 FROM {topic_table(VECTORS)} WHERE key = record.key AND value NOT NULL)"
    db.execute(delete, (start, stop))
    db.execute("INSERT OR REPLACE INTO compacted VALUES (?, ?)", (topic.name, stop))
