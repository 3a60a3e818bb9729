"""Everything that overrides Faust's private parts. A test fails when the pinned version moves.

Faust keeps the agents, the tables' stores, the group and its sticky, co-partitioned assignment. We change:

- Events. An agent gets one event per fetch, not per record: Faust spends four tasks on each.
- Commits. Faust acks an event whose agent raised, and picks the wrong transaction for a send. Tasks commit instead.
- Recovery. Faust's hangs on a changelog that ends in a commit marker, logs and skips a failed write, and runs only
  in a rebalance. Tasks restore their own tables, so a failed commit is cured without leaving the group.
- Assignment. The partitions of the user's input, however many, go to the workers that have the tasks for them.
"""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from typing import Any

import aiokafka
import faust
import rocksdict
from aiokafka import TopicPartition, errors
from faust.assignor import PartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from faust.types.tuples import ConsumerMessage

from factmill.processors.topics import ARRIVALS, ARTIFACTS, DEPENDENCIES, REGISTRATIONS
from factmill.streams.kafka.aiokafka_hooks import NOWHERE, abandon_member, assignment_of, position_of, raise_group_error
from factmill.streams.kafka.connection import INCURABLE
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.fetches import Fetch, Fetches
from factmill.streams.kafka.group_offsets import Offsets
from factmill.streams.kafka.inbox import Inbox
from factmill.streams.kafka.rounds import Rounds
from factmill.streams.kafka.transaction_group import TransactionGroup
from factmill.streams.stage import Stage

WRITTEN_FOR = "0.15.3"
# A service logs its every step under its class's module, unless it is given a logger.
_FAUST_LOG = logging.getLogger("faust.factmill")
# A worker holds two fetches for each partition of each topic, and most topics are compressed about fivefold.
_FETCH_BYTES = 2**18
_FETCH_SECONDS = 0.25
_SHORT_FETCH_SECONDS = 0.02
_REBALANCE_WAIT_SECONDS = 1
_ASSIGNED_LIKE = {ARTIFACTS: ARRIVALS, DEPENDENCIES: REGISTRATIONS}
"""Each user's input that a stage reads has a topic of our own, which the same workers read."""


class _Thread(driver.AIOKafkaConsumerThread):
    """Owns the consumer, so that heartbeats go on while a batch is computed."""

    logger = _FAUST_LOG
    _consumer: aiokafka.AIOKafkaConsumer
    _assignment: object = None
    _starts: dict[TopicPartition, int]

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        deployment = self.app.deployment
        options = deployment.connection.member_options(deployment.group)
        # A position that the log no longer has must raise. The consumer would otherwise move it in silence.
        options["auto_offset_reset"] = "none"
        options["max_partition_fetch_bytes"] = _FETCH_BYTES
        return aiokafka.AIOKafkaConsumer(**options, partition_assignment_strategy=[self.app.assignor])

    async def replace_consumer(self) -> None:
        old = self._consumer
        new = self._create_worker_consumer(None)
        timeout = self.app.deployment.connection.timeout
        try:
            await new.start()
        except BaseException:
            await abandon_member(new, timeout)
            raise
        self._consumer = new
        await abandon_member(old, timeout)
        new.subscribe(sorted(old.subscription()), listener=self._rebalance_listener)

    async def raise_if_refused(self) -> None:
        try:
            raise_group_error(self._consumer)
        except INCURABLE:
            raise
        except errors.KafkaError as error:
            _FAUST_LOG.warning("the group cannot be joined yet: %r", error)

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None:
        for tp, offset in offsets.items():
            if tp in self._consumer.assignment():
                self._consumer.seek(tp, offset)
                self._known_starts()[tp] = offset

    async def fetch(self, wanted: list[TopicPartition], timeout: float) -> Fetches:
        consumer = self._consumer
        try:
            # `getmany` waits for a rebalance however long that takes, even on a consumer that has been replaced.
            async with asyncio.timeout(timeout + _REBALANCE_WAIT_SECONDS):
                # Unlike Faust's own fetch, this raises the coordinator's errors, so the worker cannot live on deaf.
                records = await consumer.getmany(NOWHERE, *wanted, timeout_ms=int(timeout * 1000))
        except TimeoutError:
            return {}
        except asyncio.CancelledError:
            if consumer is self._consumer:
                raise
        if consumer is not self._consumer:
            return {}
        starts = self._known_starts()
        fetches = {}
        for tp in wanted:
            if tp not in starts:
                continue
            end = position_of(self._consumer, tp)
            if end is not None and end != starts[tp]:
                fetches[tp] = Fetch(starts[tp], end, records.get(tp, []))
                starts[tp] = end
        return fetches

    def _known_starts(self) -> dict[TopicPartition, int]:
        """Return where each partition's next fetch starts. A rebalance resets every position, so it forgets them."""
        assignment = assignment_of(self._consumer)
        if assignment is None or assignment is not self._assignment:
            self._assignment = assignment
            self._starts = {}
        return self._starts


class _Consumer(driver.Consumer):
    """Hands each agent an inbox of whole fetches, and commits nothing by itself."""

    logger = _FAUST_LOG

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None:
        await self._in_thread(self._thread.rewind(offsets))

    async def replace_consumer(self) -> None:
        await self._in_thread(self._thread.replace_consumer())

    async def raise_if_refused(self) -> None:
        """Raise if the group will never let us in. Faust does not fetch, and so hears nothing, until it has."""
        await self._in_thread(self._thread.raise_if_refused())

    async def commit_offsets(self, offsets: Offsets) -> None:
        await self._in_thread(self._thread._consumer.commit(offsets))

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        if not self.flow_active:
            await self.wait(self.can_resume_flow)
        rounds = self.app.rounds
        await rounds.wait_for_end()
        group_of = self.app.group_of
        inboxes = self.app.inboxes
        wanted = [
            tp
            for tp, (stage, group) in group_of.items()
            if group.is_open and (stage not in inboxes or inboxes[stage].has_room(tp))
        ]
        # A fetch cannot be told that a task has room again, so it returns early while any has none.
        wait = _FETCH_SECONDS if len(wanted) == len(group_of) else _SHORT_FETCH_SECONDS
        try:
            fetched = await rounds.fetch_next(partial(self._fetch, wanted), wanted, wait)
        except INCURABLE:
            raise
        except errors.KafkaError as error:
            self.app.ask_to_rejoin(f"the consumer failed ({error!r})")
            await asyncio.sleep(_FETCH_SECONDS)
            return
        if not await self.app.reads_assigned_topics({tp.topic for fetches in fetched for tp in fetches}):
            return
        if group_of is not self.app.group_of:
            return
        new = [each for fetches in fetched for each in self._fill_inboxes(fetches)]
        rounds.begin([inbox for tp, inbox in new if not group_of[tp][0].slow])
        for tp, inbox in new:
            if group_of is self.app.group_of:
                generation = self.app.consumer_generation_id
                yield tp, ConsumerMessage(*tp, 0, 0, 0, (), None, inbox, None, 0, 0, tp, generation_id=generation)

    async def _fetch(self, wanted: list[TopicPartition], timeout: float) -> Fetches:
        fetches: Fetches = await self._in_thread(self._thread.fetch(wanted, timeout))
        return fetches

    def _fill_inboxes(self, fetches: Fetches) -> list[tuple[TP, Inbox]]:
        """Add each fetch to its stage's inbox. Returns the new inboxes, which no agent has been sent yet."""
        inboxes = self.app.inboxes
        new = []
        for tp, fetch in fetches.items():
            stage, _ = self.app.group_of[tp]
            if stage not in inboxes or inboxes[stage].is_taken:
                inboxes[stage] = Inbox(stage.batch_size)
                new.append((TP(*tp), inboxes[stage]))
            inboxes[stage].add(tp, fetch)
        return new

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        return False

    async def verify_all_partitions_active(self) -> None:
        """Faust would report every partition as stalled, since it sees no commits."""

    async def _in_thread(self, work: Coroutine[Any, Any, Any]) -> Any:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))


class _FaustTransport(driver.Transport):
    """Makes Faust use our consumer."""

    Consumer = _Consumer


class TaskAssignor(PartitionAssignor):
    """Gives partition p of the user's input to the worker that has partition p % N of our own topics.

    Faust would share out a topic with another partition count by itself, apart from the tasks that read it.
    """

    _input_counts: dict[str, int]

    def _get_copartitioned_groups(self, topics: set[str], cluster: Any, subscriptions: Any) -> Any:
        inputs = topics & set(map(self.app.deployment.name, _ASSIGNED_LIKE))
        self._input_counts = {name: len(cluster.partitions_for_topic(name) or ()) for name in inputs}
        return super()._get_copartitioned_groups(topics - inputs, cluster, subscriptions)

    def _protocol_assignments(self, assignments: Any, *distributions: Any) -> Any:
        deployment = self.app.deployment
        for assignment in assignments.values():
            for topic, own_topic in _ASSIGNED_LIKE.items():
                own = assignment.actives.get(deployment.name(own_topic), [])
                count = self._input_counts.get(deployment.name(topic), 0)
                numbers = [number for number in range(count) if number % deployment.partitions in own]
                if numbers:
                    assignment.actives[deployment.name(topic)] = numbers
                else:
                    assignment.actives.pop(deployment.name(topic), None)
        return super()._protocol_assignments(assignments, *distributions)


class TaskTables(TableManager):
    """Replaces Faust's table recovery: a rebalance only tells the app which partitions it has."""

    logger = _FAUST_LOG

    async def on_start(self) -> None:
        self._tables_finalized.set()
        self._tables_registered.set()

    async def on_rebalance(self, assigned: set[TP], revoked: set[TP], newly: set[TP], generation_id: int = 0) -> None:
        await self.app.on_tasks_assigned({TopicPartition(*tp) for tp in assigned})
        self.app.flow_control.resume()
        self.app.consumer.resume_flow()
        await self.app._fetcher.maybe_start()
        self.app.rebalancing = False


class FaustStoreFiles:
    """A Faust table's RocksDB store, a partition at a time."""

    def __init__(self, table: faust.Table) -> None:
        self._store = table.data

    def open(self, partition: int) -> rocksdict.Rdict:
        db: rocksdict.Rdict = self._store._db_for_partition(partition)
        return db

    def close(self, partition: int) -> None:
        db = self._store._dbs.pop(partition, None)
        if db is not None:
            db.close()

    def wipe(self, partition: int) -> None:
        shutil.rmtree(self._store.partition_path(partition), ignore_errors=True)


class RawSchema(faust.Schema):
    """Passes an event's inbox on as it is, where Faust would decode it."""

    def loads_key(self, app: Any, message: Any, **options: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class BatchApp(faust.App):
    """A Faust app whose events are inboxes. `group_of` and `inboxes` are replaced, together, on every rebalance."""

    deployment: KafkaDeployment
    group_of: dict[TopicPartition, tuple[Stage, TransactionGroup]]
    inboxes: dict[Stage, Inbox]
    rounds: Rounds

    logger = _FAUST_LOG

    class BootStrategy(faust.App.BootStrategy):
        enable_kafka_producer = False
        enable_web = False

    async def on_tasks_assigned(self, assigned: set[TopicPartition]) -> None:
        raise NotImplementedError

    def ask_to_rejoin(self, reason: str) -> None:
        raise NotImplementedError

    async def reads_assigned_topics(self, fetched: set[str]) -> bool:
        raise NotImplementedError

    def _new_transport(self) -> _FaustTransport:
        return _FaustTransport(self.conf.broker_consumer, self)
