"""What only the Kafka engine has: other people's producers, topics and pinned libraries."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from confluent_kafka import Producer

from factmill import FactmillError, Mill, Settings, UsageError
from factmill.application.mill import services_of
from factmill.streams import manifest
from factmill.streams.kafka import aiokafka_hooks, faust_hooks, provisioning
from factmill.testing import Harness, commit
from ops.local_kafka import free_port
from tests.support import ROOT, Deployment, factmill
from tests.topic_admin import TopicAdmin


def reopened(deployment, **changes):
    return Mill(Settings.alone(**deployment.settings | changes))


def test_the_hooks_were_written_for_the_installed_libraries():
    assert version("faust-streaming") == faust_hooks.WRITTEN_FOR
    assert version("aiokafka") == aiokafka_hooks.WRITTEN_FOR


def test_the_readmes_stock_client_gets_its_fact(shared_deployment):
    example = ROOT / "examples" / "stock_client.py"
    assert example.read_text() in (ROOT / "README.md").read_text()
    shared_deployment.mill.wait(120)

    printed = subprocess.check_output([sys.executable, example], env=os.environ | shared_deployment.env, text=True)

    assert printed.splitlines() == re.findall(r"^print.*  # (.*)", example.read_text(), re.MULTILINE)
    assert printed.startswith("Gateway uses mTLS {'gitlab': 1, 'youtrack': 1}\n")


@pytest.mark.parametrize("compression", ["none", "gzip", "lz4", "snappy", "zstd"])
def test_bad_records_and_null_values_do_not_stop_a_partition(shared_deployment, broker, compression):
    mill, topic = Harness(shared_deployment.mill), shared_deployment.prefix + "artifacts"
    before = {letter.id for letter in mill.mill.dead_letters()}
    producer = Producer({"bootstrap.servers": broker.address, "compression.type": compression, "linger.ms": 100})
    for key, value in [
        ("any", json.dumps(commit("a1", "First " * 100, scope=mill.scope, updated="2020-01-01"))),
        ("any", "{oops"),
        (None, b'{"id": "\xff"}'),
        (f"{mill.scope}/gitlab:a1", None),
        ("no ref", None),
        (None, json.dumps(commit("a2", "Last", scope=mill.scope))),
    ]:
        producer.produce(topic, value, key, partition=1)
    assert producer.flush(60) == 0
    mill.send()

    assert [fact.content for fact in mill.facts()] == ["Last"]
    letters = [letter for letter in mill.mill.dead_letters() if letter.id not in before]
    assert [(letter.reason, letter.original) for letter in letters] == [
        ("invalid_json", b"{oops"),
        ("invalid_utf8", b'{"id": "\xff"}'),
        ("invalid_deletion", b"no ref"),
    ]
    assert {(letter.origin.topic, letter.origin.partition) for letter in letters} == {(topic, 1)}


def test_status_shows_what_waits_for_a_worker(deployment):
    deployment.mill.ingest([commit("a1", "Waiting"), commit("a2", "Too")])

    status = deployment.mill.status()
    assert (status.health, status.workers, status.lag, status.facts) == ("no workers", 0, 2, 0)
    with pytest.raises(FactmillError, match="stored, but was not processed"):
        deployment.mill.wait(0.1)

    deployment.start_worker()
    deployment.mill.wait(120)

    status = deployment.mill.status()
    assert (status.workers, status.stages[0].lag, status.facts) == (1, 0, 2)


@pytest.mark.parametrize("command", [["status"], ["worker"], ["ingest", "-"]])
@pytest.mark.slow
def test_an_unreachable_broker_is_one_line(command):
    address = f"127.0.0.1:{free_port()}"

    done = factmill(*command, "--broker", address, status=1)

    assert done.stderr == f"factmill: cannot reach Kafka at {address}: connection refused\n"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"dedup": {"keep_case": True}}, "dedup.keep_case = false, not true"),
        ({"kafka": {"partitions": 3}}, "kafka.partitions = 2, not 3"),
    ],
)
def test_a_setting_that_shapes_state_cannot_change(shared_deployment, change, complaint):
    shared_deployment.mill.status()
    with reopened(shared_deployment, **change) as mill, pytest.raises(UsageError, match=f"{complaint}.*export"):
        mill.status()


@pytest.mark.long
def test_partitions_added_behind_our_back_stop_writing_but_not_the_rebuild(deployment):
    worker = deployment.start_worker()
    deployment.mill.ingest([commit("a1", "Kept")], wait=True)
    worker.kill()
    TopicAdmin(deployment).grow("support", 3)

    refusal = factmill("worker", env=deployment.env, status=1).stderr

    assert "support has 3 partitions, not 2" in refusal
    assert '"Kept"' in factmill("export", "artifacts", "--all-scopes", env=deployment.env).stdout


@pytest.mark.parametrize(
    ("config", "complaint"),
    [({"cleanup.policy": "delete"}, "set compact"), ({"cleanup.policy": "compact"}, "max.message.bytes=.*raise it")],
)
def test_a_topic_that_would_lose_records_is_refused(deployment, config, complaint):
    TopicAdmin(deployment).create("facts", 2, config)

    with pytest.raises(FactmillError, match=f"facts has .*{complaint}"):
        deployment.mill.ingest([commit("a1", "Refused")])


def test_topics_are_only_checked_when_creating_is_off(broker, tmp_path):
    with (
        Deployment(broker.address, tmp_path, kafka={"create_topics": False}) as deployment,
        pytest.raises(FactmillError, match="topics are missing"),
    ):
        deployment.mill.status()


def test_a_later_release_migrates_once_and_this_one_then_refuses(deployment):
    instance, migrated = services_of(deployment.mill).engine.instance, []

    async def migrate(found):
        migrated.append(found.instance)

    with pytest.MonkeyPatch.context() as later:
        later.setitem(provisioning.MIGRATIONS, manifest.FORMAT, migrate)
        for module in (provisioning, manifest):
            later.setattr(module, "FORMAT", module.FORMAT + 1)
        for _ in range(2):
            with reopened(deployment) as mill:
                assert services_of(mill).engine.instance == instance

    assert migrated == [instance]
    with reopened(deployment) as mill, pytest.raises(FactmillError, match="from a newer release"):
        mill.status()
