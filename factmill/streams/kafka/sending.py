"""Producing a whole batch at a time, without aiokafka's future for each record."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from zlib import crc32

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from factmill.processors.step import Outgoing
from factmill.streams.kafka.aiokafka_hooks import append_all
from factmill.telemetry import tracing

RecordsByPartition = dict[TopicPartition, Sequence[Outgoing]]


def by_partition(topic: str, records: Sequence[Outgoing], partitions: int) -> RecordsByPartition:
    """Place keys by CRC32, as librdkafka does by default. It is part of the stored format."""
    parcels: list[list[Outgoing]] = [[] for _ in range(partitions)]
    for record in records:
        parcels[crc32(record[0] or b"") % partitions].append(record)
    return {TopicPartition(topic, partition): parcel for partition, parcel in enumerate(parcels) if parcel}


async def send_all(producer: AIOKafkaProducer, parcels: RecordsByPartition) -> dict[TopicPartition, int]:
    """Return once every record is acknowledged, with the offset after each partition's last."""
    now = time.time_ns() // 1_000_000
    ends: dict[TopicPartition, int] = {}
    while parcels:
        # A batch for each partition, which aiokafka puts into one request for each broker.
        batches = {place: _fill(producer.create_batch(), records, now) for place, records in parcels.items()}
        sends = [await producer.send_batch(batch, at.topic, partition=at.partition) for at, batch in batches.items()]
        outcomes = await asyncio.gather(*sends)
        sent = {place: batch.record_count() for place, batch in batches.items()}
        ends |= {place: outcome.offset + sent[place] for place, outcome in zip(batches, outcomes, strict=True)}
        parcels = {place: records[sent[place] :] for place, records in parcels.items() if sent[place] < len(records)}
    return ends


async def transact(
    producer: AIOKafkaProducer,
    parcels: RecordsByPartition,
    timeout: float,
    offsets: tuple[Mapping[TopicPartition, int], str] | None = None,
) -> dict[TopicPartition, int]:
    """Commit records, and a group's offsets if given, together. After an error, only fencing tells if it did."""
    # aiokafka retries without end, and would commit even after a send had failed.
    async with asyncio.timeout(timeout):
        await producer.begin_transaction()
        ends = await send_all(producer, parcels)
        if offsets:
            await producer.send_offsets_to_transaction(*offsets)
        await producer.commit_transaction()
    return ends


def _fill(batch: BatchBuilder, records: Sequence[Outgoing], now: int) -> BatchBuilder:
    """With as many as fit. An empty batch takes a record of any size."""
    if tracing.is_on():
        for record in records:
            headers = getattr(record, "headers", [])
            if batch.append(key=record[0], value=record[1], timestamp=now, headers=headers) is None:
                break
    else:
        append_all(batch, records, now)
    batch.close()
    return batch
