"""A deployment's topics: their names, creating them, and checking those that exist against what we need."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from factmill.errors import FactmillError
from factmill.processors.topics import ARTIFACTS, Topic
from factmill.streams.kafka.aiokafka_hooks import abandon, log_ends, partition_counts
from factmill.streams.kafka.connection import BATCH_BYTES, Connection
from factmill.streams.kafka.sending import send_all
from factmill.streams.manifest import FORMAT, Manifest, migrations_from
from factmill.streams.stage import Stage
from factmill.streams.topology import Topology

log = logging.getLogger(__name__)

MIGRATIONS: dict[int, Callable[["KafkaDeployment"], Awaitable[None]]] = {}
"""Each migration leads from an old format to the next.

The manifest is raised after the last, so each must be safe to repeat.
"""

_MANIFEST = Topic("manifest", "compacted")
_DAY = 86_400_000
_RECORD_OVERHEAD = 2**16


@dataclass
class KafkaDeployment:
    """The topics under one prefix, as `prepare` found them."""

    connection: Connection
    topology: Topology
    partitions: int
    instance: str = ""
    partitions_by_topic: dict[str, int] = field(default_factory=dict)
    configs: dict[str, dict[str, str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What is wrong with the topics. They can still be read, which a rebuild needs."""

    @property
    def group(self) -> str:
        return self.connection.settings.topic_prefix + "workers"

    def name(self, topic: Topic) -> str:
        """Return a topic's name on the broker."""
        return self.connection.settings.topic_prefix + topic.name

    def topic_partitions(self, topic: Topic) -> list[TopicPartition]:
        name = self.name(topic)
        return [TopicPartition(name, partition) for partition in range(self.partitions_by_topic[name])]

    def tombstone_life(self, topic: Topic) -> float:
        """Return the seconds for which the broker keeps a compacted topic's tombstones."""
        return int(self.configs.get(self.name(topic), {}).get("delete.retention.ms", _DAY)) / 1000

    def require_sound(self) -> None:
        """Raise the first of `problems`, if there are any."""
        if not self.problems:
            return
        first, *others = self.problems
        if others:
            first += f" (and {len(others)} more like it)"
        raise FactmillError(first)


def changelog(stage: Stage) -> Topic:
    """Return the topic that holds a stage's state."""
    return Topic(f"{stage.name}-changelog", "compacted")


def wanted_topics(topology: Topology, partitions: int) -> dict[Topic, tuple[int, dict[str, str]]]:
    """Return every topic, with its partition count and configuration."""
    size = max(topology.rules.limits.record_size, BATCH_BYTES) + _RECORD_OVERHEAD
    wanted = {}
    for topic in (*topology.topics, *map(changelog, topology.stages), _MANIFEST):
        config = {"cleanup.policy": "delete", "retention.ms": str(topic.days * _DAY)}
        if topic.kept == "compacted":
            config = {"cleanup.policy": "compact", "delete.retention.ms": str(7 * _DAY), "segment.ms": str(_DAY)}
        count = 1 if topic is _MANIFEST else partitions
        wanted[topic] = (count, config | {"max.message.bytes": str(size)})
    return wanted


async def prepare(connection: Connection, admin: AIOKafkaAdminClient, topology: Topology) -> KafkaDeployment:
    """Create what is missing, and refuse a deployment that was built on other settings or by a newer release."""
    kafka = connection.settings.kafka
    deployment = KafkaDeployment(
        connection, topology, kafka.partitions, partitions_by_topic=await partition_counts(admin)
    )
    manifest = None
    if deployment.name(_MANIFEST) in deployment.partitions_by_topic:
        manifest = await _read_manifest(deployment)
    if "partitions" not in kafka.model_fields_set:
        deployment.partitions = _existing_partitions(deployment, manifest)
    shape = topology.rules.shape() | {"kafka.partitions": deployment.partitions}
    store_name = f"the deployment {connection.settings.topic_prefix}* at {connection.address}"
    if manifest:
        migrations_from(manifest.format, MIGRATIONS, store_name)
        manifest.check_shape(shape, store_name, "another topic prefix")
    await _create_missing(deployment, admin)
    await _check(deployment, admin)
    if manifest is None:
        deployment.require_sound()
        manifest = await _write_manifest(deployment, Manifest.new(shape))
        manifest.check_shape(shape, store_name, "another topic prefix")
    deployment.instance = manifest.instance
    steps = migrations_from(manifest.format, MIGRATIONS, store_name)
    if steps:
        for migrate in steps:
            await migrate(deployment)
        await _write_manifest(deployment, Manifest(FORMAT, manifest.instance, shape))
    return deployment


def _existing_partitions(deployment: KafkaDeployment, manifest: Manifest | None) -> int:
    """Return the partition count that a deployment was made with, or the default if it is new."""
    if manifest:
        stored = manifest.shape["kafka.partitions"]
    else:
        stored = deployment.partitions_by_topic.get(deployment.name(ARTIFACTS))
    return stored if isinstance(stored, int) else deployment.partitions


async def _create_missing(deployment: KafkaDeployment, admin: AIOKafkaAdminClient) -> None:
    kafka = deployment.connection.settings.kafka
    wanted = {
        deployment.name(topic): needs
        for topic, needs in wanted_topics(deployment.topology, deployment.partitions).items()
    }
    missing = [name for name in wanted if name not in deployment.partitions_by_topic]
    if not missing:
        return
    advice = "`factmill topics` lists what to create"
    if not kafka.create_topics:
        raise FactmillError(f"{len(missing)} topics are missing, such as {missing[0]}; {advice}")
    replication = kafka.replication or min(3, len((await admin.describe_cluster())["brokers"]))
    in_sync = {"min.insync.replicas": str(min(2, max(1, replication - 1)))}
    new_topics = []
    for name in missing:
        partitions, config = wanted[name]
        new_topics.append(NewTopic(name, partitions, replication, topic_configs=config | in_sync))
    response = await admin.create_topics(new_topics)
    for name, code, message in response.topic_errors:
        if code not in (errors.NoError.errno, errors.TopicAlreadyExistsError.errno):
            raise FactmillError(f"cannot create the topic {name}: {str(message).rstrip('.')}; {advice}")
    await _wait_for_topics(deployment, admin, missing)


async def _wait_for_topics(deployment: KafkaDeployment, admin: AIOKafkaAdminClient, names: list[str]) -> None:
    async with asyncio.timeout(3 * deployment.connection.timeout):
        while not all(deployment.partitions_by_topic.get(name) for name in names):
            await asyncio.sleep(0.05)
            deployment.partitions_by_topic = await partition_counts(admin)


async def _check(deployment: KafkaDeployment, admin: AIOKafkaAdminClient) -> None:
    """Read the topics' configuration, and add whatever is wrong with them to `deployment.problems`."""
    wanted = wanted_topics(deployment.topology, deployment.partitions)
    resources = [ConfigResource(ConfigResourceType.TOPIC, deployment.name(topic)) for topic in wanted]
    for response in await admin.describe_configs(resources):
        for code, _, _, name, entries in response.resources:
            if not code:
                deployment.configs[name] = {entry[0]: entry[1] for entry in entries}
    for topic, (partitions, config) in wanted.items():
        name = deployment.name(topic)
        count = deployment.partitions_by_topic[name]
        if count != partitions:
            deployment.problems.append(
                f"the topic {name} has {count} partitions, not {partitions}. State is tied to the count; "
                "to change it, `factmill export artifacts --all-scopes` and ingest that under another topic prefix"
            )
        found = deployment.configs.get(name)
        if found is None:
            log.warning("may not read the configuration of %s, so it is not checked", name)
            continue
        problem = _config_problem(found, config)
        if problem:
            deployment.problems.append(f"the topic {name} has {problem}")


def _config_problem(found: dict[str, str], wanted: dict[str, str]) -> str | None:
    if found["cleanup.policy"] != wanted["cleanup.policy"]:
        return f"cleanup.policy={found['cleanup.policy']}, which would lose records; set {wanted['cleanup.policy']}"
    if int(found["max.message.bytes"]) < int(wanted["max.message.bytes"]):
        return (
            f"max.message.bytes={found['max.message.bytes']}; "
            f"raise it to {wanted['max.message.bytes']}, or lower the setting limits.size"
        )
    return None


async def _read_manifest(deployment: KafkaDeployment) -> Manifest | None:
    """Return the first manifest of the highest format, so that workers who start together agree."""
    tp = TopicPartition(deployment.name(_MANIFEST), 0)
    written: list[Any] = []
    deadline = time.monotonic() + 3 * deployment.connection.timeout
    async with deployment.connection.consuming([tp]) as consumer:
        end = (await log_ends(consumer, [tp]))[tp]
        while end and await consumer.position(tp) < end:
            if time.monotonic() > deadline:
                raise TimeoutError
            written += (await consumer.getmany(timeout_ms=100)).get(tp, [])
    try:
        manifests = [msgspec.json.decode(record.value, type=Manifest) for record in written]
    except (msgspec.DecodeError, TypeError) as error:
        raise FactmillError(f"{tp.topic} holds something that is not factmill's manifest: {error}") from None
    return max(manifests, key=lambda manifest: manifest.format, default=None)


async def _write_manifest(deployment: KafkaDeployment, manifest: Manifest) -> Manifest:
    """Write a manifest, and return the one that counts, which may be another worker's."""
    producer = await deployment.connection.producer()
    try:
        # A key of its own keeps each record through compaction.
        record = (uuid.uuid4().hex.encode(), msgspec.json.encode(manifest))
        async with asyncio.timeout(3 * deployment.connection.timeout):
            await send_all(producer, {TopicPartition(deployment.name(_MANIFEST), 0): [record]})
    finally:
        await abandon(producer)
    return await _read_manifest(deployment) or manifest
