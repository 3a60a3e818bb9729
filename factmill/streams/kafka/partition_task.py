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

So any doubt about a commit has one cure, which is also the cure for a crash: fence, and open again.

The user's input may have any number of partitions. Of N tasks, task n reads every partition p where p % N is n.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from msgspec.structs import replace

from factmill.errors import FactmillError
from factmill.processors.step import Record, Step
from factmill.processors.topics import ARTIFACTS, USER_INPUTS, Topic
from factmill.streams.engine import Checkpoint
from factmill.streams.kafka import open_files
from factmill.streams.kafka.aiokafka_hooks import log_ends
from factmill.streams.kafka.deployment import KafkaDeployment, changelog
from factmill.streams.kafka.group_offsets import GroupOffsets, Progress, digest_of
from factmill.streams.kafka.sending import RecordsByPartition, by_partition
from factmill.streams.kafka.survey import REBUILD_ADVICE
from factmill.streams.kafka.table import StoreFiles, Table
from factmill.streams.kafka.topic_metadata import ids_differ
from factmill.streams.kafka.traces import parents_of, stamped
from factmill.streams.stage import Stage
from factmill.telemetry import tracing
from factmill.telemetry.batches import observe_batch

log = logging.getLogger(__name__)

_CHECKPOINT = b"\x00checkpoint"

Commit = Callable[[RecordsByPartition], Awaitable[dict[TopicPartition, int]]]


class TaskHost(Protocol):
    """What partition tasks need of their worker."""

    deployment: KafkaDeployment
    progress: GroupOffsets
    input_ids: dict[Topic, str]
    """The ids that the user's inputs had when the partitions were assigned."""

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class Fetch(NamedTuple):
    """All the committed records of one partition from offset `start` up to `end`."""

    start: int
    end: int
    records: list[Record]


class _TaskCheckpoint(Checkpoint):
    """A checkpoint on Kafka. An offset is under its topic's name, with `/p` if p is not the task's own partition."""

    topic_ids: dict[str, str] = {}
    """The id of each of the user's inputs that the offsets are in."""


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
        self._input_ids = {topic: host.input_ids[topic] for topic in stage.inputs if topic in USER_INPUTS}
        log_topic = changelog(stage)
        tp = TopicPartition(deployment.name(log_topic), partition)
        self.table = Table(files, tp, deployment.instance, deployment.tombstone_life(log_topic))
        self._checkpoint = _TaskCheckpoint()

    def position(self, tp: TopicPartition) -> int:
        """Return the next offset of an input that is to be processed."""
        return self._checkpoint.offsets.get(self._offset_name(tp), 0)

    async def open(self) -> None:
        """Restore the table, and rewind the inputs to its positions. The last owner must have been fenced."""
        connection = self._deployment.connection
        try:
            async with connection.consuming([self.table.changelog]) as consumer:
                await self.table.restore(consumer, timeout=3 * connection.timeout)
                self._checkpoint = _TaskCheckpoint.load(self.table.get(_CHECKPOINT), self.stage)
                self._forget_recreated_inputs()
                await self._bring_positions_into_range(consumer)
        except Exception as error:
            open_files.raise_if_exhausted(error)
            raise
        self._report_progress()
        await self._host.rewind({tp: self.position(tp) for tp in self.inputs})

    def close(self) -> None:
        self.table.close()

    async def process(self, tp: TopicPartition, fetch: Fetch, commit: Commit) -> Fetch | None:
        """Commit one batch of a fetch, and return the rest."""
        position = self.position(tp)
        if fetch.end <= position:
            return None
        if fetch.start > position:
            await self._host.rewind({tp: position})
            return None
        records = fetch.records
        if fetch.start < position:
            records = [record for record in records if record.offset >= position]
        batch = records[: self.stage.batch_size]
        rest = records[self.stage.batch_size :]
        end = rest[0].offset if rest else fetch.end
        topic = self.inputs[tp]
        with tracing.spans(f"stage {self.stage.name}", _parents(topic, batch), "CONSUMER") as spans:
            for span in spans:
                tracing.describe(span, {"topic": tp.topic, "partition": tp.partition, "records": len(batch)})
            began = time.perf_counter()
            step = await self._compute(tp, batch)
            seconds = time.perf_counter() - began
            traces = [carrier for carrier in map(tracing.carrier, spans) if carrier]
            await self._store(step, tp, end, commit, traces)
        if batch:
            observe_batch(self.stage.name, len(batch), seconds, step)
        if not rest:
            return None
        return Fetch(end, fetch.end, rest)

    def _offset_name(self, tp: TopicPartition) -> str:
        name = self.inputs[tp].name
        return name if tp.partition == self._partition else f"{name}/{tp.partition}"

    def _forget_recreated_inputs(self) -> None:
        checkpoint = self._checkpoint
        for topic, topic_id in self._input_ids.items():
            # The first release kept no id. Its offsets are in the topic that was there at the upgrade.
            read_id = checkpoint.topic_ids.get(topic.name) or self._deployment.log.first_id(topic)
            checkpoint.topic_ids[topic.name] = topic_id
            if ids_differ(read_id, topic_id):
                for tp in self.inputs:
                    log.warning("%s/%d was deleted and created again, so it is read from its start", *tp)
                names = [name for name in checkpoint.offsets if name.partition("/")[0] == topic.name]
                for name in names:
                    del checkpoint.offsets[name]

    async def _bring_positions_into_range(self, consumer: AIOKafkaConsumer) -> None:
        """Move each position that its partition no longer has, and say what was missed."""
        starts = await consumer.beginning_offsets(list(self.inputs))
        ends = await log_ends(consumer, list(self.inputs))
        for tp, topic in self.inputs.items():
            position = self.position(tp)
            if starts[tp] <= position <= ends[tp]:
                continue
            if position > ends[tp]:
                problem = f"{tp.topic}/{tp.partition} ends at offset {ends[tp]}, but was processed up to {position}"
                if topic not in USER_INPUTS:
                    raise FactmillError(f"{problem}, so the brokers have lost records. {REBUILD_ADVICE}")
                log.warning("%s, so it is read from its start", problem)
            elif topic.kept != "compacted":
                log.error("%s/%d: offsets %d to %d expired before a worker read them", *tp, position, starts[tp])
                self._checkpoint.add({"expired": starts[tp] - position})
            self._checkpoint.offsets[self._offset_name(tp)] = starts[tp]

    async def _compute(self, tp: TopicPartition, records: Sequence[Record]) -> Step:
        topic = self.inputs[tp]
        step = Step(self.table, tp.topic, tp.partition)
        limits = self._deployment.topology.rules.limits
        if records and self.stage.slow:
            await asyncio.to_thread(self.stage.run, topic, records, step, limits)
        elif records:
            self.stage.run(topic, records, step, limits)
        return step

    async def _store(
        self, step: Step, source: TopicPartition, end: int, commit: Commit, traces: list[tracing.Carrier]
    ) -> None:
        """Commit a step's outputs, state changes and position, and only then write the local table."""
        offsets = self._checkpoint.offsets | {self._offset_name(source): end}
        checkpoint = replace(self._checkpoint, offsets=offsets, counts=dict(self._checkpoint.counts))
        checkpoint.add(step.counts)
        step.state.put(_CHECKPOINT, msgspec.json.encode(checkpoint))
        changes = list(step.state.changes.items())
        outgoing: RecordsByPartition = {self.table.changelog: changes}
        for output, records in step.outputs.items():
            partitioned = by_partition(self._deployment.name(output), records, self._deployment.partitions)
            # A trace that went round a stage's own loop would ride along with other records for ever.
            if traces and output not in self.stage.inputs:
                partitioned = {tp: stamped(batch, traces) for tp, batch in partitioned.items()}
            outgoing |= partitioned
        began = time.time()
        ends = await commit(outgoing)
        if ends[self.table.changelog] - len(changes) < self.table.offset:
            # Opening again compares the table with its changelog.
            raise errors.OffsetOutOfRangeError(self.table.changelog)
        self.table.write(changes, ends[self.table.changelog], began)
        self._checkpoint = checkpoint
        self._report_progress()

    def _report_progress(self) -> None:
        for tp, topic in self.inputs.items():
            digest = digest_of(self._input_ids.get(topic, ""))
            self._host.progress.note(
                tp, Progress(self.position(tp), self._checkpoint.counts, self.table.offset, digest)
            )


def _parents(topic: Topic, batch: Sequence[Record]) -> Sequence[tracing.Carrier | None]:
    """Return the traces that a batch joins. Artifacts that come with no trace start one."""
    if not batch or not tracing.is_on():
        return []
    parents = parents_of(batch)
    if not parents and topic is ARTIFACTS:
        return [None]
    return parents
