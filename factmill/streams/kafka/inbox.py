"""What has been fetched for a stage and not yet taken by its agent."""

from aiokafka import TopicPartition

from factmill.streams.kafka.fetches import Fetch

# Fetches are merged up to this size, so that the busier a stage is, the fewer transactions it pays for.
_FULL_BYTES = 2**20


class Inbox:
    """A stage's waiting fetches, one for each partition. Once the agent has taken it, a new inbox is started."""

    def __init__(self, batch_size: int) -> None:
        self.fetches: dict[TopicPartition, Fetch] = {}
        self.is_taken = False
        self._batch_size = batch_size
        self._bytes: dict[TopicPartition, int] = {}

    def add(self, tp: TopicPartition, fetch: Fetch) -> None:
        size = sum([len(record.value or b"") for record in fetch.records])
        held = self.fetches.get(tp)
        if held and held.end == fetch.start:
            self.fetches[tp] = Fetch(held.start, fetch.end, held.records + fetch.records)
            self._bytes[tp] += size
        else:
            # The task has rewound since, so what was held is of no use to it.
            self.fetches[tp] = fetch
            self._bytes[tp] = size

    def has_room(self, tp: TopicPartition) -> bool:
        """Tell whether more should be fetched for a partition."""
        held = self.fetches.get(tp)
        if self.is_taken or not held:
            return True
        return self._bytes[tp] < _FULL_BYTES and len(held.records) < self._batch_size
