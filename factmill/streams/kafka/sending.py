"""Producing a whole batch at a time, without aiokafka's future for each record."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.structs import OffsetAndMetadata

from factmill.processors.step import Outgoing
from factmill.streams.kafka.aiokafka_hooks import append_all, compressing_batch
from factmill.streams.kafka.connection import BATCH_BYTES, CompressingProducer

RecordsByPartition = dict[TopicPartition, Sequence[Outgoing]]

# The largest records fit the topics' `max.message.bytes` only when they are compressed.
_COMPRESSED_ABOVE = 7 * 2**20
# A codec adds a little to data that it cannot shrink, and a user's topic may take no more than a full batch.
_BYTES_BEFORE_COMPRESSION = BATCH_BYTES - 2**14


async def send_all(producer: AIOKafkaProducer, outgoing: RecordsByPartition) -> dict[TopicPartition, int]:
    """Return once every record is acknowledged, with the offset after each partition's last."""
    now = time.time_ns() // 1_000_000
    ends: dict[TopicPartition, int] = {}
    while outgoing:
        # Each partition gets a batch, and aiokafka puts those for one broker into one request.
        batches = {tp: _fill(_new_batch(producer, tp, records[0]), records, now) for tp, records in outgoing.items()}
        sends = [await producer.send_batch(batch, tp.topic, partition=tp.partition) for tp, batch in batches.items()]
        outcomes = await asyncio.gather(*sends)
        sent = {tp: batch.record_count() for tp, batch in batches.items()}
        ends |= {tp: outcome.offset + sent[tp] for tp, outcome in zip(batches, outcomes, strict=True)}
        outgoing = {tp: records[sent[tp] :] for tp, records in outgoing.items() if sent[tp] < len(records)}
    return ends


async def transact(
    producer: AIOKafkaProducer,
    outgoing: RecordsByPartition,
    timeout: float,
    offsets: tuple[Mapping[TopicPartition, OffsetAndMetadata], str] | None = None,
) -> dict[TopicPartition, int]:
    """Commit records, and a group's offsets if given, together. After an error, only fencing tells if it did."""
    # aiokafka retries without end, and would commit even after a send had failed.
    async with asyncio.timeout(timeout):
        await producer.begin_transaction()
        ends = await send_all(producer, outgoing)
        if offsets:
            await producer.send_offsets_to_transaction(*offsets)
        await producer.commit_transaction()
    return ends


def _new_batch(producer: AIOKafkaProducer, tp: TopicPartition, first: Outgoing) -> BatchBuilder:
    """Return an empty batch. A record that is larger than a batch is always the first and only one of its own."""
    if len(first[1] or b"") > _COMPRESSED_ABOVE:
        # This is gzip whatever the setting says, because snappy and lz4 do not shrink base64.
        return compressing_batch(producer, BATCH_BYTES)
    codec = producer.codec_of(tp.topic) if isinstance(producer, CompressingProducer) else "none"
    if codec == "none":
        return producer.create_batch()
    return compressing_batch(producer, _BYTES_BEFORE_COMPRESSION, codec)


def _fill(batch: BatchBuilder, records: Sequence[Outgoing], now: int) -> BatchBuilder:
    """Fill a batch with as many records as fit. An empty batch takes a record of any size."""
    append_all(batch, records, now)
    batch.close()
    return batch
