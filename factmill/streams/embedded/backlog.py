"""How far a stage has read a stored input, and which records it gets next.

A stage that says some records `can_wait` reads its input twice: once for the others, and then for those. Each key has
only its latest record in a compacted topic, so no two records of one key change places.
"""

import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from factmill.processors.step import Record
from factmill.processors.topics import Topic
from factmill.streams.embedded.batch import read_from
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.embedded.database import topic_table
from factmill.streams.stage import Stage

_RECORDS_SCANNED = 256


class Backlog(NamedTuple):
    """The next records of a stage. There may be none, if all that were read are for the other pass."""

    topic: Topic
    records: list[Record]
    offsets: dict[str, int]
    """The checkpoint's offsets, once the records have been processed."""


class _Passes(NamedTuple):
    """Both passes over one topic, as a checkpoint's offsets hold them."""

    second: int
    """Every record before this offset has been processed."""
    first: int
    """So has every record before this one that could not wait."""
    waiting: int
    """How many records the first pass has left for the second. Some of them may have been replaced since."""

    @classmethod
    def of(cls, topic: Topic, offsets: Mapping[str, int]) -> "_Passes":
        second = offsets.get(topic.name, 0)
        return cls(second, offsets.get(f"{topic.name}/first", second), offsets.get(f"{topic.name}/waiting", 0))

    def offsets(self, topic: Topic) -> dict[str, int]:
        # With nothing left for it, the second pass has no need to read.
        second = self.second if self.waiting else self.first
        waiting = self.waiting if second < self.first else 0
        return {topic.name: second, f"{topic.name}/first": self.first, f"{topic.name}/waiting": waiting}


def next_backlog(blocks: Blocks, stage: Stage, offsets: dict[str, int]) -> Backlog | None:
    """Return the next stored records that a stage has not processed, or None if it has caught up."""
    for topic in _stored_inputs(stage):
        if stage.can_wait:
            backlog = _next_of_two_passes(blocks, stage, topic, offsets)
        else:
            records = read_from(blocks, topic, offsets.get(topic.name, 0), stage.batch_size)
            backlog = Backlog(topic, records, offsets | {topic.name: records[-1].offset + 1}) if records else None
        if backlog:
            return backlog
    return None


def lag_of(db: sqlite3.Connection, stage: Stage, offsets: Mapping[str, int]) -> int:
    """Count the stored records that a stage has not processed."""
    lag = 0
    for topic in _stored_inputs(stage):
        passes = _Passes.of(topic, offsets)
        query = f"SELECT count(*) FROM {topic_table(topic)} WHERE offset >= ?"
        lag += passes.waiting + db.execute(query, (passes.first,)).fetchone()[0]
    return lag


def _stored_inputs(stage: Stage) -> list[Topic]:
    return [topic for topic in stage.inputs if topic.kept != "until read"]


def _next_of_two_passes(blocks: Blocks, stage: Stage, topic: Topic, offsets: dict[str, int]) -> Backlog | None:
    passes = _Passes.of(topic, offsets)
    ahead = read_from(blocks, topic, passes.first, _RECORDS_SCANNED)
    if ahead:
        chosen, scanned = _choose(stage, ahead, waiting=False)
        passes = _Passes(passes.second, ahead[scanned - 1].offset + 1, passes.waiting + scanned - len(chosen))
    elif passes.waiting:
        behind = read_from(blocks, topic, passes.second, _RECORDS_SCANNED)
        chosen, scanned = _choose(stage, behind, waiting=True)
        second = behind[scanned - 1].offset + 1 if behind else passes.first
        passes = _Passes(second, passes.first, passes.waiting - len(chosen))
    else:
        return None
    return Backlog(topic, chosen, offsets | passes.offsets(topic))


def _choose(stage: Stage, records: list[Record], waiting: bool) -> tuple[list[Record], int]:
    """Return a batch of the records that can wait, or of those that cannot, and how many records that took."""
    assert stage.can_wait is not None
    chosen = []
    for scanned, record in enumerate(records, 1):
        if stage.can_wait(record) == waiting:
            chosen.append(record)
        if len(chosen) == stage.batch_size:
            return chosen, scanned
    return chosen, len(records)
