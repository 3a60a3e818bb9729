"""Random changes of the rules, amid a stream of edits and kills, end like a fresh ingest under the last of them."""

import os
import random
import signal
import subprocess

import pytest

from factmill.application.mill import services_of
from tests.faults import saboteur
from tests.faults.workload import IS_LONG, SEED, Workload, check_content_updates
from tests.rules.example_hooks import VERSION_VARIABLE, name_of, triage, triage_at
from tests.rules.store import Store, assert_like_a_fresh_ingest
from tests.support import ROOT, Deployment, exports, until

SHORT_STEPS = {"short_sweep_steps": {"records": 25}}
SWEEPING_STAGES = ("track", "extract", "link")
"""Every partition of these has work, so a worker with any one partition reaches their commits."""
NAMES = {"service:checkout": ["checkout"], "service:pool": ["payment pool"], "feature:retry": ["retries"]}


class Change:
    """Random rules, as settings for this process and as variables for another. `hook` is a version, or None."""

    def __init__(self, dice, hook, store):
        self.hook = hook
        sources = dice.sample(["wiki", "gitlab", "analytics"], 2)
        plain = {
            "dedup": {"keep_case": dice.random() < 0.5, "compare": dice.choice(["full", "headline"])},
            "confidence": {source: dice.choice([0.5, 0.99]) for source in sources},
            "related_sources": dice.choice([0, 2, 50]),
            "links": {
                "names": dict(dice.sample(sorted(NAMES.items()), dice.randrange(3))),
                "patterns": dice.choice([{}, {"user": r"user (\d+)"}]),
            },
        }
        self.rules = plain
        self.env = store.env(**plain) | {"PYTHONPATH": str(ROOT)}
        if hook:
            self.rules = plain | {"hooks": {"extract": [triage_at(hook)]}}
            self.env |= store.env(hooks={"extract": [name_of(triage)]}) | {VERSION_VARIABLE: hook}


def random_changes(dice, store):
    """Even the short form adds the hook, takes it away, and changes its version."""
    hooks = ["1", None, *dice.choices(["1", "2", None], k=26 if IS_LONG else 0), "1", "2"]
    return [Change(dice, hook, store) for hook in hooks]


def check(store, stream, rules):
    mill = store.open(**rules)
    mill.wait(240)

    assert exports(mill)["artifacts"] == stream.undisturbed()["artifacts"]
    assert_like_a_fresh_ingest(mill, **rules)
    assert any(link.label == "documented_in" for link in mill.relationships(scope="red"))
    check_content_updates(mill)
    assert mill.status().dead_letters == stream.broken


@pytest.mark.slow
def test_embedded_with_each_apply_killed_and_overtaken(tmp_path):
    dice = random.Random(SEED)
    stream = Workload("changes", things=60)

    with Store({"data": str(tmp_path / "data"), "embedder": "none"}) as store:
        stream.feed(store.open(), 600)
        for change in random_changes(dice, store):
            doomed = saboteur.command(**SHORT_STEPS, killed_ingest={"nth": dice.randrange(1, 25)})
            applying = subprocess.run([*doomed, "apply"], env=os.environ | change.env, check=False)
            assert applying.returncode == -signal.SIGKILL
            producer = store.open(**change.rules)
            stream.feed(producer, 80)
            assert services_of(producer).engine_as_found.sweeps()

        check(store, stream, change.rules)


@pytest.mark.long
def test_on_kafka_with_a_worker_killed_in_each_change(broker, tmp_path):
    dice = random.Random(SEED)
    stream = Workload("changes", things=60)

    def feed_until_exit(worker):
        def has_exited():
            stream.feed(deployment.mill, 2)
            return worker.poll()

        return until(has_exited, 240)

    with (
        Deployment(broker.address, tmp_path, kafka={"timeout": 4}) as deployment,
        Store(deployment.settings, deployment) as store,
    ):
        stream.feed(deployment.mill, 600)
        installed = "1"
        steady = deployment.start_worker(saboteur.command(**SHORT_STEPS), PYTHONPATH=str(ROOT))
        deployment.mill.wait(120)
        for change in random_changes(dice, store):
            store.open(**change.rules).apply()
            if change.hook not in (None, installed):
                assert feed_until_exit(steady) == 1
                installed = change.hook
                steady = deployment.start_worker(saboteur.command(**SHORT_STEPS), **change.env)
            kill = {"stage": dice.choice(SWEEPING_STAGES), "step": dice.choice(saboteur.COMMIT_STEPS)}
            doomed = deployment.start_worker(saboteur.command(**SHORT_STEPS, signal_in_commit=kill), **change.env)
            assert feed_until_exit(doomed) == -signal.SIGKILL

        check(store, stream, change.rules)
