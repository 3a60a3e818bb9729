"""Everything that reaches into aiokafka's private parts. A test fails when the pinned version moves."""

import asyncio
from collections.abc import Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer import fetcher
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

WRITTEN_FOR = "0.14.0"


def tolerate_empty_markers() -> None:
    """Make consumers step over a commit marker whose batch is empty.

    Compaction can empty that batch and keep its header. aiokafka raises on that, for ever.
    """

    def is_abort(_: object, batch: Any) -> bool:
        marker = next(batch, None)
        return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)

    fetcher.PartitionRecords._contains_abort_marker = is_abort


def tune_for_worker() -> None:
    """Make every client in the process faster. Only a worker, which owns its process, may call this."""
    # The next transaction usually starts while the broker is still writing the last one's markers.
    sender.BACKOFF_OVERRIDE = 0.004
    # The decoder's own record has all that a stage reads, and copying it cost more than decoding it.
    fetcher.PartitionRecords._consumer_record = lambda _, partition, record: record


def append_all(batch: BatchBuilder, records: Sequence[tuple[bytes | None, bytes | None]], timestamp: int) -> None:
    """Append as many records as fit to an empty batch. `append` costs more in its wrapper than in the encoder."""
    append = batch._builder.append
    no_headers: list[object] = []
    count = 0
    for key, value in records:
        if append(count, timestamp, key, value, no_headers) is None:
            break
        count += 1
    batch._relative_offset = count


def assignment_of(consumer: AIOKafkaConsumer) -> object:
    """Return an object that is replaced on every rebalance, which also resets every position."""
    subscription = consumer._subscription.subscription
    return subscription and subscription.assignment


def position_of(consumer: AIOKafkaConsumer, partition: TopicPartition) -> int | None:
    """Return a partition's position. Unlike `position()`, this never yields, so it agrees with the last fetch."""
    state = consumer._subscription.subscription.assignment.state_value(partition)
    if not state or not state.has_valid_position:
        return None
    position: int = state.position
    return position


async def log_ends(consumer: AIOKafkaConsumer, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
    """Return the high watermarks. `end_offsets` would stop at an open transaction, short of later committed ones."""
    fetch = consumer._fetcher
    uncommitted = object.__new__(type(fetch))
    vars(uncommitted).update(vars(fetch), _isolation_level=fetcher.READ_UNCOMMITTED)
    return dict(await uncommitted.end_offsets(partitions, consumer._request_timeout_ms))


async def partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Return every topic's partition count. Asking for one by name would make a broker create it with its defaults."""
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close a producer at once. `stop()` first waits for sends that are retried without end."""
    producer._closed = True
    owned = [task for task in asyncio.all_tasks() if _works_for(task, producer._sender)]
    for task in owned:
        task.cancel()
    await asyncio.gather(*owned, return_exceptions=True)
    await producer.client.close()
    # Nobody waits for a fenced producer's transaction, and asyncio would report its error as forgotten.
    ending = producer._txn_manager.wait_for_transaction_end()
    if ending and ending.done():
        ending.exception()


def _works_for(task: asyncio.Task[Any], owner: object) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and frame.f_locals.get("self") is owner
