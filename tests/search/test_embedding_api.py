"""An embedding API is sent batches, and is waited for when it asks."""

import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from factmill.testing import Harness
from tests.search.reading import ids, note, search


def notes(count):
    return [note(number, f"text word{number}") for number in range(count)]


def vectors_are_their_own(harness, numbers):
    hits = [search(harness, f"text word{number}").results[0] for number in numbers]
    return [(hit.provenance.artifact_id, round(hit.scores["cosine"], 3)) for hit in hits] == [
        (str(number), 1) for number in numbers
    ]


def test_facts_share_requests_and_each_gets_its_own_vectors(hybrid, api):
    hybrid.send(note("long", "Many passages. " + "One filler sentence. " * 200 + "automobile " * 200))
    hybrid.send(*notes(100))

    assert hybrid.mill.embed() == 101

    assert len(api.requests) <= 5
    assert vectors_are_their_own(hybrid, [0, 31, 99])
    assert ids(hybrid, "car")[0] == "long"


def test_a_server_with_a_smaller_batch_limit_is_soon_sent_smaller_ones(hybrid, api):
    api.max_texts = 10
    hybrid.send(*notes(96))

    assert hybrid.mill.embed() == 96

    assert len(api.seen) == 96 and hybrid.dead_letters() == []
    assert sum(size > 10 for _, size in api.requests) <= 3
    assert vectors_are_their_own(hybrid, [0, 9, 95])


@pytest.mark.parametrize("retry_after", ["0.3", None])
def test_a_rate_limit_is_waited_out(hybrid, api, retry_after):
    api.rate_limits = {1: retry_after, 2: retry_after}
    hybrid.send(*notes(100))

    assert hybrid.mill.embed() == 100

    waits = [later - earlier for (earlier, _), (later, _) in pairwise(api.requests)]
    assert min(waits[1:3]) >= float(retry_after or 0.15)
    assert len(api.seen) == 100


def test_a_long_retry_after_ends_the_run_and_is_still_respected(hybrid, api, monkeypatch):
    api.rate_limits = {0: "600"}
    hybrid.send(*notes(3))
    assert hybrid.mill.embed() == 0

    for seconds_later, embedded in [(300, 0), (601, 3)]:
        # Moving the whole process's clock would stall the event loops of clients that other tests share.
        clock = SimpleNamespace(monotonic=lambda seconds=seconds_later: time.monotonic() + seconds)
        monkeypatch.setattr("factmill.retrieval.embedding.lazy_model.time", clock)
        assert hybrid.mill.embed() == embedded


def test_an_account_without_credit_is_not_retried(hybrid, api, caplog):
    api.has_credit = False
    hybrid.send(*notes(3))

    assert (hybrid.mill.embed(), len(api.requests)) == (0, 1)
    assert "quota is used up" in caplog.text


def test_a_search_does_not_wait_for_a_rate_limit(api):
    with Harness(**api.settings()) as harness:
        harness.send(*notes(3))
        harness.mill.embed()
        api.rate_limits = {1: "30"}

        found = search(harness, "word1")

    assert (len(found.results), len(api.requests)) == (1, 2) and "vectors" in found.degraded
