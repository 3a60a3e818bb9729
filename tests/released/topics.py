"""Saves a Kafka deployment as JSON, and puts it back on a broker with every record at its old offset.

Checkpoints, indexes and groups all hold offsets, so the gaps that transaction markers left must come back too.
A gap of one offset is the marker of a committed transaction that holds the records before it.
A longer gap is an aborted transaction: its filler records and its marker.
Timestamps are not kept, because a broker would delete old records as soon as they were put back.
A topic that is put back has a new id, so the ids in records and in offsets' metadata are saved as placeholders.
"""

import asyncio
import json
from contextlib import closing
from typing import NamedTuple

import aiokafka
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka import Consumer, IsolationLevel, KafkaError, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, NewTopic, OffsetSpec

from factmill.streams.kafka.group_offsets import digest_of
from tests.support import until

_SECONDS = 60


class _Run(NamedTuple):
    """Records at consecutive offsets, and the gap that follows them up to `end`."""

    records: list
    gap: int
    end: int


def save(address, prefix):
    """Every topic and group of a deployment, by its name without the prefix. Nothing may be writing to it."""
    admin = AdminClient({"bootstrap.servers": address})
    listed = admin.list_topics(timeout=_SECONDS).topics
    counts = {name: len(listed[name].partitions) for name in sorted(listed) if name.startswith(prefix)}
    places = [(name, number) for name, count in counts.items() for number in range(count)]
    ends = _ends(admin, places)
    records = _read(address, places)
    topics = {}
    for name, count in counts.items():
        partitions = [{"end": ends[name, number], "records": records[name, number]} for number in range(count)]
        topics[name.removeprefix(prefix)] = {"config": _config(admin, name), "partitions": partitions}
    saved = {"topics": topics, "groups": asyncio.run(_groups(address, prefix))}
    return _replaced(saved, {spelled: name for name, spelled in _ids(admin, prefix, topics).items()})


def put_back(saved, address, prefix):
    admin = AdminClient({"bootstrap.servers": address})
    topics = {prefix + name: topic for name, topic in saved["topics"].items()}
    wanted = [NewTopic(name, len(topic["partitions"]), 1, config=topic["config"]) for name, topic in topics.items()]
    for created in admin.create_topics(wanted).values():
        created.result()
    until(lambda: topics.keys() <= admin.list_topics(timeout=_SECONDS).topics.keys())
    saved = _replaced(saved, _ids(admin, prefix, saved["topics"]))
    runs = {}
    for name, topic in saved["topics"].items():
        for number, partition in enumerate(topic["partitions"]):
            runs[prefix + name, number] = _runs(partition)
    _write(admin, address, prefix, runs)
    for group, offsets in saved["groups"].items():
        asyncio.run(_commit_offsets(address, prefix, group, offsets))


def _ids(admin, prefix, topics):
    """Each way in which a topic's id is stored, under its placeholder."""
    ids = {}
    for name, described in admin.describe_topics(TopicCollection([prefix + name for name in topics])).items():
        # librdkafka spells an id in plain base64, and Kafka in the form for URLs.
        topic_id = str(described.result().topic_id).replace("+", "-").replace("/", "_")
        ids[f"<id of {name.removeprefix(prefix)}>"] = topic_id
        ids[f'@topic\\":<digest of {name.removeprefix(prefix)}>'] = f'@topic\\":{digest_of(topic_id)}'
    return ids


def _replaced(saved, replacements):
    text = json.dumps(saved)
    for old, new in replacements.items():
        text = text.replace(old, new)
    return json.loads(text)


def _config(admin, topic):
    [described] = admin.describe_configs([ConfigResource("topic", topic)]).values()
    entries = sorted(described.result().items())
    return {name: entry.value for name, entry in entries if entry.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value}


async def _groups(address, prefix):
    """Groups go through aiokafka, because confluent-kafka can add stray bytes to an offset's metadata."""
    groups = {}
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    await admin.start()
    try:
        names = [name for name, *_ in await admin.list_consumer_groups() if name.startswith(prefix)]
        for name in sorted(names):
            offsets = []
            for place, (offset, metadata) in (await admin.list_consumer_group_offsets(name)).items():
                offsets.append([place.topic.removeprefix(prefix), place.partition, offset, metadata])
            if offsets:
                groups[name.removeprefix(prefix)] = sorted(offsets)
    finally:
        await admin.close()
    return groups


async def _commit_offsets(address, prefix, group, offsets):
    wanted = {}
    for topic, partition, offset, metadata in offsets:
        wanted[aiokafka.TopicPartition(prefix + topic, partition)] = (offset, metadata)
    options = {"bootstrap_servers": address, "group_id": prefix + group, "enable_auto_commit": False}
    async with aiokafka.AIOKafkaConsumer(**options) as consumer:
        consumer.assign(list(wanted))
        await consumer.commit(wanted)


def _ends(admin, places):
    wanted = {TopicPartition(*place): OffsetSpec.latest() for place in places}
    found = admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED)
    return {(place.topic, place.partition): end.result().offset for place, end in found.items()}


def _read(address, places):
    records = {place: [] for place in places}
    unfinished = set(places)
    options = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    with closing(Consumer({"bootstrap.servers": address, "isolation.level": "read_committed", **options})) as consumer:
        consumer.assign([TopicPartition(*place, 0) for place in places])
        while unfinished:
            message = consumer.poll(_SECONDS)
            assert message is not None, f"no end was reached in {sorted(unfinished)}"
            place = (message.topic(), message.partition())
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unfinished.discard(place)
                continue
            record = {"offset": message.offset(), "key": _text(message.key()), "value": _text(message.value())}
            record["headers"] = [[name, _text(value)] for name, value in message.headers() or ()]
            records[place].append(record)
    return records


def _text(data):
    """Latin-1 keeps any bytes, and leaves JSON readable."""
    return None if data is None else data.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")


def _runs(partition):
    runs, records, expected = [], [], 0
    for record in partition["records"]:
        if record["offset"] > expected:
            runs.append(_Run(records, record["offset"] - expected, record["offset"]))
            records = []
        records.append(record)
        expected = record["offset"] + 1
    if partition["end"]:
        runs.append(_Run(records, partition["end"] - expected, partition["end"]))
    return runs


def _write(admin, address, prefix, runs):
    """Each round writes the next run of every partition, so that the partitions share their transactions."""
    options = {"bootstrap.servers": address, "linger.ms": 1, "retry.backoff.ms": 10}
    plain = Producer(options | {"enable.idempotence": True})
    transactional = Producer(options | {"transactional.id": f"{prefix}put-back"})
    transactional.init_transactions(_SECONDS)
    for producer in (plain, transactional):
        # A producer that has not heard of a topic waits up to a second before it asks.
        producer.list_topics(timeout=_SECONDS)
    for number in range(max(map(len, runs.values()))):
        due = {place: own[number] for place, own in runs.items() if number < len(own)}
        _write_round(plain, transactional, due)
        ends = {place: run.end for place, run in due.items()}
        # The broker writes markers after it has answered, and the next run must not overtake one.
        until(lambda ends=ends: _ends(admin, ends) == ends, _SECONDS)


def _write_round(plain, transactional, runs):
    transactional.begin_transaction()
    for place, run in runs.items():
        for record in run.records:
            _produce(transactional if run.gap == 1 else plain, place, record)
    transactional.commit_transaction(_SECONDS)
    assert plain.flush(_SECONDS) == 0

    transactional.begin_transaction()
    for place, run in runs.items():
        for _ in range(run.gap - 1):
            _produce(transactional, place, {"key": "filler", "value": "", "headers": []})
    assert transactional.flush(_SECONDS) == 0
    transactional.abort_transaction(_SECONDS)


def _produce(producer, place, record):
    topic, partition = place
    headers = [(name, _bytes(value)) for name, value in record["headers"]]
    producer.produce(topic, _bytes(record["value"]), _bytes(record["key"]), partition=partition, headers=headers)
