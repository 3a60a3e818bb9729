"""Producing a whole batch at a time, without aiokafka's future for each record."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from zlib import crc32

from aiokafka import AIOKafkaProducer, TopicPartition

from factmill.processors.step import Outgoing

Parcels = dict[TopicPartition, Sequence[Outgoing]]


def by_partition(topic: str, records: Sequence[Outgoing], partitions: int) -> Parcels:
    """Place keys by CRC32, as librdkafka does by default. It is part of the stored format."""
    parcels: list[list[Outgoing]] = [[] for _ in range(partitions)]
    for record in records:
        parcels[crc32(record[0] or b"") % partitions].append(record)
    return {TopicPartition(topic, partition): parcel for partition, parcel in enumerate(parcels) if parcel}


async def send_all(producer: AIOKafkaProducer, parcels: Parcels) -> dict[TopicPartition, int]:
    """Return once every record is acknowledged, with the offset after each partition's last."""
    sends = [asyncio.ensure_future(_send(producer, place, records)) for place, records in parcels.items()]
    try:
        return dict(zip(parcels, await asyncio.gather(*sends), strict=True))
    finally:
        for send in sends:
            send.cancel()


async def transact(
    producer: AIOKafkaProducer,
    parcels: Parcels,
    offsets: Mapping[TopicPartition, tuple[int, str]],
    group: str,
    timeout: float,
) -> dict[TopicPartition, int]:
    """Commit records and a group's offsets together. After an error nobody knows if it did, until it is fenced."""
    # aiokafka retries without end, and would commit even after a send had failed.
    async with asyncio.timeout(timeout):
        await producer.begin_transaction()
        ends = await send_all(producer, parcels)
        await producer.send_offsets_to_transaction(offsets, group)
        await producer.commit_transaction()
    return ends


async def _send(producer: AIOKafkaProducer, place: TopicPartition, records: Sequence[Outgoing]) -> int:
    now, end, sent = time.time_ns() // 1_000_000, 0, 0
    while sent < len(records):
        batch = producer.create_batch()
        append = batch.append
        # An empty batch takes a record of any size, so this always gets somewhere.
        for key, value in records[sent:]:
            if append(key=key, value=value, timestamp=now) is None:
                break
        batch.close()
        sent += batch.record_count()
        acknowledged = await (await producer.send_batch(batch, place.topic, partition=place.partition))
        end = acknowledged.offset + batch.record_count()
    return end
