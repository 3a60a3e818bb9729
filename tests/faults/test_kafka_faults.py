"""Whatever happens to workers, their folders or the broker, the results are an undisturbed run's."""

import random
import shutil
import signal
from contextlib import closing

import psutil
import pytest

from factmill.application.mill import services_of
from factmill.streams.engine import read_to_end
from factmill.streams.kafka.deployment import changelog
from factmill.testing import Harness, commit, deleted
from ops.local_kafka import Broker
from tests.faults import saboteur
from tests.faults.workload import IS_LONG, SEED, Workload
from tests.support import Deployment, factmill, until
from tests.topic_admin import TopicAdmin

pytestmark = pytest.mark.services
IMPATIENT = {"kafka": {"timeout": 4}}


@pytest.fixture
def cluster(broker, tmp_path):
    with Deployment(broker.address, tmp_path, **IMPATIENT) as deployment:
        yield deployment


@pytest.fixture
def stream(request):
    return Workload(request.node.name)


def handled(cluster):
    [track] = [stage.counts for stage in services_of(cluster.mill).engine.stages() if stage.name == "track"]
    return sum(track.get(outcome, 0) for outcome in ("applied", "unchanged", "stale"))


def feed_until(cluster, stream, condition):
    """Keep the workers busy, but never far behind, until a condition holds."""

    def fed():
        if len(stream.artifacts) - handled(cluster) < 200:
            stream.feed(cluster.mill, 40)
        return condition()

    until(fed, 200)


def keep_busy(cluster, stream, records):
    target = handled(cluster) + records
    feed_until(cluster, stream, lambda: handled(cluster) >= target)


def stop(worker):
    worker.terminate()
    assert worker.wait(30) == 0


def test_a_worker_killed_at_each_step_of_a_commit(cluster, stream):
    stages = [stage.name for stage in services_of(cluster.mill).topology.stages]
    plan = [(stages[n % len(stages)], step) for n, step in enumerate(saboteur.COMMIT_STEPS)]
    if IS_LONG:
        plan = [(stage, step) for stage in stages for step in saboteur.COMMIT_STEPS]
    for stage, step in plan:
        doomed = cluster.start_worker(saboteur.command(signal_in_commit={"stage": stage, "step": step, "nth": 5}))
        feed_until(cluster, stream, doomed.poll)
        assert doomed.returncode == -signal.SIGKILL
    cluster.start_worker()

    stream.check(cluster.mill)


@pytest.mark.long
def test_workers_added_stopped_and_killed_at_random(cluster, stream):
    dice, alive = random.Random(SEED), [cluster.start_worker()]
    plan = ["add", "kill", "add", "stop", *dice.choices(["add", "add", "kill", "stop"], k=20 if IS_LONG else 0)]
    for action in plan:
        keep_busy(cluster, stream, dice.randrange(50, 300))
        if len(alive) == 1 or (action == "add" and len(alive) < 3):
            alive.append(cluster.start_worker())
        elif action == "kill":
            alive.pop(dice.randrange(len(alive))).kill()
        else:
            stop(alive.pop(dice.randrange(len(alive))))
        feed_until(cluster, stream, lambda: services_of(cluster.mill).engine.workers() == len(alive))

    stream.check(cluster.mill)
    assert [worker.poll() for worker in alive] == [None] * len(alive)


@pytest.mark.parametrize("step", saboteur.COMMIT_STEPS if IS_LONG else ["partly sent"])
def test_a_worker_paused_past_its_session_and_resumed(cluster, stream, step):
    fault = {"stage": "dedup", "step": step, "nth": 9, "how": "SIGSTOP"}
    zombie = cluster.start_worker(saboteur.command(signal_in_commit=fault))
    feed_until(cluster, stream, lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_STOPPED)
    heir = cluster.start_worker()
    keep_busy(cluster, stream, 400)

    zombie.send_signal(signal.SIGCONT)
    feed_until(cluster, stream, lambda: services_of(cluster.mill).engine.workers() == 2)
    stop(heir)
    keep_busy(cluster, stream, 200)

    stream.check(cluster.mill)


@pytest.mark.long
def test_a_state_folder_wiped_damaged_or_put_back_from_an_old_copy(cluster, stream, tmp_path):
    state, old = tmp_path / "data" / "workers", tmp_path / "old"

    def work_a_while():
        worker = cluster.start_worker()
        keep_busy(cluster, stream, 300)
        stop(worker)

    work_a_while()
    shutil.copytree(state, old)
    shutil.rmtree(state)
    work_a_while()
    assert "from offset 0" in cluster.workers[-1].log.read_text()
    for pointer in state.rglob("CURRENT"):
        pointer.write_text("nonsense")
    work_a_while()
    shutil.rmtree(state)
    shutil.copytree(old, state)
    cluster.start_worker()
    keep_busy(cluster, stream, 300)

    stream.check(cluster.mill)


@pytest.mark.long
def test_an_old_copy_is_rebuilt_once_compaction_has_removed_deletions(cluster, stream, tmp_path):
    engine, state, old = services_of(cluster.mill).engine, tmp_path / "data" / "workers", tmp_path / "old"
    logs = {stage.name: changelog(stage) for stage in services_of(cluster.mill).topology.stages}
    eager = {"segment.ms": "300", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "2000"}
    for log in logs.values():
        TopicAdmin(cluster).configure(log.name, eager)

    def rows():
        with closing(engine.reader([logs["dedup"]])) as reader:
            return [(run.partition, record) for run in read_to_end(reader) for record in run.records]

    worker = cluster.start_worker()
    keep_busy(cluster, stream, 500)
    stop(worker)
    shutil.copytree(state, old)
    worker = cluster.start_worker()
    keep_busy(cluster, stream, 500)
    with closing(engine.reader([logs["dedup"]])) as reader:
        ends = reader.ends()[logs["dedup"].name]

    def is_compacted():
        early = [(at, record.key, record.value) for at, record in rows() if record.offset < ends[at]]
        return all(value for _, _, value in early) and len({row[:2] for row in early}) == len(early) > 0

    feed_until(cluster, stream, is_compacted)
    stop(worker)
    shutil.rmtree(state)
    shutil.copytree(old, state)
    last = cluster.start_worker()
    keep_busy(cluster, stream, 500)

    stream.check(cluster.mill)
    assert "compaction may have removed deletions" in last.log.read_text()


@pytest.mark.long
def test_the_broker_killed_and_restarted_under_running_workers(stream, tmp_path):
    broker = Broker(tmp_path / "kafka")
    broker.start()
    try:
        with Deployment(broker.address, tmp_path, **IMPATIENT) as cluster:
            workers = [cluster.start_worker(), cluster.start_worker()]
            for _ in range(4 if IS_LONG else 1):
                keep_busy(cluster, stream, 300)
                stream.feed(cluster.mill, 1500)
                broker.kill()
                cluster.mill.close()
                broker.start()

            stream.check(cluster.mill)
            assert [worker.poll() for worker in workers] == [None, None]
    finally:
        broker.kill()


@pytest.mark.parametrize("first", ["state", "outputs"])
def test_the_harness_catches_a_commit_that_is_not_atomic(cluster, stream, first):
    stream.feed(cluster.mill, 300)
    assert cluster.start_worker(saboteur.command(torn_commit={"first": first})).wait(120) == -signal.SIGKILL
    cluster.start_worker()

    # Which check trips first depends on how the batch is cut when it is done again.
    with pytest.raises(AssertionError, match=r"differ from an undisturbed|repeats or falls|has a gap"):
        stream.check(cluster.mill)


def test_a_record_that_a_processor_fails_on_is_set_aside_and_can_be_replayed(cluster):
    mill = Harness(cluster.mill)
    buggy = cluster.start_worker(saboteur.command(poison={"word": "cursed"}))
    mill.send(commit("a", "Before"), commit("cursed-1", "Kept"), commit("cursed-2", "Gone"), commit("b", "After"))
    assert [fact.content for fact in mill.facts()] == ["After", "Before"]
    assert {(letter.reason, letter.stage) for letter in mill.dead_letters()} == {("processor_failed", "dedup")}
    stop(buggy)
    cluster.start_worker()
    mill.send(deleted("gitlab", "cursed-2"))

    factmill("replay", "--scope", mill.scope, "--wait", env=cluster.env)

    assert [fact.content for fact in mill.facts()] == ["After", "Before", "Kept"]
    assert mill.dead_letters() == []


def test_a_failing_disk_exits_the_worker_and_blames_no_record(cluster, stream):
    stream.feed(cluster.mill, 300)
    failing = cluster.start_worker(saboteur.command(failing_disk={}))
    assert failing.wait(120) == 1
    assert failing.log.read_text().splitlines()[-1].startswith("factmill: the local copy of")
    cluster.start_worker()

    stream.check(cluster.mill)


def test_sigterm_finishes_the_batch_and_leaves_the_group(deployment, stream):
    fault = {"stage": "track", "step": "sent", "nth": 1, "how": "SIGTERM"}
    stream.feed(deployment.mill, 300)

    assert deployment.start_worker(saboteur.command(signal_in_commit=fault)).wait(120) == 0

    assert services_of(deployment.mill).engine.workers() == 0
    assert handled(deployment) > 0
