"""Artifacts to facts on Kafka: factmill beside Quix Streams, per-event Faust and a bare aiokafka copy.

Each is one process on a topic that is already full. The clock runs from when it has its partitions until a
`read_committed` consumer holds exactly the facts that the embedded engine makes.
"""

import sys
import time
from statistics import median

from confluent_kafka import ConsumerGroupState, KafkaException
from confluent_kafka.admin import AdminClient

from benchmarks.rig import FACTS_ONLY, REPEATS, cpu_seconds, deployed, following, local_broker, python_with, titanium
from factmill.application.mill import services_of
from factmill.processors.topics import ARTIFACTS, FACTS, PROVENANCE
from factmill.testing import Harness
from tests.support import COMMAND, ROOT, until

# Per-event Faust would take several minutes a run on all of the data.
FAUST_SAMPLE = 8


def expected_of(lines):
    with Harness(**FACTS_ONLY) as calm:
        calm.send(*lines)
        return {
            topic: {key: hash(value) for key, value in services_of(calm.mill).engine.current(topic)}
            for topic in (FACTS, PROVENANCE)
        }


def has_partitions(admin, group):
    try:
        described = admin.describe_consumer_groups([group])[group].result()
    except KafkaException:
        return False
    return described.state == ConsumerGroupState.STABLE


def read_until_equal(broker, topic, expected, process):
    wrong = set(expected)
    with following(broker, topic) as consumer:
        while wrong:
            assert process.poll() is None, "the process ended"
            for message in consumer.consume(5000, 0.1):
                is_right = expected.get(message.key()) == hash(message.value())
                (wrong.discard if is_right else wrong.add)(message.key())


def run(broker, command, lines, expected):
    """Artifacts per CPU-second, and per second."""
    with deployed(broker) as deployment:
        deployment.mill.ingest(lines)
        if expected is None:
            with following(broker, deployment.prefix + ARTIFACTS.name) as consumer:
                expected = {FACTS: {one.key(): hash(one.value()) for one in consumer.consume(len(lines), 120)}}
        process = deployment.start_worker(command, PYTHONPATH=str(ROOT))
        admin = AdminClient({"bootstrap.servers": broker.address})
        until(lambda: has_partitions(admin, deployment.prefix + "workers"))
        cpu, began = cpu_seconds(process.pid), time.monotonic()
        read_until_equal(broker, deployment.prefix + FACTS.name, expected[FACTS], process)
        cpu, wall = cpu_seconds(process.pid) - cpu, time.monotonic() - began
        read_until_equal(broker, deployment.prefix + PROVENANCE.name, expected.get(PROVENANCE, {}), process)
    return len(lines) / cpu, len(lines) / wall


def main():
    python = python_with("peers", "-r", ROOT / "benchmarks" / "peers" / "requirements.txt", "-e", ROOT)
    peer, lines = [python, "-m"], titanium()
    whole, sample = (lines, expected_of(lines)), (lines[::FAUST_SAMPLE], expected_of(lines[::FAUST_SAMPLE]))
    contenders = {
        "factmill": (COMMAND, *whole),
        "Quix Streams": ([*peer, "benchmarks.peers.quix"], *whole),
        "per-event Faust": ([*peer, "benchmarks.peers.stock_faust"], *sample),
        "bare aiokafka copy": ([*peer, "benchmarks.peers.bare_copy"], lines, None),
    }
    rates = {name: [] for name in contenders}
    with local_broker() as broker:
        for _ in range(REPEATS):
            for name, job in contenders.items():
                rates[name].append(run(broker, *job))
                print(name, [round(rate) for rate in rates[name][-1]], file=sys.stderr)
    medians = {name: [median(column) for column in zip(*runs, strict=True)] for name, runs in rates.items()}
    print(f"Artifacts to facts on Kafka, {len(lines):,} artifacts, medians of {REPEATS}; all outputs equal")
    print(f"{'':20}{'per CPU-second':>16}{'per second':>12}{'factmill is':>13}")
    for name, (per_cpu, per_wall) in medians.items():
        print(f"{name:20}{per_cpu:16,.0f}{per_wall:12,.0f}{medians['factmill'][0] / per_cpu:12.2f}x")


if __name__ == "__main__":
    main()
