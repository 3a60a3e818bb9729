"""Finds the watches that need answering again. Every node does this, and one of them then does the answering."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from factmill.cache import entries
from factmill.cache.freshness import AHEAD, Freshness
from factmill.processors.topics import WATCH_CHECKS
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import IndexProgress
from factmill.settings import Settings
from factmill.streams.engine import Delivery, Engine
from factmill.streams.topology import INDEX_INPUTS
from factmill.watches.registry import WatchRegistry, WatchState

_TICK_SECONDS = 0.05
_CLOCK_SECONDS = 5
"""The watches are looked at this often even if nothing changes, since some fall due with time."""
_BULK_CHANGES = 1000
_BULK_SECONDS = 3.0
_REST_PER_WORK = 24
"""During a bulk load, each of the two threads that keep the watches gets a twenty-fifth of a core."""


class WatchThrottle:
    """Makes watches give way to a bulk load, which would overtake their answers at once anyway."""

    def __init__(self, follower: IndexFollower, stop: threading.Event) -> None:
        self._follower = follower
        self._stop = stop
        self._indexed_at = deque([(time.monotonic(), follower.progress.indexed)])
        self._cpu_at_last_rest = time.thread_time()

    def rest(self) -> None:
        """During a bulk load, sleep in proportion to the work done. Call it from one thread, between pieces of work."""
        owed = (time.thread_time() - self._cpu_at_last_rest) * _REST_PER_WORK
        if owed < _TICK_SECONDS:
            return
        until = time.monotonic() + owed
        while self._is_bulk_load() and time.monotonic() < until:
            if self._stop.wait(_TICK_SECONDS):
                break
        self._cpu_at_last_rest = time.thread_time()

    def _is_bulk_load(self) -> bool:
        now = time.monotonic()
        indexed = self._follower.progress.indexed
        self._indexed_at.append((now, indexed))
        while self._indexed_at[1][0] < now - _BULK_SECONDS:
            self._indexed_at.popleft()
        _, indexed_before = self._indexed_at[0]
        return indexed - indexed_before > _BULK_CHANGES


class _WatchVersion(NamedTuple):
    """This changes whenever a watch is redefined or answered. One check is sent for each version."""

    serial: str
    origin: str


class WatchMonitor:
    """Sends a check to `watch-checks` for each watch that is new, redefined, removed or stale."""

    def __init__(
        self, settings: Settings, engine: Engine, follower: IndexFollower, freshness: Freshness, registry: WatchRegistry
    ) -> None:
        self._settings = settings.watch
        self._scopes = settings.index.scopes
        self._engine = engine
        self._follower = follower
        self._freshness = freshness
        self._registry = registry
        self._found_current: dict[bytes, tuple[WatchState, IndexProgress]] = {}
        self._sent: dict[bytes, _WatchVersion] = {}

    def serves(self, key: bytes) -> bool:
        """Tell whether this node indexes the scope of the watch with that key."""
        scope = key.decode(errors="replace").partition("/")[0]
        return not self._scopes or scope in self._scopes

    def run(self, stop: threading.Event) -> None:
        """Look at the watches once the index has been quiet for `debounce`, or after `longest_delay` at the latest."""
        throttle = WatchThrottle(self._follower, stop)
        indexed = self._follower.progress.indexed
        restarts = self._registry.restarts
        moved_at = looked_at = 0.0
        waiting_since: float | None = None
        while not stop.wait(_TICK_SECONDS):
            now = time.monotonic()
            changed = self._registry.changed()
            if self._registry.restarts != restarts:
                # The checks that were sent may have gone with the store that was replaced.
                restarts = self._registry.restarts
                self._sent.clear()
            self._send_checks([key for key in changed if self._is_redefined(key)])

            before, indexed = indexed, self._follower.progress.indexed
            if indexed != before:
                moved_at = now
            if waiting_since is None and (indexed != before or changed or now - looked_at > _CLOCK_SECONDS):
                waiting_since = now
            if waiting_since is None:
                continue
            is_quiet = now - moved_at >= self._settings.debounce
            if is_quiet or now - waiting_since >= self._settings.longest_delay:
                self._check_stale(throttle, stop)
                waiting_since = None
                looked_at = time.monotonic()

    def _check_stale(self, throttle: WatchThrottle, stop: threading.Event) -> None:
        progress = self._follower.progress
        stale_serials = {}
        for key, state in self._registry.states.copy().items():
            if stop.is_set():
                return
            is_sent = self._sent.get(key) == self._version(key)
            if not is_sent and self.serves(key) and self._is_stale(key, state, progress):
                stale_serials[key] = state.serial
            throttle.rest()
        # A watch may have been answered while the others were looked at.
        self._send_checks(key for key, serial in stale_serials.items() if self._version(key).serial == serial)

    def _is_redefined(self, key: bytes) -> bool:
        """Tell whether a watch is new, altered or removed since it was last answered."""
        definition = self._registry.definitions.get(key)
        state = self._registry.states.get(key)
        if not definition and not state:
            self._found_current.pop(key, None)
            self._sent.pop(key, None)
            return False
        is_answered = definition and state and definition.digest == state.definition
        return self.serves(key) and not is_answered

    def _is_stale(self, key: bytes, state: WatchState, now: IndexProgress) -> bool:
        if state.due and state.due <= time.time():
            return True
        if not state.footprint:
            return False
        if state.footprint_format < entries.FORMAT:
            return True
        checked_state, checked = self._found_current.get(key, (None, now))
        if checked_state is state and checked.generation == now.generation:
            reason = self._freshness.since_progress(state.footprint, checked, now)
        elif self._is_older_than_tombstones(key):
            return True
        else:
            reason = self._freshness.since_positions(state.footprint, state.positions, now)
        if not reason:
            self._found_current[key] = (state, now)
        return reason not in (None, AHEAD)

    def _is_older_than_tombstones(self, key: bytes) -> bool:
        """An index that is newer than a watch's answer has seen only the withdrawals that the topics still had."""
        age = time.time() - self._registry.answered_at.get(key, 0)
        return age > min(map(self._engine.tombstone_life, INDEX_INPUTS))

    def _version(self, key: bytes) -> _WatchVersion:
        definition = self._registry.definitions.get(key)
        state = self._registry.states.get(key)
        return _WatchVersion(serial=state.serial if state else "", origin=str(definition.origin) if definition else "")

    def _send_checks(self, keys: Iterable[bytes]) -> None:
        delivery = Delivery()
        for key in keys:
            version = self._version(key)
            if self._sent.get(key) != version:
                self._sent[key] = version
                delivery.add(WATCH_CHECKS, (key, version.serial.encode()))
        if delivery.records:
            self._engine.send(delivery)
