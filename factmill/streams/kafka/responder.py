"""Answering a topic record by record, exactly once, with no table: the group's offset is the only state.

A partition is fenced before its offset is read. That settles the last owner's transaction, so the offset is stable.
"""

import asyncio
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import Topic
from factmill.streams.kafka.aiokafka_hooks import abandon, assignment_of
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.sending import RecordsByPartition, by_partition, transact
from factmill.streams.kafka.traces import stamped
from factmill.telemetry.tracing import Carrier


class PendingRequest(NamedTuple):
    """A record that waits for its answer, and the producer that must commit it."""

    tp: TopicPartition
    record: Record
    producer: AIOKafkaProducer


class Responder:
    """One member of the group that answers a topic. After any error, close it and make another."""

    def __init__(self, deployment: KafkaDeployment, name: str, source: Topic) -> None:
        self._deployment = deployment
        self._group = deployment.connection.settings.topic_prefix + name
        self._source = deployment.name(source)
        self._consumer: AIOKafkaConsumer | None = None
        self._assignment: object = None
        self._producers: dict[TopicPartition, AIOKafkaProducer] = {}

    async def next(self, timeout: float) -> PendingRequest | None:
        """Return the next record, or None if none came in time or the group rebalanced meanwhile."""
        connection = self._deployment.connection
        if self._consumer is None:
            self._consumer = AIOKafkaConsumer(self._source, **connection.member_options(self._group))
            await self._consumer.start()
        consumer = self._consumer
        assignment = assignment_of(consumer)
        if assignment is not self._assignment:
            await self._drop_producers()
            for tp in consumer.assignment():
                self._producers[tp] = await connection.producer(f"{self._group}-{tp.partition}")
                consumer.seek(tp, await consumer.committed(tp) or 0)
            self._assignment = assignment
        fetched = await consumer.getmany(timeout_ms=int(timeout * 1000), max_records=1)
        if self._assignment is assignment_of(consumer):
            for tp, [record] in fetched.items():
                return PendingRequest(tp, record, self._producers[tp])
        return None

    async def commit(self, request: PendingRequest, outputs: list[tuple[Topic, Outgoing]], trace: Carrier) -> None:
        """Commit a request's outputs and its offset in one transaction."""
        deployment = self._deployment
        outgoing: RecordsByPartition = {}
        for topic in dict.fromkeys(topic for topic, _ in outputs):
            records = [record for to, record in outputs if to is topic]
            outgoing |= by_partition(deployment.name(topic), records, deployment.partitions)
        if trace:
            outgoing = {tp: stamped(records, [trace]) for tp, records in outgoing.items()}
        offsets = {request.tp: request.record.offset + 1}
        await transact(request.producer, outgoing, deployment.connection.timeout, (offsets, self._group))

    async def close(self) -> None:
        await self._drop_producers()
        if self._consumer:
            await asyncio.wait(
                [asyncio.ensure_future(self._consumer.stop())], timeout=self._deployment.connection.timeout
            )

    async def _drop_producers(self) -> None:
        while self._producers:
            _, producer = self._producers.popitem()
            await abandon(producer)
