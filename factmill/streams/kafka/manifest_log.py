"""The `manifest` topic: the rules and repairs that a deployment has had, and each id and size of its topics."""

import asyncio
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

import msgspec
from aiokafka import TopicPartition
from msgspec.structs import asdict, replace

from factmill.errors import FactmillError
from factmill.models.changes import LossKind
from factmill.processors.topics import Topic
from factmill.streams.engine import Bookmark
from factmill.streams.kafka.aiokafka_hooks import abandon
from factmill.streams.kafka.connection import Connection
from factmill.streams.kafka.sending import send_all
from factmill.streams.kafka.topic_metadata import TopicInfo
from factmill.streams.manifest import Manifest
from factmill.streams.repair.losses import Losses, with_losses

MANIFEST = Topic("manifest", "compacted")


class RepairStep(msgspec.Struct, omit_defaults=True):
    """What a record says of a repair. Each run of one has an id, which becomes the instance if that run finishes."""

    begins: str = ""
    losses: dict[str, LossKind] = {}
    ends: str = ""


class _Entry(Manifest):
    """One record of the topic. Each repeats the manifest, so that a release which knows only that can read it."""

    topics: dict[str, TopicInfo] = {}
    """These were new or had changed. Their names have no prefix."""
    time: float = 0
    repair: RepairStep | None = None

    def manifest(self) -> Manifest:
        return Manifest(**{name: getattr(self, name) for name in Manifest.__struct_fields__})


class TopicVersion(NamedTuple):
    """An id and a size that a topic has had, and when they were first seen."""

    id: str
    partitions: int
    time: float


@dataclass
class ManifestLog:
    """All that the topic holds."""

    manifest: Manifest | None = None
    earlier: list[Manifest] = field(default_factory=list)
    """These were in force before it."""
    end: int = 0
    """The topic has been read up to this offset."""
    versions: dict[str, list[TopicVersion]] = field(default_factory=dict)
    """Each topic's versions, oldest first, under its name without the prefix."""
    losses: Losses = field(default_factory=dict)
    """These have been recorded since the last repair that finished."""
    repair: str = ""
    """The id of the repair that has begun and not finished, if there is one."""
    repaired: str = ""
    """The id of the last repair that finished, if one has."""

    @property
    def bookmark(self) -> Bookmark | None:
        """Readers keep this with their positions, which a repair makes worthless."""
        if not self.repaired:
            return None
        return Bookmark(commit=0, token=crc32(self.repaired.encode()), caught_up_at=0)

    def first_id(self, topic: Topic) -> str:
        """Return the id that a topic had when it was first recorded or last repaired, or an empty one."""
        return next((version.id for version in self.versions.get(topic.name, []) if version.id), "")

    def changed_at(self, topic: Topic) -> float:
        """Return when a topic's latest version was first seen, or 0."""
        return max((version.time for version in self.versions.get(topic.name, [])), default=0)

    def is_change(self, name: str, found: TopicInfo) -> bool:
        """Tell whether a topic is new, recreated or grown. What a broker that lags says of it is none of those."""
        sizes = [version.partitions for version in self.versions.get(name, []) if version.id == found.id]
        return found.partitions > max(sizes, default=0)

    def add(self, entry: _Entry) -> None:
        # Of two manifests with one format and number the first counts, so that processes which write together agree.
        current = self.manifest
        if current is None or (entry.format, entry.number) > (current.format, current.number):
            self.manifest = entry.manifest()
            if current:
                self.earlier.append(current)
        if entry.repair:
            self._add_repair(entry.repair, entry.topics)
        if self.manifest and self.repaired:
            # A record's writer may not have heard of the repair.
            self.manifest = replace(self.manifest, instance=self.repaired)
        for name, found in entry.topics.items():
            if self.is_change(name, found):
                self.versions.setdefault(name, []).append(TopicVersion(found.id, found.partitions, entry.time))

    def _add_repair(self, step: RepairStep, topics: Mapping[str, TopicInfo]) -> None:
        self.losses = with_losses(self.losses, step.losses)
        self.repair = step.begins or self.repair
        if step.ends and step.ends == self.repair:
            self.repaired = step.ends
            self.repair = ""
            self.losses = {}
            for name in topics:
                self.versions.pop(name, None)


async def read_log(connection: Connection) -> ManifestLog:
    """Read the topic, which must exist."""
    tp = _partition(connection)
    log = ManifestLog()
    async for record in connection.read_all(tp):
        try:
            log.add(msgspec.json.decode(record.value or b"", type=_Entry))
        except msgspec.DecodeError as error:
            raise FactmillError(f"{tp.topic} holds something that is not factmill's manifest: {error}") from None
        log.end = record.offset + 1
    return log


async def append_to_log(
    connection: Connection, manifest: Manifest, topics: Mapping[str, TopicInfo], repair: RepairStep | None = None
) -> ManifestLog:
    """Write a manifest and some topics, and return the whole log. The manifest that counts may be another writer's."""
    entry = _Entry(**asdict(manifest), topics=dict(topics), time=time.time(), repair=repair)
    # A key of its own keeps each record through compaction.
    record = (uuid.uuid4().hex.encode(), msgspec.json.encode(entry))
    producer = await connection.producer()
    try:
        async with asyncio.timeout(3 * connection.timeout):
            await send_all(producer, {_partition(connection): [record]})
    finally:
        await abandon(producer)
    return await read_log(connection)


def _partition(connection: Connection) -> TopicPartition:
    return TopicPartition(connection.settings.topic_prefix + MANIFEST.name, 0)
