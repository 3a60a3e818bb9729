"""Noticing which watches need computing again. Every node does this; one of them then does the computing."""

import threading
import time
from collections import deque
from collections.abc import Collection, Iterable

from factmill.cache.freshness import Freshness
from factmill.processors.topics import WATCH_CHECKS
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import IndexProgress
from factmill.settings.cache import Watching
from factmill.streams.engine import Delivery, Engine
from factmill.watches.registry import WatchRegistry, WatchState

_TICK_SECONDS = 0.05
_CLOCK_SECONDS = 5
_BULK_CHANGES = 1000
_BULK_SECONDS = 3.0
_REST_PER_WORK = 24
"""During a bulk load, each of the two threads that keep the watches gets a twenty-fifth of a core."""


class WatchThrottle:
    """Watches give way to a bulk load, which would overtake their answers at once anyway."""

    def __init__(self, node: IndexFollower, stop: threading.Event) -> None:
        self._node, self._stop = node, stop
        self._seen = deque([(time.monotonic(), node.progress.indexed)])
        self._worked = time.thread_time()

    def rest(self) -> None:
        """Call it from one thread, between pieces of work."""
        owed = (time.thread_time() - self._worked) * _REST_PER_WORK
        if owed < _TICK_SECONDS:
            return
        until = time.monotonic() + owed
        while self._is_bulk() and time.monotonic() < until and not self._stop.wait(_TICK_SECONDS):
            pass
        self._worked = time.thread_time()

    def _is_bulk(self) -> bool:
        now, indexed = time.monotonic(), self._node.progress.indexed
        self._seen.append((now, indexed))
        while self._seen[1][0] < now - _BULK_SECONDS:
            self._seen.popleft()
        return indexed - self._seen[0][1] > _BULK_CHANGES


class WatchMonitor:
    def __init__(
        self,
        node: IndexFollower,
        freshness: Freshness,
        engine: Engine,
        board: WatchRegistry,
        settings: Watching,
        scopes: Collection[str],
    ) -> None:
        self._node, self._engine, self._board, self._settings, self._scopes = node, engine, board, settings, scopes
        self._freshness = freshness
        self._checked: dict[bytes, tuple[WatchState, IndexProgress]] = {}
        self._asked: dict[bytes, tuple[str, str]] = {}

    def serves(self, key: bytes) -> bool:
        return not self._scopes or key.decode(errors="replace").partition("/")[0] in self._scopes

    def run(self, stop: threading.Event) -> None:
        board, pace = self._board, WatchThrottle(self._node, stop)
        seen, moved_at, looked_at = self._node.progress.indexed, 0.0, 0.0
        waiting_since: float | None = None
        while not stop.wait(_TICK_SECONDS):
            now, changed = time.monotonic(), board.changed()
            self._ask([key for key in changed if self._is_redefined(key)])
            if has_moved := (indexed := self._node.progress.indexed) != seen:
                seen, moved_at = indexed, now
            if has_moved or changed or now - looked_at > _CLOCK_SECONDS:
                waiting_since = waiting_since or now
            is_quiet = now - moved_at >= self._settings.debounce
            if waiting_since and (is_quiet or now - waiting_since >= self._settings.longest_delay):
                self._look(pace, stop)
                waiting_since, looked_at = None, time.monotonic()

    def _look(self, pace: WatchThrottle, stop: threading.Event) -> None:
        progress, stale = self._node.progress, []
        for key, state in self._board.states.copy().items():
            if stop.is_set():
                return
            if self._asked.get(key) != self._version(key) and self.serves(key) and self._is_stale(key, state, progress):
                stale.append((key, state.serial))
            pace.rest()
        self._ask(key for key, serial in stale if self._version(key)[0] == serial)

    def _is_redefined(self, key: bytes) -> bool:
        """New, altered or removed since it was last computed."""
        definition, state = self._board.definitions.get(key), self._board.states.get(key)
        if not definition and not state:
            self._checked.pop(key, None)
            self._asked.pop(key, None)
            return False
        return self.serves(key) and not (definition and state and definition.digest == state.definition)

    def _is_stale(self, key: bytes, state: WatchState, now: IndexProgress) -> bool:
        if state.due and state.due <= time.time():
            return True
        if not (footprint := state.footprint):
            return False
        judged, then = self._checked.get(key, (None, now))
        if judged is state and then.generation == now.generation:
            reason = self._freshness.since(footprint, then.indexed, now)
        else:
            reason = self._freshness.since_positions(footprint, state.positions, now)
        if not reason:
            self._checked[key] = state, now
        return reason not in (None, "ahead")

    def _version(self, key: bytes) -> tuple[str, str]:
        definition, state = self._board.definitions.get(key), self._board.states.get(key)
        return state.serial if state else "", str(definition.origin) if definition else ""

    def _ask(self, keys: Iterable[bytes]) -> None:
        delivery = Delivery()
        for key in keys:
            if self._asked.get(key) != (version := self._version(key)):
                self._asked[key] = version
                delivery.add(WATCH_CHECKS, (key, version[0].encode()))
        if delivery.records:
            self._engine.send(delivery)
