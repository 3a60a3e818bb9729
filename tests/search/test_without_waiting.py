"""Nobody waits for vectors: a query embeds its own candidates, and the backfill takes first what matters most."""

import threading
from pathlib import Path

import numpy as np
import pytest

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.embed import Embed
from factmill.processors.topics import VECTORS
from factmill.retrieval.candidates import EMBEDDED_CANDIDATES
from factmill.retrieval.embedding.embedders import EmbeddingModel
from factmill.testing import comment, deleted, issue
from factmill.text.machine_output import is_machine_output
from factmill.text.passages import Cutting
from tests.byte_search import files_with
from tests.cache.rig import ids as ids_in
from tests.fakes.embeddings import _bag
from tests.search.reading import note
from tests.support import Deployment, until

LOG = "".join(f"2026-03-01 10:00:{n % 60:02} worker {n} reconnected to the broker\n" for n in range(40))
PROSE = "The team met on Monday to talk about the plans for next year. " * 15


@pytest.fixture
def open_mill(api):
    def open_mill(**settings):
        return Mill(Settings.alone(**{"data": "data", "cache": {"enabled": False}} | api.settings() | settings))

    return open_mill


def embedded_texts(api, *queries):
    return [text for _, text in api.seen if text not in queries]


def embed_lag(mill):
    return next(stage.lag for stage in mill.status().stages if stage.name == "embed")


def test_a_search_ranks_by_meaning_before_anything_is_embedded_and_publishes_nothing(open_mill):
    with open_mill() as mill:
        mill.ingest([note("a", "report bicycle"), note("b", "report on the sluggish automobile")])

        before = mill.search("report slow car")

        assert ids_in(before) == ["b", "a"]
        assert before.degraded == ["vectors"]
        assert list(services_of(mill).engine.current(VECTORS)) == []
        assert mill.embed() == 2
        assert [hit.scores for hit in mill.search("report slow car").results] == [
            pytest.approx(hit.scores, abs=1e-4) for hit in before.results
        ]
    with open_mill(embedder="none") as mill:
        assert ids_in(mill.search("report slow car")) == ["a", "b"]


def test_only_the_best_candidates_are_embedded_and_only_once_even_after_a_restart(open_mill, api):
    with open_mill() as mill:
        mill.ingest([note("done", "disk")])
        mill.embed()
        mill.ingest([note(f"n{n}", "disk " + "filler " * n + f"item{n}") for n in range(50)])
        api.seen.clear()
        first = mill.search("disk")
    with open_mill() as mill:
        assert ids_in(mill.search("disk")) == ids_in(first)

    assert sorted(embedded_texts(api, "disk"), key=len) == [
        "disk " + "filler " * n + f"item{n}" for n in range(EMBEDDED_CANDIDATES - 1)
    ]


def test_a_long_text_costs_one_vector_which_is_of_the_passage_that_matches(open_mill, api):
    with open_mill() as mill:
        mill.ingest([issue("A-1", "Minutes", f"{PROSE}\n\n{PROSE}\n\nThe ferry is late.\n\n{PROSE}")])

        [hit] = mill.search("ferry").results

    [text] = embedded_texts(api, "ferry")
    assert text == f"Minutes\n{hit.passage}"
    assert "ferry" in text


def test_what_earlier_queries_embedded_changes_no_result(open_mill):
    with open_mill() as mill:
        mill.ingest([note("a", "sluggish automobile"), note("b", "slow bicycle")])
        before = ids_in(mill.search("slow car"))

        mill.search("automobile")

        assert ids_in(mill.search("slow car")) == before == ["b"]


def test_a_candidate_that_the_api_refuses_is_found_and_not_sent_again(open_mill, api):
    with open_mill() as mill:
        mill.ingest([note("a", "disk poison"), note("b", "disk full")])
        found = mill.search("disk")
        requests = len(api.requests)
        mill.search("disk")

    assert {hit.provenance.artifact_id: "cosine" in hit.scores for hit in found.results} == {"a": False, "b": True}
    assert len(api.requests) == requests + 1


def test_a_damaged_file_of_kept_vectors_costs_only_time(open_mill, caplog):
    with open_mill() as mill:
        mill.ingest([note("a", "disk full")])
        mill.search("disk")
        [kept] = Path("data").glob("index/*/query-vectors.db")
        kept.write_bytes(b"no database" * 1000)

        assert "cosine" in mill.search("disk").results[0].scores
        assert "query-vectors.db, which may be deleted" in caplog.text
        mill.erase("notes:a")


def test_an_erasure_takes_what_queries_have_embedded(open_mill):
    vector = np.array(_bag("disk bluefinch"), "<f4")
    vector = (vector / np.linalg.norm(vector)).tobytes()
    with open_mill() as mill:
        mill.ingest([note("a", "disk bluefinch"), note("b", "disk full")])
        mill.search("disk")
        assert [Path(path).name for path in files_with(Path("data"), vector)] == ["query-vectors.db"]

        mill.erase("notes:a")

        assert files_with(Path("data"), vector) == []


def test_a_cached_result_gives_way_to_a_new_fact_that_only_its_vector_lifts(open_mill):
    query = "report slow car"
    with open_mill(cache={"enabled": True}, search={"limit": 1}) as mill:
        mill.ingest([note(f"n{n}", "report " + "filler " * (n + 4) + f"item{n}") for n in range(15)])
        mill.ingest([note(f"other{n}", f"other{n}") for n in range(200)])
        assert ids_in(mill.search(query)) == ["n0"]
        mill.ingest([note("unrelated", "quick bicycle")], wait=True)
        assert mill.search(query).cache != "miss"

        mill.ingest([note("new", "report " + "sluggish automobile " * 20)], wait=True)

        assert ids_in(mill.search(query)) == ["new"]


def test_the_backfill_takes_comments_last_and_counts_each_fact_once(open_mill, api, monkeypatch):
    monkeypatch.setattr(Embed, "batch_size", 4)
    monkeypatch.setattr("factmill.streams.embedded.backlog._RECORDS_SCANNED", 7)
    with open_mill() as mill:
        for n in range(5):
            remarks = [comment(f"youtrack:A-{n}", m, f"remark {n} {m}") for m in range(9)]
            mill.ingest([issue(f"A-{n}", f"issue {n}"), *remarks])
        progress = []

        assert mill.embed(lambda done, due: progress.append((done + embed_lag(mill), due))) == 50

    assert [text.split()[0] for text in embedded_texts(api)] == ["issue"] * 5 + ["remark"] * 45
    assert set(progress) == {(50, 50)}


def test_edits_between_the_two_passes_leave_the_right_vectors(open_mill, api):
    with open_mill() as mill:
        mill.ingest([issue("A-1", "issue"), *(comment("youtrack:A-1", n, f"remark {n}") for n in range(3))])
        services = services_of(mill)
        assert services.engine.advance(services.topology.stage("embed")) == 1
        mill.ingest([deleted("youtrack", "A-1/comment-0"), comment("youtrack:A-1", 1, "edited"), issue("A-2", "late")])

        mill.embed()

        assert embedded_texts(api) == ["issue", "late", "remark 2", "edited"]
        assert {key.decode() for key, _ in services.engine.current(VECTORS)} == {
            f"default/{fact.id}" for fact in mill.facts()
        }
        assert embed_lag(mill) == 0


def test_on_kafka_the_backfill_takes_late_issues_before_most_comments_and_ends_right(api, broker, tmp_path):
    with Deployment(broker.address, tmp_path, kafka={"partitions": 1}, **api.settings()) as deployment:
        mill = deployment.mill
        api.down.add("words")
        worker = deployment.start_worker()
        mill.ingest([comment("youtrack:A-0", n, f"remark {n}") for n in range(400)], wait=True)
        mill.ingest([issue(f"A-{n}", f"issue {n}") for n in range(60)], wait=True)
        mill.ingest([deleted("youtrack", "A-7"), deleted("youtrack", "A-0/comment-399")], wait=True)
        worker.terminate()
        worker.wait()
        api.down.clear()

        deployment.start_worker()
        until(lambda: embed_lag(mill) == 0)

        kinds = [text.split()[0] for text in embedded_texts(api)]
        assert kinds[:100].count("issue") >= 59
        assert kinds.count("issue") <= 61
        assert {key.decode() for key, _ in services_of(mill).engine.current(VECTORS)} == {
            f"default/{fact.id}" for fact in mill.facts()
        }


def test_the_backfill_skips_a_log_and_what_follows_keeps_its_place(open_mill, api):
    with open_mill() as mill:
        mill.ingest(
            [issue("A-1", "Workers restart", f"{PROSE}\n\n{LOG}\n\n# Cause\n\nsluggish automobile\n\n# Log\n\n{LOG}")]
        )
        mill.embed()

        [hit] = mill.search("slow car").results
        assert "sluggish automobile" in hit.passage
        assert "worker 25 " in mill.search("worker 25 reconnected").results[0].passage
    assert not any("worker 25 " in text for text in embedded_texts(api, "worker 25 reconnected"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LOG, True),
        ("\tat org.example.Pool.take(Pool.java:42)\n" * 10, True),
        ("00000010: 4f 6b 20 74 68 65 6e 2c 20 77 68 61 74 20 6e 6f\n" * 10, True),
        ("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9\n" * 10, True),
        (PROSE + "\n" + LOG, False),
        ("def take(pool):\n    return pool.pop()\n" * 10, False),
        ("| 2026 | 10 | 20 | 30 |\n" * 10, False),
        ("网关在高负载下超时" * 30, False),
    ],
)
def test_logs_and_dumps_are_told_from_prose_code_and_tables(text, expected):
    assert is_machine_output(text) is expected


def test_in_the_foreground_texts_are_embedded_at_once_and_keep_their_order():
    meeting = threading.Barrier(2, timeout=60)
    calls = []

    def encode(texts, patient):
        calls.append(texts)
        if len(texts) == 1:
            meeting.wait()
        return np.array([[float(text)] for text in texts], np.float32)

    model = EmbeddingModel("numbers", Cutting(), lambda: encode, ("", ""), max_parallel=2)
    texts = ["1", "2", "3", "4"]
    with model.in_foreground():
        in_foreground = model.embed(texts)

    assert model.embed(texts) == in_foreground == np.array([1, 2, 3, 4], "<f4").tobytes()
    assert [len(call) for call in calls] == [1, 1, 1, 1, 4]
