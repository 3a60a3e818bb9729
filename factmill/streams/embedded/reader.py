"""The `TopicReader` on SQLite, where every topic has the one partition 0."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from factmill.processors.topics import Topic
from factmill.streams.embedded.batch import end_of, read_from
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.embedded.commits import check_bookmark, newest_bookmark
from factmill.streams.embedded.database import file_id, snapshot, storage_errors
from factmill.streams.engine import Bookmark, PartitionRecords, Positions, PositionsLost

_POLL_INTERVAL = 0.02
_POLL_RECORDS = 5000


class SqliteReader:
    """Reads the file at `path`, and connects again if another file takes its place."""

    def __init__(
        self,
        path: Path,
        connect: Callable[[], sqlite3.Connection],
        topics: Sequence[Topic],
        positions: Positions,
        bookmark: Bookmark | None,
    ) -> None:
        self._path = path
        self._connect = connect
        self._next = {topic: positions.get(topic.name, {}).get(0, 0) for topic in topics}
        self._needs_tombstones = any(topic.kept == "compacted" for topic in topics)
        with storage_errors(path):
            self._file_id = file_id(path)
            self._db = connect()
            self.bookmark = bookmark or newest_bookmark(self._db)

    @property
    def positions(self) -> Positions:
        return {topic.name: {0: offset} for topic, offset in self._next.items()}

    def ends(self) -> Positions:
        with self._snapshot():
            return {topic.name: {0: end_of(self._db, topic)} for topic in self._next}

    def poll(self, timeout: float) -> list[PartitionRecords]:
        deadline = time.monotonic() + timeout
        while True:
            with self._snapshot():
                fetched = self._fetch()
            if fetched or time.monotonic() >= deadline:
                return fetched
            time.sleep(_POLL_INTERVAL)

    def close(self) -> None:
        self._db.close()

    def _fetch(self) -> list[PartitionRecords]:
        fetched = []
        moved = {}
        blocks = Blocks(self._db)
        for topic, offset in self._next.items():
            records = read_from(blocks, topic, offset, _POLL_RECORDS)
            if records:
                fetched.append(PartitionRecords(topic, 0, records))
                moved[topic] = records[-1].offset + 1
            elif topic.kept == "by time":
                # An erasure may have removed the last records.
                moved[topic] = max(offset, end_of(self._db, topic))
        bookmark = newest_bookmark(self._db)
        if any(offset < end_of(self._db, topic) for topic, offset in moved.items()):
            bookmark = bookmark._replace(caught_up_at=self.bookmark.caught_up_at)
        self._next |= moved
        self.bookmark = bookmark
        return fetched

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        """Read as of one commit, once the positions are known to hold in it."""
        with storage_errors(self._path):
            self._reconnect_if_replaced()
            with snapshot(self._db):
                try:
                    check_bookmark(self._db, self.bookmark, self._needs_tombstones)
                    yield
                except PositionsLost:
                    self.bookmark = newest_bookmark(self._db)
                    self._next = dict.fromkeys(self._next, 0)
                    raise

    def _reconnect_if_replaced(self) -> None:
        current = file_id(self._path)
        if current != self._file_id:
            db = self._connect()
            self._db.close()
            self._db = db
            self._file_id = current
