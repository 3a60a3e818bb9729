"""What a large scope relies on: the catalog's compact rows, sign bits, remembered filters, and a second process."""

import logging
import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import filelock
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factmill import Mill, Settings
from factmill.application.index_process import IndexProcess
from factmill.cli.indexing import ImportIndexer
from factmill.retrieval import candidates
from factmill.retrieval.embedding.encoders import unit
from factmill.retrieval.index import vectors
from factmill.retrieval.index.vectors import VectorIndex
from factmill.testing import deleted
from factmill.text.lexicon import ASCII_WORD, WORD
from tests.cache.rig import ids
from tests.search.reading import note
from tests.support import COMMAND, factmill, index_of, json_lines, sample, until

MANY = [note(f"n{number}", f"Disk {number} is full") for number in range(1300)]
NO_LINKS = ("--set", "links.enabled=false")
READY = "questions can be asked now"


def indexed_facts():
    [catalog] = Path(".factmill").glob("index/*/catalog.db")
    with closing(sqlite3.connect(catalog)) as db:
        return db.execute("SELECT count(*) FROM facts").fetchone()[0]


def test_the_catalog_gives_back_every_fact_and_link_as_it_was_published(embedded):
    mill = embedded.mill
    long_text = {"title": "Log \0 of 网关", "description": "".join(f"Line {n} of the text.\n\n" for n in range(9000))}
    mill.ingest([*sample("week.jsonl"), *sample("fix.jsonl"), note("long", long_text, metadata={"size": 2**63})])
    index = index_of(mill)
    mill.ingest([note("copy", long_text)], wait=True)

    links = list(mill.relationships())
    assert len({link.type for link in links}) >= 6
    assert [index.fact(fact.id) for fact in mill.facts()] == list(mill.facts())
    assert all(link in index.links(link.from_) and link in index.links(link.to) for link in links)
    assert "Line 8765 " in mill.search("8765").results[0].passage


@given(st.text("aVv_019-.,'+# ", max_size=14) | st.text(st.characters(codec="ascii")))
def test_the_pattern_for_ascii_finds_the_same_words(text):
    assert ASCII_WORD.findall(text) == WORD.findall(text)


def clustered(draw, count, dimensions=100):
    """Like a real model's, the vectors gather around topics and share a direction."""
    topics = np.random.default_rng(0).normal(size=(200, dimensions))
    return unit((3 + topics[draw.integers(200, size=count)] + draw.normal(size=(count, dimensions))).astype("<f4"))


def test_sign_bits_find_the_nearest_through_growth_and_churn_and_under_a_mask(tmp_path):
    draw = np.random.default_rng(1)
    exact, by_signs = (VectorIndex(100, tmp_path / "graph", below) for below in (10**9, 1000))
    mask = np.append(np.arange(24_001) % 2 == 1, False)
    for start in range(1, 24_000, 6000):
        for index in (exact, by_signs):
            for fact in range(max(1, start - 6000), start, 3):
                index.remove(fact)
        for fact, vector in enumerate(clustered(draw, 6000), start):
            exact.put(fact, vector.tobytes())
            by_signs.put(fact, vector.tobytes())

        for among in (None, mask):
            pairs = [(exact.scan(query, 10, among), by_signs.scan(query, 10, among)) for query in clustered(draw, 20)]
            assert np.mean([len(right.keys() & found.keys()) for right, found in pairs]) >= 9.5
            assert all(fact in exact and (among is None or fact % 2) for _, found in pairs for fact in found)
    assert by_signs._signs is not None


def test_a_shortlist_grows_until_it_has_enough_facts(tmp_path):
    index = VectorIndex(100, tmp_path / "graph", 1)
    draw = np.random.default_rng(2)
    for fact in range(1, 41):
        index.put(fact, np.repeat(clustered(draw, 1), 200, axis=0).tobytes())

    assert len(index.scan(clustered(draw, 1)[0], 30)) == 30
    assert len(index.scan(clustered(draw, 1)[0], 100)) == 40


def test_without_hnswlib_a_large_scope_says_once_what_it_would_give(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(vectors, "find_spec", lambda name: None)
    caplog.set_level(logging.INFO)
    advised = []
    for exact_below in (3, 2, 2):
        index = VectorIndex(100, tmp_path / "graphs" / "graph", exact_below)
        index.put(1, clustered(np.random.default_rng(0), 2).tobytes())
        assert not index.maintain_graph(lambda: None)
        advised.append(caplog.text.count("the extra `hnsw`"))

    assert advised == [0, 1, 1]


def test_a_remembered_filter_finds_what_a_new_one_does_through_edits(api, monkeypatch):
    monkeypatch.setattr(candidates, "_FEW", 5)
    draw = random.Random(0)
    settings = Settings.alone(data="data", cache={"enabled": False}, **api.settings())

    def edit(number):
        if draw.random() < 0.2:
            return deleted("notes", f"n{number}")
        text = draw.choice(["disk", "sluggish"]) + f" item{draw.randrange(40)}"
        return note(f"n{number}", text, metadata={"team": draw.choice("aab")})

    with Mill(settings) as mill:
        for turn in range(8):
            mill.ingest([edit(number) for number in draw.sample(range(60), 30)])
            mill.embed()
            mill.wait()
            # A value that nothing has makes the filter a new one.
            expected = ids(mill.search("slow disk", filters={"team": ["a", f"unused{turn}"]}, limit=100))

            assert ids(mill.search("slow disk", filters={"team": "a"}, limit=100)) == expected
        masks = [one.mask for one in index_of(mill).broad_filters._remembered.values()]
        assert sum(mask is not None for mask in masks) == 1


def test_a_large_import_is_indexed_while_it_runs_and_says_when_questions_can_be_asked():
    if len(psutil.Process().cpu_affinity()) < 2:
        pytest.skip("there is no second core")
    command = [*COMMAND, "ingest", "-", *NO_LINKS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as ingest:
        ingest.stdin.write(json_lines(MANY[:1200]))
        ingest.stdin.flush()
        until(lambda: list(Path(".factmill").glob("index/*/keywords/*/meta.json")))
        [indexer] = psutil.Process(ingest.pid).children()

        _, said = ingest.communicate(json_lines(MANY[1200:1300]))

    assert (ingest.returncode, said.decode().count(READY), indexed_facts()) == (0, 1, 1300)
    assert not indexer.is_running()


def test_a_small_import_builds_no_index():
    done = factmill("ingest", "-", stdin=json_lines(MANY[:10]))

    assert done.stderr == ""
    assert not Path(".factmill/index").exists()


@pytest.mark.parametrize("cores", [1, 2])
def test_with_one_core_or_a_failed_process_the_import_indexes_last(cores, monkeypatch, capsys):
    monkeypatch.setattr("factmill.cli.indexing.usable_cores", lambda: cores)
    monkeypatch.setattr("sys.executable", "false")
    with (
        Mill(Settings.alone(embedder="none", links={"enabled": False})) as mill,
        closing(ImportIndexer(mill)) as indexer,
    ):
        indexer.note_batch(mill.ingest(MANY[:1000]), None)

        indexer.finish()

    assert READY in capsys.readouterr().err
    assert indexed_facts() == 1000


def test_the_process_takes_settings_with_a_hook_and_lets_go_of_the_index_when_its_parent_goes(tmp_path, monkeypatch):
    hook = 'import factmill\n\n@factmill.hook(version="1")\ndef nothing(artifact):\n    return {}\n'
    (tmp_path / "hook_beside_index.py").write_text(hook)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Mill(Settings.alone(embedder="none", hooks={"extract": ["hook_beside_index:nothing"]})) as mill:
        mill.ingest(MANY[:3])
        with closing(IndexProcess(mill.settings)):
            until(lambda: list(Path(".factmill").glob("index/*/keywords/*/meta.json")))

        with filelock.FileLock(next(Path(".factmill").glob("index/*")) / "write.lock", blocking=False):
            assert indexed_facts() == 3
