"""What only the embedded engine has: a folder, its format, and stages that fall behind."""

import dataclasses
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from factmill import FactmillError, Mill, UsageError
from factmill.errors import Unavailable
from factmill.models.rules import Rules
from factmill.processors import topics
from factmill.streams import manifest
from factmill.streams.embedded import database
from factmill.streams.embedded.engine import EmbeddedEngine
from factmill.streams.engine import Delivery, read_to_end
from factmill.streams.stage import Stage
from factmill.streams.topology import Topology
from factmill.testing import commit, deleted, issue
from tests.support import exports

NOTES, COPIES = topics.Topic("notes", "compacted"), topics.Topic("copies", "compacted")


def copy(records, step):
    step.counts["copied"] += len(records)
    step.outputs[COPIES] += [(record.key, record.value) for record in records]


def engine_with(*stages):
    source = Stage("source", {}, (NOTES,))
    return closing(EmbeddedEngine(Path("data"), Topology(Rules(), (source, *stages))))


def write(engine, *keys):
    engine.send(Delivery(records={NOTES: [(key, b"text") for key in keys]}))


def test_a_later_release_migrates_once_and_this_one_then_refuses():
    with Mill() as mill:
        mill.ingest([commit("a1", "Kept")])

    with pytest.MonkeyPatch.context() as later:
        later.setitem(database.MIGRATIONS, manifest.FORMAT, lambda db: db.execute("CREATE TABLE added (x)"))
        for module in (database, manifest):
            later.setattr(module, "FORMAT", module.FORMAT + 1)
        for _ in range(2):
            with Mill() as mill:
                assert [fact.content for fact in mill.facts()] == ["Kept"]

    with Mill() as mill, pytest.raises(FactmillError, match=r"\.factmill has format \d+, from a newer release"):
        mill.status()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"dedup": {"compare": "headline"}}, 'dedup.compare = "full", not "headline"'),
        ({"confidence": {"wiki": 0.9}}, "confidence.wiki = unset, not 0.9"),
    ],
)
def test_a_setting_that_shapes_state_cannot_change(change, complaint):
    with Mill() as mill:
        mill.status()

    with Mill(**change) as mill, pytest.raises(UsageError, match=f"{complaint}.*export artifacts"):
        mill.status()


def test_exported_artifacts_rebuild_everything_under_any_rule():
    with Mill() as old:
        old.ingest(
            [issue("A-1", "Crash", "iOS"), issue("A-2", "CRASH", "Android", updated=5), commit(1, "x", scope="b")]
        )
        old.ingest([issue("A-2", "crash", "Android", partial=True), deleted("gitlab", "gone", updated=9)])
        before = exports(old)

    with Mill(data="same") as same, Mill(data="loose", dedup={"compare": "headline"}) as loose:
        for mill in (same, loose):
            mill.ingest([*before["artifacts"], commit("gone", "Older than its deletion", updated=8)])

        assert exports(same) == before
        assert [fact.supporter_count for fact in loose.facts()] == [2]


def test_keep_case_tells_cases_apart():
    with Mill(dedup={"keep_case": True}) as mill:
        mill.ingest([commit(1, "Use US dates"), commit(2, "use us dates"), commit(3, " use us  dates")])

        assert sorted(fact.supporter_count for fact in mill.facts()) == [1, 2]


def test_a_file_that_is_no_database_is_named():
    Path(".factmill").mkdir()
    Path(".factmill/factmill.db").write_text("not SQLite, and long enough to be read as a header" * 9)

    with Mill() as mill, pytest.raises(FactmillError, match=r"factmill\.db: file is not a database"):
        mill.status()


def test_a_stage_added_later_catches_up_and_then_keeps_up():
    with engine_with() as engine:
        write(engine, b"a", b"b", b"a")

    with engine_with(Stage("copy", {NOTES: copy}, (COPIES,), batch_size=1)) as engine:
        write(engine, b"c")
        assert engine.stages()[1].lag == 3
        engine.wait()
        write(engine, b"d")

        assert [key for key, _ in engine.current(COPIES)] == [b"a", b"b", b"c", b"d"]
        assert engine.stages()[1].counts == {"copied": 4}


def test_a_slow_stage_waits_for_what_it_needs_and_rereads_for_a_new_edition():
    def down(records, step):
        raise Unavailable("no model")

    slow = Stage("copy", {NOTES: copy}, (COPIES,), slow=True)
    with engine_with(broken := dataclasses.replace(slow, inputs={NOTES: down})) as engine:
        write(engine, b"a", b"b")
        engine.wait()
        with pytest.raises(Unavailable):
            engine.advance(broken)

    for stage, due in [(slow, 2), (slow, 0), (dataclasses.replace(slow, edition="2"), 2)]:
        with engine_with(stage) as engine:
            assert engine.advance(stage) == due


def test_a_reader_resumes_and_sees_a_rewritten_last_key():
    with engine_with() as engine:
        write(engine, b"a", b"b")
        with closing(engine.reader([NOTES])) as reader:
            list(read_to_end(reader))
        write(engine, b"b", b"b")

        with closing(engine.reader([NOTES], reader.positions)) as resumed:
            assert [record.key for run in read_to_end(resumed) for record in run.records] == [b"b"]


def test_content_updates_expire(embedded):
    embedded.send(commit(1, "Old"))
    with closing(sqlite3.connect(embedded.mill.settings.data / "factmill.db")) as db, db:
        db.execute('UPDATE "topic:content-updates" SET time = time - 8 * 86400000')

    embedded.send(commit(2, "New"))

    assert [update.ref for update in embedded.content_updates()] == ["gitlab:2"]
