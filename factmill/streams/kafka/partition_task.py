"""A task runs one partition of one stage, exactly once. These invariants give that guarantee.

1. A batch's outputs, state changes and input position go into one Kafka transaction. The position is a
   row of the table, because aiokafka cannot ask for stable offsets; the group's offsets only follow it.
2. A task opens after its transaction group has fenced the last owner, which settles that owner's transaction and
   forbids it another. Only then is the table restored, and the input rewound to its position.
3. RocksDB is written after the commit, so it holds nothing that the changelog lacks.
4. Each fetch says where it starts. Records below the position are skipped, and a fetch above it is dropped
   and fetched again, so nothing that Faust drops or repeats in a rebalance can lose or double a record.

So any doubt about a commit has one cure, which is also the cure for a crash: fence, and open again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from factmill.errors import FactmillError
from factmill.processors.step import Record, Step
from factmill.processors.topics import ARTIFACTS, Topic
from factmill.streams.engine import Checkpoint
from factmill.streams.kafka.aiokafka_hooks import log_ends
from factmill.streams.kafka.deployment import KafkaDeployment, changelog
from factmill.streams.kafka.group_offsets import GroupOffsets
from factmill.streams.kafka.sending import RecordsByPartition, by_partition
from factmill.streams.kafka.table import StoreFiles, Table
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

    async def rewind(self, offsets: dict[TopicPartition, int]) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class Fetch(NamedTuple):
    """All the committed records of one partition from offset `start` up to `end`."""

    start: int
    end: int
    records: list[Record]


class PartitionTask:
    """One partition of one stage, with its table. Its transaction group calls it, one method at a time."""

    def __init__(self, host: TaskHost, stage: Stage, partition: int, files: StoreFiles) -> None:
        self.stage = stage
        self._host = host
        deployment = host.deployment
        self._deployment = deployment
        self._partition = partition
        self.inputs = {TopicPartition(deployment.name(topic), partition): topic for topic in stage.inputs}
        log_topic = changelog(stage)
        tp = TopicPartition(deployment.name(log_topic), partition)
        self._table = Table(files, tp, deployment.instance, deployment.tombstone_life(log_topic))
        self._checkpoint = Checkpoint()

    async def open(self) -> None:
        """Restore the table, and rewind the inputs to its positions. The last owner must have been fenced."""
        connection = self._deployment.connection
        async with connection.consuming([self._table.changelog]) as consumer:
            await self._table.restore(consumer, timeout=3 * connection.timeout)
            self._checkpoint = Checkpoint.load(self._table.get(_CHECKPOINT), self.stage)
            await self._check_inputs(consumer)
        self._report_progress()
        await self._host.rewind(self._positions())

    def close(self) -> None:
        self._table.close()

    async def process(self, tp: TopicPartition, fetch: Fetch, commit: Commit) -> Fetch | None:
        """Commit one batch of a fetch, and return the rest."""
        position = self._positions()[tp]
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
            step = await self._compute(topic, batch)
            seconds = time.perf_counter() - began
            traces = [carrier for carrier in map(tracing.carrier, spans) if carrier]
            await self._store(step, topic, end, commit, traces)
        if batch:
            observe_batch(self.stage.name, len(batch), seconds, step)
        if not rest:
            return None
        return Fetch(end, fetch.end, rest)

    def _positions(self) -> dict[TopicPartition, int]:
        return {tp: self._checkpoint.offsets.get(topic.name, 0) for tp, topic in self.inputs.items()}

    async def _check_inputs(self, consumer: AIOKafkaConsumer) -> None:
        """Raise if an input was made again since it was read, and log any records that expired unread."""
        starts = await consumer.beginning_offsets(list(self.inputs))
        ends = await log_ends(consumer, list(self.inputs))
        for tp, position in self._positions().items():
            if position > ends[tp]:
                raise FactmillError(
                    f"{tp.topic}/{tp.partition} ends at offset {ends[tp]}, but was processed up to {position}:"
                    " it was deleted and made again. Rebuild under another topic prefix, from `export artifacts`"
                )
            if position < starts[tp] and self.inputs[tp].kept != "compacted":
                log.error("%s/%d: offsets %d to %d expired before a worker read them", *tp, position, starts[tp])

    async def _compute(self, topic: Topic, records: Sequence[Record]) -> Step:
        step = Step(self._table, self._deployment.name(topic), self._partition)
        limits = self._deployment.topology.rules.limits
        if records and self.stage.slow:
            await asyncio.to_thread(self.stage.run, topic, records, step, limits)
        elif records:
            self.stage.run(topic, records, step, limits)
        return step

    async def _store(self, step: Step, topic: Topic, end: int, commit: Commit, traces: list[tracing.Carrier]) -> None:
        """Commit a step's outputs, state changes and position, and only then write the local table."""
        offsets = self._checkpoint.offsets | {topic.name: end}
        checkpoint = Checkpoint(offsets, dict(self._checkpoint.counts), self.stage.edition)
        checkpoint.add(step.counts)
        step.state.put(_CHECKPOINT, msgspec.json.encode(checkpoint))
        changes = list(step.state.changes.items())
        outgoing: RecordsByPartition = {self._table.changelog: changes}
        for output, records in step.outputs.items():
            partitioned = by_partition(self._deployment.name(output), records, self._deployment.partitions)
            # A trace that went round a stage's own loop would ride along with other records for ever.
            if traces and output not in self.stage.inputs:
                partitioned = {tp: stamped(batch, traces) for tp, batch in partitioned.items()}
            outgoing |= partitioned
        began = time.time()
        ends = await commit(outgoing)
        self._table.write(changes, ends[self._table.changelog], began)
        self._checkpoint = checkpoint
        self._report_progress()

    def _report_progress(self) -> None:
        counts = msgspec.json.encode(self._checkpoint.counts).decode()
        self._host.progress.note({tp: (position, counts) for tp, position in self._positions().items()})


def _parents(topic: Topic, batch: Sequence[Record]) -> Sequence[tracing.Carrier | None]:
    """Return the traces that a batch joins. Artifacts that come with no trace start one."""
    if not batch or not tracing.is_on():
        return []
    parents = parents_of(batch)
    if not parents and topic is ARTIFACTS:
        return [None]
    return parents
