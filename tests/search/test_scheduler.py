import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from factmill.retrieval.scheduler import QueryScheduler
from tests.support import until


@pytest.fixture
def scheduler(monkeypatch):
    monkeypatch.setattr("factmill.retrieval.scheduler._MAX_RUNNING", 1)
    monkeypatch.setattr("factmill.retrieval.scheduler._HOLD_SECONDS", 3600)
    return QueryScheduler()


def test_queries_beyond_the_limit_run_in_order_of_arrival(scheduler):
    order = []

    def query(number):
        with scheduler.querying(), scheduler.querying():
            order.append(number)

    with ThreadPoolExecutor(5) as pool, scheduler.querying():
        for number in range(5):
            pool.submit(query, number)
            until(lambda: len(scheduler._waiting) > number)  # noqa: B023
        assert order == []

    assert order == [0, 1, 2, 3, 4]


def test_an_indexer_that_queries_never_let_in_holds_the_next_ones_back(scheduler):
    is_held = threading.Event()
    wait = scheduler._upkeep_done.wait

    def noted_wait(seconds):
        is_held.set()
        return wait(seconds)

    scheduler._upkeep_done.wait = noted_wait

    def query():
        with scheduler.querying():
            pass

    with ThreadPoolExecutor(1) as pool:
        with scheduler.querying():
            pool.submit(scheduler.pause_indexer).result()
        later = pool.submit(query)
        assert is_held.wait(120)
        assert not later.done()

        scheduler.release_queries()
        later.result(120)
