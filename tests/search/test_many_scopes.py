"""A node serves any number of scopes, and keeps only some of them open."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from factmill import FactmillError, Mill, Settings
from factmill.application.mill import services_of
from factmill.retrieval import follower
from factmill.retrieval.index import folder, open_scopes
from factmill.retrieval.index.catalog import file_name
from factmill.retrieval.index.keywords import Keywords, KeywordWriter
from factmill.testing import deleted
from tests.cache.rig import ids, send
from tests.search.reading import note
from tests.support import index_of, until

KEPT = 3
SCOPES = [f"tenant{number}" for number in range(20)]


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr(open_scopes, "_MAX_KEPT", KEPT)
    monkeypatch.setattr(folder, "_KEYWORD_INDEXES_CHECKED", KEPT)
    settings = Settings.alone(data=tmp_path / "data", embedder="none")
    with Mill(settings) as mill:
        mill.ingest(note(scope, f"disk of {scope}", scope=scope) for scope in SCOPES)
        mill.search("disk")
    return settings


def mapped_scopes(settings):
    paths = [Path(mapping.path) for mapping in psutil.Process().memory_maps()]
    return {path.parent for path in paths if path.is_relative_to(settings.data) and "keywords" in path.parts}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mappings")
def test_threads_mappings_and_files_do_not_grow_with_the_scopes(settings):
    process = psutil.Process()
    with Mill(settings) as mill:
        for scope in SCOPES[:KEPT]:
            mill.search("disk", scope=scope)
        threads, files = process.num_threads(), process.num_fds()

        for scope in SCOPES:
            assert ids(mill.search("disk", scope=scope)) == [scope]

        until(lambda: len(mapped_scopes(settings)) == KEPT, seconds=10)
        until(lambda: process.num_threads() <= threads, seconds=10)
        assert process.num_fds() < files + len(SCOPES) - KEPT


def test_a_scope_is_current_whether_it_was_closed_or_still_held(settings):
    closed, held, *others = SCOPES
    with Mill(settings) as mill:
        mill.search("disk", scope=closed)
        held_index = index_of(mill, held)
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(lambda scope: ids(mill.search("disk", scope=scope)), others)
        assert list(found) == [[scope] for scope in others]

        send(mill, deleted("notes", closed, scope=closed), note("new", "disk", scope=held))

        assert ids(mill.search("disk", scope=closed)) == []
        assert held_index.keywords.size == 2


def test_a_start_opens_only_a_few_scopes(settings, monkeypatch):
    opened = []
    monkeypatch.setattr(Keywords, "reload", lambda keywords: opened.append(keywords))  # noqa: PLW0108

    with Mill(settings) as mill:
        services_of(mill).wait_for_index()

    assert len(opened) == KEPT


def test_damage_that_a_start_has_not_seen_is_mended_by_the_next(settings):
    [meta] = settings.data.glob(f"index/*/keywords/{file_name(SCOPES[0])}/meta.json")
    meta.write_bytes(b"\xff" * 100)
    os.utime(meta.parent, (0, 0))

    with Mill(settings) as mill:
        with pytest.raises(FactmillError, match="the next start builds the index again"):
            mill.search("disk", scope=SCOPES[0])
        assert ids(mill.search("disk", scope=SCOPES[1])) == [SCOPES[1]]
    with Mill(settings) as mill:
        assert ids(mill.search("disk", scope=SCOPES[0])) == [SCOPES[0]]


@pytest.mark.slow
def test_a_writer_that_is_busy_with_many_scopes_is_not_taken_for_stuck(settings, monkeypatch):
    commit = KeywordWriter.commit

    def slow_commit(keywords):
        # All the scopes together take longer than a node waits for a writer that shows no sign of life.
        time.sleep(1.2 * follower._STALLED_SECONDS / len(SCOPES))
        commit(keywords)

    with Mill(settings) as writer, Mill(settings) as waiting:
        writer.search("disk")
        waiting.search("disk")
        monkeypatch.setattr(follower, "_STALLED_SECONDS", 2)
        monkeypatch.setattr(KeywordWriter, "commit", slow_commit)

        waiting.ingest(note("new", "cable", scope=scope) for scope in SCOPES)

        assert ids(waiting.search("cable", scope=SCOPES[-1])) == ["new"]
