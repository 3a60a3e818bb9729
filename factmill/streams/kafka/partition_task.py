"""A task runs one partition of one stage, exactly once. These invariants give that guarantee.

1. A batch's outputs, state changes and input position go into one Kafka transaction. The position is a
   row of the table, because aiokafka cannot ask for stable offsets; the group's offsets only follow it.
2. A task opens after its transaction group has fenced the last owner, which settles that owner's transaction and
   forbids it another. Only then is the table restored, and the input rewound to its position.
3. RocksDB is written after the commit, so it holds nothing that the changelog lacks.
4. Each fetch says where it starts. Records below the position are skipped, and a fetch above it is dropped
   and fetched again, so nothing that Faust drops or repeats in a rebalance can lose or double a record.
5. A position in the user's input is kept with the topic's id, and the worker checks that id after each fetch.
   In a topic with another id, reading starts again from the beginning.
6. Each batch runs under the newest rules that the worker knows, and its checkpoint names them. A task never goes back
   to a lower number: the worker reads the manifest before it opens the task. That also tells it of a repair.

So any doubt about a commit has one cure, which is also the cure for a crash: fence, and open again.

The user's input may have any number of partitions. Of N tasks, task n reads every partition p where p % N is n.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from msgspec.structs import replace

from factmill.errors import FactmillError
from factmill.processors.step import Record, Step
from factmill.processors.topics import ARTIFACTS, USER_INPUTS, Topic
from factmill.streams.kafka import open_files
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.aiokafka_hooks import log_ends
from factmill.streams.kafka.arrival_times import TIMED_TOPICS, earliest_arrival, with_arrival
from factmill.streams.kafka.deployment import KafkaDeployment, changelog
from factmill.streams.kafka.fetches import Fetch, Fetches, split_batch
from factmill.streams.kafka.group_offsets import GroupOffsets, Progress, digest_of
from factmill.streams.kafka.look_ahead import LookAhead
from factmill.streams.kafka.manifest_log import MANIFEST
from factmill.streams.kafka.placement import by_partition
from factmill.streams.kafka.rounds import Rounds
from factmill.streams.kafka.sending import RecordsByPartition
from factmill.streams.kafka.survey import REPAIR_ADVICE, record_difference, require_unrepaired
from factmill.streams.kafka.table import CopyAhead, StoreFiles, Table
from factmill.streams.kafka.task_checkpoint import CHECKPOINT_KEY, TaskCheckpoint
from factmill.streams.kafka.topic_metadata import ids_differ
from factmill.streams.kafka.traces import parents_of, stamped
from factmill.streams.kafka.turns import Turns
from factmill.streams.stage import Stage
from factmill.streams.sweeps import Seed, SweepCursor, SweepStep, next_step, topic_to_read
from factmill.telemetry import metrics, tracing
from factmill.telemetry.batches import observe_batch, observe_outputs

log = logging.getLogger(__name__)

# New input waits behind one step at most.
_SWEEP_RECORDS = 250

Commit = Callable[[RecordsByPartition], Awaitable[dict[TopicPartition, int]]]


class TaskHost(Protocol):
    """What partition tasks need of their worker."""

    deployment: KafkaDeployment
    admin: Admin
    progress: GroupOffsets
    rounds: Rounds
    turns: Turns
    input_ids: dict[Topic, str]
    """The ids that the user's inputs had when the partitions were assigned."""

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None: ...

    def fail(self, error: BaseException) -> None: ...


@dataclass(frozen=True)
class _ComputedBatch:
    """The results of a batch that is yet to be committed."""

    step: Step
    checkpoint: TaskCheckpoint
    """The checkpoint that follows the batch."""
    traces: list[tracing.Carrier]
    seconds: float


class PartitionTask:
    """One partition of one stage, with its table. Its transaction group calls it, one method at a time."""

    def __init__(
        self, host: TaskHost, stage: Stage, partition: int, inputs: Mapping[TopicPartition, Topic], files: StoreFiles
    ) -> None:
        self.stage = stage
        self.inputs = inputs
        self._host = host
        deployment = host.deployment
        self._deployment = deployment
        self._partition = partition
        self._input_ids = {topic: host.input_ids[topic] for topic in inputs.values() if topic in USER_INPUTS}
        log_topic = changelog(stage)
        tp = TopicPartition(deployment.name(log_topic), partition)
        self.table = Table(files, tp, deployment.instance, deployment.tombstone_life(log_topic))
        self._checkpoint = TaskCheckpoint()
        self._read_again = Fetch(0, 0, [])
        """A sweep of a topic has fetched these records."""
        self._look_aheads: dict[TopicPartition, LookAhead] = {}

    @property
    def has_sweep(self) -> bool:
        """Whether the task has rows to sweep, or new rules to take up."""
        topology = self._deployment.topology
        is_behind = self._checkpoint.rules < topology.number
        cursor = self._checkpoint.under(topology.stage(self.stage.name)).sweep
        return self.stage.sweep is not None and (is_behind or cursor is not None)

    def position(self, tp: TopicPartition) -> int:
        """Return the next offset of an input that is to be processed."""
        return self._checkpoint.offsets.get(self._offset_name(tp), 0)

    async def open(self) -> None:
        """Restore the table, and rewind the inputs to its positions. The last owner must have been fenced."""
        connection = self._deployment.connection
        await require_unrepaired(self._deployment, self._host.admin, self.table.instance)
        try:
            async with connection.consuming([self.table.changelog]) as consumer:
                await self._restore(consumer)
                await self._load_checkpoint()
                self._forget_recreated_inputs()
                await self._bring_positions_into_range(consumer)
        except CopyAhead:
            await record_difference(self._deployment, changelog(self.stage))
            raise
        except Exception as error:
            open_files.raise_if_exhausted(error)
            raise
        can_wait = self.stage.can_wait
        if can_wait:
            self._look_aheads = {tp: LookAhead(connection, self._host.admin, tp, can_wait) for tp in self.inputs}
        self._report_progress()
        await self._host.rewind({tp: self.position(tp) for tp in self.inputs})

    def close(self) -> None:
        self.table.close()

    async def process(self, fetches: Fetches, commit: Commit, is_open: Callable[[], bool]) -> Fetches:
        """Commit one batch of some fetches, and return the rest. All are dropped if the group closes before its turn.

        A batch may hold records of several inputs, since each commit that a record waits for adds to its latency.
        """
        unprocessed = await self._unprocessed(fetches)
        early = await self._take_early(unprocessed)
        batch, rest = split_batch(unprocessed, self.stage.batch_size - sum(map(len, early.values())))
        if not batch:
            return rest
        # A slow stage computes in a thread, where it delays no transaction.
        turn = nullcontext() if self.stage.slow else self._host.turns.take(self.stage.name)
        with ExitStack() as open_spans:
            async with turn:
                if not is_open():
                    return {}
                computed = await self._compute_batch(batch, early, open_spans)
            await self._commit_batch(batch, computed, commit)
        return rest

    async def fetch_for_sweep(self) -> None:
        """Fetch what the next step of a sweep of a topic needs. Batches may be processed meanwhile."""
        cursor = self._checkpoint.sweep
        sweep = self.stage.sweep
        topic = topic_to_read(sweep, cursor) if sweep and cursor else None
        if topic is None or cursor is None or self._has_fetched(cursor):
            return
        records, end = await self._deployment.connection.read_some(self._own_partition(topic), cursor.offset)
        self._read_again = Fetch(cursor.offset, end, records)

    async def sweep(self, commit: Commit) -> None:
        """Commit the next step of the sweep. If the new rules do not concern the stage, only their number is."""
        stage, checkpoint = self._in_force()
        assert stage.sweep is not None
        step = Step(self.table, self._deployment.name(stage.sweep.topic), self._partition)
        records, cursor = await self._next_of_sweep(stage, checkpoint)
        stage.run_sweep(records, step, self._deployment.topology.rules.limits)
        await self._store(step, replace(checkpoint, sweep=cursor), commit, [])
        if cursor is None:
            self._read_again = Fetch(0, 0, [])

    async def tick(self, commit: Commit) -> bool:
        """Commit the stage's tick if one is due, and return whether one has succeeded."""
        ticks = self.stage.ticks
        records = ticks.due(self.table, time.time_ns() // 1_000_000, _SWEEP_RECORDS) if ticks else []
        if not (ticks and records):
            return False
        stage, checkpoint = self._in_force()
        step = Step(self.table, self._deployment.name(ticks.topic), self._partition)
        stage.run(ticks.topic, records, step, self._deployment.topology.rules.limits)
        await self._store(step, checkpoint, commit, [])
        return not step.counts["failed"]

    async def _next_of_sweep(self, stage: Stage, checkpoint: TaskCheckpoint) -> SweepStep:
        cursor = checkpoint.sweep
        sweep = stage.sweep
        if cursor is None or sweep is None:
            return [], None
        now = time.time_ns() // 1_000_000
        if isinstance(sweep, Seed) and not cursor.done:
            [end] = (await self._host.admin.ends([self._own_partition(sweep.source)])).values()
            return sweep.first_step(end, now)
        if topic_to_read(sweep, cursor) and not self._has_fetched(cursor):
            return [], cursor
        fetched = self._read_again
        return next_step(sweep, cursor, self.table, fetched.records, fetched.end, _SWEEP_RECORDS, now)

    def _has_fetched(self, cursor: SweepCursor) -> bool:
        return self._read_again.start <= cursor.offset < self._read_again.end

    def _own_partition(self, topic: Topic) -> TopicPartition:
        return TopicPartition(self._deployment.name(topic), self._partition)

    async def _restore(self, consumer: AIOKafkaConsumer) -> None:
        remaining = metrics.RESTORE_REMAINING.labels(self.stage.name, self._partition)
        try:
            await self.table.restore(consumer, 3 * self._deployment.connection.timeout, remaining.set)
        finally:
            remaining.set(0)

    async def _load_checkpoint(self) -> None:
        deployment = self._deployment
        stored = self.table.get(CHECKPOINT_KEY)
        self._checkpoint = TaskCheckpoint.load(stored, deployment.topology.stage(self.stage.name))
        # A store that is older than one of its stages has been upgraded, so its rules have a number.
        if not stored and deployment.topology.number and isinstance(self.stage.sweep, Seed):
            self._checkpoint = self._checkpoint.seeding_again()
        if self._checkpoint.rules > deployment.topology.number:
            # The broker that answered is behind, so the task is opened again.
            raise errors.StaleMetadata(deployment.name(MANIFEST))

    def _in_force(self) -> tuple[Stage, TaskCheckpoint]:
        """Return the stage under the newest rules that the worker knows, and the checkpoint to go on from."""
        topology = self._deployment.topology
        topology.require_runnable()
        stage = topology.stage(self.stage.name)
        return stage, replace(self._checkpoint.under(stage), rules=topology.number)

    def _offset_name(self, tp: TopicPartition) -> str:
        return TaskCheckpoint.offset_name(self.inputs[tp], tp, self._partition)

    def _forget_recreated_inputs(self) -> None:
        checkpoint = self._checkpoint
        for topic, topic_id in self._input_ids.items():
            # The first release kept no id. Its offsets are in the topic that was there at the upgrade.
            read_id = checkpoint.topic_ids.get(topic.name) or self._deployment.log.first_id(topic)
            checkpoint.topic_ids[topic.name] = topic_id
            if ids_differ(read_id, topic_id):
                for tp, read in self.inputs.items():
                    if read is topic:
                        log.warning("%s/%d was deleted and created again, so it is read from its start", *tp)
                checkpoint.forget(topic)

    async def _bring_positions_into_range(self, consumer: AIOKafkaConsumer) -> None:
        """Move each position that its partition no longer has, and say what was missed."""
        sweep = self.stage.sweep
        starts = await consumer.beginning_offsets(list(self.inputs))
        ends = await log_ends(consumer, list(self.inputs))
        for tp, topic in self.inputs.items():
            position = self.position(tp)
            if starts[tp] <= position <= ends[tp]:
                continue
            if position > ends[tp]:
                problem = f"{tp.topic}/{tp.partition} ends at offset {ends[tp]}, but was processed up to {position}"
                if topic not in USER_INPUTS:
                    raise FactmillError(f"{problem}, so the brokers have lost records. {REPAIR_ADVICE}")
                log.warning("%s, so it is read from its start", problem)
            elif isinstance(sweep, Seed) and topic is sweep.stands_in_for:
                log.info(
                    "%s/%d has expired up to offset %d, so %s stands in for it", *tp, starts[tp], sweep.source.name
                )
                self._checkpoint = self._checkpoint.seeding_again()
            elif topic.kept != "compacted":
                log.error("%s/%d: offsets %d to %d expired before a worker read them", *tp, position, starts[tp])
                self._checkpoint.add({"expired": starts[tp] - position})
            self._checkpoint.offsets[self._offset_name(tp)] = starts[tp]

    async def _unprocessed(self, fetches: Fetches) -> Fetches:
        """Return what each fetch holds from its position on. One that starts above it is dropped, and fetched again."""
        unprocessed = {}
        for tp, fetch in fetches.items():
            position = self.position(tp)
            if fetch.start > position:
                await self._host.rewind({tp: position})
            elif fetch.end > position:
                unprocessed[tp] = fetch.since(position)
        return unprocessed

    async def _take_early(self, fetches: Fetches) -> dict[TopicPartition, list[Record]]:
        """Return the records that join the next batch ahead of their turn."""
        size = self.stage.batch_size
        return {tp: await ahead.take(fetches[tp], size) for tp, ahead in self._look_aheads.items() if tp in fetches}

    async def _compute_batch(
        self, batch: Fetches, early: Mapping[TopicPartition, list[Record]], open_spans: ExitStack
    ) -> _ComputedBatch:
        """Run a batch through the stage. Its spans stay on `open_spans`, so that they cover the commit too."""
        began = time.perf_counter()
        stage, checkpoint = self._in_force()
        step = Step(self.table)
        traces: list[tracing.Carrier] = []
        for tp, fetch in batch.items():
            traces += open_spans.enter_context(self._traced(tp, fetch.records))
            await self._compute(stage, tp, fetch.records + early.get(tp, []), step)
        ends = {self._offset_name(tp): fetch.end for tp, fetch in batch.items()}
        checkpoint = replace(checkpoint, offsets=checkpoint.offsets | ends)
        return _ComputedBatch(step, checkpoint, traces, time.perf_counter() - began)

    async def _commit_batch(self, batch: Fetches, computed: _ComputedBatch, commit: Commit) -> None:
        """Store a batch's results, and count them in the metrics once they are committed."""
        arrived = earliest_arrival((self.inputs[tp], fetch.records) for tp, fetch in batch.items())
        await self._store(computed.step, computed.checkpoint, commit, computed.traces, arrived)
        count = sum(len(fetch.records) for fetch in batch.values())
        if count:
            observe_batch(self.stage.name, count, computed.seconds, computed.step)
        if arrived is not None:
            observe_outputs(computed.step, arrived)

    @contextmanager
    def _traced(self, tp: TopicPartition, records: Sequence[Record]) -> Iterator[list[tracing.Carrier]]:
        """Open a span in each trace that one input's records carry, and yield what passes those traces on."""
        with tracing.spans(f"stage {self.stage.name}", _parents(self.inputs[tp], records), "CONSUMER") as spans:
            for span in spans:
                tracing.describe(span, {"topic": tp.topic, "partition": tp.partition, "records": len(records)})
            yield [carrier for carrier in map(tracing.carrier, spans) if carrier]

    async def _compute(self, stage: Stage, tp: TopicPartition, records: Sequence[Record], step: Step) -> None:
        """Run one input's records on top of what `step` holds already."""
        step.topic, step.partition = tp
        topic = self.inputs[tp]
        limits = self._deployment.topology.rules.limits
        if records and stage.slow:
            await asyncio.to_thread(stage.run, topic, records, step, limits)
        elif records:
            stage.run(topic, records, step, limits)

    async def _store(
        self,
        step: Step,
        checkpoint: TaskCheckpoint,
        commit: Commit,
        traces: list[tracing.Carrier],
        arrived: int | None = None,
    ) -> None:
        """Commit a step's outputs, state changes and checkpoint, and only then write the local table."""
        checkpoint = replace(checkpoint, counts=dict(checkpoint.counts))
        checkpoint.add(step.counts)
        step.state.put(CHECKPOINT_KEY, msgspec.json.encode(checkpoint))
        changes = list(step.state.changes.items())
        outgoing: RecordsByPartition = {self.table.changelog: changes}
        for output, records in step.outputs.items():
            partitioned = by_partition(self._deployment, output, records)
            # A header that went round a stage's own loop would be passed on with other records for ever.
            is_loop = output in self.stage.inputs
            if arrived is not None and output in TIMED_TOPICS and not is_loop:
                partitioned = with_arrival(partitioned, arrived)
            if traces and not is_loop:
                partitioned = {tp: stamped(batch, traces) for tp, batch in partitioned.items()}
            outgoing |= partitioned
        began = time.time()
        ends = await commit(outgoing)
        if ends[self.table.changelog] - len(changes) < self.table.offset:
            # Opening again compares the table with its changelog.
            raise errors.OffsetOutOfRangeError(self.table.changelog)
        self.table.write(changes, ends[self.table.changelog], began)
        self._checkpoint = checkpoint
        self._host.rounds.note_written(ends)
        self._report_progress()

    def _report_progress(self) -> None:
        checkpoint = self._checkpoint.under(self._deployment.topology.stage(self.stage.name))
        for tp, topic in self.inputs.items():
            progress = Progress(
                self.position(tp),
                checkpoint.counts,
                changelog_end=self.table.offset,
                topic_digest=digest_of(self._input_ids.get(topic, "")),
                rules=checkpoint.rules,
                swept=checkpoint.sweep.done if checkpoint.sweep else None,
            )
            self._host.progress.note(tp, progress)


def _parents(topic: Topic, batch: Sequence[Record]) -> Sequence[tracing.Carrier | None]:
    """Return the traces that a batch joins. Artifacts that come with no trace start one."""
    if not batch or not tracing.is_on():
        return []
    parents = parents_of(batch)
    if not parents and topic is ARTIFACTS:
        return [None]
    return parents
