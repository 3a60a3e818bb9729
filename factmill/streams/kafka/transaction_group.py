"""The tasks of one partition that share a transactional id, and so are fenced, opened and committed together.

A transaction costs the worker about 2 ms however small it is. With one for each task, a steady trickle kept a
whole core busy, and every stage queued behind the others' commits.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

from aiokafka import AIOKafkaProducer, TopicPartition, errors

from factmill.errors import Unavailable
from factmill.streams.kafka import open_files
from factmill.streams.kafka.aiokafka_hooks import abandon
from factmill.streams.kafka.connection import BROKER_FAILURES, INCURABLE
from factmill.streams.kafka.fetches import Fetches
from factmill.streams.kafka.partition_task import Commit, PartitionTask, TaskHost
from factmill.streams.kafka.sending import RecordsByPartition, transact
from factmill.telemetry import metrics

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
# The gap lets the broker write a commit's markers, before which it would refuse the next transaction.
_GAP_SECONDS = 0.012

_Ends = dict[TopicPartition, int]


class TransactionGroup:
    """Commits its tasks' batches with one producer. It starts to open when it is made, and again after a failure."""

    def __init__(self, host: TaskHost, name: str, tasks: Sequence[PartitionTask]) -> None:
        self.name = name
        self.is_open = False
        self.tasks = {tp: task for task in tasks for tp in task.inputs}
        self.is_slow = any(task.stage.slow for task in tasks)
        self._host = host
        self._locks = {task: asyncio.Lock() for task in tasks}
        self._producer: AIOKafkaProducer | None = None
        self._next: tuple[RecordsByPartition, asyncio.Task[_Ends]] | None = None
        self._committing = asyncio.Lock()
        self._committed_at = 0.0
        self._is_closed = False
        self._opening = asyncio.create_task(self._keep_opening(0))

    def restored_offsets(self) -> list[int]:
        """Return how far each table has been restored. These move while the group is opening."""
        return [task.table.offset for task in self._locks]

    async def process(self, task: PartitionTask, fetches: Fetches) -> None:
        """Commit a task's fetches, a batch at a time. Raises only what no retry can cure."""
        async with self._locks[task]:
            with self._opening_again_on_failure():
                while fetches and self.is_open:
                    fetches = await task.process(fetches, self._commit, lambda: self.is_open)

    async def sweep(self) -> bool:
        """Commit one step of each task's sweep, and return whether any had one. Raises as `process` does."""
        due = [task for task in self._locks if self.is_open and task.has_sweep]
        for task in due:
            with self._opening_again_on_failure():
                await task.fetch_for_sweep()
            await self.between_batches(task, task.sweep)
        return bool(due)

    async def between_batches(self, task: PartitionTask, work: Callable[[Commit], Awaitable[bool | None]]) -> bool:
        """Run `work` while a task has no batch in hand, if the group is open. Returns whether its result was true."""
        async with self._locks[task]:
            with self._opening_again_on_failure():
                return self.is_open and bool(await work(self._commit))
        return False

    @contextmanager
    def _opening_again_on_failure(self) -> Iterator[None]:
        try:
            yield
        except INCURABLE:
            raise
        except BROKER_FAILURES as error:
            self._open_again(_RETRY_SECONDS, f"a batch may not have been committed ({error!r})")
        except Unavailable as error:
            self._open_again(self._host.deployment.connection.timeout, str(error))

    async def close(self) -> None:
        """Finish the batches in hand, then close the producer and the tasks."""
        self.is_open = False
        self._is_closed = True
        while not self._opening.done():
            # aiokafka swallows a cancellation here and there.
            self._opening.cancel()
            await asyncio.wait([self._opening], timeout=0.1)
        await self._halt()
        for task in self._locks:
            task.close()

    async def _commit(self, outgoing: RecordsByPartition) -> _Ends:
        """Add records to the next transaction, and wait until it has committed."""
        if self._next is None:
            transaction = asyncio.create_task(self._commit_next())
            self._host.turns.note_transaction(transaction)
            self._next = {}, transaction
        joined, transaction = self._next
        for tp, records in outgoing.items():
            if tp in joined:
                joined[tp] = [*joined[tp], *records]
            else:
                joined[tp] = records
        return await asyncio.shield(transaction)

    async def _commit_next(self) -> _Ends:
        async with self._committing:
            await asyncio.sleep(max(0.001, self._committed_at + _GAP_SECONDS - time.monotonic()))
            assert self._next is not None
            outgoing, _ = self._next
            self._next = None
            if self._producer is None:
                raise errors.ProducerClosed
            try:
                with metrics.COMMIT_SECONDS.time():
                    return await transact(self._producer, outgoing, self._host.deployment.connection.timeout)
            except BROKER_FAILURES:
                await self._drop_producer()
                raise
            finally:
                self._committed_at = time.monotonic()

    def _open_again(self, delay: float, reason: str) -> None:
        if self.is_open:
            log.warning("%s: %s; trying again", self.name, reason)
            metrics.RECOVERIES.inc()
            self.is_open = False
            self._opening = asyncio.create_task(self._keep_opening(delay))

    async def _keep_opening(self, delay: float) -> None:
        """Fence the last owner and open every task, trying again until that works or the group is closed."""
        deployment = self._host.deployment
        while not self._is_closed:
            await self._halt()
            # If we were fenced by a rightful owner, the rebalance closes us before we can fence it back.
            await asyncio.sleep(delay)
            try:
                await self._fence()
                async with asyncio.TaskGroup() as opening:
                    for task in self._locks:
                        opening.create_task(task.open())
            except Exception as failure:
                error = failure.exceptions[0] if isinstance(failure, ExceptionGroup) else failure
                if isinstance(error, INCURABLE) or not isinstance(error, BROKER_FAILURES):
                    self._host.fail(error)
                    return
                log.warning("%s: cannot open yet (%r)", self.name, error)
                delay = min(max(2 * delay, _RETRY_SECONDS), deployment.connection.timeout / 2)
            else:
                self.is_open = not self._is_closed
                return

    async def _fence(self) -> None:
        deployment = self._host.deployment
        try:
            self._producer = await deployment.connection.producer(f"{deployment.group}-{self.name}")
        except BROKER_FAILURES as error:
            open_files.raise_if_exhausted(error)
            raise

    async def _halt(self) -> None:
        """Wait until no task has a batch in hand. None takes another, since the group is not open."""
        for lock in self._locks.values():
            async with lock:
                pass
        await self._drop_producer()

    async def _drop_producer(self) -> None:
        producer = self._producer
        self._producer = None
        if producer:
            await abandon(producer)
