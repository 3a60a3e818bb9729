"""`apply --repair` on a data folder. The comparison reads a snapshot, and a repair is one transaction."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence

from factmill.models.changes import LossKind, RepairReport
from factmill.processors.state import NoRows
from factmill.processors.step import Outgoing, Step
from factmill.processors.topics import Topic
from factmill.streams.embedded.backlog import lag_of
from factmill.streams.embedded.batch import Batch, end_of, records_from
from factmill.streams.embedded.commits import forget_commits, record_commit
from factmill.streams.embedded.database import state_table
from factmill.streams.repair.comparison import differing_keys
from factmill.streams.repair.derivation import Derivation
from factmill.streams.repair.losses import Losses, describe_losses, with_losses
from factmill.streams.repair.scratch import scratch_tables
from factmill.streams.repair.store_copy import StoreCopy, derived_stages, slow_stages
from factmill.streams.repair.writing import DifferenceWriter
from factmill.streams.stage import Stage

log = logging.getLogger(__name__)


class SqliteStore:
    """The `RepairableStore` on SQLite. The caller holds the batch's transaction."""

    partitions = 1

    def __init__(self, db: sqlite3.Connection, batch: Batch) -> None:
        self.topology = batch.topology
        self._db = db
        self._batch = batch

    def table_name(self, stage: Stage) -> str:
        return state_table(stage).strip('"')

    def partition_of(self, topic: Topic, key: bytes) -> int:
        return 0

    def records(self, topic: Topic) -> Iterable[Outgoing]:
        return ((record.key, record.value) for record in records_from(self._batch.blocks, topic, 0))

    def rows(self, stage: Stage) -> Iterator[tuple[int, Iterable[Outgoing]]]:
        yield 0, self._batch.blocks.load_all(self._db.execute(f"SELECT key, value FROM {state_table(stage)}"))

    def write(self, records: Mapping[Topic, Sequence[Outgoing]]) -> None:
        for topic, batch in records.items():
            self._batch.append(topic, batch)

    def write_rows(self, stage: Stage, partition: int, rows: Sequence[Outgoing]) -> None:
        step = Step(NoRows())
        step.state.changes.update((key or b"", value) for key, value in rows)
        self._batch.save(stage, step)


def repair_folder(db: sqlite3.Connection, batch: Batch, dry_run: bool) -> RepairReport:
    """Compare the tables and topics with what the artifacts give, and write the differences unless in a dry run."""
    topology = batch.topology
    topology.require_runnable()
    lags = [lag_of(db, stage, batch.checkpoint(stage).offsets) for stage in derived_stages(topology)]
    if any(lags) or _is_sweeping(batch):
        return RepairReport(checked=False)
    store = SqliteStore(db, batch)
    log.info("Deriving everything again from the stored artifacts.")
    with scratch_tables() as new_table:
        cut_short = _cut_short(db, batch)
        derivation = Derivation(StoreCopy(store, new_table), cut_short)
        losses = with_losses(cut_short, {name: "differs" for name, _ in differing_keys(derivation)})
        if not losses:
            return RepairReport()
        writer = DifferenceWriter(derivation, losses, dry_run)
        written = writer.write()
        if not dry_run:
            _move_positions(db, batch, derivation, writer)
            _restart_readers(db, batch.now)
    tables = {store.table_name(stage): stage for stage in topology.stages}
    return RepairReport(lost=describe_losses(losses, topology, tables), written=written)


def _is_sweeping(batch: Batch) -> bool:
    return any(batch.checkpoint(stage).sweep for stage in batch.topology.stages)


def _cut_short(db: sqlite3.Connection, batch: Batch) -> Losses:
    """Return the topics that end before where a stage has read."""
    losses: dict[str, LossKind] = {}
    for stage in batch.topology.stages:
        for topic in stage.inputs:
            if topic.kept != "until read" and batch.checkpoint(stage).offsets.get(topic.name, 0) > end_of(db, topic):
                losses[topic.name] = "cut short"
    return losses


def _move_positions(db: sqlite3.Connection, batch: Batch, derivation: Derivation, writer: DifferenceWriter) -> None:
    for stage in derivation.tables:
        checkpoint = batch.checkpoint(stage)
        checkpoint.counts = derivation.counts(stage, 0, checkpoint.counts)
        checkpoint.offsets |= {topic.name: end_of(db, topic) for topic in stage.inputs if topic.kept != "until read"}
    for stage in filter(writer.reads_again, slow_stages(batch.topology)):
        batch.checkpoint(stage).offsets = {}


def _restart_readers(db: sqlite3.Connection, now: int) -> None:
    """Make every bookmark too old, since a topic that has lost its end gives old offsets to new records."""
    record_commit(db, now)
    forget_commits(db, now + 1)
