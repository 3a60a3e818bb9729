"""The embed stage, and search with vectors, without them, and with a model that fails."""

import json
import subprocess
import sys
from itertools import count

import numpy as np
import pytest

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import VECTORS
from factmill.retrieval.embedding.embedders import load_embedders
from factmill.retrieval.embedding.encoders import unit
from factmill.retrieval.index.vectors import VectorIndex
from factmill.testing import Harness, deleted
from tests.search.reading import ids, note, search
from tests.support import Deployment, until


def test_a_vector_finds_what_keywords_miss(hybrid):
    hybrid.send(note("a", "sluggish automobile"), note("b", "quick bicycle"))
    before = search(hybrid, "slow car")

    hybrid.mill.embed()

    after = search(hybrid, "slow car")
    assert (before.results, before.degraded, after.degraded) == ([], ["vectors"], [])
    assert [(hit.scores["cosine"], hit.scores["coverage"]) for hit in after.results] == [(pytest.approx(1), 0)]


def test_nothing_is_embedded_twice(hybrid, api):
    hybrid.send(note("b", "Disk full", timestamp="2026-01-02"))
    hybrid.mill.embed()
    hybrid.send(note("a", "disk  FULL", timestamp="2026-01-01"), note("b", "Disk full", status="Open"))
    hybrid.mill.embed()

    assert api.seen == [("words", "Disk full")]


@pytest.mark.slow
def test_an_edit_while_the_embedder_is_down(hybrid, api):
    hybrid.send(note("a", "old bicycle"), note("b", "other"))
    hybrid.mill.embed()
    api.down.add("words")

    hybrid.send(note("a", "new automobile"))
    hybrid.mill.embed()

    found = search(hybrid, "automobile")
    assert [hit.content for hit in found.results] == ["new automobile"]
    assert found.degraded == ["embedder:api:words", "vectors"]
    assert ids(hybrid, "old bicycle") == hybrid.dead_letters() == []
    api.down.clear()
    until(hybrid.mill.embed)
    assert ids(hybrid, "car") == ["a"]


def test_a_deleted_fact_is_gone_before_its_vector_is(hybrid):
    hybrid.send(note("a", "automobile"), note("b", "other"))
    hybrid.mill.embed()
    assert ids(hybrid, "car") == ["a"]

    hybrid.send(deleted("notes", "a"))
    assert ids(hybrid, "car") == []

    hybrid.send(note("a", "automobile"))
    assert ids(hybrid, "car") == ["a"]


@pytest.mark.parametrize("fusion", ["linear", "rrf"])
def test_a_fact_with_no_vector_yet_is_not_marked_down(api, fusion):
    with Harness(**api.settings(), search={"fusion": fusion}) as mill:
        mill.send(*[note(f"old{n}", f"disk quota reached on host{n}") for n in range(5)])
        mill.mill.embed()
        mill.send(note("new", "disk quota"))

        assert ids(mill, "disk quota")[0] == "new"


@pytest.mark.slow
def test_of_several_models_one_that_fails_is_skipped_and_catches_up(api):
    with Harness(**api.settings("one", "two")) as mill:
        api.down.add("two")
        mill.send(note("a", "automobile"))
        mill.mill.embed()
        found = search(mill, "car")
        assert (len(found.results), found.degraded) == (1, ["embedder:api:two"])

        api.down.clear()
        rounds = count()
        until(
            lambda: (
                mill.send(note("b", f"next {next(rounds)}")) and mill.mill.embed() and not search(mill, "car").degraded
            )
        )

    assert [model for model, text in api.seen if text == "automobile"] == ["one", "two"]


def test_changing_the_model_embeds_again(api, tmp_path):
    for model in ("one", "two", "two"):
        with Mill(Settings.alone(data=tmp_path, **api.settings(model))) as mill:
            mill.ingest([note("a", "automobile")])
            mill.embed()
            assert len(mill.search("car").results) == 1

    assert [model for model, text in api.seen if text == "automobile"] == ["one", "two"]


def test_an_interrupted_run_keeps_its_work(hybrid, api):
    def interrupt(done, due):
        assert (done, due) == (32, 40)
        raise KeyboardInterrupt

    hybrid.send(*[note(n, f"text {n}") for n in range(40)])
    with pytest.raises(KeyboardInterrupt):
        hybrid.mill.embed(interrupt)

    assert hybrid.mill.embed() == 8
    assert len(api.seen) == len(set(api.seen)) == 40


def test_a_text_that_the_api_refuses_holds_up_nothing(hybrid):
    hybrid.send(note("a", "poison"), note("b", "automobile"))
    hybrid.mill.embed()

    assert ids(hybrid, "car") == ["b"]
    assert ids(hybrid, "poison") == ["a"]
    assert [letter.stage for letter in hybrid.dead_letters()] == ["embed"]


def test_a_missing_model_is_named(caplog):
    with Harness(embedder="./no-such-model") as mill:
        mill.send(note("a", "disk"))
        assert mill.mill.embed() == 0
        assert search(mill, "disk").degraded == ["vectors"]

    assert "no-such-model must hold tokenizer.json" in caplog.text


@pytest.mark.slow
def test_the_default_model_understands_meaning():
    with Harness(embedder=Settings.alone().embedder) as mill:
        mill.send(note("pay", "Customers cannot complete their purchase"), note("ci", "Upgrade the compiler"))
        mill.mill.embed()

        assert ids(mill, "checkout is broken") == ["pay"]


@pytest.mark.slow
def test_a_model_that_has_been_downloaded_loads_without_the_hubs_client():
    script = (
        "import sys; from factmill import Settings; from factmill.retrieval.embedding.embedders import load_embedders;"
        "load_embedders(Settings.alone())[0].embed_query('car'); print('huggingface_hub.file_download' in sys.modules)"
    )
    load_embedders(Settings.alone())[0].embed_query("car")

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.slow
def test_workers_publish_vectors_and_a_node_follows_them(broker, api, tmp_path):
    with Deployment(broker.address, tmp_path, **api.settings()) as deployment:
        deployment.start_worker()
        mill = Harness(deployment.mill)
        mill.send(note("a", "automobile"))

        assert until(lambda: ids(mill, "car")) == ["a"]
        [(_, record)] = services_of(mill.mill).engine.current(VECTORS)
        assert json.loads(record)["embeddings"][0]["dimensions"] == 256


@pytest.mark.slow
def test_the_graph_agrees_with_a_scan_through_churn_and_a_restart(tmp_path):
    chance = np.random.default_rng(0)
    vectors = unit(chance.normal(size=(3000, 16)).astype("<f4"))
    index = VectorIndex(16, tmp_path / "graph", exact_below=100)

    def check(index):
        for query in vectors[::100]:
            assert list(index.search(query, 10)) == list(index.scan(query, 10))

    for fact in range(1, 3000):
        index.put(fact, vectors[fact].tobytes())
        index.remove(fact - 800)
        if fact % 500 == 0:
            check(index)
            while index.maintain_graph(lambda: None):
                pass
            assert index._proposed(vectors[0], 10)
    index.save()

    again = VectorIndex(16, tmp_path / "graph", exact_below=100)
    for fact in range(2000, 2600):
        again.put(fact, vectors[fact].tobytes())
    while again.maintain_graph(lambda: None):
        pass
    assert again._graph.unsaved == 600 - len(range(2200, 2501))
    check(again)
