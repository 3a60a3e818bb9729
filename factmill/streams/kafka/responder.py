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
    place: TopicPartition
    record: Record
    producer: AIOKafkaProducer


class Responder:
    """After any error, close it and make another."""

    def __init__(self, layout: KafkaDeployment, name: str, source: Topic) -> None:
        self._layout = layout
        self._group = layout.connection.settings.topic_prefix + name
        self._source = layout.name(source)
        self._consumer: AIOKafkaConsumer | None = None
        self._assignment: object = None
        self._producers: dict[TopicPartition, AIOKafkaProducer] = {}

    async def next(self, timeout: float) -> PendingRequest | None:
        connection = self._layout.connection
        if self._consumer is None:
            self._consumer = AIOKafkaConsumer(self._source, **connection.member_options(self._group))
            await self._consumer.start()
        consumer = self._consumer
        if self._assignment is not (assignment := assignment_of(consumer)):
            await self._drop_producers()
            for place in consumer.assignment():
                self._producers[place] = await connection.producer(f"{self._group}-{place.partition}")
                consumer.seek(place, await consumer.committed(place) or 0)
            self._assignment = assignment
        fetched = await consumer.getmany(timeout_ms=int(timeout * 1000), max_records=1)
        if self._assignment is assignment_of(consumer):
            for place, [record] in fetched.items():
                return PendingRequest(place, record, self._producers[place])
        return None

    async def commit(self, request: PendingRequest, outputs: list[tuple[Topic, Outgoing]], trace: Carrier) -> None:
        layout = self._layout
        parcels: RecordsByPartition = {}
        for topic in dict.fromkeys(topic for topic, _ in outputs):
            records = [record for to, record in outputs if to is topic]
            parcels |= by_partition(layout.name(topic), records, layout.partitions)
        if trace:
            parcels = {place: stamped(records, [trace]) for place, records in parcels.items()}
        offsets = {request.place: request.record.offset + 1}
        await transact(request.producer, parcels, layout.connection.timeout, (offsets, self._group))

    async def close(self) -> None:
        await self._drop_producers()
        if self._consumer:
            await asyncio.wait([asyncio.ensure_future(self._consumer.stop())], timeout=self._layout.connection.timeout)

    async def _drop_producers(self) -> None:
        while self._producers:
            await abandon(self._producers.popitem()[1])
