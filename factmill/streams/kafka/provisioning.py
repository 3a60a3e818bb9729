"""Opening a deployment: creating the topics that it has never had, checking its settings, and migrating it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Literal

from aiokafka import errors
from msgspec.structs import replace

from factmill.errors import FactmillError
from factmill.models.rules import Shape
from factmill.processors.topics import ARTIFACTS, USER_INPUTS, Topic
from factmill.streams.kafka.admin import Admin
from factmill.streams.kafka.connection import FORBIDDEN, Connection
from factmill.streams.kafka.deployment import KafkaDeployment, changelog, wanted_topics
from factmill.streams.kafka.manifest_log import MANIFEST, append_to_log, read_log
from factmill.streams.kafka.survey import postponed_stages, survey, topic_faults
from factmill.streams.manifest import FORMAT, PARTITIONS, Manifest, migrations_from
from factmill.streams.stage import Stage
from factmill.streams.topology import DOWNSTREAM_STAGES, Topology

log = logging.getLogger(__name__)


async def _keep_as_it_is(deployment: KafkaDeployment) -> None:
    """Formats 2 and 3 only add fields and messages. The survey has already recorded the topics' ids."""


MIGRATIONS: dict[int, Callable[[KafkaDeployment], Awaitable[None]]] = {1: _keep_as_it_is, 2: _keep_as_it_is}
"""Each migration leads from an old format to the next.

The manifest is raised after the last, so each must be safe to repeat.
"""

_ALWAYS_CREATED = frozenset(
    """
    artifacts arrivals rechecks versions provenance support facts content-updates tallies knowledge relationships
    dead-letters replayed vectors questions answers flushes watches watch-checks watch-states feedback judgments rankers
    normalize-changelog track-changelog dedup-changelog synthesize-changelog manifest
    """.split()  # noqa: SIM905
)
"""Every deployment has had these from its start, although the first release's manifests name no topics."""

_ADVICE = "`factmill topics` lists what to create"
_POLL_SECONDS = 0.05

Accepted = Literal["current rules", "earlier rules", "any rules"]
"""Which settings a deployment may be opened with. Whichever they are, it runs under the rules in force."""


class CannotCreate(FactmillError):
    """The settings or the brokers do not let us create a topic."""


async def prepare(
    connection: Connection, admin: Admin, topology: Topology, accepted: Accepted = "current rules"
) -> KafkaDeployment:
    """Open a deployment, or refuse one that has other rules in force or is from a newer release.

    A topic that the deployment has had is never created again here. Its loss is among the deployment's faults.
    """
    kafka = connection.settings.kafka
    deployment = KafkaDeployment(connection, topology, kafka.partitions)
    is_new = await _find_existing(deployment, admin)
    if "partitions" not in kafka.model_fields_set:
        deployment.partitions = _existing_partitions(deployment)
    shape = topology.shape | {PARTITIONS: deployment.partitions}
    _check_manifest(deployment, shape, accepted)
    if is_new:
        await create_missing(deployment, admin, wanted_topics(topology, deployment.partitions))
        await _write_first_manifest(deployment, admin, Manifest.new(shape))
        _check_manifest(deployment, shape, accepted)
    else:
        await _add_new_topics(deployment, admin)
    await survey(deployment, admin)
    for name in deployment.topics.keys() - deployment.configs.keys():
        log.warning("may not read the configuration of %s, so it is not checked", name)
    await _migrate(deployment)
    if deployment.log.manifest and accepted != "any rules":
        await _upgrade_rules(deployment, deployment.log.manifest, shape)
    if deployment.log.manifest:
        deployment.topology = deployment.topology.under(deployment.log.manifest)
    for warning in postponed_stages(deployment):
        log.warning("%s", warning.detail)
    return deployment


async def apply_rules(deployment: KafkaDeployment, admin: Admin, topology: Topology) -> None:
    """Put a topology's rules in force. If another process writes a manifest at the same time, ours comes after it."""
    shape = topology.shape | {PARTITIONS: deployment.partitions}
    await survey(deployment, admin)
    deployment.require_sound()
    while True:
        manifest = deployment.log.manifest
        assert manifest is not None
        manifest.check_edition(shape, deployment.store_name)
        applied = manifest.applied(shape)
        if applied is manifest:
            return
        deployment.follow(await append_to_log(deployment.connection, applied, {}))


async def create_lost_inputs(deployment: KafkaDeployment, admin: Admin, topics: Collection[Topic]) -> None:
    """Create those of the topics that are the user's inputs and are gone.

    Only a process that is about to write one, or is starting to read it, does this. Its owner may be replacing it.
    """
    lost = [topic for topic in topics if topic in USER_INPUTS and not deployment.topic_partitions(topic)]
    if lost:
        await create_missing(deployment, admin, lost)
        await survey(deployment, admin)


def _check_manifest(deployment: KafkaDeployment, shape: Shape, accepted: Accepted) -> None:
    manifest = deployment.log.manifest
    if manifest is None:
        return
    store_name = deployment.store_name
    migrations_from(manifest.format, MIGRATIONS, store_name)
    manifest.check_edition(shape, store_name)
    manifest.check_partitions(shape, store_name)
    changes = manifest.changes(shape)
    if not changes or accepted == "any rules":
        return
    if accepted == "earlier rules" and any(not earlier.changes(shape) for earlier in deployment.log.earlier):
        names = ", ".join(change.setting for change in changes)
        log.warning("`factmill apply` has changed %s since these settings; following the rules in force", names)
        return
    manifest.check_shape(shape, store_name)


async def _upgrade_rules(deployment: KafkaDeployment, manifest: Manifest, shape: Shape) -> None:
    """Put this release's edition and defaults in force. Someone who may only read leaves that to a worker."""
    upgraded = manifest.upgraded(shape)
    if upgraded is not manifest:
        with suppress(*FORBIDDEN):
            deployment.follow(await append_to_log(deployment.connection, upgraded, {}))


async def _find_existing(deployment: KafkaDeployment, admin: Admin) -> bool:
    """Find the topics and read the manifest. Returns whether the deployment is new."""
    try:
        await _read_topics_and_manifest(deployment, admin)
    except errors.TopicAuthorizationFailedError:
        if not deployment.connection.settings.kafka.create_topics:
            raise
        # Someone with no rights yet is best told which topics have to be created for them.
        return True
    if deployment.log.manifest:
        return False
    changelogs = [tp for stage in deployment.topology.stages for tp in deployment.topic_partitions(changelog(stage))]
    ends = await admin.ends(changelogs)
    if not any(ends.values()):
        return True
    # Either the manifest has been lost, or a worker has written it and begun since we looked.
    await _read_topics_and_manifest(deployment, admin)
    return False


async def _read_topics_and_manifest(deployment: KafkaDeployment, admin: Admin) -> None:
    deployment.topics = await admin.topics(deployment.wanted_names())
    if deployment.topic_partitions(MANIFEST):
        deployment.log = await read_log(deployment.connection)


def _existing_partitions(deployment: KafkaDeployment) -> int:
    """Return the partition count that a deployment was made with. A new one takes it from topics that exist."""
    if deployment.log.manifest:
        stored = deployment.log.manifest.shape[PARTITIONS]
        assert isinstance(stored, int)
        return stored
    for topic in (changelog(deployment.topology.stages[0]), ARTIFACTS):
        if deployment.topic_partitions(topic):
            return len(deployment.topic_partitions(topic))
    return deployment.partitions


async def _add_new_topics(deployment: KafkaDeployment, admin: Admin) -> None:
    """Create the topics that the deployment has never had. If we may not, the new stages wait for them."""
    try:
        await create_missing(deployment, admin, _new_topics(deployment))
    except CannotCreate:
        deployment.topics |= await admin.topics(deployment.wanted_names())
        awaited = _new_topics(deployment)
        _postpone_stages(deployment, awaited)
        if _new_topics(deployment):
            raise
        deployment.awaited = [deployment.name(topic) for topic in awaited]


def _postpone_stages(deployment: KafkaDeployment, awaited: Collection[Topic]) -> None:
    """Leave out each stage that needs one of some topics. Unless it is a downstream one, its group goes with it.

    The last goes first, since an earlier stage may need a topic only in order to feed a later one.
    """
    while True:
        topology = deployment.topology
        waiting = [stage for stage in topology.stages if _waits_for(deployment, stage, awaited)]
        if not waiting:
            return
        last = waiting[-1]
        names = [last.name]
        if last.name not in DOWNSTREAM_STAGES:
            names = [stage.name for stage in topology.stages if stage.group == last.group]
        deployment.topology = topology.postponing([*topology.postponed, *names])


def _new_topics(deployment: KafkaDeployment) -> list[Topic]:
    """Return the wanted topics that the deployment neither has nor has had."""
    wanted = wanted_topics(deployment.topology, deployment.partitions)
    return [topic for topic in wanted if not (deployment.topic_partitions(topic) or _has_had(deployment, topic))]


def _waits_for(deployment: KafkaDeployment, stage: Stage, awaited: Collection[Topic]) -> bool:
    """Tell whether a stage is new, and needs one of some topics."""
    needed = {topic.name for topic in (*stage.inputs, *stage.outputs, changelog(stage))}
    return not _has_had(deployment, changelog(stage)) and any(topic.name in needed for topic in awaited)


def _has_had(deployment: KafkaDeployment, topic: Topic) -> bool:
    return topic.name in _ALWAYS_CREATED or topic.name in deployment.log.versions


async def create_missing(deployment: KafkaDeployment, admin: Admin, topics: Collection[Topic]) -> None:
    """Create those of the topics that are not there. Raises FactmillError if we may not."""
    names = {deployment.name(topic) for topic in topics} - deployment.topics.keys()
    wanted = wanted_topics(deployment.topology, deployment.partitions)
    missing = {deployment.name(topic): needs for topic, needs in wanted.items() if deployment.name(topic) in names}
    if not missing:
        return
    if not deployment.connection.settings.kafka.create_topics:
        raise CannotCreate(f"{len(missing)} topics are missing, such as {next(iter(missing))}; {_ADVICE}")
    refusals = await admin.create(missing)
    for name, reason in refusals.items():
        advice = "lower the setting limits.size" if "max.message.bytes" in reason else _ADVICE
        raise CannotCreate(f"cannot create the topic {name}: {reason}; {advice}")
    async with asyncio.timeout(3 * deployment.connection.timeout):
        while not missing.keys() <= deployment.topics.keys():
            await asyncio.sleep(_POLL_SECONDS)
            deployment.topics |= await admin.topics(list(missing))


async def _write_first_manifest(deployment: KafkaDeployment, admin: Admin, manifest: Manifest) -> None:
    """Write the manifest, unless the topics are not fit for use. They may then still be replaced."""
    deployment.configs = await admin.configs(list(deployment.topics))
    deployment.log.manifest = manifest
    deployment.faults = topic_faults(deployment)
    deployment.require_sound()
    wanted = wanted_topics(deployment.topology, deployment.partitions)
    topics = {topic.name: deployment.topics[deployment.name(topic)] for topic in wanted}
    deployment.log = await append_to_log(deployment.connection, manifest, topics)


async def _migrate(deployment: KafkaDeployment) -> None:
    manifest = deployment.log.manifest
    if manifest is None or manifest.format == FORMAT:
        return
    for migrate in migrations_from(manifest.format, MIGRATIONS, deployment.store_name):
        await migrate(deployment)
    deployment.follow(await append_to_log(deployment.connection, replace(manifest, format=FORMAT), {}))
