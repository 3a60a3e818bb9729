"""What reaches into aiokafka's private parts, with `security_hooks.py`. A test fails when the pinned version moves."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, client, codec
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer import fetcher
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.api import Request
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record._crecords import default_records
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import DefaultRecordBatch

WRITTEN_FOR = "0.14.0"

NOWHERE = TopicPartition("", -1)
"""Asking aiokafka for no partitions means all of them, so a fetch that wants none asks for this one."""

MAX_FETCHED_BYTES = 8 * 2**20

_CODECS = {
    "gzip": DefaultRecordBatch.CODEC_GZIP,
    "snappy": DefaultRecordBatch.CODEC_SNAPPY,
    "lz4": DefaultRecordBatch.CODEC_LZ4,
    "zstd": DefaultRecordBatch.CODEC_ZSTD,
}


def tolerate_empty_markers() -> None:
    """Make consumers step over a commit marker whose batch is empty.

    Compaction can empty that batch and keep its header. aiokafka raises on that, for ever.
    """

    def is_abort(_: object, batch: Any) -> bool:
        marker = next(batch, None)
        return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)

    fetcher.PartitionRecords._contains_abort_marker = is_abort


class _BoundedRecords(fetcher.PartitionRecords):
    """One partition's part of a fetch. It ends early once it is large, and the rest is fetched again."""

    def _unpack_records(self) -> Iterator[Any]:
        size = 0
        for record in super()._unpack_records():
            yield record
            size += len(record.value or b"")
            if size > MAX_FETCHED_BYTES:
                return


def bound_decompressed_fetches() -> None:
    """Limit what a fetch holds. The broker's limit is on compressed bytes, and logs may shrink a thousandfold."""
    fetcher.PartitionRecords = _BoundedRecords


def tune_for_worker() -> None:
    """Change every client in the process. Only a worker, which owns its process, may call this."""
    # The next transaction usually starts while the broker is still writing the last one's markers.
    sender.BACKOFF_OVERRIDE = 0.004
    # The decoder's own record has all that a stage reads, and copying it cost more than decoding it.
    fetcher.PartitionRecords._consumer_record = lambda _, partition, record: record
    # aiokafka has no setting for the level. Its own is lz4's slow mode, which those who choose lz4 do not want.
    default_records.lz4_encode = partial(codec.lz4_encode, level=1)
    # By default, a broker would answer a question about a deleted topic by creating an empty one.
    client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
    for name in ("send", "_send_sasl_token"):
        setattr(AIOKafkaConnection, name, _noticing_closed_socket(getattr(AIOKafkaConnection, name)))


def _noticing_closed_socket(send: Callable[..., Any]) -> Callable[..., Any]:
    """Make a write to a socket that has just closed fail as a lost connection.

    uvloop raises RuntimeError there. aiokafka expects OSError, and anything else ends its background tasks.
    """

    def checked(connection: AIOKafkaConnection, *arguments: Any, **options: Any) -> Any:
        if connection._writer is not None and connection._writer.is_closing():
            connection.close(reason=CloseReason.CONNECTION_BROKEN)
        return send(connection, *arguments, **options)

    return checked


def append_all(batch: BatchBuilder, records: Sequence[tuple[bytes | None, bytes | None]], timestamp: int) -> None:
    """Append as many records as fit to an empty batch. `append` costs more in its wrapper than in the encoder."""
    append = batch._builder.append
    no_headers: list[object] = []
    count = 0
    for record in records:
        key, value = record
        if append(count, timestamp, key, value, getattr(record, "headers", no_headers)) is None:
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


def raise_group_error(consumer: AIOKafkaConsumer) -> None:
    """Raise what the consumer has met in joining its group, as a fetch would. It tries again only after that."""
    consumer._coordinator.check_errors()


async def log_ends(consumer: AIOKafkaConsumer, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
    """Return the high watermarks. `end_offsets` would stop at an open transaction, short of later committed ones."""
    fetch = consumer._fetcher
    uncommitted = object.__new__(type(fetch))
    vars(uncommitted).update(vars(fetch), _isolation_level=fetcher.READ_UNCOMMITTED)
    return dict(await uncommitted.end_offsets(partitions, consumer._request_timeout_ms))


async def send_to_any_broker(admin: AIOKafkaAdminClient, request: Request) -> Any:
    """Send a request that the admin client has no method for."""
    return await admin._send_request(request)


def compressing_batch(producer: AIOKafkaProducer, size: int, codec_name: str = "gzip") -> BatchBuilder:
    """Return an empty batch that is sent compressed, whatever the producer does with its others."""
    is_transactional = producer._txn_manager.transactional_id is not None
    return BatchBuilder(size, _CODECS[codec_name], is_transactional=is_transactional)


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close a producer at once. `stop()` first waits for sends that are retried without end."""
    producer._closed = True
    await _cancel_tasks_of(producer._sender)
    await producer.client.close()
    # Nobody waits for a fenced producer's transaction, and asyncio would report its error as forgotten.
    ending = producer._txn_manager.wait_for_transaction_end()
    if ending and ending.done():
        ending.exception()


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """Stop a consumer that is in no group.

    While a broker is down, `stop()` raises the cancellation of its own fetch, and leaves the connections open.
    """
    stopping = asyncio.create_task(consumer.stop())
    await asyncio.wait([stopping])
    if stopping.cancelled():
        await consumer._client.close()
    else:
        stopping.result()


async def abandon_member(consumer: AIOKafkaConsumer, timeout: float) -> None:
    """Close a member of a group at once, and leave the group if the coordinator answers in time.

    `stop()` first waits for a rebalance that may never end, and raises whatever killed the consumer's tasks.
    """
    coordinator = consumer._coordinator
    if coordinator:
        coordinator._closing.cancel()
        await _cancel_tasks_of(coordinator)
        await _cancel_tasks_of(consumer._fetcher)
        with suppress(TimeoutError):
            await asyncio.wait_for(coordinator._maybe_leave_group(), timeout)
    consumer._closed = True
    await consumer._client.close()


async def _cancel_tasks_of(owner: object) -> None:
    # aiokafka swallows a cancellation here and there, and one task may start another.
    while owned := [task for task in asyncio.all_tasks() if _works_for(task, owner)]:
        for task in owned:
            task.cancel()
        done, _ = await asyncio.wait(owned, timeout=0.1)
        await asyncio.gather(*done, return_exceptions=True)


def _works_for(task: asyncio.Task[Any], owner: object) -> bool:
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and frame.f_locals.get("self") is owner
