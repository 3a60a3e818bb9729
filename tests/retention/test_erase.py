"""After `erase`, the text is nowhere in the data folder."""

import json
import sqlite3
import zipfile
from contextlib import closing
from functools import partial

import pytest

from factmill.application import jobs
from factmill.application.erasure import ErasureService
from factmill.application.mill import services_of
from factmill.errors import StorageError
from factmill.processors.topics import ANSWERS, DEPENDENCIES, FEEDBACK, JUDGMENTS, QUESTIONS
from factmill.streams.embedded import shredding
from factmill.streams.embedded.engine import EmbeddedEngine
from factmill.streams.engine import Delivery, read_to_end, reader_from_now
from factmill.testing import issue
from tests.byte_search import files_with
from tests.cache.rig import Redis
from tests.released import history
from tests.released.test_stores import RELEASES
from tests.retention.leak import (
    BYSTANDERS,
    DATA,
    LEAK,
    QUESTION,
    REFUSED,
    SECRET,
    WORDS,
    assert_gone,
    leave_copies,
    live,
    open_mill,
    places_with,
    vector_of,
)
from tests.rules.store import assert_like_a_fresh_ingest
from tests.serving import serve_command
from tests.support import factmill, published, running, until


def use_the_topics(mill, scope="default"):
    """Ask and give feedback as a client of the topics does, and wait for the answer."""
    services = services_of(mill)
    query_id = mill.search(LEAK["content"]["description"], scope=scope).query_id
    rating = {"query_id": query_id, "kind": "rating", "rating": 5, "scope": scope}
    question = {"id": "q1", "query": f"What is {SECRET}?", "scope": scope}
    answers = len(published(mill, ANSWERS))
    records = {QUESTIONS: [(b"", json.dumps(question).encode())], FEEDBACK: [(b"", json.dumps(rating).encode())]}
    services.engine.send(Delivery(records=records))
    mill.feedback(rating)
    with running(partial(jobs.answer_questions, services)):
        until(lambda: len(published(mill, ANSWERS)) > answers)


def leave_in_free_pages(database, text):
    """This is what a build of SQLite that does not overwrite deleted rows leaves behind."""
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("CREATE TABLE earlier AS SELECT ?", (f"{text} " * 20_000,))
        db.execute("DROP TABLE earlier")


def test_no_byte_of_the_data_folder_holds_the_text():
    with open_mill() as mill:
        leave_copies(mill)
        use_the_topics(mill)
        assert places_with(DATA, SECRET) == {"store", "catalog", "keywords", "cache", "sessions"}
        assert all("store" in places_with(DATA, word) for word in WORDS)
        assert all(SECRET.encode() in published(mill, topic)[0].value for topic in (QUESTIONS, ANSWERS))
        for database in DATA.rglob("*.db"):
            leave_in_free_pages(database, SECRET)

        report = mill.erase("youtrack:PAY-1", "youtrack:PAY-2")

        assert_gone()
        assert (report.erased, report.dead_letters, report.unknown, report.remainders) == (4, 2, [], [])
        assert published(mill, FEEDBACK) == []
        assert not services_of(mill).tiers.memory.items()
        assert [letter.payload for letter in mill.dead_letters()] == ['{"id": "PAY-10", "source": "youtrack"}']
        assert [turn.refs for turn in mill.history()] == [["youtrack:OPS-7"]]
        assert mill.search("certificate").results[0].provenance.ref == "youtrack:OPS-7"
        assert_like_a_fresh_ingest(mill)


def test_the_vectors_go_although_the_process_that_erases_has_no_model(api):
    with open_mill(**api.settings(), index={"exact_below": 1}) as mill:
        mill.ingest([*BYSTANDERS, LEAK])
        mill.embed()
        mill.search("first"), mill.search("second")
        services = services_of(mill)
        [vectors] = services.follower.scope("default").loaded_vectors.values()
        until(lambda: vectors._graph)
        vector = vector_of(mill, "youtrack:PAY-1")
    assert places_with(DATA, vector) == {"store", "catalog", "graphs"}

    with open_mill() as mill:
        mill.erase("youtrack:PAY-1")

    assert files_with(DATA, vector) == []
    with open_mill(**api.settings()) as mill:
        assert mill.embed() == 1
        assert mill.search("certificate").degraded == []


def test_the_text_leaves_the_linking_stages_although_they_have_been_turned_off():
    with open_mill() as mill:
        mill.ingest([*BYSTANDERS, issue("PAY-1", f"The password is {SECRET}", "Caused by OPS-7")])

    with open_mill(links={"enabled": False}) as mill:
        mill.erase("youtrack:PAY-1")

    assert_gone()
    with open_mill() as mill:
        mill.wait()
        assert_like_a_fresh_ingest(mill)


def test_a_server_that_has_the_folder_open_and_an_unused_index_keep_nothing():
    with open_mill(passages={"overlap": 7}) as other:
        other.ingest([LEAK])
        other.search(QUESTION)
    with open_mill() as mill:
        leave_copies(mill)
    assert len(list(DATA.glob("index/*"))) == 2

    with serve_command({"FACTMILL_DATA": str(DATA)}) as (_, client):
        assert SECRET in client.post("/v1/search", json={"query": QUESTION}).text

        done = factmill("erase", "youtrack:PAY-1", "youtrack:PAY-2", "--data", DATA)

        assert_gone()
        assert SECRET not in client.post("/v1/search", json={"query": QUESTION}).text
    assert done.stdout == "Erased 4 artifacts and 2 dead letters in the scope 'default'.\n"


@pytest.mark.services
def test_redis_is_emptied_of_the_scope_and_the_report_says_if_it_could_not_be(tmp_path):
    with Redis(tmp_path) as redis, open_mill(redis=redis.url, cache={"redis_timeout": 5}) as mill:

        def cached():
            return [redis.client.hget(key, "entry") for key in redis.client.keys("*:entry:*")]

        mill.ingest([LEAK])
        mill.search(QUESTION)
        until(lambda: any(SECRET.encode() in entry for entry in cached()))

        assert mill.erase("youtrack:PAY-1").remainders == []
        assert cached() == []

        redis.kill()
        [remainder] = mill.erase("youtrack:PAY-1").remainders
        assert (remainder.place, remainder.reason) == ("redis", "unreachable")


@pytest.mark.parametrize(
    ("owner", "step"),
    [(ErasureService, "_send_erasures"), (ErasureService, "_send_notice"), (EmbeddedEngine, "shred")],
)
def test_an_erasure_that_was_cut_short_is_finished_by_running_it_again(monkeypatch, owner, step):
    def crash(*arguments):
        raise KeyboardInterrupt

    with open_mill() as mill, monkeypatch.context() as patch:
        leave_copies(mill)
        leave_in_free_pages(DATA / "factmill.db", SECRET)
        patch.setattr(owner, step, crash)
        with pytest.raises(KeyboardInterrupt):
            mill.erase("youtrack:PAY-1", "youtrack:PAY-2")
    assert files_with(DATA, SECRET)

    with open_mill() as mill:
        assert mill.erase("youtrack:PAY-1", "youtrack:PAY-2").unknown == []

        assert_gone()


def test_a_letter_goes_if_it_is_a_vendors_payload_of_the_artifact_or_has_its_text_but_not_for_a_shared_sentence():
    template = "Please describe the steps to reproduce it."
    description = f"{template} The password is {SECRET}."
    payload = {"$type": "Issue", "idReadable": "PAY-1", "summary": REFUSED, "created": "some day"}
    copy = issue("PAY-5", "Copied", description, updated="some day")
    other = issue("PAY-6", "Unrelated, but see PAY-1", f"{template} Open the app.", updated="some day")
    with open_mill() as mill:
        mill.ingest([issue("PAY-1", "Checkout fails", description), payload, copy, other])

        assert mill.erase("youtrack:PAY-1").dead_letters == 2

        assert [json.loads(letter.payload)["id"] for letter in mill.dead_letters()] == ["PAY-6"]
        assert_gone()


def test_a_reader_that_holds_the_old_pages_is_reported_and_not_passed_over(monkeypatch):
    monkeypatch.setattr(shredding, "_READER_WAIT_SECONDS", 0)
    with open_mill() as mill:
        mill.ingest([*BYSTANDERS, LEAK])
        export = mill.export("facts")
        next(export)

        with pytest.raises(StorageError, match="still holds erased text, because a reader"):
            mill.erase("youtrack:PAY-1")

        export.close()
        mill.erase("youtrack:PAY-1")
        assert_gone()


def test_a_log_whose_last_records_were_erased_is_still_read_to_its_end_and_followed():
    with open_mill() as mill:
        engine = services_of(mill).engine
        mill.ingest([LEAK])
        use_the_topics(mill)
        with closing(reader_from_now(engine, [ANSWERS])) as follower:
            mill.erase("youtrack:PAY-1")
            assert published(mill, ANSWERS) == []

            use_the_topics(mill)

            assert [record.offset for run in read_to_end(follower) for record in run.records] == [1]


def test_a_tenant_is_erased_whole_and_the_others_are_untouched():
    with open_mill() as mill:
        mill.ingest(BYSTANDERS)
        mill.ask("When does the certificate expire?", session="kept")
        mill.add_watch("certificate")
        leave_copies(mill, "acme")
        use_the_topics(mill, "acme")
        mill.add_watch(f"Who knows {SECRET}?", scope="acme")
        facts = list(mill.facts())

        report = mill.erase(scope="acme", everything=True)

        assert_gone()
        assert (report.erased, report.dead_letters) == (6, 3)
        assert live(mill, "acme") == mill.watches(scope="acme") == mill.history(scope="acme") == []
        assert published(mill, JUDGMENTS) == []
        assert (list(mill.facts()), len(mill.watches()), len(mill.history())) == (facts, 1, 1)


def test_a_tenants_invalidations_give_way_to_one_of_every_key():
    with open_mill() as mill:
        mill.ingest([LEAK], scope="acme")
        [record] = mill.enriched(scope="acme")
        mill.depend(f"search:{SECRET}", {record.ref: record.etag}, scope="acme")
        mill.depend(f"fired:{SECRET}", {record.ref: None}, scope="acme")
        mill.depend("kept", {record.ref: "gone"}, scope="acme2")
        bad = json.dumps({"scope": "acme", "key": REFUSED}).encode()
        services_of(mill).engine.send(Delivery(records={DEPENDENCIES: [(b"", bad)]}))

        report = mill.erase(scope="acme", everything=True)

        assert_gone()
        assert report.dead_letters == 1
        assert [(each.key, each.cause) for each in mill.invalidations(scope="acme")] == [("*", "lost")]
        assert [each.key for each in mill.invalidations(scope="acme2")] == ["kept"]


def test_a_cache_that_read_an_erased_artifact_is_told():
    with open_mill() as mill:
        mill.ingest([LEAK])
        [record] = mill.enriched()
        mill.depend("page", {record.ref: record.etag})

        mill.erase(record.ref)

        assert [(each.key, each.cause, each.etag) for each in mill.invalidations()] == [("page", record.ref, None)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_released_data_folder_is_erased_too(release, api):
    with zipfile.ZipFile(release / "embedded-folder.zip") as archive:
        archive.extractall(DATA)
    with open_mill(**history.settings(api)) as mill:
        artifacts = list(map(json.loads, mill.export("artifacts", all_scopes=True)))
        title = next(each["content"]["title"] for each in artifacts if each.get("type") == "issue")
        assert {"store", "catalog"} <= places_with(DATA, title.encode())

        for scope in {artifact["scope"] for artifact in artifacts}:
            mill.erase(scope=scope, everything=True)

        assert files_with(DATA, title.encode()) == []
