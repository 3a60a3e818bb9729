"""Copies the topics into the tables, over one connection.

Rows and the positions that they lead to are written in one transaction, so a crash at any point costs only a repeat.

When the positions are lost, the tables are reloaded: every row is replaced in one transaction. Readers see the old rows
until it commits, and never an empty table. That a reload is due is saved first, since the loss may not show again.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from sqlalchemy import Connection

from factmill.processors.topics import ENRICHED, FACTS, FLUSHES, RELATIONSHIPS
from factmill.sink.database import SinkDatabase
from factmill.sink.rows import changes_for
from factmill.sink.writer import SinkProgress, TableWriter
from factmill.streams.engine import Engine, PartitionRecords, Positions, PositionsLost, has_reached
from factmill.streams.erasures import erasures_in
from factmill.streams.resuming import ResumedReader
from factmill.telemetry import metrics

log = logging.getLogger(__name__)

_INPUTS = (ENRICHED, FACTS, RELATIONSHIPS, FLUSHES)
_POLL_SECONDS = 0.25
_HEARTBEAT_SECONDS = 10
_BATCH_RECORDS = 1000


class Copier:
    """After it has raised, it cannot be used again. A new one goes on from what is saved.

    `on_current` is given a time, whenever the tables have come to hold all that was written before it.
    """

    def __init__(
        self, engine: Engine, database: SinkDatabase, connection: Connection, on_current: Callable[[float], None]
    ) -> None:
        self._on_current = on_current
        self._engine = engine
        self._database = database
        self._connection = connection
        self._writer = TableWriter(database, connection, engine.instance)
        with connection.begin():
            self._progress = self._writer.prepare()
            self._writer.save(self._progress)

    def run(self, once: bool, after_batch: Callable[[], None]) -> None:
        """Follow the topics for good, or with `once` until the tables hold all that was written before the call.

        `after_batch` is called at least every few seconds while all is well. What it raises is raised.
        """
        while True:
            try:
                if self._progress.must_reload:
                    self._reload(after_batch)
                self._follow(once, after_batch)
                return
            except PositionsLost as reason:
                log.warning("The sink cannot go on from its positions, because %s.", reason)
                self._progress.must_reload = True
                self._commit()

    def _reload(self, after_batch: Callable[[], None]) -> None:
        log.warning("Replacing every row of %s. Readers see the old rows until that is done.", self._database.name)
        metrics.SINK_RELOADS.inc()
        # The old rows may hold text whose erasure was missed.
        self._progress = SinkProgress(current_at=time.time(), must_shred=True)
        with closing(self._open_reader()) as reader, self._connection.begin():
            self._writer.delete_all()
            ends = reader.ends()
            while not has_reached(reader.positions, ends):
                self._write(reader.poll(_POLL_SECONDS), reader)
                _report_lag(reader.positions, ends)
                after_batch()

    def _follow(self, once: bool, after_batch: Callable[[], None]) -> None:
        with closing(self._open_reader()) as reader:
            while True:
                self._catch_up(reader, after_batch)
                if once:
                    return

    def _open_reader(self) -> ResumedReader:
        progress = self._progress
        return ResumedReader(self._engine, _INPUTS, progress.read, progress.bookmark, progress.current_at)

    def _catch_up(self, reader: ResumedReader, after_batch: Callable[[], None]) -> None:
        began = time.time()
        ends = reader.ends()
        if not self._progress.read:
            # Empty tables have missed no withdrawal.
            self._progress.current_at = began
        while True:
            runs = reader.poll(_POLL_SECONDS)
            if reader.positions != self._progress.read:
                with self._connection.begin():
                    self._write(runs, reader)
            if any(map(_has_erasure, runs)):
                # The topics come in no order, so a notice may be read before the withdrawals that it follows.
                ends = reader.ends()
            _report_lag(reader.positions, ends)
            after_batch()
            if has_reached(reader.positions, ends):
                break
        self._on_current(began)
        if self._progress.must_shred:
            self._shred()
        if began - self._progress.current_at > _HEARTBEAT_SECONDS:
            self._progress.current_at = began
            self._progress.bookmark = reader.bookmark
            self._commit()

    def _write(self, runs: Sequence[PartitionRecords], reader: ResumedReader) -> None:
        """Write what a poll has returned, with the positions after it. The caller holds the transaction."""
        for run in runs:
            if run.topic is not FLUSHES:
                self._write_rows(run)
            elif _has_erasure(run):
                self._progress.must_shred = True
        self._progress.read = reader.positions
        self._progress.bookmark = reader.bookmark
        self._writer.save(self._progress)

    def _write_rows(self, run: PartitionRecords) -> None:
        for start in range(0, len(run.records), _BATCH_RECORDS):
            for change in changes_for(run.topic, run.records[start : start + _BATCH_RECORDS]):
                self._writer.apply(change)
        metrics.SINK_RECORDS.labels(run.topic.name).inc(len(run.records))

    def _shred(self) -> None:
        self._database.shred()
        self._progress.must_shred = False
        self._commit()

    def _commit(self) -> None:
        with self._connection.begin():
            self._writer.save(self._progress)


def _has_erasure(run: PartitionRecords) -> bool:
    return run.topic is FLUSHES and bool(erasures_in((record.key, record.value) for record in run.records))


def _report_lag(positions: Positions, ends: Positions) -> None:
    for topic, partitions in ends.items():
        lag = sum(max(0, end - positions[topic][partition]) for partition, end in partitions.items())
        metrics.SINK_LAG.labels(topic).set(lag)
