"""`kafka.compression`, as the broker stores it and as a stock consumer reads it."""

import asyncio
import base64
import json
import random
import re
import struct

import aiokafka
import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from factmill import Settings
from factmill.processors.topics import PUBLIC
from factmill.streams.kafka import sending
from factmill.streams.kafka.aiokafka_hooks import MAX_FETCHED_BYTES
from factmill.streams.kafka.connection import Connection
from factmill.testing import Harness, commit
from tests.support import ROOT, Deployment, until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
# A batch starts with its offset, its length from there on, an epoch, a version, a checksum and its attributes.
BATCH_HEADER = struct.Struct(">qiibIh")
BEFORE_LENGTH_ENDS = 12
CODEC_BITS = 0x07
IS_CONTROL = 0x20


def stored_codecs(broker, topic):
    """The codec of each batch of records in the broker's own files."""
    codecs = []
    for segment in sorted((broker.folder / "data").glob(f"{topic}-[0-9]/*.log")):
        data = segment.read_bytes()
        position = 0
        while position < len(data):
            _, length, *_, attributes = BATCH_HEADER.unpack_from(data, position)
            if not attributes & IS_CONTROL:
                codecs.append(CODECS[attributes & CODEC_BITS])
            position += BEFORE_LENGTH_ENDS + length
    return codecs


def consume(broker, topic, count):
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": topic, "fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    messages = consumer.consume(count, timeout=60)
    consumer.close()
    return [(message.key(), message.value()) for message in messages]


def send_to_facts(broker, prefix, codec, records, config):
    admin = AdminClient({"bootstrap.servers": broker.address})
    topic = f"{prefix}facts"
    admin.create_topics([NewTopic(topic, 1, config=config)])[topic].result()
    until(lambda: topic in admin.list_topics().topics)
    connection = Connection(Settings.alone(broker=broker.address, topic_prefix=prefix, kafka={"compression": codec}))

    async def send():
        producer = await connection.producer()
        try:
            await sending.send_all(producer, {aiokafka.TopicPartition(topic, 0): records})
        finally:
            await producer.stop()

    asyncio.run(send())
    return topic


@pytest.mark.parametrize("codec", CODECS)
def test_a_stock_consumer_reads_what_the_broker_stores_compressed(broker, codec):
    records = [(b"%d" % number, b"Gateway uses mTLS. " * 20) for number in range(100)] + [(b"0", None)]

    topic = send_to_facts(broker, f"stock-{codec}.", codec, records, {})

    assert stored_codecs(broker, topic) == [codec]
    assert consume(broker, topic, len(records)) == records


@pytest.mark.parametrize("codec", CODECS[1:])
def test_full_batches_that_do_not_compress_fit_a_topic_with_the_default_limit(broker, codec):
    noise = random.Random(1)
    # Two of these fill 1 MiB to within a few bytes.
    records = [(None, noise.randbytes(2**19 - 48)) for _ in range(2)]

    topic = send_to_facts(broker, f"full-{codec}.", codec, records, {})

    assert consume(broker, topic, len(records)) == records


def test_large_records_pass_under_a_codec_that_cannot_shrink_them(broker):
    noise = random.Random(1)
    records = [(None, base64.b64encode(noise.randbytes(size))) for size in (5 * 2**20, 7 * 2**20)]

    topic = send_to_facts(broker, "large.", "snappy", records, {"max.message.bytes": str(8 * 2**20)})

    assert stored_codecs(broker, topic) == ["snappy", "gzip"]
    assert consume(broker, topic, len(records)) == records


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_the_public_topics_follow_the_setting_and_the_others_are_always_compressed(broker, tmp_path, codec):
    text = "Gateway uses mTLS. " * 20
    with Deployment(broker.address, tmp_path, kafka={"compression": codec, "partitions": 1}) as deployment:
        deployment.start_worker()
        mill = Harness(deployment.mill)
        mill.send(commit("a1", text))
        [fact] = mill.facts()

    for name in ("artifacts", "facts", "provenance", "enriched"):
        assert set(stored_codecs(broker, deployment.prefix + name)) == {codec}, name
    for name in ("arrivals", "versions", "details", "track-changelog"):
        assert set(stored_codecs(broker, deployment.prefix + name)) == {"zstd"}, name
    [(_, value)] = consume(broker, f"{deployment.prefix}facts", 1)
    assert json.loads(value)["content"] == fact.content == text


def test_a_fetch_of_records_that_compress_a_thousandfold_stays_small_and_misses_none(broker):
    records = [(b"%d" % number, b"The same line of a log.\n" * 10_000) for number in range(100)]
    topic = send_to_facts(broker, "bounded.", "zstd", records, {})
    connection = Connection(Settings.alone(broker=broker.address))

    async def read():
        fetches = []
        offset = 0
        while offset < len(records):
            fetched, offset = await connection.read_some(aiokafka.TopicPartition(topic, 0), offset)
            fetches.append([(record.key, record.value) for record in fetched])
        return fetches

    fetches = asyncio.run(read())

    assert [record for fetch in fetches for record in fetch] == records
    assert max(sum(len(value) for _, value in fetch[:-1]) for fetch in fetches) <= MAX_FETCHED_BYTES


def test_the_public_topics_are_the_documented_ones():
    rows = re.findall(r"^\| (`.*?`) \| (?:in|out)\b", (ROOT / "docs/records.md").read_text(), flags=re.MULTILINE)

    assert {topic.name for topic in PUBLIC} == set(re.findall(r"`(.*?)`", " ".join(rows)))
