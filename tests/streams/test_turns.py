"""A worker's batches pause for the transactions that they have delayed."""

import asyncio
import time

import pytest

from factmill.streams.kafka.turns import Turns

MAX_DELAY = 600


@pytest.fixture
def compute(monkeypatch):
    """Computes a batch in its turn, on a clock that only batches move."""
    now = 0
    monkeypatch.setattr(time, "perf_counter", lambda: now)

    async def compute(turns, stage, seconds):
        nonlocal now
        async with turns.take(stage):
            now += seconds

    return compute


def open_transaction(turns):
    transaction = asyncio.get_running_loop().create_future()
    turns.note_transaction(transaction)
    return transaction


async def goes_on(batch):
    """Whether a batch ends with nothing else happening."""
    for _ in range(10):
        await asyncio.sleep(0)
    return batch.done()


def test_batches_go_on_beside_a_transaction_until_they_have_delayed_it_too_long(compute):
    async def scenario():
        turns = Turns(MAX_DELAY)
        transaction = open_transaction(turns)
        for stage in ("track", "dedup", "extract"):
            assert await goes_on(asyncio.create_task(compute(turns, stage, 0.4 * MAX_DELAY)))

        paused = [asyncio.create_task(compute(turns, stage, 0)) for stage in ("link", "enrich")]
        assert [await goes_on(batch) for batch in paused] == [False, False]
        assert (turns.is_queued("enrich"), turns.is_queued("track")) == (True, False)

        transaction.set_result({})
        assert [await goes_on(batch) for batch in paused] == [True, True]
        assert not turns.is_queued("enrich")

    asyncio.run(scenario())


def test_a_stage_whose_batches_are_long_lets_the_open_transactions_end_first(compute):
    async def scenario():
        turns = Turns(MAX_DELAY)
        await compute(turns, "extract", 2 * MAX_DELAY)
        transaction = open_transaction(turns)
        assert await goes_on(asyncio.create_task(compute(turns, "track", 1)))

        long_batch = asyncio.create_task(compute(turns, "extract", 2 * MAX_DELAY))
        assert not await goes_on(long_batch)

        transaction.set_result({})
        assert await goes_on(long_batch)

    asyncio.run(scenario())


def test_a_transaction_that_never_ends_pauses_one_batch_and_not_the_next(compute):
    async def scenario():
        turns = Turns(0.01)
        open_transaction(turns)
        await compute(turns, "extract", 1)

        await asyncio.wait_for(compute(turns, "track", 0), 60)

        assert await goes_on(asyncio.create_task(compute(turns, "track", 0)))

    asyncio.run(scenario())
