"""What the benchmarks share: the data, scratch stores, a broker, peers' environments, and a process's CPU time."""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import ascii_uppercase

import psutil
from confluent_kafka import Consumer, TopicPartition

from factmill import Mill, Settings
from ops.local_kafka import TOOLS, Broker
from tests.support import Deployment

REPEATS = int(os.environ.get("REPEATS", "3"))
PARTITIONS = 4
# The job is artifacts to facts.
FACTS_ONLY = {"links": {"enabled": False}, "embedder": "none"}
ALL_STAGES = {"links": {"enabled": True}}
_ISSUE_KEY = re.compile(rb"\b([A-Z]{2,})(-\d)")
_SHA = re.compile(rb"\b[0-9a-f]([0-9a-f]{39})\b")


def data_folder() -> Path:
    if not (data := os.environ.get("FACTMILL_TEST_DATA")):
        sys.exit("Set FACTMILL_TEST_DATA to the folder of test data.")
    return Path(data).resolve()


def titanium_files() -> list[Path]:
    return sorted((data_folder() / "titanium").glob("*.jsonl.gz"))


def titanium() -> list[bytes]:
    return [line for file in titanium_files() for line in gzip.decompress(file.read_bytes()).splitlines()]


def multiplied(lines: list[bytes], times: int) -> Iterator[bytes]:
    """Up to ten copies of the data in one scope. Each has its own keys, SHAs and texts, and links within itself."""
    for copy in range(times):
        letter = ascii_uppercase[copy]
        for line in lines:
            line = _ISSUE_KEY.sub(rb"\1%b\2" % letter.encode(), line)
            artifact = json.loads(_SHA.sub(rb"%d\1" % copy, line))
            artifact["metadata"]["project"] += letter
            # Texts with different numbers are no near-duplicates of each other.
            for field in ("title", "message"):
                if isinstance(artifact["content"], dict) and field in artifact["content"]:
                    artifact["content"][field] = f"{copy}: {artifact['content'][field]}"
            yield json.dumps(artifact).encode()


def cpu_seconds(pid: int) -> float:
    """Over all the process's threads, in user and system mode."""
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="factmill-bench-") as folder:
        yield Path(folder)


@contextmanager
def scratch_mill(**settings: object) -> Iterator[Mill]:
    with scratch() as folder, Mill(Settings.alone(data=folder, **settings)) as mill:
        yield mill


def python_with(name: str, *requirements: str | Path) -> Path:
    """The interpreter of an environment under .tools, so that a peer's dependencies stay out of ours."""
    python, uv = TOOLS / name / "bin" / "python", Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "-q", "--allow-existing", "--python", sys.executable, TOOLS / name], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *requirements], check=True)
    return python


@contextmanager
def local_broker() -> Iterator[Broker]:
    with scratch() as folder:
        broker = Broker(folder, config={"message.max.bytes": str(2**24)})
        broker.start()
        try:
            yield broker
        finally:
            broker.kill()


@contextmanager
def deployed(broker: Broker, **settings: object) -> Iterator[Deployment]:
    with scratch() as folder:
        deployment = Deployment(broker.address, folder, kafka={"partitions": PARTITIONS}, **FACTS_ONLY | settings)
        try:
            yield deployment
        except BaseException:
            deployment.print_logs()
            raise
        finally:
            deployment.close()


@contextmanager
def following(broker: Broker, topic: str, from_now: bool = False) -> Iterator[Consumer]:
    """A stock `read_committed` consumer, from the start of a topic or from where it ends now."""
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "bench", "enable.auto.commit": False})
    partitions = [TopicPartition(topic, partition, 0) for partition in range(PARTITIONS)]
    if from_now:
        for partition in partitions:
            _, partition.offset = consumer.get_watermark_offsets(partition)
    consumer.assign(partitions)
    try:
        yield consumer
    finally:
        consumer.close()
