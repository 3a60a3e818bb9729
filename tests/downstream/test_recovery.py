"""Registrations and etags through an upgrade, a repair, and content updates that expire unread."""

import json
import sqlite3
from contextlib import closing

import pytest

from factmill import FactmillError, Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import CONTENT_UPDATES, FACTS
from factmill.streams.engine import Delivery
from factmill.streams.kafka.deployment import wanted_topics
from factmill.testing import commit, deleted, issue
from tests.released import history, topics
from tests.released.test_stores import RELEASES, read, settle, unpack
from tests.rules.store import assert_like_a_fresh_ingest
from tests.support import Deployment, published, until
from tests.topic_admin import TopicAdmin

FIRST_RELEASE = RELEASES[0]
ISSUES = [issue(f"PAY-{n}", f"Ticket {n}") for n in range(12)]


def depend_on_everything(mill):
    """Register each fact and each artifact under its own name, and return the names."""
    etags = {fact.id: fact.etag for fact in mill.facts()} | {record.ref: record.etag for record in mill.enriched()}
    assert all(etags.values())
    for name, etag in etags.items():
        mill.depend(name, {name: etag})
    mill.wait(120)
    return set(etags)


def fired(mill):
    mill.wait(120)
    return sorted(invalidation.key for invalidation in mill.invalidations())


def check_upgraded(mill, api):
    assert_like_a_fresh_ingest(mill, **history.settings(api))
    names = depend_on_everything(mill)
    assert fired(mill) == []

    mill.ingest([deleted(*record.ref.split(":", 1), updated=4 * 10**9) for record in mill.enriched()])

    assert fired(mill) == sorted(names)


def test_a_folder_of_the_first_release_gets_enriched_records_and_etags_without_a_content_update(api):
    unpack(FIRST_RELEASE / "embedded-folder.zip", "data")
    with closing(sqlite3.connect("data/factmill.db")) as db:
        [(updates,)] = db.execute('SELECT count(*) FROM "topic:content-updates"')

    with Mill(Settings.alone(data="data", **history.settings(api))) as mill:
        assert len(list(mill.enriched())) == len(list(mill.provenance())) > 0
        assert len(published(mill, CONTENT_UPDATES)) == updates
        check_upgraded(mill, api)


def test_a_deployment_of_the_first_release_works_on_until_the_new_topics_exist_and_then_catches_up(
    api, broker, tmp_path
):
    settings = history.settings(api) | {"kafka": {"create_topics": False}}
    with Deployment(broker.address, tmp_path, **settings) as deployment:
        topics.put_back(read(FIRST_RELEASE / "kafka-topics.json.xz"), broker.address, deployment.prefix)
        mill, admin, worker = deployment.mill, TopicAdmin(deployment), deployment.start_worker()
        mill.ingest(history.EDITS)
        settle(mill)
        [warning] = mill.status().warnings
        assert "without enrich, invalidate until these topics exist" in warning.detail
        with pytest.raises(FactmillError, match="until these topics exist"):
            mill.depend("page", {"youtrack:FER-1": None})
        with pytest.raises(FactmillError, match="until these topics exist"):
            list(mill.enriched())

        for topic, (partitions, config) in wanted_topics(services_of(mill).topology, 2).items():
            if not admin.partitions(topic.name):
                admin.create(topic.name, partitions, config)
        settle(mill)

        check_upgraded(mill, api)
        assert (mill.status().warnings, worker.poll()) == ([], None)


def test_a_repair_keeps_the_registrations_and_fires_those_whose_names_it_changes(embedded):
    mill = embedded.mill
    mill.ingest(ISSUES)
    names = depend_on_everything(mill)
    with closing(sqlite3.connect(mill.settings.data / "factmill.db")) as db, db:
        db.execute('DELETE FROM "state:extract"')
    # With its row lost, extract withdraws nothing, so the record stays until the repair.
    mill.ingest([deleted("youtrack", "PAY-0")])
    [fact_id] = fired(mill)

    mill.apply(repair=True)
    assert fired(mill) == [fact_id, "youtrack:PAY-0"]

    mill.ingest([deleted("youtrack", artifact["id"]) for artifact in ISSUES])
    assert fired(mill) == sorted(names)


@pytest.mark.long
def test_a_repair_on_kafka_keeps_registrations_or_else_invalidates_every_key(deployment):
    mill, admin = deployment.mill, TopicAdmin(deployment)

    def repair_and_go_on(worker):
        mill.apply(repair=True)
        assert worker.wait(120) == 1
        return deployment.start_worker()

    worker = deployment.start_worker()
    mill.ingest(ISSUES, wait=True)
    mill.ingest(ISSUES, scope="other", wait=True)
    names = depend_on_everything(mill)
    admin.delete("enriched")
    admin.delete("facts")
    worker = repair_and_go_on(worker)
    assert fired(mill) == []
    mill.ingest([deleted("youtrack", artifact["id"]) for artifact in ISSUES])
    assert fired(mill) == sorted(names)

    mill.ingest([commit("a1", "Kept through the loss")], wait=True)
    admin.delete("invalidate-changelog")
    repair_and_go_on(worker)

    for scope in ("default", "other"):
        told = [invalidation for invalidation in mill.invalidations(scope=scope) if invalidation.key == "*"]
        assert [invalidation.cause for invalidation in told] == ["lost"]
    depend_on_everything(mill)
    assert fired(mill) == sorted({*names, "*"})
    assert_like_a_fresh_ingest(mill)


def test_facts_stand_in_for_content_updates_that_expired_unread_and_the_input_may_have_one_partition(deployment):
    mill, admin = deployment.mill, TopicAdmin(deployment)
    admin.create("dependencies", 1, {"max.message.bytes": str(2**23)})
    worker = deployment.start_worker()
    mill.ingest(ISSUES, wait=True)
    depend_on_everything(mill)
    gone, changed, *kept = mill.facts()
    worker.terminate()
    assert worker.wait(60) == 0

    # These are what dedup would have written just before the worker stopped for longer than the topic's retention.
    edited = changed.model_copy(update={"content": "Edited", "etag": "0123456789abcdef"})
    facts = {f"default/{gone.id}".encode(): None, f"default/{changed.id}".encode(): edited.model_dump_json().encode()}
    updates = [(key, json.dumps({"etag": "unread"}).encode()) for key in facts]
    services_of(mill).engine.send(Delivery(records={FACTS: list(facts.items()), CONTENT_UPDATES: updates}))
    with closing(services_of(mill).engine.reader([CONTENT_UPDATES])) as reader:
        for partition, end in reader.ends()["content-updates"].items():
            admin.expire("content-updates", partition, end)
    deployment.start_worker()

    until(lambda: len(fired(mill)) >= 2)
    told = {invalidation.key: invalidation.etag for invalidation in mill.invalidations()}
    assert told == {gone.id: None, changed.id: edited.etag}
    mill.depend("again", {fact.id: fact.etag for fact in (edited, *kept)} | {gone.id: None})
    assert "again" not in fired(mill)
