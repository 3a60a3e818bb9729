"""Sharing one interpreter between queries and the index's upkeep.

A thread that gives up the GIL for SQLite waits behind every busy thread to get it back. So a search beside the indexer
takes many times longer, and an indexer beside thirty searches falls half a minute behind.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_AT_ONCE = max(2, min(4, os.cpu_count() or 1))
_WORK_SLICE = 0.003
_LONGEST_PAUSE = 0.05
_OWN_SLICE = 0.05


class QueryScheduler:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._waiting = deque[threading.Event]()
        self._quiet, self._upkeep_done = threading.Event(), threading.Event()
        self._held_until = 0.0
        self._own = threading.local()

    @contextmanager
    def querying(self) -> Iterator[None]:
        """A few at a time, in order of arrival. Do not wait for another thread or a server meanwhile."""
        if getattr(self._own, "is_querying", False):
            yield
            return
        self._enter()
        self._own.is_querying = True
        try:
            if (held := self._held_until - time.monotonic()) > 0:
                self._upkeep_done.wait(held)
            yield
        finally:
            self._own.is_querying = False
            self._leave()

    def give_way(self) -> None:
        """Between small pieces of upkeep: pause for the queries in flight."""
        if self._running and time.monotonic() > getattr(self._own, "works_until", 0.0):
            self._quiet.wait(_LONGEST_PAUSE)
            self._own.works_until = time.monotonic() + _WORK_SLICE

    def share(self) -> None:
        """As `give_way`, for the indexer. If the queries never let up, it takes half of the time from them."""
        if self._running and time.monotonic() > getattr(self._own, "works_until", 0.0):
            if self._quiet.wait(_LONGEST_PAUSE):
                self._own.works_until = time.monotonic() + _WORK_SLICE
            else:
                self._upkeep_done.clear()
                self._held_until = self._own.works_until = time.monotonic() + _OWN_SLICE

    def rest(self) -> None:
        """The indexer has nothing to do."""
        self._upkeep_done.set()

    def _enter(self) -> None:
        with self._lock:
            if self._running < _AT_ONCE:
                self._running += 1
                self._quiet.clear()
                return
            self._waiting.append(turn := threading.Event())
        try:
            turn.wait()
        except BaseException:
            with self._lock:
                if not turn.is_set():
                    self._waiting.remove(turn)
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
                    self._quiet.set()
