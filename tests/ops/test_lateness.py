"""Each cause of lateness is staged on the Compose stack, and the shipped alerts and panels must tell which it is."""

import json
import shutil
import signal
import time
from contextlib import contextmanager

import httpx
import psycopg
import pytest
from confluent_kafka import Producer

from factmill.testing import comment, commit
from ops.local_stack import Stack
from tests.ops.monitoring import INPUT_TOPIC, Prometheus, create_input_topic, project_with_input, speed_up_alerts
from tests.support import until

ARTIFACTS = "factmill.artifacts"
PARTITIONS = 4
# This says only that facts were late, and goes on doing so after the cause has gone.
AFTERMATH = {"FactmillFactsSlow"}


@pytest.fixture(scope="module")
def stack(prometheus, tmp_path_factory):
    project = project_with_input(tmp_path_factory.mktemp("project"))
    speed_up_alerts(project, factor=60, scrape_seconds=2)
    settings = project / "ops/factmill.toml"
    settings.write_text(settings.read_text().replace("[kafka]\n", "[kafka]\ntimeout = 6\n"))
    with Stack(tmp_path_factory.mktemp("stack"), {"FACTMILL_EMBEDDER": "none"}, ["demo"], project=project) as stack:
        create_input_topic(stack)
        yield stack


@pytest.fixture
def monitor(stack):
    """Prometheus, once every process is up and no alert is pending."""
    with Prometheus(stack, rate_interval="1m") as monitor:
        try:
            eventually(lambda: sum(monitor.panel("Processes up").values()) == 4 and not active_alerts(monitor))
            yield monitor
        finally:
            print(*monitor.alerts(), sep="\n")


def eventually(condition):
    """Like `until`, but it asks less often, since Prometheus shares the processor with the stack."""
    return until(lambda: condition() or time.sleep(0.2), 90)


def active_alerts(monitor):
    return [alert for alert in monitor.alerts() if alert["labels"]["alertname"] not in AFTERMATH]


def sole_alerts(monitor, *names):
    """Wait until these alerts are firing and no other is even pending. Returns the labels of each."""

    def labels_if_sole():
        alerts = active_alerts(monitor)
        active = {alert["labels"]["alertname"] for alert in alerts}
        if active == set(names) and all(alert["state"] == "firing" for alert in alerts):
            return [alert["labels"] for alert in alerts]
        return None

    found = eventually(labels_if_sole)
    assert {labels["deployment"] for labels in found} == {"factmill"}
    return found


def shown(monitor, title):
    """A panel's lines. A scrape that times out on a busy machine leaves a gap, which is waited out."""
    return eventually(lambda: monitor.panel(title))


def commits(name, count):
    return [commit(f"{name}{number}", f"Change {name} number {number}") for number in range(count)]


def send(stack, artifacts, producer=None, topic=ARTIFACTS):
    producer = Producer({"bootstrap.servers": stack.broker.address}) if producer is None else producer
    for artifact in artifacts:
        producer.produce(topic, json.dumps(artifact), artifact.get("parent", artifact["id"]))
    assert producer.flush(60) == 0


@contextmanager
def open_transaction(stack):
    """A stock producer with a transaction, which is aborted when the block ends."""
    options = {"bootstrap.servers": stack.broker.address, "transactional.id": "upstream"}
    producer = Producer(options | {"transaction.timeout.ms": 300_000})
    producer.init_transactions()
    producer.begin_transaction()
    try:
        yield producer
    finally:
        producer.abort_transaction()


@contextmanager
def paused(replicas):
    for replica in replicas:
        replica.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for replica in replicas:
            replica.process.send_signal(signal.SIGCONT)


def workers_log(stack):
    return "".join(worker.log.read_text() for worker in stack.of("worker"))


def address_of(replica):
    return f"127.0.0.1:{replica.ports[9464]}"


def test_an_open_upstream_transaction_is_logged_and_named_by_its_alert(stack, monitor):
    with open_transaction(stack) as upstream:
        send(stack, commits("held", 1100), upstream)
        send(stack, commits("ticket", 3), upstream, INPUT_TOPIC)

        lines = [f"{topic}/0: a producer's transaction has been open" for topic in (ARTIFACTS, INPUT_TOPIC)]
        eventually(lambda: all(line in workers_log(stack) for line in lines))
        alerts = sole_alerts(monitor, "FactmillTransactionOpen")

        named = {(alert["stage"], alert["topic"]) for alert in alerts}
        assert named == {("normalize", ARTIFACTS), ("input:support", INPUT_TOPIC)}
        held = shown(monitor, "Held by open transactions")
        assert {topic: count for topic, count in held.items() if count} == {ARTIFACTS: 1100, INPUT_TOPIC: 3}
        assert shown(monitor, "Lag in seconds")["normalize"] > 2
        assert set(shown(monitor, "Lag by partition").values()) == {0}


def test_a_stalled_sink_alerts_with_few_records_waiting_and_fails_its_probe(stack, monitor):
    [sink] = stack.of("sink")
    with psycopg.connect(stack.postgres.url("factmill")) as db:
        db.execute("LOCK TABLE factmill_facts")
        send(stack, commits("locked", 3))

        probe = f"http://{address_of(sink)}/readyz"
        eventually(lambda: httpx.get(probe, trust_env=False, verify=False).status_code == 503)
        [alert] = sole_alerts(monitor, "FactmillSinkBehind")

        assert alert["instance"] == address_of(sink)
        eventually(lambda: shown(monitor, "Sink lag in seconds")[""] > 10)


def test_a_hot_partition_shows_in_the_skew_and_in_the_lag_by_partition(stack, monitor):
    def skew(stage):
        return monitor.panel("Partition skew").get(stage, 0)

    def backlogs():
        return {line: lag for line, lag in monitor.panel("Lag by partition").items() if lag >= 100}

    # The workers are held until a scrape has seen the burst, since they might otherwise finish it between two.
    with paused(stack.of("worker")):
        send(stack, [comment("youtrack:HOT-1", number, f"Seen again on host {number}") for number in range(600)])
        [(line, lag)] = eventually(backlogs).items()
    assert "normalize" in line
    assert lag <= 600

    # The comments of one issue meet in one partition of track. Their texts differ, so dedup shares them out.
    eventually(lambda: skew("track") > 0.9 * PARTITIONS and 1 <= skew("dedup") < 1.5)
    eventually(lambda: not active_alerts(monitor))


def test_a_dead_worker_that_prometheus_no_longer_finds_counts_as_down(stack, monitor):
    _, worker = stack.of("worker")
    eventually(lambda: monitor.series('factmill:processes:expected{job="factmill-worker"} == 2'))

    stack.remove(worker)
    try:
        # Until Prometheus drops the target, it may report the worker by its address.
        eventually(lambda: {alert["labels"].get("instance") for alert in active_alerts(monitor)} == {None})
        alerts = sole_alerts(monitor, "FactmillProcessDown")

        assert ("factmill-worker", None) in {(alert["job"], alert.get("instance")) for alert in alerts}
        eventually(lambda: monitor.panel("Processes up")["factmill-worker"] == 1)
    finally:
        stack.put_back(worker)


@pytest.mark.long
def test_a_restore_is_named_while_a_few_records_wait_for_it(stack, monitor):
    workers = stack.of("worker")
    # The restore would be over between two scrapes, so a transaction at a changelog's end keeps it from finishing.
    with open_transaction(stack) as holder:
        holder.produce("factmill.track-changelog", b"", b"filler", partition=0)
        holder.flush()
        for worker in workers:
            stack.remove(worker, signal.SIGTERM)
        shutil.rmtree(stack.folder / "workers/workers")
        send(stack, commits("waiting", 12))
        for worker in workers:
            stack.put_back(worker)

        alerts = sole_alerts(monitor, "FactmillRestoring", "FactmillStageLate")

        [restoring] = [alert["instance"] for alert in alerts if alert["alertname"] == "FactmillRestoring"]
        assert restoring in map(address_of, workers)
        eventually(lambda: any(monitor.panel("Left to restore").values()))
        assert 0 < shown(monitor, "Lag")["normalize"] <= 12

    eventually(lambda: set(monitor.panel("Left to restore").values()) == {0})
