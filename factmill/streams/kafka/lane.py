"""One partition of one stage, and the guarantee.

1. A batch's outputs, state changes and input position go into one Kafka transaction. The position is a
   row of the table, because aiokafka cannot ask for stable offsets; the group's offsets are for showing lag.
2. A lane opens by fencing: a new producer with the lane's transactional id settles the last owner's
   transaction and forbids it another. Only then is the table restored, and the input rewound to its position.
3. RocksDB is written after the commit, so it holds nothing that the changelog lacks.
4. Each fetch says where it starts. Records below the position are skipped, and a fetch above it is dropped
   and fetched again, so nothing that Faust drops or repeats in a rebalance can lose or double a record.

So any doubt about a commit has one cure, which is also the cure for a crash: open again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from factmill.errors import FactmillError, Unavailable
from factmill.processors.step import Record, Step
from factmill.processors.topics import Topic
from factmill.streams.engine import Checkpoint
from factmill.streams.kafka.aiokafka_hooks import abandon, log_ends
from factmill.streams.kafka.connection import BROKER_FAILURES, FORBIDDEN
from factmill.streams.kafka.layout import Layout, changelog
from factmill.streams.kafka.sending import Parcels, by_partition, transact
from factmill.streams.kafka.table import Shelf, Table
from factmill.streams.stage import Stage

log = logging.getLogger(__name__)

_CHECKPOINT = b"\x00checkpoint"
_RETRY_SECONDS = 1.0

Rewind = Callable[[dict[TopicPartition, int]], Awaitable[None]]


class Fetch(NamedTuple):
    """All the committed records of one partition from offset `start` up to `end`."""

    start: int
    end: int
    records: list[Record]


class Lane:
    def __init__(
        self,
        layout: Layout,
        stage: Stage,
        partition: int,
        shelf: Shelf,
        rewind: Rewind,
        on_fatal: Callable[[BaseException], None],
    ) -> None:
        self.name = f"{stage.name}-{partition}"
        self.inputs = {TopicPartition(layout.name(topic), partition): topic for topic in stage.inputs}
        self.is_open = False
        self._layout = layout
        self._stage = stage
        self._partition = partition
        self._rewind = rewind
        self._on_fatal = on_fatal
        log_topic = changelog(stage)
        place = TopicPartition(layout.name(log_topic), partition)
        self._table = Table(shelf, place, layout.instance, layout.tombstone_life(log_topic))
        self._checkpoint = Checkpoint()
        self._producer: AIOKafkaProducer | None = None
        self._working = asyncio.Lock()
        self._is_closed = False
        self._opening = asyncio.create_task(self._keep_opening(0))

    async def process(self, place: TopicPartition, fetch: Fetch) -> None:
        """Raises only what no retry can cure."""
        topic, size = self.inputs[place], self._stage.batch_size
        async with self._working:
            position = self._checkpoint.offsets.get(topic.name, 0)
            if not self.is_open or fetch.end <= position:
                return
            if fetch.start > position:
                await self._rewind({place: position})
                return
            records = fetch.records if fetch.start == position else [r for r in fetch.records if r.offset >= position]
            try:
                for at in range(0, len(records) or 1, size):
                    if self.is_open:
                        end = records[at + size].offset if at + size < len(records) else fetch.end
                        await self._commit(await self._compute(topic, records[at : at + size]), {topic.name: end})
            except FORBIDDEN:
                raise
            except BROKER_FAILURES as error:
                log.warning("%s: a batch may not have been committed (%r); recovering", self.name, error)
                self._open_again(_RETRY_SECONDS)
            except Unavailable as error:
                log.warning("%s: %s; trying again later", self.name, error)
                self._open_again(self._layout.connection.timeout)

    async def close(self) -> None:
        """Finish the batch in hand, and let go."""
        self.is_open, self._is_closed = False, True
        async with self._working:
            while not self._opening.done():
                # aiokafka swallows a cancellation here and there.
                self._opening.cancel()
                await asyncio.wait([self._opening], timeout=0.1)
            await self._drop_producer()
            self._table.close()

    def _open_again(self, delay: float) -> None:
        self.is_open = False
        if not self._is_closed:
            self._opening = asyncio.create_task(self._keep_opening(delay))

    async def _keep_opening(self, delay: float) -> None:
        while not self._is_closed:
            await self._drop_producer()
            # If we were fenced by a rightful owner, the rebalance closes us before we can fence it back.
            await asyncio.sleep(delay)
            try:
                await self._open()
                return
            except Exception as error:
                if isinstance(error, FORBIDDEN) or not isinstance(error, BROKER_FAILURES):
                    self._on_fatal(error)
                    return
                log.warning("%s: cannot open yet (%r)", self.name, error)
                delay = min(max(2 * delay, _RETRY_SECONDS), self._layout.connection.timeout / 2)

    async def _open(self) -> None:
        connection = self._layout.connection
        self._producer = await connection.producer(f"{self._layout.group}-{self.name}")
        async with connection.consuming([self._table.changelog]) as consumer:
            await self._table.restore(consumer, patience=3 * connection.timeout)
            row = self._table.get(_CHECKPOINT)
            self._checkpoint = Checkpoint.load(row, self._stage)
            positions = {place: self._checkpoint.offsets.get(topic.name, 0) for place, topic in self.inputs.items()}
            await self._check_inputs(consumer, positions)
        if row:
            # The group's offsets expire while no worker runs, and `wait` reads them.
            await self._commit(Step(self._table), {})
        await self._rewind(positions)
        self.is_open = not self._is_closed

    async def _check_inputs(self, consumer: AIOKafkaConsumer, positions: dict[TopicPartition, int]) -> None:
        starts, ends = await consumer.beginning_offsets(list(positions)), await log_ends(consumer, list(positions))
        for place, position in positions.items():
            if position > ends[place]:
                raise FactmillError(
                    f"{place.topic}/{place.partition} ends at offset {ends[place]}, but was processed up to {position}:"
                    " it was deleted and made again. Rebuild under another topic prefix, from `export artifacts`"
                )
            if position < starts[place] and self.inputs[place].kept != "compacted":
                log.error(
                    "%s/%d: offsets %d to %d expired before any worker read them", *place, position, starts[place]
                )

    async def _compute(self, topic: Topic, records: Sequence[Record]) -> Step:
        step = Step(self._table, self._layout.name(topic), self._partition)
        limits = self._layout.topology.rules.limits
        if self._stage.slow:
            await asyncio.to_thread(self._stage.run, topic, records, step, limits)
        elif records:
            self._stage.run(topic, records, step, limits)
        return step

    async def _commit(self, step: Step, offsets: dict[str, int]) -> None:
        checkpoint = Checkpoint(self._checkpoint.offsets | offsets, dict(self._checkpoint.counts), self._stage.edition)
        checkpoint.add(step.counts)
        step.state.put(_CHECKPOINT, msgspec.json.encode(checkpoint))
        changes = list(step.state.changes.items())
        parcels: Parcels = {self._table.changelog: changes}
        for topic, records in step.outputs.items():
            parcels |= by_partition(self._layout.name(topic), records, self._layout.partitions)
        # `status` reads the counts from the offsets' metadata.
        counts = msgspec.json.encode(checkpoint.counts).decode()
        places = {place: (checkpoint.offsets.get(topic.name, 0), counts) for place, topic in self.inputs.items()}
        began = time.time()
        ends = await transact(self._producer, parcels, places, self._layout.group, self._layout.connection.timeout)
        self._table.write(changes, ends[self._table.changelog], began)
        self._checkpoint = checkpoint

    async def _drop_producer(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            with suppress(*BROKER_FAILURES):
                await abandon(producer)
