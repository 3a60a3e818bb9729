"""Random changes of the rules, amid a stream of edits and kills, end like a fresh ingest under the last of them."""

import os
import random
import signal
import subprocess

import pytest

from factmill.application.mill import services_of
from tests.faults import saboteur
from tests.faults.workload import IS_LONG, SEED, Workload, check_content_updates
from tests.rules.store import Store, assert_like_a_fresh_ingest
from tests.support import Deployment, exports, until

SHORT_STEPS = {"short_sweep_steps": {"records": 25}}
SWEEPING_STAGES = ("track", "extract", "match", "link")


def random_rules(dice):
    names = {"service:checkout": ["checkout"], "service:pool": ["payment pool"], "feature:retry": ["retries"]}
    return {
        "dedup": {"keep_case": dice.random() < 0.5, "compare": dice.choice(["full", "headline"])},
        "confidence": {source: dice.choice([0.5, 0.99]) for source in dice.sample(["wiki", "gitlab", "analytics"], 2)},
        "related_sources": dice.choice([0, 2, 50]),
        "links": {
            "names": dict(dice.sample(sorted(names.items()), dice.randrange(3))),
            "patterns": dice.choice([{}, {"user": r"user (\d+)"}]),
        },
    }


def check(store, stream, rules):
    mill = store.open(**rules)
    mill.wait(240)

    assert exports(mill)["artifacts"] == stream.undisturbed()["artifacts"]
    assert_like_a_fresh_ingest(mill, **rules)
    check_content_updates(mill)
    assert mill.status().dead_letters == stream.broken


@pytest.mark.slow
def test_embedded(tmp_path):
    dice = random.Random(SEED)
    stream = Workload("changes", things=60)

    def run_until_killed(rules, *command):
        doomed = saboteur.command(**SHORT_STEPS, killed_ingest={"nth": dice.randrange(1, 25)})
        return subprocess.run([*doomed, *command], env=os.environ | store.env(**rules), check=False).returncode

    with Store({"data": str(tmp_path / "data"), "embedder": "none"}) as store:
        # This one stays open, so it writes while sweeps are unfinished.
        producer = store.open()
        stream.feed(producer, 600)
        for _ in range(30 if IS_LONG else 4):
            rules = random_rules(dice)
            assert run_until_killed(rules, "apply") == -signal.SIGKILL
            assert services_of(producer).engine.sweeps()
            stream.feed(producer, 80)

        check(store, stream, rules)


def test_kafka(broker, tmp_path):
    dice = random.Random(SEED)
    stream = Workload("changes", things=60)

    with (
        Deployment(broker.address, tmp_path, kafka={"timeout": 4}) as deployment,
        Store(deployment.settings, deployment) as store,
    ):
        producer = deployment.mill
        stream.feed(producer, 600)
        deployment.start_worker(saboteur.command(**SHORT_STEPS))
        for _ in range(30 if IS_LONG else 3):
            rules = random_rules(dice)
            kill = {"stage": dice.choice(SWEEPING_STAGES), "step": dice.choice(saboteur.COMMIT_STEPS), "nth": 6}
            doomed = deployment.start_worker(saboteur.command(**SHORT_STEPS, signal_in_commit=kill))
            until(lambda: "working on partitions" in doomed.log.read_text())  # noqa: B023
            store.open(**rules).apply()
            until(lambda: stream.feed(producer, 5) or doomed.poll())  # noqa: B023
            assert doomed.returncode == -signal.SIGKILL, doomed.log.read_text()

        check(store, stream, rules)
