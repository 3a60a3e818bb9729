"""A release with other rules or a new stage derives what is missing by itself."""

import sys

import pytest

from factmill import FactmillError, Mill, Settings
from factmill.application.mill import services_of
from factmill.models import rules
from factmill.processors.extract import pull_requests, reader
from factmill.streams.kafka.deployment import wanted_topics
from factmill.testing import comment, commit, issue
from tests.faults.workload import check_content_updates
from tests.released import history, topics
from tests.released.test_stores import RELEASES, read, settle, unpack
from tests.rules import later_release
from tests.rules.store import Store, assert_like_a_fresh_ingest, emitting
from tests.support import Deployment
from tests.topic_admin import TopicAdmin

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
PAGE = {"id": "pool", "source": "wiki", "content": "The pool has 32 connections"}


def check_caught_up(mill, api):
    settle(mill)

    confidences = {fact.confidence for fact in mill.facts() if fact.provenance.source == "wiki"}
    assert confidences == {later_release.WIKI_CONFIDENCE}
    links = {link.label: link for link in mill.relationships() if link.type == "causal_dependency"}
    assert links["causes"].confidence == later_release.WORDED_CONFIDENCE
    assert "reverts" not in links
    assert_like_a_fresh_ingest(mill, **history.settings(api))
    assert mill.status().health == "ok"


@each_release
def test_a_released_folder_catches_up_with_a_later_release(release, api, monkeypatch):
    unpack(release / "embedded-folder.zip", "data")
    later_release.install(monkeypatch)

    with Mill(Settings.alone(data="data", **history.settings(api))) as mill:
        check_caught_up(mill, api)


@each_release
def test_a_released_deployment_catches_up_with_a_later_release(release, api, broker, tmp_path, monkeypatch):
    later_release.install(monkeypatch)

    with Deployment(broker.address, tmp_path, **history.settings(api)) as deployment:
        topics.put_back(read(release / "kafka-topics.json.xz"), broker.address, deployment.prefix)
        deployment.start_worker([sys.executable, later_release.__file__])

        check_caught_up(deployment.mill, api)
        check_content_updates(deployment.mill)


def test_the_first_use_is_enough_and_the_earlier_release_is_then_refused(tmp_path):
    with Store({"data": tmp_path, "embedder": "none"}) as store:
        store.fill([PAGE]).close()

        with pytest.MonkeyPatch.context() as later:
            later_release.install(later)
            assert [fact.confidence for fact in store.open().facts()] == [later_release.WIKI_CONFIDENCE]

        with pytest.raises(FactmillError, match=r"edition \d+, from a newer release.*Upgrade factmill"):
            store.open().status()


def test_stored_comments_get_the_links_that_an_earlier_edition_did_not_read(tmp_path):
    artifacts = [
        issue("PAY-1", "Cards are rejected", status="Done", timestamp="2026-01-01", resolved="2026-01-05"),
        issue("PAY-2", "No card works", status="Open"),
        commit("a" * 40, "Renew the certificate (#45)", project="a/x", timestamp="2026-01-04"),
        comment("youtrack:PAY-1", 1, "PR: https://github.com/a/x/pull/45", timestamp="2026-01-03"),
        comment("youtrack:PAY-1", 2, "This still happens", timestamp="2026-06-01"),
        comment("youtrack:PAY-2", 1, "Duplicate of PAY-1. This can be closed.", timestamp="2026-01-03"),
    ]

    def labels(mill):
        return sorted(link.label for link in mill.relationships() if link.label)

    with Store({"data": tmp_path, "embedder": "none"}) as store:
        with pytest.MonkeyPatch.context() as earlier:
            earlier.setattr(rules, "EDITION", 2)
            earlier.setattr(reader, "duplicate_claims", lambda *_: ())
            earlier.setattr(pull_requests, "offered_fixes", lambda *_: ())
            earlier.setattr(reader, "_times_of", lambda _: None)
            earlier.setattr(reader.Extraction, "_read_merge", lambda *_: None)
            earlier.setattr(reader.Extraction, "_read_comment", lambda *_: None)
            assert labels(store.fill(artifacts)) == []

        mill = store.open()

        assert labels(mill) == ["duplicates", "fixes", "status", "status"]
        assert_like_a_fresh_ingest(mill)


def test_a_new_default_leaves_a_confidence_that_the_user_set(tmp_path, monkeypatch):
    with Store({"data": tmp_path, "embedder": "none", "confidence": {"wiki": 0.4}}) as store:
        emitted = emitting(store.fill([PAGE]))
        later_release.install(monkeypatch)

        assert [fact.confidence for fact in store.open().facts()] == [0.4]
        assert emitted() == {}


@pytest.mark.long
def test_new_stages_wait_for_topics_that_we_may_not_create(broker, tmp_path):
    with Deployment(broker.address, tmp_path, kafka={"create_topics": False}) as deployment:
        admin = TopicAdmin(deployment)
        unlinked = {"links": {"enabled": False}, "kafka": {"partitions": 2}}
        with Mill(Settings.alone(**deployment.settings | unlinked)) as before:
            before.ingest([issue("PAY-1", "Cards are rejected")])
        worker = deployment.start_worker()
        mill = deployment.mill
        mill.ingest([commit("a" * 40, "Fixes PAY-1")], wait=True)

        assert len(list(mill.facts())) == 2
        assert {link.type for link in mill.relationships()} == {"related_source"}
        [warning] = mill.status().warnings
        assert "without enrich, extract, link, match until these topics exist" in warning.detail
        assert warning.detail in worker.log.read_text()

        for topic, (partitions, config) in wanted_topics(services_of(mill).topology, 2).items():
            if deployment.prefix + topic.name in warning.detail.replace(",", " ").replace(". ", " ").split():
                admin.create(topic.name, partitions, config)
        mill.wait(120)

        assert_like_a_fresh_ingest(mill)
        assert (mill.status().warnings, worker.poll()) == ([], None)
