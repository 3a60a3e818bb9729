"""What a client can tell about an input from its group's offsets: lag, counts and stalls."""

import asyncio
import logging
import time
from collections import Counter
from typing import NamedTuple

from aiokafka import TopicPartition

from factmill.models.inputs import Input
from factmill.models.reports import Fault, StageStatus
from factmill.streams.engine import Diagnosis
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.connection import FORBIDDEN
from factmill.streams.kafka.deployment import KafkaDeployment
from factmill.streams.kafka.inputs.positions import InputPositions, PositionStore
from factmill.streams.kafka.inputs.topics import (
    InputTopics,
    find_topics,
    group_of,
    missing_topics,
    partitions_of,
    stage_name,
)
from factmill.streams.kafka.stage_progress import STALLED_AFTER

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


class _Standing(NamedTuple):
    topics: InputTopics
    positions: InputPositions
    lags: dict[TopicPartition, int]
    reached: dict[TopicPartition, int]
    """Each partition's next offset to read, whether or not a position has been committed."""


class InputProgress:
    """A client knows only the inputs of its own settings."""

    def __init__(self, deployment: KafkaDeployment, admin: Admin, source: Input) -> None:
        self.stage = stage_name(source)
        self._deployment = deployment
        self._admin = admin
        self._source = source
        self._store = PositionStore(deployment, admin, source)
        self._group = group_of(deployment, source)

    async def status(self) -> StageStatus:
        standing = await self._standing_if_allowed()
        counts = Counter[str]()
        for position in standing.positions.values():
            counts.update(position.counts)
        return StageStatus(name=self.stage, lag=sum(standing.lags.values()), counts=dict(counts))

    async def positions(self) -> dict[TopicPartition, int]:
        """Return the next offset to read in each partition."""
        return (await self._standing_if_allowed()).reached

    async def diagnose(self, has_workers: bool) -> Diagnosis:
        name = self._source.name
        try:
            standing = await self._standing()
            members = await self._admin.members(self._group)
        except FORBIDDEN as error:
            detail = f"the input {name} cannot be checked, since Kafka denied access: {error}"
            return Diagnosis([], [Fault(kind="topic_misconfigured", detail=detail)])
        warnings = missing_topics(self._source, standing.topics)
        if has_workers and standing.topics and not members:
            detail = f"no worker reads the input {name}. The workers' settings must have it, and their logs say more"
            warnings.append(Fault(kind="stalled", detail=detail))
        return Diagnosis(self._stalls(standing) if has_workers else [], warnings)

    async def wait(self) -> None:
        """Wait until the input has read what its topics hold now. A topic that goes meanwhile is not waited for."""
        deployment = self._deployment
        topics = await find_topics(deployment, self._admin, self._source)
        ends = await self._admin.readable_ends(partitions_of(topics)) if topics else {}
        next_check = time.monotonic() + deployment.connection.timeout
        while ends:
            deployment.require_sound()
            positions = await self._store.committed(topics, list(ends))
            ends = {tp: end for tp, end in ends.items() if tp not in positions or positions[tp].offset < end}
            if time.monotonic() > next_check:
                next_check += 60
                log.warning("waiting for the workers to read the input %s", self._source.name)
            if ends:
                await asyncio.sleep(_POLL_SECONDS)
                found = await self._admin.topics(list(topics))
                remaining = {name for name, topic in found.items() if topic.id == topics[name].id}
                ends = {tp: end for tp, end in ends.items() if tp.topic in remaining}

    async def _standing_if_allowed(self) -> _Standing:
        """If we may not look, it shows nothing, and `diagnose` says why."""
        try:
            return await self._standing()
        except FORBIDDEN:
            return _Standing({}, {}, {}, {})

    async def _standing(self) -> _Standing:
        topics = await find_topics(self._deployment, self._admin, self._source)
        partitions = partitions_of(topics)
        if not partitions:
            return _Standing(topics, {}, {}, {})
        positions = await self._store.committed(topics, partitions)
        ends = await self._admin.readable_ends(partitions)
        if self._source.start == "now" and not positions:
            reached = ends
        else:
            reached = await self._admin.starts(partitions)
        reached = reached | {tp: position.offset for tp, position in positions.items()}
        lags = {tp: max(0, end - reached[tp]) for tp, end in ends.items()}
        return _Standing(topics, positions, lags, reached)

    def _stalls(self, standing: _Standing) -> list[Fault]:
        """Return a fault if records are waiting and none of their partitions has moved for too long."""
        waiting = {tp: position.time for tp, position in standing.positions.items() if standing.lags[tp]}
        timed = [tp for tp in waiting if waiting[tp]]
        if not timed:
            return []
        tp = max(timed, key=waiting.__getitem__)
        seconds = time.time() - waiting[tp]
        if seconds < STALLED_AFTER * self._deployment.connection.timeout:
            return []
        detail = (
            f"the input {self._source.name} has records waiting in {tp.topic}/{tp.partition}, "
            f"and has not moved for {seconds:,.0f} s. The workers' logs say why"
        )
        return [Fault(kind="stalled", topic=tp.topic, detail=detail)]
