"""A cache that keeps to the protocol ends with no stale entry, where one that evicts on each update does not."""

import os
import random
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from factmill.testing import commit, issue
from tests.cache.rig import Redis
from tests.downstream.caches import (
    SCOPE,
    ByProtocol,
    EvictOnUpdate,
    LaggingNode,
    current_records,
    entries_of,
    evict_all_that_is_due,
    fill,
    page,
    stale_keys,
)
from tests.faults import saboteur
from tests.faults.workload import SEED, Workload
from tests.support import ROOT, Deployment, running, until

THINGS = 12
REFS = [
    ref
    for n in range(THINGS)
    for ref in (f"youtrack:PAY-{n}", f"youtrack:PAY-{n}/comment-0", f"gitlab:{n:040x}", f"wiki:{n}")
]
KILLS = [("invalidate", "sent"), ("enrich", "committed"), ("invalidate", "committed")]
RACES = {
    "youtrack:WEB-1": issue("WEB-1", "Login is very slow"),
    "youtrack:WEB-2": issue("WEB-2", "Logout hangs", deleted=True),
    "youtrack:WEB-3": commit("5be0c7d1", "Index the sessions. Fixes WEB-3"),
    "youtrack:WEB-4": issue("WEB-4", "Signup is new"),
    "youtrack:WEB-5": issue("WEB-6", "Avatars are blurred", timestamp="2100-01-01")
    | {"source": "wiki", "type": "page"},
}
"""Each page has a change of its own: an edit, a deletion, a new link, its creation, and a new supporter of its fact."""
BEFORE_RACES = [
    issue("WEB-1", "Login is slow"),
    issue("WEB-2", "Logout hangs"),
    issue("WEB-3", "The session table is scanned"),
    issue("WEB-5", "Avatars are blurred"),
]


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as server:
        yield server


def use_amid_changes_and_kills(deployment, stream, node, caches):
    """Read and evict, while a thread writes and one worker after another is killed in the middle of a commit."""
    dice = random.Random(SEED)

    def keep_writing(stop):
        while not stop.wait(0.2):
            stream.feed(deployment.mill, 5)

    def use_the_caches():
        if dice.random() < 0.2:
            node.replica.follow(0.01)
        for cache in caches:
            cache.evict(0.01)
        for ref in dice.sample(REFS, 3):
            for cache in caches:
                fill(cache, ref, node)

    def use_until(condition):
        def used():
            use_the_caches()
            return condition()

        until(used, 240)

    with running(keep_writing):
        for stage, step in KILLS:
            doomed = deployment.start_worker(
                saboteur.command(signal_in_commit={"stage": stage, "step": step, "nth": 8})
            )
            use_until(doomed.poll)
            assert doomed.returncode == -signal.SIGKILL
        survivor = deployment.start_worker()
        use_until(lambda: "working on partitions" in survivor.log.read_text())
    deployment.mill.wait(240)
    for ref in REFS:
        for cache in caches:
            fill(cache, ref, node)


def refill_from_a_node_that_is_held_back(mill, node, caches):
    """Each cache hears of the changes first, and only then reads the old records."""
    mill.ingest(BEFORE_RACES, scope=SCOPE)
    node.catch_up()
    with node.held_back():
        mill.ingest(RACES.values(), scope=SCOPE)
        for cache in caches:
            evict_all_that_is_due(cache, mill)
            for ref in RACES:
                fill(cache, ref, node)
            assert set(RACES) <= set(stale_keys(entries_of(cache), mill))
    node.catch_up()


def assert_only_changes_and_expiry_fire(mill, stream):
    """Register every name as it is now. Send every artifact again, and change only three of the names."""
    before = current_records(mill)
    etags = {name: record["etag"] for name, record in before.items()} | {"wiki:new": None, "wiki:never": None}
    for name, etag in etags.items():
        mill.depend(f"quiet {name}", {name: etag}, scope=SCOPE)
    mill.depend("quiet and brief", {"wiki:never": None}, ttl=1, scope=SCOPE, wait=True)

    def fired():
        return sorted((each.key, each.cause) for each in mill.invalidations(scope=SCOPE) if "quiet" in each.key)

    mill.ingest(stream.artifacts)
    mill.ingest([issue("WEB-1", "Another tenant's edit")], scope="blue")
    mill.ingest([issue("WEB-1", "Sign-in crawls"), {"source": "wiki", "id": "new", "content": "Hello"}], scope=SCOPE)
    until(lambda: ("quiet and brief", "expired") in fired())
    mill.wait(240)

    changed = ["youtrack:WEB-1", before["youtrack:WEB-1"]["fact_id"], "wiki:new"]
    assert len(etags) > 2 * THINGS
    assert fired() == sorted([("quiet and brief", "expired"), *((f"quiet {name}", name) for name in changed)])


@pytest.mark.services
@pytest.mark.long
def test_on_kafka_with_a_lagging_node_and_killed_workers(broker, redis, tmp_path, monkeypatch):
    stream = Workload("protocol", THINGS)
    with ExitStack() as stack:
        deployment = stack.enter_context(Deployment(broker.address, tmp_path, kafka={"timeout": 4}))
        mill = deployment.mill
        stream.feed(mill, 100)
        node = stack.enter_context(closing(LaggingNode(deployment, monkeypatch)))
        by_protocol = stack.enter_context(closing(ByProtocol(deployment, redis)))
        on_update = stack.enter_context(closing(EvictOnUpdate(deployment, redis)))
        caches = (by_protocol, on_update)

        use_amid_changes_and_kills(deployment, stream, node, caches)
        refill_from_a_node_that_is_held_back(mill, node, caches)
        for cache in caches:
            evict_all_that_is_due(cache, mill)
            # An empty cache would prove nothing. This fills what is missing, and leaves any stale entry as it is.
            for ref in (*REFS, *RACES):
                fill(cache, ref, node)
            evict_all_that_is_due(cache, mill)

        assert entries_of(by_protocol).keys() == {*REFS, *RACES}
        assert stale_keys(entries_of(by_protocol), mill) == []
        assert set(RACES) <= set(stale_keys(entries_of(on_update), mill))
        assert_only_changes_and_expiry_fire(mill, stream)


def test_embedded_with_a_lagging_node(embedded):
    mill = embedded.mill
    dice = random.Random(SEED)
    stream = Workload("protocol", THINGS)
    entries = {}
    node = {}
    evicted = 0
    stale_fills = 0
    for _ in range(60):
        stream.feed(mill, dice.randrange(1, 8))
        if dice.random() < 0.3:
            node = current_records(mill)
        for ref in dice.sample(REFS, 5):
            if ref not in entries:
                entries[ref], etags = page(ref, node.get)
                mill.depend(ref, etags, scope=SCOPE)
                stale_fills += len(stale_keys({ref: entries[ref]}, mill))
        for invalidation in list(mill.invalidations(scope=SCOPE))[evicted:]:
            entries.pop(invalidation.key, None)
            evicted += 1

        assert stale_keys(entries, mill) == []
    assert entries and stale_fills
    mill.ingest(BEFORE_RACES, scope=SCOPE)
    assert_only_changes_and_expiry_fire(mill, stream)


@pytest.mark.services
def test_the_redis_example_prints_what_the_docs_say(shared_deployment, redis):
    example = ROOT / "examples" / "redis_cache.py"
    docs = (ROOT / "docs" / "downstream.md").read_text()
    [shown] = re.findall(r"```text\n(.*?)```", docs, re.DOTALL)
    [quoted] = re.findall(r"```py\n(.*?)```", docs, re.DOTALL)
    shared_deployment.mill.wait(120)
    env = os.environ | shared_deployment.env | {"REDIS_URL": redis.url}

    printed = subprocess.check_output([sys.executable, example], env=env, text=True, timeout=120)

    assert printed == shown
    assert redis.client.ttl("cache:page:WEB-7") > 0
    assert quoted in example.read_text()
    assert not re.search(r"(from|import) factmill", example.read_text())
