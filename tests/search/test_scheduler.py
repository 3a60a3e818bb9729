import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from factmill.retrieval import scheduler as module
from factmill.retrieval.scheduler import QueryScheduler
from tests.support import until


@pytest.fixture
def turns(monkeypatch):
    monkeypatch.setattr(module, "_AT_ONCE", 1)
    monkeypatch.setattr(module, "_OWN_SLICE", 3600)
    return QueryScheduler()


def test_queries_beyond_the_limit_run_in_order_of_arrival(turns):
    order = []

    def query(number):
        with turns.querying(), turns.querying():
            order.append(number)

    with ThreadPoolExecutor(5) as pool, turns.querying():
        for number in range(5):
            pool.submit(query, number)
            until(lambda: len(turns._waiting) > number)  # noqa: B023
        assert order == []

    assert order == [0, 1, 2, 3, 4]


def test_an_indexer_that_queries_never_let_in_holds_the_next_ones_back(turns):
    is_held, wait = threading.Event(), turns._upkeep_done.wait
    turns._upkeep_done.wait = lambda seconds: (is_held.set(), wait(seconds))

    def query():
        with turns.querying():
            pass

    with ThreadPoolExecutor(1) as pool:
        with turns.querying():
            pool.submit(turns.share).result()
        later = pool.submit(query)
        assert is_held.wait(120)
        assert not later.done()

        turns.rest()
        later.result(120)
