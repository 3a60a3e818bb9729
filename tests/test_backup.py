"""Backing up a folder, restoring it, and moving it onto Kafka."""

import json
import threading
import zipfile
from itertools import count
from pathlib import Path

import pytest

from factmill import FactmillError, Mill, Settings
from factmill.application.backups import _log_of, back_up, restore
from factmill.application.mill import services_of
from factmill.processors.topics import FEEDBACK, WATCHES
from factmill.streams.engine import Delivery
from factmill.testing import commit, issue
from tests.support import KINDS, exports, factmill, sample, until

EVERYTHING = (*KINDS, "dead-letters")
FILE = Path("saved.zip")


def opened(data, **settings):
    return Mill(Settings.alone(data=data, embedder="none", **settings))


@pytest.fixture
def original():
    """Two scopes, with an edit, a deletion, a dead letter and an artifact that has no time."""
    with opened("original") as mill:
        mill.ingest([*sample("week.jsonl"), *sample("later.jsonl"), issue("OPS-9", "Has no time of its own")])
        mill.ingest([issue("BANK-1", "Transfers are slow")], scope="bank")
        yield mill


@pytest.mark.slow
def test_a_restored_folder_is_the_original_as_it_was_and_carries_on(original):
    original.ask("Why does checkout time out?", session="ada")
    before = exports(original, EVERYTHING)
    made = back_up(original.settings, FILE)
    original.ingest([issue("LATE-1", "Arrived after the backup")])

    with opened("restored") as mill:
        assert restore(mill, FILE) == (made, None)

        assert exports(mill, EVERYTHING) == before
        assert (made.artifacts, made.facts) == (len(before["provenance"]), len(before["facts"]))
        assert [turn.query for turn in mill.history(session="ada")] == ["Why does checkout time out?"]
        mill.ingest(sample("fix.jsonl"))
        assert mill.show("PAY-12").conflicts == []
    assert FILE.stat().st_mode & 0o077 == 0


def test_an_index_from_after_the_backup_is_not_used_for_the_restored_store(original):
    back_up(original.settings, FILE)
    original.ingest([issue("LATE-1", "Zeppelins arrived after the backup")])
    assert original.search("zeppelins").results
    original.close()
    Path("original/factmill.db").unlink()

    with opened("original") as mill:
        restore(mill, FILE)

        assert mill.search("zeppelins").results == []
        assert mill.search("refund emails").results


@pytest.mark.slow
def test_a_backup_made_during_an_ingest_is_of_one_moment(original):
    stop, batches = threading.Event(), count()

    def ingest():
        while not stop.is_set() and (n := next(batches)) < 5000:
            original.ingest([issue(f"LOAD-{n}", f"Load {n}"), commit(f"{n:040x}", f"Fixes LOAD-{n}")], scope="load")

    writer = threading.Thread(target=ingest)
    writer.start()
    try:
        until(lambda: len(list(original.facts(scope="load"))) > 10)
        back_up(original.settings, FILE)
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()

    with opened("restored") as mill, opened("rebuilt") as rebuilt:
        restore(mill, FILE)
        rebuilt.ingest(mill.export("artifacts", all_scopes=True))
        assert exports(mill) == exports(rebuilt)
        assert len(list(mill.facts(scope="load"))) > 10


def test_nothing_is_replaced_unasked(original):
    back_up(original.settings, FILE)

    with pytest.raises(FactmillError, match="--overwrite"):
        back_up(original.settings, FILE)
    with pytest.raises(FactmillError, match="exists"):
        back_up(original.settings, Path("original/factmill.db"), overwrite=True)
    with pytest.raises(FactmillError, match="replaces nothing"):
        restore(original, FILE)
    with pytest.raises(FactmillError, match="nothing to back up"):
        back_up(Settings.alone(data="mistyped"), Path("other.zip"))
    assert back_up(original.settings, FILE, overwrite=True).facts > 0
    assert sorted(path.name for path in Path().iterdir()) == ["original", FILE.name]


def relabelled(good):
    with zipfile.ZipFile("newer.zip", "w") as archive:
        archive.writestr("backup.json", json.dumps({"format": 99}))
    return Path("newer.zip").read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: good[: len(good) // 2], "is damaged"),
        (lambda good: good[:2000] + bytes([good[2000] ^ 1]) + good[2001:], "is damaged"),
        (lambda good: b"PK\x05\x06" + bytes(18), "backup.json"),
        (relabelled, "newer release"),
    ],
    ids=["cut short", "a flipped bit", "another zip", "from the future"],
)
def test_a_bad_backup_is_refused_and_leaves_nothing(original, spoil, message):
    back_up(original.settings, FILE)
    FILE.write_bytes(spoil(FILE.read_bytes()))

    with opened("restored") as mill, pytest.raises(FactmillError, match=message):
        restore(mill, FILE)
    assert list(Path("restored").iterdir()) == []


def test_settings_that_the_store_was_not_built_on_are_named(original):
    back_up(original.settings, FILE)

    with opened("restored", dedup={"keep_case": True}) as mill, pytest.raises(FactmillError, match="keep_case"):
        restore(mill, FILE)


def test_a_folder_moves_onto_kafka_and_the_move_can_be_repeated(original, deployment):
    deployment.start_worker()
    inputs = {WATCHES: [(b"default/w-1", b'{"query": "Any news?"}')], FEEDBACK: [(b"default/q-1", b'{"rating": 1}')]}
    services_of(original).engine.send(Delivery(records=inputs))
    factmill("backup", FILE, "--data", "original")

    for _ in range(2):
        moved = factmill("restore", FILE, "--wait", env=deployment.env)

        assert "Moved 19 artifacts" in moved.stdout
        assert exports(deployment.mill, EVERYTHING) == exports(original, EVERYTHING)
        assert {topic: list(_log_of(services_of(deployment.mill).engine, topic)) for topic in inputs} == inputs
