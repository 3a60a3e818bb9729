"""`factmill worker` runs a Faust agent and a table for each stage, and a task for each partition that it is given."""

import asyncio
import gc
import itertools
import logging
import signal
from collections.abc import AsyncIterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import mode
import uvloop
from aiokafka import TopicPartition

from factmill.errors import FactmillError, StorageError
from factmill.settings import Settings
from factmill.streams.kafka.aiokafka_hooks import tune_for_worker
from factmill.streams.kafka.deployment import KafkaDeployment, changelog
from factmill.streams.kafka.engine import KafkaEngine
from factmill.streams.kafka.faust_hooks import BatchApp, FaustStoreFiles, RawSchema, TaskTables
from factmill.streams.kafka.group_offsets import GroupOffsets
from factmill.streams.kafka.inbox import Inbox
from factmill.streams.kafka.partition_task import PartitionTask
from factmill.streams.kafka.transaction_group import TransactionGroup
from factmill.streams.stage import Stage
from factmill.streams.topology import Topology
from factmill.telemetry import metrics, tracing
from factmill.telemetry.exposition import metrics_port

log = logging.getLogger(__name__)

# These apply to each partition of each table. Faust's defaults come to over 2 GiB.
_ROCKSDB = {
    "block_cache_size": 2**20,
    "write_buffer_size": 8 * 2**20,
    "max_write_buffer_number": 2,
    "bloom_filter_size": 10,
    "max_open_files": 64,
}


class Worker(BatchApp):
    """The Faust app of one worker process, and the host of its partition tasks."""

    logger = BatchApp.logger

    def __init__(self, deployment: KafkaDeployment, folder: Path) -> None:
        super().__init__(
            deployment.group,
            loop=asyncio.get_running_loop(),
            datadir=folder,
            tabledir=folder / "tables",
            store="rocksdb://",
            TableManager=TaskTables,
            agent_supervisor=mode.CrashingSupervisor,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            web_enabled=False,
        )
        self.deployment = deployment
        self.group_of = {}
        self.inboxes = {}
        self.failure: BaseException | None = None
        self.finished = asyncio.Event()
        self._store_files = {stage: self._declare(stage) for stage in deployment.topology.stages}
        self.progress = GroupOffsets(self.consumer.commit_offsets)
        self._closing = asyncio.Lock()
        self.on_partitions_revoked.connect(self._on_revoked, weak=False)

    def fail(self, error: BaseException) -> None:
        """Stop the worker. It exits with the first error that it was given."""
        self.failure = self.failure or error
        self.finished.set()

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None:
        await self.consumer.rewind(offsets)

    async def crash(self, reason: BaseException) -> None:
        self.fail(reason)

    async def on_tasks_assigned(self, assigned: set[TopicPartition]) -> None:
        await self.close_tasks()
        grown = [tp.topic for tp in assigned if tp.partition >= self.deployment.partitions]
        if grown:
            problem = f"the topic {grown[0]} has been given more partitions, which its state cannot follow"
            self.fail(FactmillError(problem))
        if self.finished.is_set():
            return
        partitions = sorted({tp.partition for tp in assigned})
        log.info("working on partitions %s of %d", partitions, self.deployment.partitions)
        metrics.REBALANCES.inc()
        groups = self._start_groups(assigned, partitions)
        self.group_of = {tp: (task.stage, group) for group in groups for tp, task in group.tasks.items()}
        self.inboxes = {}

    def _start_groups(self, assigned: set[TopicPartition], partitions: list[int]) -> list[TransactionGroup]:
        tasks: dict[str, list[PartitionTask]] = {}
        for (stage, files), partition in itertools.product(self._store_files.items(), partitions):
            # A stage that only some workers have, such as embed, is shared out among those.
            if all(TopicPartition(self.deployment.name(topic), partition) in assigned for topic in stage.inputs):
                name = f"{stage.transaction_group or stage.name}-{partition}"
                tasks.setdefault(name, []).append(PartitionTask(self, stage, partition, files))
        return [TransactionGroup(self, name, members) for name, members in tasks.items()]

    async def close_tasks(self) -> None:
        """Finish the batches in hand, and give up every partition."""
        async with self._closing:
            groups = {group for _, group in self.group_of.values()}
            self.group_of = {}
            self.inboxes = {}
            await asyncio.gather(*(group.close() for group in groups))
            await self.progress.settle(timeout=1)

    async def _on_revoked(self, *arguments: Any, **signal_details: Any) -> None:
        await self.close_tasks()

    def _declare(self, stage: Stage) -> FaustStoreFiles:
        """Declare a stage's agent and table to Faust, and return the table's files."""

        async def run_stage(inboxes: AsyncIterable[Inbox]) -> None:
            async for inbox in inboxes:
                inbox.is_taken = True
                fetches = inbox.fetches
                inbox.fetches = {}
                work = []
                for tp, fetch in fetches.items():
                    if tp in self.group_of:
                        _, group = self.group_of[tp]
                        work.append(group.process(tp, fetch))
                try:
                    await asyncio.gather(*work)
                except Exception as error:
                    self.fail(error)

        name_of = self.deployment.name
        inputs = self.topic(*map(name_of, stage.inputs), schema=RawSchema(), acks=False)
        self.agent(inputs, name=stage.name)(run_stage)
        changelog_topic = self.topic(name_of(changelog(stage)))
        table = self.Table(stage.name, changelog_topic=changelog_topic, options=dict(_ROCKSDB))
        return FaustStoreFiles(table)


def run_worker(settings: Settings, topology: Topology) -> None:
    """Work until SIGTERM or SIGINT, then finish the batches in hand and leave the group. Takes over the process."""
    with closing(KafkaEngine(settings, topology)) as engine:
        deployment = engine.deployment
    deployment.require_sound()
    tune_for_worker()
    with (
        metrics_port(settings.metrics, metrics.REGISTRY),
        tracing.exporting(settings.traces),
        _own_folder(settings.data / "workers") as folder,
        deployment.connection.plain_errors(),
    ):
        uvloop.run(_work(deployment, folder))


async def _work(deployment: KafkaDeployment, folder: Path) -> None:
    worker = Worker(deployment, folder)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, worker.finished.set)
    log.info("joining %s at %s, with tables in %s", deployment.group, deployment.connection.address, folder)
    try:
        await worker.start()
        # Otherwise each full collection walks all of Faust, and holds up the batches in flight.
        gc.freeze()
        await worker.finished.wait()
        await worker.close_tasks()
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(worker.stop(), deployment.connection.timeout)
    if worker.failure:
        raise worker.failure


@contextmanager
def _own_folder(parent: Path) -> Iterator[Path]:
    """Lock the first numbered folder that no worker holds.

    A paused worker keeps its RocksDB locks, so no folder is shared.
    """
    for number in itertools.count():
        folder = parent / str(number)
        lock = filelock.FileLock(folder / "lock", timeout=0)
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            lock.acquire()
        except filelock.Timeout:
            continue
        except OSError as error:
            raise StorageError(f"{error.filename or folder}: {error.strerror}") from None
        try:
            yield folder.resolve()
        finally:
            lock.release()
        return
