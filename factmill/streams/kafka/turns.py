"""A worker's tasks take turns to compute their batches, and pause for the transactions that they have delayed.

A batch is computed on the event loop, and a transaction needs that loop for each of its many requests. With a backlog,
some batch is always ready. Without these pauses, a transaction would wait behind dozens of batches, and time out.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any


class Turns:
    """Keeps batches from delaying a transaction by much more than `max_delay` seconds.

    A pause lasts no longer than that either, so a transaction that waits for a failing broker stops no other task.
    """

    def __init__(self, max_delay: float) -> None:
        self._max_delay = max_delay
        self._turn = asyncio.Lock()
        self._delays: dict[asyncio.Future[Any], float] = {}
        """How long batches have been computed since each open transaction began, or last had a pause."""
        self._last_seconds: defaultdict[str, float] = defaultdict(float)
        self._queued = Counter[str]()

    def is_queued(self, stage: str) -> bool:
        """Tell whether a batch of a stage waits for its turn."""
        return self._queued[stage] > 0

    def note_transaction(self, transaction: asyncio.Future[Any]) -> None:
        self._delays[transaction] = 0.0
        transaction.add_done_callback(self._delays.pop)

    @asynccontextmanager
    async def take(self, stage: str) -> AsyncIterator[None]:
        """Wait until a batch of a stage may be computed. It is expected to take as long as the stage's last."""
        self._queued[stage] += 1
        try:
            async with self._turn:
                await self._pause_for_transactions(self._last_seconds[stage])
                began = time.perf_counter()
                yield
                self._note_batch(stage, time.perf_counter() - began)
        finally:
            self._queued[stage] -= 1

    def _note_batch(self, stage: str, seconds: float) -> None:
        self._last_seconds[stage] = seconds
        for transaction in self._delays:
            self._delays[transaction] += seconds

    async def _pause_for_transactions(self, batch_seconds: float) -> None:
        overdue = [each for each, delay in self._delays.items() if delay + batch_seconds > self._max_delay]
        for transaction in overdue:
            self._delays[transaction] = 0.0
        if overdue:
            await asyncio.wait(overdue, timeout=self._max_delay)
