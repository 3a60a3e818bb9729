"""Shares one interpreter between queries and the index's upkeep.

A thread that gives up the GIL for SQLite waits behind every busy thread to get it back. So a search beside the indexer
takes many times longer, and an indexer beside thirty searches falls half a minute behind.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from factmill.cores import usable_cores

_MAX_RUNNING = max(2, min(4, usable_cores()))
_WORK_SECONDS = 0.003
"""How long upkeep works between two pauses."""
_MAX_PAUSE_SECONDS = 0.05
_HOLD_SECONDS = 0.05
"""How long the indexer holds new queries back, when they never let up."""


class QueryScheduler:
    """Admits a few queries at a time, and makes the threads that keep up the index pause for them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._waiting = deque[threading.Event]()
        self._no_queries = threading.Event()
        self._upkeep_done = threading.Event()
        self._held_until = 0.0
        self._this_thread = threading.local()

    @contextmanager
    def querying(self) -> Iterator[None]:
        """Run the block as a query, once it is admitted. Queries are admitted in order of arrival, and may nest.

        Do not wait for another thread or a server inside the block.
        """
        if getattr(self._this_thread, "is_querying", False):
            yield
            return
        self._enter()
        self._this_thread.is_querying = True
        try:
            held_for = self._held_until - time.monotonic()
            if held_for > 0:
                self._upkeep_done.wait(held_for)
            yield
        finally:
            self._this_thread.is_querying = False
            self._leave()

    def pause_upkeep(self) -> None:
        """Wait briefly for the queries in flight. Call it between small pieces of upkeep."""
        if self._running and self._has_worked_its_time():
            self._no_queries.wait(_MAX_PAUSE_SECONDS)
            self._this_thread.works_until = time.monotonic() + _WORK_SECONDS

    def pause_indexer(self) -> None:
        """Pause as `pause_upkeep` does. If the queries never let up, the indexer takes half of the time from them."""
        if self._running and self._has_worked_its_time():
            if self._no_queries.wait(_MAX_PAUSE_SECONDS):
                self._this_thread.works_until = time.monotonic() + _WORK_SECONDS
            else:
                self._upkeep_done.clear()
                self._held_until = time.monotonic() + _HOLD_SECONDS
                self._this_thread.works_until = self._held_until

    def release_queries(self) -> None:
        """Let the queries that the indexer holds back go on, since it has nothing to do."""
        self._upkeep_done.set()

    def _has_worked_its_time(self) -> bool:
        works_until: float = getattr(self._this_thread, "works_until", 0.0)
        return time.monotonic() > works_until

    def _enter(self) -> None:
        with self._lock:
            if self._running < _MAX_RUNNING:
                self._running += 1
                self._no_queries.clear()
                return
            admitted = threading.Event()
            self._waiting.append(admitted)
        try:
            admitted.wait()
        except BaseException:
            # An interrupted query leaves the queue. If it has been admitted meanwhile, it passes its slot on.
            with self._lock:
                if not admitted.is_set():
                    self._waiting.remove(admitted)
                    raise
            self._leave()
            raise

    def _leave(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._running -= 1
                if not self._running:
                    self._no_queries.set()
