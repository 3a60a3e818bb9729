"""One member of an input's group. These invariants make it read each record exactly once.

1. A batch's arrivals, dead letters and positions go into one transaction of their shard's producer.
2. Positions are loaded only after that producer has fenced the shard's last owner, which settles its transaction.
3. A position is kept with its topic's id, and that id is checked after each fetch.
4. The schemas are fetched before any record is decoded. If the registry fails, the batch is fetched again later.

So any doubt has one cure, which is also the cure for a crash: close the reader, and make another.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from itertools import chain

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from factmill.errors import StorageError, Unavailable
from factmill.processors.inputs.processor import InputProcessor
from factmill.processors.inputs.records import Schemas
from factmill.processors.step import Record, Step
from factmill.processors.topics import ARRIVALS
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.aiokafka_hooks import NOWHERE, abandon, abandon_member, assignment_of, position_of
from factmill.streams.kafka.arrival_times import creation_time, with_arrival
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.inputs.batch import RecordsByOffset, admit_batch, input_records
from factmill.streams.kafka.inputs.positions import InputPositions, PositionStore
from factmill.streams.kafka.inputs.shards import ShardAssignor, shard_of
from factmill.streams.kafka.inputs.topics import InputTopics, stage_name
from factmill.streams.kafka.open_transactions import OpenTransactionLog
from factmill.streams.kafka.placement import place_all
from factmill.streams.kafka.sending import RecordsByPartition
from factmill.streams.kafka.traces import parents_of
from factmill.streams.kafka.watchdog import CHECKS_TO_STALL
from factmill.streams.schema_registry import SchemaRegistry
from factmill.telemetry import tracing
from factmill.telemetry.batches import observe_batch

BATCH_RECORDS = 5000

_FETCH_MS = 250
# This is in units of `kafka.timeout`. A rebalance may take two, while the group waits for a member that has died.
_FETCH_GIVEN_UP_AFTER = 5


class InputReader:
    """Reads some topics as they were found. After any error but Unavailable, close it and make another."""

    def __init__(
        self, deployment: KafkaDeployment, admin: Admin, store: PositionStore, topics: InputTopics, group: str
    ) -> None:
        self._deployment = deployment
        self._admin = admin
        self._store = store
        self._topics = topics
        self._group = group
        # A position that the log no longer has must raise. The consumer would otherwise move it in silence.
        options = deployment.connection.member_options(group) | {"auto_offset_reset": "none"}
        assignor = ShardAssignor(deployment.partitions)
        self._consumer = AIOKafkaConsumer(**options, partition_assignment_strategy=[assignor])
        self._assignment: object = None
        self._producers: dict[int, AIOKafkaProducer] = {}
        self._positions: InputPositions = {}
        self._checks_without_batch = 0
        self._open_transactions = OpenTransactionLog(admin, deployment.connection.timeout)

    async def join(self) -> None:
        await self._consumer.start()
        self._consumer.subscribe(sorted(self._topics))

    async def read_batch(self, processor: InputProcessor, registry: SchemaRegistry) -> int:
        """Commit the next batch if one comes soon, and return its size. Raises Unavailable if the registry does."""
        consumer = self._consumer
        assignment = assignment_of(consumer)
        if assignment is not self._assignment:
            await self._open(assignment)
        if assignment is None or not self._positions:
            await self._fetch([NOWHERE])
            return 0
        fetched = await self._fetch(list(self._positions))
        if assignment is not assignment_of(consumer):
            return 0
        ends = {tp: position_of(consumer, tp) or position.offset for tp, position in self._positions.items()}
        ends = {tp: end for tp, end in ends.items() if end != self._positions[tp].offset}
        if not ends:
            return 0
        self._checks_without_batch = 0
        await self._require_same_topics({tp.topic for tp in ends})
        records = {tp: input_records(tp, fetched.get(tp, ())) for tp in ends}
        schemas = await self._schemas_for(records, processor, registry)
        await self._commit_batch(processor, fetched, records, schemas, ends)
        return sum(map(len, records.values()))

    async def check(self) -> None:
        """Raise StorageError if input has waited for too many checks. The clients retry some faults for ever."""
        positions = self._positions
        await self._open_transactions.check(list(positions))
        ends = await self._admin.readable_ends(list(positions)) if positions else {}
        caught_up = {tp: position for tp, position in positions.items() if position.offset >= ends[tp]}
        for shard, own in self._by_shard(caught_up).items():
            await self._store.confirm(self._producers[shard], own)
        if self._assignment is not None and len(caught_up) == len(positions):
            self._checks_without_batch = 0
        else:
            self._checks_without_batch += 1
        if self._checks_without_batch >= CHECKS_TO_STALL:
            raise StorageError("records are waiting, and none is being fetched")

    async def close(self) -> None:
        await self._drop_producers()
        await abandon_member(self._consumer, self._deployment.connection.timeout)

    async def _fetch(self, partitions: Sequence[TopicPartition]) -> Mapping[TopicPartition, Sequence[Record]]:
        async with asyncio.timeout(_FETCH_GIVEN_UP_AFTER * self._deployment.connection.timeout):
            fetched: dict[TopicPartition, list[Record]] = await self._consumer.getmany(
                *partitions, timeout_ms=_FETCH_MS, max_records=BATCH_RECORDS
            )
        return fetched

    async def _open(self, assignment: object) -> None:
        """Fence the last owners of the assigned shards, and seek to where they stopped."""
        await self._drop_producers()
        self._positions = {}
        partitions = sorted(self._consumer.assignment())
        if partitions:
            for shard in sorted({shard_of(tp, self._deployment.partitions) for tp in partitions}):
                self._producers[shard] = await self._deployment.connection.producer(f"{self._group}-{shard}")
            positions = await self._store.load(self._topics, partitions)
            await self._require_same_topics({tp.topic for tp in partitions})
            for shard, own in self._by_shard(positions).items():
                await self._store.commit(self._producers[shard], own, {})
            if assignment is not assignment_of(self._consumer):
                return
            self._positions = positions
            self._rewind()
        self._assignment = assignment

    def _rewind(self) -> None:
        for tp, position in self._positions.items():
            if tp in self._consumer.assignment():
                self._consumer.seek(tp, position.offset)

    async def _require_same_topics(self, names: set[str]) -> None:
        """A fetch names its topic, so only asking afterwards tells which topic of that name it read."""
        found = await self._admin.topics(sorted(names))
        for name in names:
            if name not in found or found[name].id != self._topics[name].id:
                raise StorageError(f"the topic {name} was deleted or created again")

    async def _schemas_for(
        self, records: Mapping[TopicPartition, RecordsByOffset], processor: InputProcessor, registry: SchemaRegistry
    ) -> Schemas:
        ids = processor.decoder.schemas_named(chain.from_iterable(each.values() for each in records.values()))
        if not ids:
            return {}
        try:
            return await asyncio.to_thread(registry.fetch, ids)
        except Unavailable:
            self._rewind()
            raise

    async def _commit_batch(
        self,
        processor: InputProcessor,
        fetched: Mapping[TopicPartition, Sequence[Record]],
        records: Mapping[TopicPartition, RecordsByOffset],
        schemas: Schemas,
        ends: Mapping[TopicPartition, int],
    ) -> None:
        name = stage_name(processor.source)
        parents = parents_of(chain.from_iterable(fetched.values())) if tracing.is_on() else []
        with tracing.spans(f"stage {name}", parents, "CONSUMER") as spans:
            traces = [carrier for carrier in map(tracing.carrier, spans) if carrier]
            began = time.perf_counter()
            steps = {tp: admit_batch(processor, tp, each, schemas) for tp, each in records.items()}
            seconds = time.perf_counter() - began
            moved = {tp: self._positions[tp].moved(ends[tp], step.counts) for tp, step in steps.items()}
            arrived = min(filter(None, map(creation_time, fetched.values())), default=None)
            commits = [
                self._store.commit(
                    self._producers[shard], own, self._outgoing([steps[tp] for tp in own], traces, arrived)
                )
                for shard, own in self._by_shard(moved).items()
            ]
            for failure in await asyncio.gather(*commits, return_exceptions=True):
                if failure:
                    raise failure
        self._positions |= moved
        count = sum(map(len, records.values()))
        if count:
            observe_batch(name, count, seconds, next(iter(steps.values())))

    def _outgoing(
        self, steps: Sequence[Step], traces: Sequence[tracing.Carrier], arrived: int | None
    ) -> RecordsByPartition:
        whole, *others = steps
        for step in others:
            whole.absorb(step)
        outgoing = place_all(self._deployment, whole.outputs, traces)
        if arrived is None:
            return outgoing
        arrivals = {tp: records for tp, records in outgoing.items() if tp.topic == self._deployment.name(ARRIVALS)}
        return outgoing | with_arrival(arrivals, arrived)

    def _by_shard(self, positions: InputPositions) -> dict[int, InputPositions]:
        shards: dict[int, InputPositions] = {}
        for tp, position in positions.items():
            shards.setdefault(shard_of(tp, self._deployment.partitions), {})[tp] = position
        return shards

    async def _drop_producers(self) -> None:
        while self._producers:
            _, producer = self._producers.popitem()
            await abandon(producer)
