"""Where each partition task stood before a repair, and where it goes on from afterwards."""

from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import groupby, repeat

import msgspec
from aiokafka import TopicPartition

from factmill.models.changes import LossKind
from factmill.processors.topics import USER_INPUTS, Topic
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.group_offsets import Offsets, Progress, digest_of
from factmill.streams.kafka.repair_store import KafkaStore
from factmill.streams.kafka.sending import RecordsByPartition
from factmill.streams.kafka.stage_progress import StageProgress
from factmill.streams.kafka.task_checkpoint import CHECKPOINT_KEY, TaskCheckpoint
from factmill.streams.kafka.topic_metadata import ids_differ
from factmill.streams.repair.derivation import Derivation
from factmill.streams.repair.losses import Losses, is_gone
from factmill.streams.repair.scratch import in_batches
from factmill.streams.repair.store_copy import StoreCopy, derived_stages, source_stage
from factmill.streams.stage import Stage


class TaskPositions:
    """The checkpoint of every task. Where a changelog is lost, the group's offsets stand in for what it lacks."""

    def __init__(self, store: KafkaStore, admin: Admin, stored: StoreCopy, losses: Losses) -> None:
        self._store = store
        self._admin = admin
        self._deployment = store.deployment
        self._progress = StageProgress(store.deployment, admin)
        inputs = [topic for stage in store.topology.stages for topic in stage.inputs]
        self._reports: dict[TopicPartition, Progress] = store.run(self._progress.reports(inputs))
        self._ends: dict[TopicPartition, int] = store.run(self._progress.ends_to_reach(list(self._reports)))
        self._checkpoints: dict[tuple[Stage, int], TaskCheckpoint] = {}
        self._unplaced: set[Stage] = set()
        """These stages have lost a position, and the group does not have it either."""
        for stage, tables in stored.tables.items():
            for partition, table in enumerate(tables):
                self._load(stage, partition, table.get(CHECKPOINT_KEY))
            if store.table_name(stage) in losses:
                self._take_reports(stage)

    def cut_short(self) -> dict[str, LossKind]:
        """Return those of our own topics that end before where a task has read."""
        losses: dict[str, LossKind] = {}
        for stage in self._store.topology.stages:
            for topic, tp in self._inputs(stage):
                if topic not in USER_INPUTS and self._position(stage, topic, tp) > self._ends[tp]:
                    losses[topic.name] = "cut short"
        return losses

    def replay_if_needed(self, derivation: Derivation, losses: Losses) -> None:
        """Read the user's input again if it is not known which of it has reached the source stage's table.

        The partitions are merged by time, so that records with no time of their own apply in the order they came in.
        """
        stages = self._store.topology.stages
        source = source_stage(self._store.topology)
        upstream = stages[: stages.index(source) + 1]
        has_lost_input = any(is_gone(losses, topic.name) for topic in source.inputs)
        if not has_lost_input and self._unplaced.isdisjoint(upstream):
            return
        for topic, tp in self._inputs(source):
            start = 0 if is_gone(losses, topic.name) else self._position(source, topic, tp)
            self._replay(derivation, source, topic, {tp: start})
        for stage in upstream[:-1]:
            for topic in stage.inputs:
                self._replay(derivation, stage, topic, dict.fromkeys(self._deployment.topic_partitions(topic), 0))

    def move_past_derived(self, derivation: Derivation) -> None:
        """Move the derived stages past all that their new tables take in. The repair's own records must be written."""
        topology = self._store.topology
        for stage in derived_stages(topology):
            # What a client has added to a work topic since the repair began is left for the workers.
            self._ends |= self._store.run(
                self._progress.ends([one for one in stage.inputs if one.kept != "until read"])
            )
            for topic, tp in self._inputs(stage):
                if derivation.covers(topic):
                    self._move(stage, topic, tp, self._ends[tp])
                elif topic not in USER_INPUTS:
                    # The topic is left for the workers, but it may have lost its end.
                    self._move(stage, topic, tp, min(self._position(stage, topic, tp), self._ends[tp]))
        for (stage, partition), checkpoint in self._checkpoints.items():
            if stage in derivation.tables:
                checkpoint.counts = derivation.counts(stage, partition, checkpoint.counts)
                checkpoint.basis = stage.basis
                checkpoint.sweep = None

    def rewind(self, stage: Stage) -> None:
        for topic, tp in self._inputs(stage):
            self._move(stage, topic, tp, 0)

    def commit(self) -> None:
        """Write every checkpoint, and then the group's offsets, which `status` reads. The group must be empty."""
        store = self._store
        outgoing: RecordsByPartition = {}
        for task, checkpoint in self._checkpoints.items():
            checkpoint.rules = store.topology.number
            outgoing[store.changelog_partition(*task)] = [(CHECKPOINT_KEY, msgspec.json.encode(checkpoint))]
        changelog_ends = store.commit(outgoing)
        offsets: Offsets = {}
        for stage in store.topology.stages:
            for topic, tp in self._inputs(stage):
                partition = tp.partition % store.partitions
                checkpoint = self._checkpoints[stage, partition]
                offsets[tp] = Progress(
                    self._position(stage, topic, tp),
                    checkpoint.counts,
                    changelog_end=changelog_ends[store.changelog_partition(stage, partition)],
                    topic_digest=digest_of(checkpoint.topic_ids.get(topic.name, "")),
                    rules=checkpoint.rules,
                ).encode()
        store.run(self._admin.commit(self._deployment.group, offsets))

    def _load(self, stage: Stage, partition: int, row: bytes | None) -> None:
        # A stored edition stays as it is, since the workers' may be another than ours.
        checkpoint = msgspec.json.decode(row, type=TaskCheckpoint) if row else TaskCheckpoint(edition=stage.edition)
        self._checkpoints[stage, partition] = checkpoint
        for topic in stage.inputs:
            topic_id = self._deployment.topic_id(topic)
            if topic in USER_INPUTS and topic_id:
                read_id = checkpoint.topic_ids.get(topic.name) or self._deployment.log.first_id(topic)
                checkpoint.topic_ids[topic.name] = topic_id
                if ids_differ(read_id, topic_id):
                    checkpoint.forget(topic)

    def _take_reports(self, stage: Stage) -> None:
        """A report follows its transaction, so it is never ahead of the position that was lost."""
        own = {tp: self._reports[tp] for _, tp in self._inputs(stage)}
        for partition, report in self._progress.latest_by_task(own).items():
            self._checkpoints[stage, partition].counts = dict(report.counts)
        for topic, tp in self._inputs(stage):
            self._move(stage, topic, tp, max(own[tp].position, self._position(stage, topic, tp)))
            if own[tp] == Progress() and self._ends[tp]:
                self._unplaced.add(stage)

    def _replay(self, derivation: Derivation, stage: Stage, topic: Topic, starts: Mapping[TopicPartition, int]) -> None:
        """Run some partitions through the derivation, and move the stage to their ends."""
        read = self._store.read_partition
        partitions = [zip(repeat(tp), read(tp, start, self._ends[tp])) for tp, start in starts.items()]
        by_time = merge(*partitions, key=lambda placed: placed[1].timestamp)
        for batch in in_batches(by_time, lambda placed: len(placed[1].value or b"")):
            for tp, run in groupby(batch, key=lambda placed: placed[0]):
                derivation.process(stage, topic, [record for _, record in run], tp)
            derivation.drain()
        for tp in starts:
            self._move(stage, topic, tp, self._ends[tp])

    def _inputs(self, stage: Stage) -> Iterator[tuple[Topic, TopicPartition]]:
        for topic in stage.inputs:
            for tp in self._deployment.topic_partitions(topic):
                yield topic, tp

    def _position(self, stage: Stage, topic: Topic, tp: TopicPartition) -> int:
        offsets, name = self._offset_entry(stage, topic, tp)
        return offsets.get(name, 0)

    def _move(self, stage: Stage, topic: Topic, tp: TopicPartition, position: int) -> None:
        offsets, name = self._offset_entry(stage, topic, tp)
        offsets[name] = position

    def _offset_entry(self, stage: Stage, topic: Topic, tp: TopicPartition) -> tuple[dict[str, int], str]:
        partition = tp.partition % self._store.partitions
        return self._checkpoints[stage, partition].offsets, TaskCheckpoint.offset_name(topic, tp, partition)
