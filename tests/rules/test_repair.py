"""What `apply --repair` finds, writes and says. tests/faults/test_repair.py loses topics under a stream."""

import json
import sqlite3
from contextlib import closing

import pytest

from factmill import FactmillError
from factmill.application.mill import services_of
from factmill.processors.extract.stage import Extract
from factmill.processors.topics import CONTENT_UPDATES, PROVENANCE, REPLAYED, VECTORS, WATCH_STATES
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.engine import Delivery
from factmill.streams.kafka.deployment import wanted_topics
from factmill.testing import Harness, comment, commit, deleted, issue
from tests.faults.workload import Workload, check_content_updates
from tests.rules.store import assert_like_a_fresh_ingest, emitting
from tests.support import Deployment, exports, factmill, published
from tests.topic_admin import TopicAdmin

ARTIFACTS = [
    issue("PAY-1", "Checkout times out"),
    comment("youtrack:PAY-1", 1, "Seen under load"),
    issue("PAY-2", "Refunds are slow"),
    comment("youtrack:PAY-2", 1, "Only on Mondays"),
    deleted("youtrack", "PAY-2"),
    *[commit(f"{number:040x}", f"Fixes PAY-1, part {number}") for number in range(1, 9)],
]
TABLES = [
    *(f"topic:{name}" for name in ("versions", "facts", "provenance", "knowledge", "relationships", "vectors")),
    "topic:enriched",
    *(f"state:{name}" for name in ("dedup", "synthesize", "embed", "extract", "match", "link", "enrich", "invalidate")),
]


def execute(mill, *statements):
    with closing(sqlite3.connect(mill.settings.data / "factmill.db")) as db, db:
        for statement in statements:
            db.execute(statement)


def send(mill, topic, *records):
    services_of(mill).engine.send(Delivery(records={topic: list(records)}))


def lost(report):
    return {loss.name.rpartition(".")[2]: loss.kind for loss in report.repair.lost}


def stop(worker):
    worker.terminate()
    assert worker.wait(60) == 0


def test_only_the_records_that_differ_are_written_and_only_once(store):
    mill = store.fill(ARTIFACTS)
    before = exports(mill)
    [(missing, _), (altered, _), (_, record), *_] = services_of(mill).engine.current(PROVENANCE)
    send(mill, PROVENANCE, (missing, None), (altered, record), (b"default/git:stale", record))
    emitted = emitting(mill)

    planned = mill.apply(repair=True, dry_run=True)
    assert emitted() == {}
    done = mill.apply(repair=True)

    assert [*lost(planned).values()] == [*lost(done).values()] == ["differs"]
    [changes] = [changes for name, changes in done.repair.written.items() if name.endswith("provenance")]
    assert (changes.added, changes.changed, changes.removed) == (1, 1, 1)
    assert changes in planned.repair.written.values()
    assert exports(mill) == before
    again = factmill("apply", "--repair", env=store.env())
    assert again.stdout == "Nothing is lost, so nothing was repaired.\n"
    assert emitted() == {"provenance": sorted(["default/git:stale", missing.decode(), altered.decode()])}


@pytest.mark.parametrize("table", TABLES)
def test_an_emptied_table_of_a_data_folder_is_written_again(hybrid, api, table):
    mill, stream = hybrid.mill, Workload(table, things=20)
    mill.ingest(stream.take(100))
    mill.embed()
    mill.search("checkout")
    execute(mill, f'DELETE FROM "{table}"')

    assert table.removeprefix("topic:") in lost(mill.apply(repair=True))

    mill.ingest(stream.take(60))
    mill.embed()
    with Harness(**api.settings()) as calm:
        calm.send(*stream.artifacts)
        calm.mill.embed()
        assert exports(mill) == exports(calm.mill)
        assert dict(services_of(mill).engine.current(VECTORS)) == dict(services_of(calm.mill).engine.current(VECTORS))
        status, expected = mill.status(), calm.mill.status()
    assert (status.health, status.artifacts, status.facts) == ("ok", expected.artifacts, expected.facts)
    check_content_updates(mill)
    assert lost(mill.apply(repair=True)) == {}


def test_a_fact_whose_update_was_lost_with_it_gets_that_update(embedded):
    mill = embedded.mill
    mill.ingest([commit("a1", "Kept"), commit("a2", "Withdrawn"), commit("a3", "Shared")])
    tables = ("topic:facts", "topic:content-updates", "state:dedup")
    with closing(sqlite3.connect(mill.settings.data / "factmill.db")) as db, db:
        blocks = Blocks(db)
        for table in tables:
            db.execute(f'CREATE TABLE "old {table}" AS SELECT * FROM "{table}"')
            values = [(blocks.load(value), row) for row, value in db.execute(f'SELECT rowid, value FROM "old {table}"')]
            db.executemany(f'UPDATE "old {table}" SET value = ? WHERE rowid = ?', values)
    mill.ingest([deleted("gitlab", "a2"), commit("a4", "Shared"), commit("a5", "New")])
    highest = max(json.loads(update.value)["seq"] for update in published(mill, CONTENT_UPDATES))
    for table in tables:
        execute(mill, f'DELETE FROM "{table}"', f'INSERT INTO "{table}" SELECT * FROM "old {table}"')

    mill.apply(repair=True)

    updates = [json.loads(update.value) for update in published(mill, CONTENT_UPDATES)][3:]
    changes = {update["change"]: update["ref"] for update in updates}
    assert (len(updates), changes) == (3, {"added": "gitlab:a5", "updated": "gitlab:a3", "removed": "gitlab:a2"})
    assert min(update["seq"] for update in updates) > highest
    check_content_updates(mill)


def test_a_record_that_fails_in_a_repair_is_one_dead_letter(embedded, monkeypatch):
    mill = embedded.mill
    mill.ingest([commit("a1", "Read once")])
    monkeypatch.setattr(Extract, "_read", lambda *_: 1 / 0)
    mill.ingest([commit("a2", "Never read")])
    execute(mill, 'DELETE FROM "topic:provenance"')

    mill.apply(repair=True)

    letters = [json.loads(letter) for letter in mill.export("dead-letters")]
    assert sorted(letter["key"] for letter in letters) == ["default/gitlab:a1", "default/gitlab:a2"]


def test_a_data_folder_without_its_artifacts_is_left_as_it_is(embedded):
    mill = embedded.mill
    mill.ingest(ARTIFACTS)
    execute(mill, 'DELETE FROM "state:track"', 'DELETE FROM "topic:versions"')
    before = exports(mill)

    with pytest.raises(FactmillError, match="nothing else holds the artifacts"):
        mill.apply(repair=True)

    assert exports(mill) == before


def test_an_artifact_that_lower_limits_would_refuse_stops_the_repair(tmp_path):
    env = {"FACTMILL_DATA": str(tmp_path / "data")}
    factmill("ingest", "-", stdin=json.dumps(commit("a1", "word " * 50_000)).encode(), env=env)
    with closing(sqlite3.connect(tmp_path / "data" / "factmill.db")) as db, db:
        db.execute('DELETE FROM "state:track"')
    factmill("ingest", "-", stdin=json.dumps(commit("a2", "Small")).encode(), env=env)

    refusal = factmill("apply", "--repair", "--set", "limits.size=2048", env=env, status=1)

    assert "a stored artifact cannot be taken again under these settings" in refusal.stderr
    assert len(factmill("export", "artifacts", env=env).stdout.splitlines()) == 2


@pytest.mark.long
def test_the_command_says_what_to_create_and_what_cannot_be_had_back(deployment):
    mill, admin, worker = deployment.mill, TopicAdmin(deployment), deployment.start_worker()
    mill.ingest([*ARTIFACTS, b"{oops"], wait=True)
    mill.replay(discard=True)
    send(mill, WATCH_STATES, (b"default/gone", b"{}"))
    before = exports(mill)
    emitted = emitting(mill)
    stop(worker)
    names = ("track-changelog", "normalize-changelog", "dead-letters", "watches")
    for name in names:
        admin.delete(name)
    may_not_create = ("apply", "--repair", "--set", "kafka.create_topics=false")

    planned = json.loads(factmill(*may_not_create, "--dry-run", "--json", env=deployment.env).stdout)["repair"]
    refusal = factmill(*may_not_create, env=deployment.env, status=1).stderr
    assert sorted(planned["to_create"]) == sorted(deployment.prefix + name for name in names)
    assert f"Create {', '.join(planned['to_create'])} as `factmill topics --set kafka.partitions=2`" in refusal
    for topic, (partitions, config) in wanted_topics(services_of(mill).topology, 2).items():
        if topic.name in names:
            admin.create(topic.name, partitions, config)
    said = factmill(*may_not_create, env=deployment.env).stdout

    assert "watches was deleted and created again.\n  Cannot be had back: The watches." in said
    assert "Cannot be had back: The comments of deleted artifacts" in said
    assert (mill.status().faults, mill.status().artifacts, exports(mill)) == ([], 10, before)
    assert [*services_of(mill).engine.current(REPLAYED), *services_of(mill).engine.current(WATCH_STATES)] == []
    deployment.start_worker()
    mill.wait(120)
    assert emitted() == {}
    mill.ingest([deleted("youtrack", "PAY-1")], wait=True)
    assert mill.status().artifacts == 8
    assert_like_a_fresh_ingest(mill)


def test_a_repair_that_could_not_be_right_changes_nothing(deployment):
    mill, admin = deployment.mill, TopicAdmin(deployment)
    mill.status()
    admin.delete("versions")
    with Deployment(deployment.settings["broker"], deployment.folder) as unlinked:
        unlinked.settings = deployment.settings | {"links": {"enabled": False}}
        with pytest.raises(
            FactmillError, match="leave out stages that the deployment has: enrich, extract, link, match"
        ):
            unlinked.mill.apply(repair=True)

    admin.grow("facts", 3)
    with pytest.raises(FactmillError, match=r"facts has 3 partitions, not 2.*Delete it"):
        mill.apply(repair=True)

    admin.delete("track-changelog")
    with pytest.raises(FactmillError, match="versions and track-changelog have both lost records"):
        mill.apply(repair=True)

    assert not admin.partitions("versions")
    assert "repair_unfinished" not in [fault.kind for fault in mill.status().faults]
