"""The contract between a processor and the engines."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import msgspec

from factmill.models.records import Origin
from factmill.processors.state import Rows, State
from factmill.processors.topics import Topic


class Record(msgspec.Struct, frozen=True, gc=False):
    """One record of a stage's input."""

    key: bytes | None
    value: bytes | None
    timestamp: int = 0
    """Epoch milliseconds."""
    offset: int = 0


Outgoing = tuple[bytes | None, bytes | None]
"""A key and a value. The key picks the partition; a value of None withdraws the key."""


class Step:
    """One partition's batch of one input: the state to work on, and what comes out.

    The engine makes the outputs, the state changes and the input position take effect together or not at all.
    """

    def __init__(self, stored: Rows, topic: str = "", partition: int = 0) -> None:
        self.state = State(stored)
        self.topic = topic
        self.partition = partition
        self.outputs: defaultdict[Topic, list[Outgoing]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        """The counts are stored with the position, so their names must be few."""
        self.supporters: Counter[tuple[str, bool]] = Counter()
        """New supporters, by source and by whether their fact already had one. For metrics only: it is not stored."""

    def emit(self, topic: Topic, key: bytes | None, value: bytes | None) -> None:
        self.outputs[topic].append((key, value))

    def origin(self, record: Record) -> Origin:
        """Return where a record of this batch came from, for its dead letter."""
        return Origin(topic=self.topic, partition=self.partition, offset=record.offset)

    def absorb(self, later: "Step") -> None:
        """Take over the results of a step that ran on top of this one's state."""
        self.state.changes.update(later.state.changes)
        self.counts.update(later.counts)
        self.supporters.update(later.supporters)
        for topic, records in later.outputs.items():
            self.outputs[topic] += records


Processor = Callable[[Sequence[Record], Step], None]
"""A processor must end in the same state however its input is cut into batches, and keep nothing between calls."""
