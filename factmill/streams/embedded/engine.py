"""The embedded engine. A batch goes through every stage inside one transaction, so a crash leaves all or none."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock

from factmill.errors import FactmillError, StorageError
from factmill.models.changes import RepairReport
from factmill.models.erasure import Remainder
from factmill.models.records import Origin
from factmill.models.reports import StageStatus
from factmill.processors.messages import pack, thread_key
from factmill.processors.topics import ARRIVALS, Topic
from factmill.streams.embedded.backlog import lag_of, next_backlog
from factmill.streams.embedded.batch import Batch, read_checkpoint, read_from
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.embedded.copies import copy_database, needs_a_copy
from factmill.streams.embedded.database import (
    FILE_NAME,
    connect,
    file_id,
    open_database,
    read_manifest,
    snapshot,
    storage_errors,
    topic_table,
    transaction,
    write_manifest,
)
from factmill.streams.embedded.idle_stages import withdraw_from_idle_stages
from factmill.streams.embedded.reader import SqliteReader
from factmill.streams.embedded.repair import repair_folder
from factmill.streams.embedded.retention import TOMBSTONE_LIFE_MS
from factmill.streams.embedded.shredding import remove_records, shred_store
from factmill.streams.engine import Bookmark, Compute, Delivery, Diagnosis, OnSwept, Positions, RecordTests, TopicReader
from factmill.streams.manifest import Manifest
from factmill.streams.stage import Stage
from factmill.streams.topology import Topology

log = logging.getLogger(__name__)

_REQUEST_POLL_INTERVAL = 0.1
# Other writers look for the write lock more often than this, so they get their turn between a sweep's steps.
_SWEEP_GAP_SECONDS = 0.005


class EmbeddedEngine:
    """The `Engine` on one SQLite file. Several processes may share its folder.

    With `any_rules`, it opens a store that has other rules in force than the topology's.
    """

    def __init__(self, folder: Path, topology: Topology, any_rules: bool = False) -> None:
        self._path = folder / FILE_NAME
        self._given = topology
        self._followed: tuple[Manifest, Topology] | None = None
        self._lock = threading.Lock()
        self._folder = folder
        self._copy: TemporaryDirectory[str] | None = None
        """Holds the copy that is read in place of a read-only folder."""
        with storage_errors(self._path):
            try:
                self._open(any_rules)
            except sqlite3.Error as error:
                if not needs_a_copy(self._path, error):
                    raise
                self._open_a_copy(any_rules)

    @property
    def instance(self) -> str:
        return self._instance

    @property
    def manifest(self) -> Manifest:
        with storage_errors(self._path), closing(self._connect()) as db:
            return read_manifest(db)

    def apply(self) -> None:
        with self._writing():
            manifest = read_manifest(self._db)
            manifest.check_edition(self._given.shape, str(self._folder))
            write_manifest(self._db, manifest.applied(self._given.shape))

    def repair(self, dry_run: bool) -> RepairReport:
        if not dry_run:
            self.finish_sweeps()
            self.wait()
        with self._snapshot() as (db, topology):
            report = repair_folder(db, Batch(db, topology), dry_run=True)
        if dry_run or not report.lost:
            return report
        with self._batch() as batch:
            return repair_folder(self._db, batch, dry_run=False)

    def sweeps(self) -> dict[str, int]:
        with self._snapshot() as (db, topology):
            cursors = {stage.name: read_checkpoint(db, stage).sweep for stage in topology.stages}
        return {name: cursor.done for name, cursor in cursors.items() if cursor}

    def finish_sweeps(self, timeout: float | None = None, on_progress: OnSwept | None = None) -> None:
        if self._copy or not self.sweeps():
            return
        began = time.monotonic()
        with self._sweeper_lock():
            while due := self.sweeps():
                if timeout is not None and time.monotonic() - began > timeout:
                    raise FactmillError(f"the results were not derived again within {timeout:g} s")
                if on_progress:
                    on_progress(due)
                self._sweep(next(iter(due)))

    def resume_sweeps(self) -> None:
        if self._copy or not self.sweeps():
            return
        with self._sweeper_lock() as is_alone:
            if is_alone:
                log.info("Deriving the results in %s again, since the rules have changed.", self._folder)
                self.finish_sweeps()

    @contextmanager
    def _sweeper_lock(self) -> Iterator[bool]:
        """Show that this process is sweeping, and yield whether no other is. Any number may sweep at once."""
        lock = filelock.FileLock(self._folder / "sweep.lock", timeout=0)
        with storage_errors(self._path), suppress(filelock.Timeout):
            lock.acquire()
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _sweep(self, name: str) -> int:
        with self._batch() as batch:
            size = batch.sweep(batch.topology.stage(name))
        time.sleep(_SWEEP_GAP_SECONDS)
        return size

    def send(self, delivery: Delivery) -> list[bytes]:
        with self._batch() as batch:
            for stage in batch.topology.stages:
                # A tick may remove more rows than the delivery adds, so that expiry keeps up with any flow.
                batch.tick(stage, more_rows=len(delivery.arrivals))
            for topic, records in delivery.records.items():
                batch.push(topic, records)
            sent = len(batch.dead_letters)
            batch.push(ARRIVALS, [(thread_key(key), pack(arrival)) for key, arrival in delivery.arrivals])
        return batch.dead_letters[sent:]

    def wait(self, timeout: float | None = None) -> None:
        for stage in self._given.stages:
            while not stage.slow and (self._catch_up(stage.name) or self._tick(stage)):
                pass

    def wait_for_inputs(self, timeout: float | None = None) -> None:
        """With no broker, an input has no topics."""

    def advance(self, stage: Stage) -> int:
        size = self._catch_up(stage.name)
        if not size and stage.sweep and not self._copy and stage.name in self.sweeps():
            return self._sweep(stage.name)
        return size or int(self._tick(stage))

    def _tick(self, stage: Stage) -> bool:
        """Run a stage's tick if one is due, and return whether one has succeeded. Looking takes no write lock."""
        if stage.ticks is None or self._copy:
            return False
        with self._snapshot() as (db, topology):
            if not Batch(db, topology).due_tick(stage):
                return False
        with self._batch() as batch:
            has_ticked = batch.tick(batch.topology.stage(stage.name))
        time.sleep(_SWEEP_GAP_SECONDS)
        return has_ticked

    def _catch_up(self, name: str) -> int:
        """Run one batch of a stage that is behind its stored inputs, and return how many records that was.

        The work is done on a snapshot, without the write lock, and dropped if another process did it meanwhile.
        """
        while True:
            with self._snapshot() as (db, topology):
                reading = Batch(db, topology)
                stage = topology.stage(name)
                offsets = reading.checkpoint(stage).offsets
                backlog = next_backlog(reading.blocks, stage, offsets)
                if not backlog:
                    return 0
                step = reading.process(stage, backlog.topic, backlog.records) if stage.slow else None
            with self._batch() as batch:
                stage = batch.topology.stage(name)
                if batch.checkpoint(stage).offsets == offsets:
                    batch.checkpoint(stage).offsets = backlog.offsets
                    batch.accept(stage, step or batch.process(stage, backlog.topic, backlog.records))
            if backlog.records:
                return len(backlog.records)

    def respond(self, name: str, source: Topic, compute: Compute, stop: threading.Event) -> None:
        # The responder is a stage with no inputs, so that it has a checkpoint.
        responder = Stage(name, {}, ())
        with storage_errors(self._path):
            while not stop.is_set():
                opened = file_id(self._path)
                with closing(self._connect()) as db:
                    while not stop.is_set() and file_id(self._path) == opened:
                        if not self._respond_to_next(db, responder, source, compute):
                            stop.wait(_REQUEST_POLL_INTERVAL)

    def _respond_to_next(self, db: sqlite3.Connection, responder: Stage, source: Topic, compute: Compute) -> bool:
        """Returns False if no record is waiting."""
        with snapshot(db):
            offsets = read_checkpoint(db, responder).offsets
            records = read_from(Blocks(db), source, offsets.get(source.name, 0), 1)
        if not records:
            return False
        [record] = records
        outputs = compute(record, Origin(topic=source.name, partition=0, offset=record.offset))
        with self._batch() as batch:
            # Another process may have answered the record meanwhile.
            if batch.checkpoint(responder).offsets == offsets:
                batch.checkpoint(responder).offsets[source.name] = record.offset + 1
                for topic, output in outputs:
                    batch.push(topic, [output])
        return True

    def current(self, topic: Topic, prefix: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        query = f"SELECT key, value FROM {topic_table(topic)} WHERE key >= ? AND key < ? AND value NOT NULL ORDER BY 1"
        with storage_errors(self._path), closing(self._connect()) as db, snapshot(db):
            # Keys are UTF-8, which has no byte 0xFF.
            yield from Blocks(db).load_all(db.execute(query, (prefix, prefix + b"\xff")))

    def reader(
        self, topics: Sequence[Topic], positions: Positions | None = None, bookmark: Bookmark | None = None
    ) -> TopicReader:
        return SqliteReader(self._path, self._connect, topics, positions or {}, bookmark)

    def finish_withdrawals(self) -> None:
        self.wait()
        with self._writing():
            topology = self._topology_in_force(self._db)
            topology.require_runnable()
            withdraw_from_idle_stages(self._db, topology)

    def remove(self, unwanted: RecordTests) -> None:
        with self._writing():
            for topic, is_unwanted in unwanted.items():
                remove_records(self._db, topic, is_unwanted)

    def shred(self) -> list[Remainder]:
        shred_store(self._path)
        return []

    def tombstone_life(self, topic: Topic) -> float:
        return TOMBSTONE_LIFE_MS / 1000

    def stages(self) -> list[StageStatus]:
        statuses = []
        with self._snapshot() as (db, topology):
            for stage in topology.stages:
                checkpoint = read_checkpoint(db, stage)
                lag = lag_of(db, stage, checkpoint.offsets)
                swept = checkpoint.sweep.done if checkpoint.sweep else None
                statuses.append(StageStatus(name=stage.name, lag=lag, counts=checkpoint.counts, swept=swept))
        return statuses

    def diagnose(self) -> Diagnosis:
        # The topics and the tables are one file, and whoever sends runs the stages.
        return Diagnosis([], [])

    def workers(self) -> int | None:
        return None

    def close(self) -> None:
        with self._lock:
            self._db.close()
        if self._copy:
            self._copy.cleanup()

    @contextmanager
    def _batch(self) -> Iterator[Batch]:
        with self._writing():
            topology = self._topology_in_force(self._db)
            topology.require_runnable()
            batch = Batch(self._db, topology)
            yield batch
            batch.finish()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._copy:
            raise StorageError(f"{self._folder} is read-only")
        with self._lock, storage_errors(self._path):
            self._reopen_if_replaced()
            with transaction(self._db):
                yield

    @contextmanager
    def _snapshot(self) -> Iterator[tuple[sqlite3.Connection, Topology]]:
        """Read the store as it is at one moment, without the write lock."""
        with storage_errors(self._path), closing(self._connect()) as db, snapshot(db):
            yield db, self._topology_in_force(db)

    def _topology_in_force(self, db: sqlite3.Connection) -> Topology:
        """The manifest is read in the caller's transaction, so no batch runs under rules that have been replaced."""
        manifest = read_manifest(db)
        followed = self._followed
        if followed is None or followed[0] != manifest:
            followed = self._followed = manifest, self._given.under(manifest)
        return followed[1]

    def _connect(self) -> sqlite3.Connection:
        """Open a connection to read with."""
        if file_id(self._path) != self._file_id:
            with self._lock:
                self._reopen_if_replaced()
        return connect(self._path)

    def _open(self, any_rules: bool) -> None:
        self._db = open_database(self._path, self._given, any_rules)
        self._instance = read_manifest(self._db).instance
        self._file_id = file_id(self._path)

    def _open_a_copy(self, any_rules: bool) -> None:
        log.info("%s is read-only, so a temporary copy of its store is read.", self._folder)
        self._copy = TemporaryDirectory(prefix="factmill-")
        copy = Path(self._copy.name) / FILE_NAME
        copy_database(self._path, copy)
        self._path = copy
        self._open(any_rules)

    def _reopen_if_replaced(self) -> None:
        """What is written to a file that has lost its name is lost. The caller holds the lock."""
        if file_id(self._path) != self._file_id:
            replaced = self._db
            self._open(any_rules=False)
            replaced.close()
