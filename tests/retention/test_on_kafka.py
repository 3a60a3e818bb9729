"""Retention and erasure on Kafka, where workers and query nodes each have a folder of their own."""

import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.testing import comment, issue, metric
from tests.byte_search import files_with
from tests.retention.leak import CACHE_ALL, HIDDEN, LEAK, SECRET, WORDS, ask_around, leave_copies, places_with
from tests.rules.store import assert_like_a_fresh_ingest
from tests.support import Deployment, factmill, until
from tests.topic_admin import TopicAdmin

pytestmark = pytest.mark.services

DAY = 86_400
NO_LIMIT = str(2**63 - 1)


def stop(worker):
    """A worker that is stopped writes its tables to disk."""
    worker.terminate()
    assert worker.wait() == 0


def holds_none(folder):
    return not files_with(folder, *WORDS)


def refs(records):
    return [record.ref for record in records]


def test_the_workers_settings_expire_artifacts(broker, tmp_path):
    now = datetime.now(UTC)
    old = metric("old", "Latency is 900 ms", timestamp=now - timedelta(days=40))
    kept = [metric("new", "Latency is 200 ms", timestamp=now), issue("A-1", "Slow", timestamp=now - timedelta(400))]
    run = {"source": "gitlab", "id": "run-1", "type": "pipeline", "content": "Pipeline for A-1 failed"}
    with Deployment(broker.address, tmp_path) as deployment:
        mill = deployment.mill
        deployment.start_worker(FACTMILL_RETENTION='{"metric": "30d", "pipeline": "3s"}')
        mill.ingest([old, *kept], wait=True)

        mill.ingest([comment("gitlab:run-1", 1, "Flaky again"), run], wait=True)
        until(lambda: refs(mill.artifacts()) == ["analytics:new", "youtrack:A-1"])

        mill.wait()
        [counts] = [stage.counts for stage in mill.status().stages if stage.name == "track"]
        assert (counts["stale"], counts["artifacts_expired"]) == (1, 2)
        assert_like_a_fresh_ingest(mill)


def test_every_node_and_worker_shreds_its_copies_and_the_command_says_what_the_brokers_keep(broker, tmp_path):
    running, stopped, new, workers = (tmp_path / name for name in ("running", "stopped", "new", "data/workers"))
    with Deployment(broker.address, tmp_path, cache=CACHE_ALL) as deployment:

        def node(folder):
            return Mill(Settings.alone(**deployment.settings | {"data": folder}))

        worker = deployment.start_worker()
        with node(running) as mill:
            leave_copies(mill)
            with node(stopped) as other:
                ask_around(other)
            stop(worker)
            # The second folder is that of a worker which is never started again.
            shutil.copytree(workers / "0", workers / "1")
            deployment.start_worker()
            assert places_with(running, SECRET) == {"catalog", "keywords", "cache", "sessions"}
            assert {path[0] for path in files_with(workers, HIDDEN)} == {"0", "1"}
            admin = TopicAdmin(deployment)
            admin.configure("facts", {"max.compaction.lag.ms": NO_LIMIT})
            admin.configure("versions", {"max.compaction.lag.ms": str(2 * DAY * 1000)})
            admin.configure("answers", {"retention.ms": "-1"})

            done = factmill("erase", "youtrack:PAY-1", "youtrack:PAY-2", env=deployment.env)

            until(lambda: holds_none(running) and holds_none(workers))
            assert len(list(mill.dead_letters())) == 1
            mill.ingest([LEAK], wait=True)
            assert refs(mill.provenance()) == ["youtrack:OPS-7", "youtrack:OPS-8"]
            assert_like_a_fresh_ingest(mill)

        assert places_with(stopped, SECRET) == {"catalog", "keywords", "cache", "sessions"}
        for folder in (stopped, new):
            with node(folder) as mill:
                services_of(mill).wait_for_index()
                assert holds_none(folder)
                assert mill.search("certificate").results[0].provenance.ref == "youtrack:OPS-7"

    said = " ".join(done.stdout.replace(deployment.prefix, "").split())
    assert said.startswith("Erased 4 artifacts and 2 dead letters in the scope 'default'.")
    assert "Until compaction, for at most 3 days: versions Until" in said
    assert re.search(r"Until compaction, for at most 8 days: [^:]*\bfacts,", said)
    assert "Until retention, for at most 97 days: dead-letters" in said
    assert "Until retention, with no known limit (retention.ms sets one): answers" in said


def test_topics_that_their_operator_manages_are_not_changed(shared_deployment):
    shared_deployment.mill.wait()
    TopicAdmin(shared_deployment).configure("knowledge", {"max.compaction.lag.ms": NO_LIMIT})
    settings = shared_deployment.settings | {"data": "data", "kafka": {"create_topics": False}}

    with Mill(Settings.alone(**settings)) as mill:
        mill.ingest([LEAK], scope="managed")
        report = mill.erase(scope="managed", everything=True)

        assert (report.erased, list(mill.facts(scope="managed"))) == (1, [])
    seconds = {each.place.removeprefix(shared_deployment.prefix): each.seconds for each in report.remainders}
    assert (seconds["knowledge"], seconds["facts"]) == (None, 8 * DAY)
