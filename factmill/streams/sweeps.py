"""Deriving again: how a stage goes over what it has stored once its rules have changed.

1. A sweep has a `basis`, which is a digest of the rules that the stage's output depends on. The stage's checkpoint
   holds the basis that it last ran under, so the first batch under other rules starts a sweep in its own transaction.
2. A sweep turns the stored rows into records for one of the stage's own inputs, a bounded number at a time. They run
   like any batch, between the batches of new input, and the cursor is committed with their results.
3. A processor emits only what differs from what it remembers having emitted. So a row may be swept twice, or after
   new input has brought it up to date, and the stages may sweep in any order.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

import msgspec

from factmill.models.rules import Shape
from factmill.processors.messages import to_json
from factmill.processors.state import Rows
from factmill.processors.step import Outgoing, Processor, Record
from factmill.processors.topics import Topic

_BYTES_PER_RECORD = 1024
"""A step of n records ends early at n times this many bytes."""


class SweepCursor(msgspec.Struct, frozen=True):
    """How far a sweep has got."""

    done: int = 0
    """How many records it has run."""
    after: bytes = b""
    """In a table, this is the key of the last row."""
    offset: int = 0
    """In an input, this is the next offset."""
    end: int = 0
    """The input had been processed up to here when the rules changed. A seed's source ended here when it began."""

    @property
    def is_reading(self) -> bool:
        return self.offset < self.end


SweepStep = tuple[list[Record], SweepCursor | None]
"""The records of a step come with the cursor that follows them, which is None after the last."""


@dataclass(frozen=True)
class TableSweep:
    """Sweeps the rows of the stage's table that have a prefix."""

    basis: str
    topic: Topic
    prefix: bytes
    record_for: Callable[[bytes, bytes], Outgoing]
    """It turns a row's key, without the prefix, and its value into a record of `topic`."""

    def next_step(self, rows: Rows, cursor: SweepCursor, limit: int, now: int) -> SweepStep:
        start = cursor.after + b"\x00" if cursor.after else self.prefix
        # What follows the prefix is UTF-8, which has no byte 0xFF.
        found = _first_few((Record(*row) for row in rows.between(start, self.prefix + b"\xff")), limit)
        if not found:
            return [], None
        records = []
        for row in found:
            assert row.key is not None and row.value is not None
            records.append(Record(*self.record_for(row.key.removeprefix(self.prefix), row.value), now))
        return records, SweepCursor(cursor.done + len(records), after=found[-1].key or b"")


@dataclass(frozen=True)
class InputSweep:
    """Reads a compacted input again, for a stage whose table holds too little to derive from."""

    basis: str
    topic: Topic
    processor: Processor
    """It must pass over a record that is not the latest which the stage has processed for its key."""

    def next_step(self, stored: Iterable[Record], stored_end: int, cursor: SweepCursor, limit: int) -> SweepStep:
        """`stored` has all the records from some offset at or before the cursor's, up to `stored_end`."""
        records, cursor = _read_on(stored, stored_end, cursor, limit)
        return records, cursor if cursor.is_reading else None


@dataclass(frozen=True)
class Seed:
    """Reads a compacted topic in place of the part of an input that the stage has missed, and then sweeps the table.

    It runs when the stage is new to a store that has records, and when the input has expired before it was read.
    """

    source: Topic
    """The stage need not have it as an input, but it must be partitioned as `stands_in_for` is."""
    stands_in_for: Topic
    opening: Outgoing
    record_for: Callable[[bytes, bytes | None], Outgoing]
    """It turns a record of `source` into one of `topic`."""
    closing: Outgoing
    table_sweep: TableSweep

    @property
    def basis(self) -> str:
        return self.table_sweep.basis

    @property
    def topic(self) -> Topic:
        return self.table_sweep.topic

    def first_step(self, source_end: int, now: int) -> SweepStep:
        """`source_end` must have been taken after the stage's last batch."""
        records = [Record(*self.opening, now)]
        if not source_end:
            records.append(Record(*self.closing, now))
        return records, SweepCursor(done=1, end=source_end)

    def next_step(self, stored: Iterable[Record], stored_end: int, cursor: SweepCursor, limit: int) -> SweepStep:
        """Take a step while the cursor is reading. `stored` is as for `InputSweep`."""
        found, cursor = _read_on(stored, stored_end, cursor, limit)
        records = [Record(*self.record_for(record.key or b"", record.value)) for record in found]
        if not cursor.is_reading:
            records.append(Record(*self.closing))
        return records, cursor


AnySweep = TableSweep | InputSweep | Seed


def topic_to_read(sweep: AnySweep, cursor: SweepCursor) -> Topic | None:
    """Return the topic whose stored records the next step needs, from the cursor's offset on."""
    if isinstance(sweep, InputSweep):
        return sweep.topic if cursor.is_reading else None
    if isinstance(sweep, Seed) and cursor.done and cursor.is_reading:
        return sweep.source
    return None


def next_step(
    sweep: AnySweep, cursor: SweepCursor, rows: Rows, stored: Iterable[Record], stored_end: int, limit: int, now: int
) -> SweepStep:
    """Return the next step of any sweep, but for a seed's first. `stored` is from `topic_to_read`."""
    if isinstance(sweep, TableSweep):
        return sweep.next_step(rows, cursor, limit, now)
    if isinstance(sweep, Seed) and not cursor.is_reading:
        return sweep.table_sweep.next_step(rows, cursor, limit, now)
    return sweep.next_step(stored, stored_end, cursor, limit)


def basis_of(shape: Shape, *settings: str) -> str:
    """Return a digest of the edition, and of some settings or sections."""
    wanted = {"edition", *settings}
    chosen = {name: value for name, value in shape.items() if name in wanted or name.partition(".")[0] in wanted}
    return hashlib.sha256(to_json(chosen)).hexdigest()[:16]


def _read_on(
    stored: Iterable[Record], stored_end: int, cursor: SweepCursor, limit: int
) -> tuple[list[Record], SweepCursor]:
    records = _first_few((record for record in stored if cursor.offset <= record.offset < cursor.end), limit)
    offset = records[-1].offset + 1 if records else stored_end
    return records, SweepCursor(cursor.done + len(records), offset=offset, end=cursor.end)


def _first_few(records: Iterable[Record], limit: int) -> list[Record]:
    taken = []
    size = 0
    for record in islice(records, limit):
        taken.append(record)
        size += len(record.value or b"")
        if size > limit * _BYTES_PER_RECORD:
            break
    return taken
