"""One SQLite transaction's worth of work. Nothing outlives it, so processes can share a folder."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import count, islice, repeat

import msgspec

from factmill.processors.state import Rows
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import DEAD_LETTERS, Topic
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.embedded.bulk import insert_rows
from factmill.streams.embedded.commits import forget_commits, record_commit
from factmill.streams.embedded.database import topic_table
from factmill.streams.embedded.retention import TOMBSTONE_LIFE_MS, expire_records, expire_tombstones
from factmill.streams.embedded.state import SqliteRows, write_rows
from factmill.streams.engine import Checkpoint
from factmill.streams.flow import Flow
from factmill.streams.stage import Stage
from factmill.streams.sweeps import Seed, next_step, topic_to_read
from factmill.streams.topology import Topology

_READ_BYTES = 16 * 2**20
_SWEEP_RECORDS = 2000
_TICK_ROWS = 2000


def end_of(db: sqlite3.Connection, topic: Topic) -> int:
    """Return the offset that a topic's next record will get."""
    end = int(db.execute(f"SELECT coalesce(max(offset) + 1, 0) FROM {topic_table(topic)}").fetchone()[0])
    if topic.kept != "by time":
        return end
    # An erasure may have removed the last records.
    row = db.execute("SELECT offset FROM compacted WHERE topic = ?", (topic.name,)).fetchone()
    return max(end, int(row[0])) if row else end


def records_from(blocks: Blocks, topic: Topic, offset: int) -> Generator[Record, None, None]:
    """Yield a topic's records from an offset on."""
    query = f"SELECT key, value, time, offset FROM {topic_table(topic)} WHERE offset >= ? ORDER BY offset"
    with closing(blocks.db.execute(query, (offset,))) as rows:
        for key, stored, written, record_offset in rows:
            yield Record(key, blocks.load(stored), written, record_offset)


def read_from(blocks: Blocks, topic: Topic, offset: int, limit: int) -> list[Record]:
    """Return up to `limit` records from an offset on. Large records make it fewer."""
    records = []
    size = 0
    with closing(records_from(blocks, topic, offset)) as stored:
        for record in islice(stored, limit):
            records.append(record)
            size += len(record.value or b"")
            if size > _READ_BYTES:
                break
    return records


def read_checkpoint(db: sqlite3.Connection, stage: Stage) -> Checkpoint:
    row = db.execute("SELECT body FROM checkpoints WHERE stage = ?", (stage.name,)).fetchone()
    return Checkpoint.load(row and row[0], stage).under(stage)


class Batch(Flow):
    """A flow whose state and topics are SQLite tables. The caller holds the transaction."""

    def __init__(self, db: sqlite3.Connection, topology: Topology) -> None:
        super().__init__(topology, time.time_ns() // 1_000_000)
        self.dead_letters: list[bytes] = []
        self.blocks = Blocks(db)
        self._db = db
        self._checkpoints: dict[Stage, Checkpoint] = {}
        self._added = Counter[Topic]()

    def checkpoint(self, stage: Stage) -> Checkpoint:
        """Return a stage's checkpoint, to be changed in place. `finish` stores it."""
        if stage not in self._checkpoints:
            self._checkpoints[stage] = read_checkpoint(self._db, stage)
        return self._checkpoints[stage]

    def rows(self, stage: Stage) -> Rows:
        return SqliteRows(self.blocks, stage)

    def save(self, stage: Stage, step: Step) -> None:
        self.save_rows(stage, step)
        self.checkpoint(stage).add(step.counts)

    def save_rows(self, stage: Stage, step: Step) -> None:
        write_rows(self.blocks, stage, step.state.changes)

    def append(self, topic: Topic, records: Sequence[Outgoing]) -> tuple[int, Callable[[Stage], bool]]:
        if topic.kept == "until read":
            return 0, lambda stage: True
        first = end_of(self._db, topic)
        keys = [None if key is None else bytearray(key) for key, _ in records]
        values = self.blocks.store([value for _, value in records])
        rows = list(zip(count(first), keys, repeat(self.now), values))
        on_conflict = "REPLACE" if topic.kept == "compacted" else "FAIL"
        insert_rows(self._db, f"INSERT OR {on_conflict} INTO {topic_table(topic)} VALUES {{rows}}", rows)
        if topic is DEAD_LETTERS:
            self.dead_letters += [value for _, value in records if value]
        self._added[topic] += len(records)

        def takes(stage: Stage) -> bool:
            # A stage that is behind, such as one that a release has added, reads the table until it has caught up.
            offsets = self.checkpoint(stage).offsets
            is_next = not stage.slow and offsets.get(topic.name, 0) == first
            if is_next:
                offsets[topic.name] = first + len(records)
            return is_next

        return first, takes

    def sweep(self, stage: Stage) -> int:
        """Take the next step of a stage's sweep, and return its size. The last step counts as one record."""
        checkpoint = self.checkpoint(stage)
        cursor = checkpoint.sweep
        sweep = stage.sweep
        if cursor is None or sweep is None:
            return 0
        rows = self.rows(stage)
        if isinstance(sweep, Seed) and not cursor.done:
            checkpoint.offsets[sweep.stands_in_for.name] = end_of(self._db, sweep.stands_in_for)
            records, checkpoint.sweep = sweep.first_step(end_of(self._db, sweep.source), self.now)
        else:
            topic = topic_to_read(sweep, cursor)
            stored = read_from(self.blocks, topic, cursor.offset, _SWEEP_RECORDS) if topic else []
            stored_end = stored[-1].offset + 1 if stored else cursor.end
            records, checkpoint.sweep = next_step(sweep, cursor, rows, stored, stored_end, _SWEEP_RECORDS, self.now)
        step = Step(rows, sweep.topic.name)
        stage.run_sweep(records, step, self.topology.rules.limits)
        self.accept(stage, step)
        return len(records) or 1

    def due_tick(self, stage: Stage, more_rows: int = 0) -> list[Record]:
        return stage.ticks.due(self.rows(stage), self.now, _TICK_ROWS + more_rows) if stage.ticks else []

    def tick(self, stage: Stage, more_rows: int = 0) -> bool:
        """Run a stage's tick if one is due, and return whether one has succeeded."""
        records = self.due_tick(stage, more_rows)
        if not records:
            return False
        assert stage.ticks is not None
        step = self.process(stage, stage.ticks.topic, records)
        self.accept(stage, step)
        return not step.counts["failed"]

    def finish(self) -> None:
        """Run the stages until no work is left, and store their checkpoints."""
        self.drain()
        if self._added:
            record_commit(self._db, self.now)
            self._remove_expired()
        self.blocks.finish()
        self._db.executemany(
            "INSERT OR REPLACE INTO checkpoints VALUES (?, ?)",
            [(stage.name, msgspec.json.encode(checkpoint)) for stage, checkpoint in self._checkpoints.items()],
        )

    def _remove_expired(self) -> None:
        # The commits go in the same transaction as the tombstones, so no reader can miss one without learning of it.
        forget_commits(self._db, self.now - TOMBSTONE_LIFE_MS)
        for topic, added in self._added.items():
            if topic.kept == "by time":
                expire_records(self._db, topic, self.now, added)
            else:
                expire_tombstones(self._db, topic, self.now, added, before=self._read_by_stages(topic))

    def _read_by_stages(self, topic: Topic) -> int:
        """Return the offset before which every stage has read a topic. A slow stage may be behind for good."""
        offset = end_of(self._db, topic)
        for stage in self.topology.stages:
            if topic in stage.inputs and not stage.slow:
                offset = min(offset, self.checkpoint(stage).offsets.get(topic.name, 0))
        return offset
