"""Comparing the topics on the brokers with what the manifest has recorded and the stages need."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise

from factmill.models.reports import Fault
from factmill.processors.topics import USER_INPUTS, Topic
from factmill.streams.kafka.admin import Admin, TopicConfig
from factmill.streams.kafka.connection import FORBIDDEN
from factmill.streams.kafka.deployment import KafkaDeployment, wanted_topics
from factmill.streams.kafka.manifest_log import MANIFEST, TopicVersion, append_to_log, read_log
from factmill.streams.kafka.topic_metadata import ids_differ

log = logging.getLogger(__name__)

REBUILD_ADVICE = "To rebuild, `factmill export artifacts --all-scopes` and ingest that under another topic prefix"

_SECOND_LOOK_SECONDS = 0.5
_WARNING_SECONDS = 86_400


async def survey(deployment: KafkaDeployment, admin: Admin) -> None:
    """Bring the deployment's topics, faults and rules up to date, and record what has changed in the manifest."""
    await _take_up_postponed_stages(deployment, admin)
    names = deployment.wanted_names()
    topics, configs = await asyncio.gather(admin.topics(names), admin.configs(names))
    if set(names) - topics.keys() - deployment.missing:
        # The broker that answered may not have heard of a new topic yet.
        await asyncio.sleep(_SECOND_LOOK_SECONDS)
        topics, configs = await asyncio.gather(admin.topics(names), admin.configs(names))
    deployment.topics = topics
    deployment.missing = set(names) - topics.keys()
    deployment.configs = configs
    deployment.faults = topic_faults(deployment)
    if not deployment.faults:
        await follow_manifest(deployment, admin)
        await _record_changes(deployment)


async def follow_manifest(deployment: KafkaDeployment, admin: Admin) -> None:
    """Read the manifest again if it has grown."""
    ends = await admin.ends(deployment.topic_partitions(MANIFEST))
    if max(ends.values(), default=0) > deployment.log.end:
        deployment.follow(await read_log(deployment.connection))


async def _take_up_postponed_stages(deployment: KafkaDeployment, admin: Admin) -> None:
    manifest = deployment.log.manifest
    if not (manifest and deployment.awaited):
        return
    found = await admin.topics(deployment.awaited)
    deployment.awaited = [name for name in deployment.awaited if name not in found]
    if not deployment.awaited:
        deployment.topology = deployment.topology.postponing([]).under(manifest)


def postponed_stages(deployment: KafkaDeployment) -> list[Fault]:
    """Return a warning if some stages wait for topics that we may not create."""
    if not deployment.awaited:
        return []
    detail = (
        f"the work goes on without {', '.join(sorted(deployment.topology.postponed))} until these topics exist: "
        f"{', '.join(deployment.awaited)}. `factmill topics` lists how to create them"
    )
    return [Fault(kind="topic_missing", topic=deployment.awaited[0], detail=detail)]


def topic_faults(deployment: KafkaDeployment) -> list[Fault]:
    """Return what is wrong with the topics, as they were last found."""
    faults = []
    for topic, (partitions, config) in wanted_topics(deployment.topology, deployment.partitions).items():
        if topic in USER_INPUTS:
            fault = _policy_fault(deployment, topic, config)
        else:
            fault = (
                _identity_fault(deployment, topic, partitions)
                or _policy_fault(deployment, topic, config)
                or _size_fault(deployment, topic, config)
            )
        if fault:
            faults.append(fault)
    return faults


def missing_inputs(deployment: KafkaDeployment) -> list[Fault]:
    """Return a fault for each of the user's inputs that is gone. Work on the other topics goes on."""
    faults = []
    for name in map(deployment.name, USER_INPUTS):
        if name not in deployment.topics:
            detail = f"the topic {name} is gone. Once it is created again, it is read from its start"
            faults.append(Fault(kind="topic_missing", topic=name, detail=detail))
    return faults


def input_warnings(deployment: KafkaDeployment) -> Iterator[Fault]:
    """Yield what has been done to the user's inputs in the last day, and any limit that they set on artifacts."""
    wanted = wanted_topics(deployment.topology, deployment.partitions)
    for topic in USER_INPUTS:
        for before, after in pairwise(deployment.log.versions.get(topic.name, [])):
            change = _input_change(deployment.name(topic), before, after)
            if change and time.time() - after.time < _WARNING_SECONDS:
                yield change
        _, config = wanted[topic]
        too_small = _size_fault(deployment, topic, config)
        if too_small:
            yield too_small


def _identity_fault(deployment: KafkaDeployment, topic: Topic, partitions: int) -> Fault | None:
    name = deployment.name(topic)
    found = deployment.topics.get(name)
    if found is None:
        detail = f"the topic {name} is gone, and an empty one would give wrong results. {REBUILD_ADVICE}"
        return Fault(kind="topic_missing", topic=name, detail=detail)
    is_emptied_manifest = topic is MANIFEST and deployment.log.manifest is None
    if is_emptied_manifest or ids_differ(found.id, deployment.log.first_id(topic)):
        detail = f"the topic {name} was deleted and created again, so its records are gone. {REBUILD_ADVICE}"
        return Fault(kind="topic_recreated", topic=name, detail=detail)
    if found.partitions != partitions:
        detail = (
            f"the topic {name} has {found.partitions} partitions, not {partitions}, "
            f"and state is tied to the count. {REBUILD_ADVICE}"
        )
        return Fault(kind="topic_resized", topic=name, detail=detail)
    return None


def _policy_fault(deployment: KafkaDeployment, topic: Topic, wanted: TopicConfig) -> Fault | None:
    name = deployment.name(topic)
    needed = wanted["cleanup.policy"]
    policy = deployment.configs.get(name, {}).get("cleanup.policy", needed)
    if policy == needed:
        return None
    detail = f"the topic {name} has cleanup.policy={policy}, which would lose records; set {needed}"
    return Fault(kind="topic_misconfigured", topic=name, detail=detail)


def _size_fault(deployment: KafkaDeployment, topic: Topic, wanted: TopicConfig) -> Fault | None:
    name = deployment.name(topic)
    needed = wanted["max.message.bytes"]
    size = deployment.configs.get(name, {}).get("max.message.bytes", needed)
    if int(size) >= int(needed):
        return None
    detail = f"the topic {name} has max.message.bytes={size}; raise it to {needed}, or lower the setting limits.size"
    return Fault(kind="topic_misconfigured", topic=name, detail=detail)


async def _record_changes(deployment: KafkaDeployment) -> None:
    changed = {}
    for topic in wanted_topics(deployment.topology, deployment.partitions):
        found = deployment.topics.get(deployment.name(topic))
        if found and deployment.log.is_change(topic.name, found):
            changed[topic.name] = found
    if not changed or deployment.log.manifest is None:
        return
    known = list(input_warnings(deployment))
    # Someone who may only read leaves the record to the next writer.
    with suppress(*FORBIDDEN):
        deployment.follow(await append_to_log(deployment.connection, deployment.log.manifest, changed))
    for warning in input_warnings(deployment):
        if warning not in known:
            log.warning("%s", warning.detail)


def _input_change(name: str, before: TopicVersion, after: TopicVersion) -> Fault | None:
    when = f"{datetime.fromtimestamp(after.time, UTC):%Y-%m-%d %H:%M} UTC"
    if ids_differ(before.id, after.id):
        detail = (
            f"the topic {name} was deleted and created again (seen at {when}), so it is read from its start. "
            "Any records that were still unread in the old one are gone"
        )
        return Fault(kind="topic_recreated", topic=name, detail=detail)
    if after.partitions > before.partitions:
        detail = f"the topic {name} grew from {before.partitions} to {after.partitions} partitions (seen at {when})"
        return Fault(kind="topic_resized", topic=name, detail=detail + ", which are all read")
    return None
