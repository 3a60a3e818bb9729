"""`apply` changes a store's rules in place, on both engines."""

import json
import struct

import pytest

from factmill import UsageError
from factmill.application.mill import services_of
from factmill.processors.embed import vectors_record
from factmill.processors.topics import VECTORS
from factmill.streams.engine import Delivery
from factmill.testing import commit, issue, metric
from tests.faults.workload import Workload, check_content_updates
from tests.marks import KAFKA_IS_LONG
from tests.rules.store import Store, assert_like_a_fresh_ingest, emitting
from tests.support import exports, factmill, running, until

BILLING = {"links": {"names": {"service:billing": ["biller"]}}}
SLOW = ("sluggish", "laggy")
CHANGES = [
    {"dedup": {"keep_case": True}},
    {"dedup": {"compare": "headline"}},
    {"confidence": {"wiki": 0.99, "analytics": 0.5}},
    {"related_sources": 2},
    {"links": {"names": {"service:checkout": ["checkout", "payment pool"]}}},
    {"links": {"patterns": {"user": r"user (\d+)"}}},
]
ARTIFACTS = [
    issue("PAY-1", "The biller rejects cards", updated=1_770_000_000),
    issue("PAY-2", "Search is slow", updated=1_770_000_001),
    commit("a" * 40, "Fixes PAY-2", updated=1_770_000_002),
    metric("logins", "Login success rate: 97%", updated=1_770_000_003),
    {"id": "runbook", "source": "wiki", "content": "Search is slow", "updated": 1_770_000_004},
]


@pytest.mark.parametrize("store", KAFKA_IS_LONG, indirect=True)
def test_each_change_ends_like_a_fresh_ingest_and_the_old_settings_undo_it(store):
    stream = Workload("apply", things=60)
    stream.take(500)
    original = exports(store.fill(stream.artifacts))

    for rules in CHANGES:
        mill = store.apply(**rules)

        assert_like_a_fresh_ingest(mill, **rules)
        assert (exports(mill) != original) == (rules != {"dedup": {"compare": "headline"}}), rules

    mill = store.apply()
    assert exports(mill) == original
    check_content_updates(mill)


def test_a_new_name_emits_only_the_links_that_it_makes(store):
    emitted = emitting(store.fill(ARTIFACTS))

    mill = store.apply(**BILLING)

    [link] = [link for link in mill.relationships() if link.to == "service:billing"]
    assert link.from_ == "youtrack:PAY-1"
    assert emitted() == {"relationships": [f"default/{link.id}"], "enriched": ["default/youtrack:PAY-1"]}


def test_a_confidence_for_a_source_that_has_sent_nothing_emits_nothing(store):
    emitted = emitting(store.fill(ARTIFACTS))

    store.apply(confidence={"slack": 0.4})

    assert emitted() == {}


def test_a_fact_whose_leader_changes_is_updated_once(store):
    emitted = emitting(store.fill(ARTIFACTS))

    mill = store.apply(confidence={"wiki": 0.99})

    [fact] = [fact for fact in mill.facts() if fact.content == "Search is slow"]
    assert (fact.provenance.ref, fact.confidence) == ("wiki:runbook", 0.99)
    assert emitted()["facts"] == emitted()["content-updates"] == [f"default/{fact.id}"]
    assert not emitted().keys() & {"versions", "provenance"}


def test_a_new_cosine_judges_the_stored_vectors_again(store):
    mill = store.fill([{"id": n, "source": "wiki", "content": f"Checkout is {word}"} for n, word in enumerate(SLOW)])
    delivery = Delivery()
    for fact, vector in zip(mill.facts(), [(1, 0, 0, 0), (1, 0.4, 0, 0)], strict=True):
        key = f"default/{fact.id}".encode()
        delivery.add(VECTORS, (key, vectors_record(key, {"model": struct.pack("<4f", *vector)}, 1)))
    services_of(mill).engine.send(delivery)
    mill.wait(120)

    def near_duplicates(mill):
        return sum(link.type == "near_duplicate" for link in mill.relationships())

    # The cosine of the two vectors is 0.93.
    assert near_duplicates(mill) == 1
    assert store.open(links={"cosine": 0.95}).apply(dry_run=True).estimate.records["relationships"].removed == 1
    assert near_duplicates(store.apply(links={"cosine": 0.95})) == 0
    assert near_duplicates(store.apply()) == 1


def test_a_dry_run_counts_the_effect_and_writes_nothing(store):
    old = store.fill(ARTIFACTS)
    emitted = emitting(old)

    report = store.open(**BILLING).apply(dry_run=True)

    assert [str(change) for change in report.changes] == ['links.names.service:billing: unset → ["biller"]']
    assert (report.estimate.sampled, report.estimate.artifacts) == (5, 5)
    assert report.estimate.records["relationships"].added == 1
    assert report.estimate.records["facts"].model_dump() == {"added": 0, "changed": 0, "removed": 0}
    assert emitted() == {}
    assert store.open().apply().changes == []


def test_other_settings_are_refused_until_they_are_applied(store):
    store.fill(ARTIFACTS)

    with pytest.raises(UsageError, match=r"links.names.service:billing = unset.*`factmill apply`"):
        store.open(**BILLING).status()
    store.apply(**BILLING)

    assert store.open(**BILLING).status().health == "ok"
    with pytest.raises(UsageError, match="`factmill apply`"):
        store.open().status()


def test_a_process_that_was_open_follows_the_rules_in_force(store):
    old = store.fill(ARTIFACTS)
    assert old.search("biller").results[0].provenance.ref == "youtrack:PAY-1"
    store.apply(**BILLING)

    old.ingest([issue("PAY-3", "The biller is down")])
    old.wait(120)

    named = [link.from_ for link in old.relationships() if link.to == "service:billing"]
    assert sorted(named) == ["youtrack:PAY-1", "youtrack:PAY-3"]
    assert len(old.show("service:billing").links) == 2


def test_the_command_says_what_it_changes(store):
    store.fill(ARTIFACTS)
    env = store.env(**BILLING)

    tried = factmill("apply", "--dry-run", env=env).stdout
    applied = factmill("apply", "--wait", env=env).stdout
    again = json.loads(factmill("apply", "--json", env=env).stdout)

    assert "On all of the 5 artifacts" in tried
    assert "Nothing was written" in tried
    assert applied.splitlines() == ['links.names.service:billing: unset → ["biller"]', "Applied 1 change."]
    assert (again["changes"], again["done"]) == ([], True)


def test_linking_that_was_off_during_a_change_catches_up_under_the_new_rules(store):
    if store.deployment:
        pytest.skip("on Kafka, the workers' settings say whether linking runs")
    store.fill(ARTIFACTS)
    store.apply(links=BILLING["links"] | {"enabled": False}).ingest([issue("PAY-3", "The biller is down")])

    mill = store.open(**BILLING)
    mill.wait(120)

    assert_like_a_fresh_ingest(mill, **BILLING)


@pytest.mark.long
def test_status_shows_a_change_that_waits_for_a_worker(deployment):
    deployment.mill.ingest(ARTIFACTS)
    worker = deployment.start_worker()
    deployment.mill.wait(120)
    worker.terminate()
    worker.wait()
    env = deployment.env | {"FACTMILL_LINKS": json.dumps(BILLING["links"])}

    assert "The workers are deriving again" in factmill("apply", env=env).stdout
    assert "deriving again under new rules" in factmill("status", env=env).stdout

    # This worker has the settings from before.
    late = deployment.start_worker()
    until(lambda: "deriving again" not in factmill("status", env=env).stdout)
    deployment.mill.wait(120)
    assert "following the rules in force" in late.log.read_text()
    assert_like_a_fresh_ingest(deployment.mill, **BILLING)


def test_waiting_ends_while_a_producer_keeps_sending(deployment):
    stream = Workload("unbroken")
    deployment.mill.ingest(ARTIFACTS)
    deployment.start_worker()
    deployment.mill.wait(120)

    def produce(stop):
        while not stop.wait(0.005):
            stream.feed(deployment.mill, 3)

    with running(produce), Store(deployment.settings) as store:
        until(lambda: stream.artifacts)
        mill = store.open(**BILLING)
        mill.apply()
        mill.wait(120)

        assert "service:billing" in [link.to for link in mill.relationships()]


def test_a_worker_with_settings_that_were_never_applied_is_refused(deployment):
    deployment.mill.status()

    refused = factmill("worker", env=deployment.env | {"FACTMILL_RELATED_SOURCES": "3"}, status=2)

    assert "`factmill apply`" in refused.stderr


def test_the_partition_count_cannot_be_applied(deployment):
    deployment.mill.status()

    refused = factmill("apply", env=deployment.env | {"FACTMILL_KAFKA": '{"partitions": 3}'}, status=2)

    assert "kafka.partitions = 2, not 3" in refused.stderr
    assert "rebuild" in refused.stderr
