"""The Kafka engine as a client sees it: produce, wait for the workers, and read what they wrote."""

import asyncio
import logging
import threading
import time
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from factmill.errors import FactmillError, StorageError
from factmill.models.records import Origin
from factmill.models.reports import StageStatus
from factmill.processors.topics import ARTIFACTS, Topic
from factmill.settings import Settings
from factmill.streams.engine import Bookmark, Checkpoint, Compute, Delivery, PartitionRecords, Positions, TopicReader
from factmill.streams.kafka.aiokafka_hooks import abandon, log_ends, position_of
from factmill.streams.kafka.connection import Connection
from factmill.streams.kafka.deployment import KafkaDeployment, prepare
from factmill.streams.kafka.responder import PendingRequest, Responder
from factmill.streams.kafka.sending import RecordsByPartition, by_partition, send_all
from factmill.streams.kafka.traces import parents_of, stamped
from factmill.streams.stage import Stage
from factmill.streams.topic_view import TopicView
from factmill.streams.topology import Topology
from factmill.telemetry import tracing

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")
_POLL_SECONDS = 0.025
_REQUEST_WAIT_SECONDS = 0.25
_CLOSE_SECONDS = 2
_GROUP_NOT_READY = (
    errors.CoordinatorNotAvailableError,
    errors.CoordinatorLoadInProgressError,
    errors.NotCoordinatorError,
)


class KafkaEngine:
    """The `Engine` on Kafka. Its clients live on an event loop in a thread of its own, so callers need none."""

    def __init__(self, settings: Settings, topology: Topology) -> None:
        self._connection = Connection(settings)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="factmill-kafka", daemon=True)
        self._thread.start()
        self._closers: list[Any] = []
        self._producer: AIOKafkaProducer | None = None
        self._sending = asyncio.Lock()
        try:
            self.run(self._connection.probe())
            self._admin = self.run(self._connection.admin())
            self._closers.append(self._admin.close)
            self.deployment = self.run(prepare(self._connection, self._admin, topology))
            self._offsets = self.run(self._connection.consumer([]))
            self._closers.append(self._offsets.stop)
        except BaseException:
            self.close()
            raise

    @property
    def instance(self) -> str:
        return self.deployment.instance

    def run(self, work: Coroutine[Any, Any, ResultT]) -> ResultT:
        """Run a coroutine on the engine's loop, and block until it returns. Raises StorageError."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            with self._connection.plain_errors():
                return future.result()
        finally:
            future.cancel()

    def send(self, delivery: Delivery) -> list[bytes]:
        self.deployment.require_sound()
        artifacts = [(key, arrival.version) for key, arrival in delivery.arrivals]
        outgoing: RecordsByPartition = {}
        by_topic = delivery.records | {ARTIFACTS: delivery.records.get(ARTIFACTS, []) + artifacts}
        for topic, records in by_topic.items():
            outgoing |= by_partition(self.deployment.name(topic), records, self.deployment.partitions)
        with tracing.span("send", kind="PRODUCER") as span:
            tracing.describe(span, {"records": sum(map(len, outgoing.values()))})
            trace = tracing.carrier()
            if trace:
                outgoing = {tp: stamped(records, [trace]) for tp, records in outgoing.items()}
            self.run(self._send(outgoing))
        return []

    def wait(self, timeout: float | None = None) -> None:
        try:
            self.run(asyncio.wait_for(self._wait(), timeout))
        except FactmillError as error:
            if isinstance(error.__cause__, TimeoutError) and timeout is not None:
                raise FactmillError(f"the input is stored, but was not processed within {timeout:g} s") from None
            raise

    def advance(self, stage: Stage) -> int:
        return 0

    def respond(self, name: str, source: Topic, compute: Compute, stop: threading.Event) -> None:
        while not stop.is_set():
            responder = Responder(self.deployment, name, source)
            try:
                while not stop.is_set():
                    request = self.run(responder.next(_REQUEST_WAIT_SECONDS))
                    if request:
                        self._answer(name, responder, request, compute)
            except StorageError as error:
                log.warning("%s: %s; recovering", name, error)
                stop.wait(1)
            finally:
                self.run(responder.close())

    def _answer(self, name: str, responder: Responder, request: PendingRequest, compute: Compute) -> None:
        origin = Origin(topic=request.tp.topic, partition=request.tp.partition, offset=request.record.offset)
        parent = next(iter(parents_of([request.record])), None)
        with tracing.span(f"agent {name}", parent, "CONSUMER"):
            outputs = compute(request.record, origin)
            self.run(responder.commit(request, outputs, tracing.carrier()))

    def current(self, topic: Topic, prefix: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        with closing(TopicView(self.reader([topic]), prefix)) as latest:
            yield from latest.items()

    def reader(
        self, topics: Sequence[Topic], positions: Positions | None = None, bookmark: Bookmark | None = None
    ) -> TopicReader:
        return _KafkaReader(self, self.deployment, topics, positions or {})

    def tombstone_life(self, topic: Topic) -> float:
        return self.deployment.tombstone_life(topic)

    def stages(self) -> list[StageStatus]:
        self.deployment.require_sound()
        return self.run(self._stages())

    def workers(self) -> int | None:
        return self.run(self._workers())

    def close(self) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _close(self) -> None:
        if self._producer:
            await abandon(self._producer)
        with suppress(TimeoutError):
            closing_all = asyncio.gather(*(close() for close in self._closers), return_exceptions=True)
            await asyncio.wait_for(closing_all, _CLOSE_SECONDS)

    async def _send(self, outgoing: RecordsByPartition) -> None:
        async with self._sending:
            if self._producer is None:
                self._producer = await self._connection.producer()
            producer = self._producer
            try:
                async with asyncio.timeout(3 * self._connection.timeout):
                    await send_all(producer, outgoing)
            except BaseException:
                self._producer = None
                await abandon(producer)
                raise

    async def _wait(self) -> None:
        """Wait for each stage in turn.

        A stage's output is in the log before its offset is committed, so one pass downstream is enough.
        """
        for stage in self.deployment.topology.stages:
            if stage.slow:
                continue
            await self._wait_for(await self._ends(list(stage.inputs)))
            loops = [topic for topic in stage.inputs if topic in stage.outputs]
            if loops:
                await self._wait_until_quiet(loops)

    async def _wait_until_quiet(self, topics: Sequence[Topic]) -> None:
        """Wait until a stage has read the topics that it writes to itself, and has written no more to them."""
        done: dict[TopicPartition, int] = {}
        while True:
            ends = await self._ends(topics)
            if ends == done:
                return
            await self._wait_for(ends)
            done = ends

    async def _wait_for(self, ends: dict[TopicPartition, int]) -> None:
        next_check = time.monotonic() + self._connection.timeout
        while True:
            committed = await self._committed(list(ends))
            if all(committed[tp][0] >= end for tp, end in ends.items()):
                return
            if time.monotonic() > next_check:
                next_check += 60
                if not await self._workers():
                    log.warning("the input is stored, and waits for a worker: start `factmill worker`")
            await asyncio.sleep(_POLL_SECONDS)

    async def _ends(self, topics: Sequence[Topic]) -> dict[TopicPartition, int]:
        return await log_ends(self._offsets, [tp for topic in topics for tp in self.deployment.topic_partitions(topic)])

    async def _committed(self, topic_partitions: list[TopicPartition]) -> dict[TopicPartition, tuple[int, str]]:
        """Return each partition's offset, and the counts that were committed with it."""
        async with asyncio.timeout(3 * self._connection.timeout):
            while True:
                try:
                    found = await self._admin.list_consumer_group_offsets(
                        self.deployment.group, partitions=topic_partitions
                    )
                except (*_GROUP_NOT_READY, errors.NodeNotReadyError, errors.KafkaConnectionError):
                    await asyncio.sleep(0.1)
                else:
                    committed = {tp: (max(0, offset), metadata) for tp, (offset, metadata) in found.items()}
                    return dict.fromkeys(topic_partitions, (0, "")) | committed

    async def _stages(self) -> list[StageStatus]:
        statuses = []
        for stage in self.deployment.topology.stages:
            ends = await self._ends(list(stage.inputs))
            committed = await self._committed(list(ends))
            total = Checkpoint()
            # The inputs of one partition all carry the same counts.
            counts_by_partition = {tp.partition: counts for tp, (_, counts) in committed.items() if counts}
            for counts in counts_by_partition.values():
                total.add(msgspec.json.decode(counts))
            lag = sum(max(0, end - committed[tp][0]) for tp, end in ends.items())
            statuses.append(StageStatus(name=stage.name, lag=lag, counts=total.counts))
        return statuses

    async def _workers(self) -> int:
        await self._committed(self.deployment.topic_partitions(ARTIFACTS))
        [response] = await self._admin.describe_consumer_groups([self.deployment.group])
        return sum(len(group["members"]) for group in response.to_object()["groups"])


class _KafkaReader:
    """The `TopicReader` on Kafka. It belongs to no group."""

    bookmark = None

    def __init__(
        self, engine: KafkaEngine, deployment: KafkaDeployment, topics: Sequence[Topic], positions: Positions
    ) -> None:
        self._run = engine.run
        self._topics = {deployment.name(topic): topic for topic in topics}
        self._next = {
            tp: positions.get(topic.name, {}).get(tp.partition, 0)
            for topic in topics
            for tp in deployment.topic_partitions(topic)
        }
        self._consumer = self._run(self._start(deployment.connection))
        self._timeout = 3 * deployment.connection.timeout
        self._last_heard = time.monotonic()

    @property
    def positions(self) -> Positions:
        return self._by_topic(self._next)

    def ends(self) -> Positions:
        return self._by_topic(self._run(log_ends(self._consumer, list(self._next))))

    def poll(self, timeout: float) -> list[PartitionRecords]:
        fetched = self._run(self._poll(timeout))
        if fetched:
            self._last_heard = time.monotonic()
        elif time.monotonic() - self._last_heard > self._timeout:
            # Fetches are retried in silence, so a lost broker looks like an idle topic. This call raises.
            self.ends()
            self._last_heard = time.monotonic()
        return fetched

    def close(self) -> None:
        with suppress(RuntimeError):
            self._run(self._consumer.stop())

    async def _start(self, connection: Connection) -> AIOKafkaConsumer:
        consumer = await connection.consumer(list(self._next))
        for tp, offset in self._next.items():
            consumer.seek(tp, offset)
        return consumer

    async def _poll(self, timeout: float) -> list[PartitionRecords]:
        fetched = await self._consumer.getmany(timeout_ms=int(timeout * 1000))
        self._next = {tp: position_of(self._consumer, tp) or offset for tp, offset in self._next.items()}
        return [PartitionRecords(self._topics[tp.topic], tp.partition, records) for tp, records in fetched.items()]

    def _by_topic(self, offsets: dict[TopicPartition, int]) -> Positions:
        positions: Positions = {topic.name: {} for topic in self._topics.values()}
        for tp, offset in offsets.items():
            positions[self._topics[tp.topic].name][tp.partition] = offset
        return positions
