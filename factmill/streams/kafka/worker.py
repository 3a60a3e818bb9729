"""`factmill worker` runs a Faust agent and a table for each stage, and a task for each partition that it is given."""

import asyncio
import gc
import itertools
import logging
import os
import signal
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import mode
import uvloop
from aiokafka import TopicPartition

from factmill.errors import StorageError
from factmill.processors.topics import USER_INPUTS, Topic
from factmill.settings import Settings
from factmill.streams.kafka import open_files
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.aiokafka_hooks import tune_for_worker
from factmill.streams.kafka.connection import BROKER_FAILURES, Connection
from factmill.streams.kafka.deployment import KafkaDeployment, changelog
from factmill.streams.kafka.faust_hooks import BatchApp, FaustStoreFiles, RawSchema, TaskAssignor, TaskTables
from factmill.streams.kafka.fetches import Fetches
from factmill.streams.kafka.group_offsets import GroupOffsets
from factmill.streams.kafka.inbox import Inbox
from factmill.streams.kafka.inputs.runner import running_inputs
from factmill.streams.kafka.partition_task import PartitionTask
from factmill.streams.kafka.provisioning import create_lost_inputs, prepare
from factmill.streams.kafka.rounds import Rounds
from factmill.streams.kafka.stage_progress import StageProgress
from factmill.streams.kafka.table_shredder import TableShredder
from factmill.streams.kafka.transaction_group import TransactionGroup
from factmill.streams.kafka.turns import Turns
from factmill.streams.kafka.watchdog import Watchdog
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
# Other batches may delay a transaction by this share of `kafka.timeout`.
_COMMIT_DELAY_SHARE = 0.1
_SWEEP_POLL_SECONDS = 0.1
_TICK_POLL_SECONDS = 1


class Worker(BatchApp):
    """The Faust app of one worker process, and the host of its partition tasks."""

    logger = BatchApp.logger

    def __init__(self, deployment: KafkaDeployment, admin: Admin, folder: Path) -> None:
        super().__init__(
            deployment.group,
            loop=asyncio.get_running_loop(),
            datadir=folder,
            tabledir=folder / "tables",
            store="rocksdb://",
            TableManager=TaskTables,
            PartitionAssignor=TaskAssignor,
            agent_supervisor=mode.CrashingSupervisor,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            web_enabled=False,
        )
        self.deployment = deployment
        self.admin = admin
        self.is_member = False
        self.groups: list[TransactionGroup] = []
        self.input_ids: dict[Topic, str] = {}
        self.group_of = {}
        self.inboxes = {}
        self.rounds = Rounds()
        self.turns = Turns(deployment.connection.timeout * _COMMIT_DELAY_SHARE)
        self.failure: BaseException | None = None
        self.finished = asyncio.Event()
        self.must_restart = False
        self._store_files = {stage: self._declare(stage) for stage in deployment.topology.stages}
        self.progress = GroupOffsets(self.consumer.commit_offsets)
        self.watchdog = Watchdog(self)
        self._closing = asyncio.Lock()
        self.on_partitions_revoked.connect(self._on_revoked, weak=False)

    def fail(self, error: BaseException) -> None:
        """Stop the worker. It exits with the first error that it was given."""
        self.failure = self.failure or error
        self.finished.set()

    def restart_for_new_stages(self) -> None:
        """Stop and start again if postponed stages have got their topics, since Faust takes no agent once it runs."""
        if len(self.deployment.topology.stages) > len(self._store_files) and not self.finished.is_set():
            log.info("the topics that were missing exist now, so the worker starts again with every stage")
            self.must_restart = True
            self.finished.set()

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None:
        await self.consumer.rewind(offsets)

    async def crash(self, reason: BaseException) -> None:
        self.fail(reason)

    def ask_to_rejoin(self, reason: str) -> None:
        self.watchdog.ask_to_rejoin(reason)

    async def rejoin(self) -> None:
        """Give up every partition, and join the group again with new clients."""
        await self.close_tasks()
        await self.consumer.replace_consumer()

    async def raise_if_refused(self) -> None:
        await self.consumer.raise_if_refused()

    def recreated_input(self) -> str | None:
        """Say which input the last survey found to be another topic than the one that was assigned."""
        for topic, topic_id in self.input_ids.items():
            if self.deployment.topic_id(topic) != topic_id:
                return f"the topic {self.deployment.name(topic)} was deleted or created again"
        return None

    async def on_tasks_assigned(self, assigned: set[TopicPartition]) -> None:
        await self.close_tasks()
        if self.finished.is_set():
            return
        deployment = self.deployment
        partitions = sorted({tp.partition % deployment.partitions for tp in assigned})
        log.info("working on partitions %s of %d", partitions, deployment.partitions)
        metrics.REBALANCES.inc()
        self.input_ids = {topic: deployment.topic_id(topic) for topic in self._user_inputs()}
        self.groups = self._start_groups(assigned, partitions)
        self.group_of = {tp: (task.stage, group) for group in self.groups for tp, task in group.tasks.items()}
        self.inboxes = {}
        self.is_member = True

    def _user_inputs(self) -> list[Topic]:
        return [topic for stage in self._store_files for topic in stage.inputs if topic in USER_INPUTS]

    def _start_groups(self, assigned: set[TopicPartition], partitions: list[int]) -> list[TransactionGroup]:
        tasks: dict[str, list[PartitionTask]] = {}
        for (stage, files), partition in itertools.product(self._store_files.items(), partitions):
            inputs = self._inputs_of(stage, partition, assigned)
            # A stage that only some workers have, such as embed, is shared out among those.
            # The user's input may have fewer partitions than there are tasks.
            if inputs and set(stage.inputs) <= {*inputs.values(), *USER_INPUTS}:
                name = f"{stage.group}-{partition}"
                tasks.setdefault(name, []).append(PartitionTask(self, stage, partition, inputs, files))
        return [TransactionGroup(self, name, members) for name, members in tasks.items()]

    def _inputs_of(self, stage: Stage, partition: int, assigned: set[TopicPartition]) -> dict[TopicPartition, Topic]:
        """Return those of the assigned partitions that one task reads."""
        inputs = {}
        for topic in stage.inputs:
            name = self.deployment.name(topic)
            numbers = [partition]
            if topic in USER_INPUTS:
                count = 1 + max((tp.partition for tp in assigned if tp.topic == name), default=-1)
                numbers = list(range(partition, count, self.deployment.partitions))
            for number in numbers:
                if TopicPartition(name, number) in assigned:
                    inputs[TopicPartition(name, number)] = topic
        return inputs

    async def close_tasks(self) -> None:
        """Finish the batches in hand, and give up every partition."""
        async with self._closing:
            groups = self.groups
            for inbox in self.inboxes.values():
                # What was fetched may be of a topic that has since been created again.
                inbox.fetches = {}
            self.is_member = False
            self.groups = []
            self.group_of = {}
            self.inboxes = {}
            await asyncio.gather(*(group.close() for group in groups))
            await self.progress.settle(timeout=1)

    def tasks_in_groups(self) -> list[tuple[PartitionTask, TransactionGroup]]:
        return list({task: group for group in self.groups for task in group.tasks.values()}.items())

    async def keep_sweeping(self) -> None:
        """Take the tasks' sweeps forward until cancelled. One step runs at a time, so that new input has its turn."""
        await self._repeat(self._sweep_once, _SWEEP_POLL_SECONDS)

    async def keep_ticking(self) -> None:
        """Run the tasks' ticks as they fall due, until cancelled."""
        await self._repeat(self._tick_once, _TICK_POLL_SECONDS)

    async def _sweep_once(self) -> bool:
        swept = [await group.sweep() for group in self.groups]
        return any(swept)

    async def _tick_once(self) -> bool:
        timed = [(task, group) for task, group in self.tasks_in_groups() if task.stage.ticks]
        ticked = [await group.between_batches(task, task.tick) for task, group in timed]
        return any(ticked)

    async def _repeat(self, work: Callable[[], Awaitable[bool]], idle_seconds: float) -> None:
        """Pause whenever `work` had nothing to do. If it raises, the worker stops."""
        try:
            while True:
                if not await work():
                    await asyncio.sleep(idle_seconds)
        except Exception as error:
            self.fail(error)

    async def _on_revoked(self, *arguments: Any, **signal_details: Any) -> None:
        await self.close_tasks()

    async def _process(self, inbox: Inbox) -> None:
        await self.rounds.wait_for_start(inbox)
        inbox.is_taken = True
        fetches = inbox.fetches
        inbox.fetches = {}
        by_task: dict[tuple[TransactionGroup, PartitionTask], Fetches] = {}
        for tp, fetch in fetches.items():
            if tp in self.group_of:
                _, group = self.group_of[tp]
                by_task.setdefault((group, group.tasks[tp]), {})[tp] = fetch
        await asyncio.gather(*(group.process(task, own) for (group, task), own in by_task.items()))
        self.rounds.note_processed(inbox)

    async def reads_assigned_topics(self, fetched: set[str]) -> bool:
        """Tell whether what has been fetched from the user's inputs is of the topics that the positions are in.

        A fetch names its topic, so only asking afterwards tells. If the answer is no, the worker starts again.
        """
        ids = {self.deployment.name(topic): topic_id for topic, topic_id in self.input_ids.items()}
        expected = {name: ids[name] for name in fetched & ids.keys()}
        if not expected:
            return True
        try:
            found = await self.admin.topics(list(expected))
        except BROKER_FAILURES as error:
            self.ask_to_rejoin(f"the brokers did not say which topic was read ({error!r})")
            return False
        for name, topic_id in expected.items():
            if name not in found or found[name].id != topic_id:
                self.ask_to_rejoin(f"the topic {name} was deleted or created again")
                return False
        return True

    def _declare(self, stage: Stage) -> FaustStoreFiles:
        """Declare a stage's agent and table to Faust, and return the table's files."""

        async def run_stage(inboxes: AsyncIterable[Inbox]) -> None:
            async for inbox in inboxes:
                try:
                    await self._process(inbox)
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
    open_files.raise_limit()
    tune_for_worker()
    connection = Connection(settings)
    with connection.plain_errors():
        must_restart = uvloop.run(_open_and_work(connection, topology))
    if must_restart:
        os.execv(sys.executable, sys.orig_argv)


async def _open_and_work(connection: Connection, topology: Topology) -> bool:
    """Returns whether the worker must start again."""
    settings = connection.settings
    await connection.probe()
    admin = await Admin.open(connection)
    try:
        deployment = await prepare(connection, admin, topology, "earlier rules")
        deployment.topology.require_runnable()
        await StageProgress(deployment, admin).require_state()
        if settings.kafka.create_topics:
            await create_lost_inputs(deployment, admin, deployment.topology.user_inputs)
        with tracing.exporting(settings.traces), _own_folder(settings.data / "workers") as folder:
            worker = Worker(deployment, admin, folder)
            probes = {"/healthz": worker.watchdog.why_not_live, "/readyz": worker.watchdog.why_not_ready}
            with metrics_port(settings.metrics, metrics.REGISTRY, probes):
                log.info("joining %s at %s, with tables in %s", deployment.group, connection.address, folder)
                async with running_inputs(deployment, worker.fail):
                    await _work(worker, folder)
                return worker.must_restart
    finally:
        await admin.close()


async def _work(worker: Worker, folder: Path) -> None:
    def stop_for_good() -> None:
        worker.must_restart = False
        worker.finished.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop_for_good)
    try:
        await worker.start()
        watchdog = asyncio.create_task(worker.watchdog.run())
        sweeps = asyncio.create_task(worker.keep_sweeping())
        ticks = asyncio.create_task(worker.keep_ticking())
        shredder = asyncio.create_task(TableShredder(worker, folder).run())
        # Otherwise each full collection walks all of Faust, and holds up the batches in flight.
        gc.freeze()
        await worker.finished.wait()
        watchdog.cancel()
        await worker.close_tasks()
        sweeps.cancel()
        ticks.cancel()
        shredder.cancel()
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(worker.stop(), worker.deployment.connection.timeout)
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
