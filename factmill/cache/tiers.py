"""The three tiers as one cache: memory, then Redis, then the disk."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, cast

from cachetools import LRUCache
from pydantic import BaseModel

from factmill.cache.disk import DiskTier
from factmill.cache.entries import CacheEntry, history_of
from factmill.cache.freshness import AHEAD, Freshness
from factmill.cache.memory import MemoryEntry, MemoryTier
from factmill.cache.recording import FootprintRecorder
from factmill.cache.sweeper import LastingTier, Sweeper
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import Change, IndexProgress
from factmill.settings import Settings
from factmill.streams.engine import Engine, Positions, StoreRewound, TombstonesExpired
from factmill.streams.topology import INDEX_INPUTS
from factmill.telemetry import metrics

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT", bound=BaseModel)

_COUNTED_KEYS = 50_000
_FLIGHTS_JOINED = 2
"""A caller waits for at most this many computations by others before it computes the result itself."""


class Computed(NamedTuple, Generic[ResultT]):
    """A result that was just computed. Only one of high confidence is worth the disk."""

    result: ResultT
    confidence: float
    may_keep: bool


class Served(NamedTuple, Generic[ResultT]):
    """A result, the tier that had it or `miss`, and the positions that it reflects."""

    result: ResultT
    """The cache shares this object, so copy it before it goes to a caller."""
    tier: str
    positions: Positions


@dataclass
class _Flight:
    """One computation in progress, which other callers with the same key wait for."""

    done: threading.Event = field(default_factory=threading.Event)
    cached: MemoryEntry | None = None


def would_last(degraded: Iterable[str]) -> bool:
    """Tell whether a result is worth keeping. Anything but vectors that it lacked may be back a moment later."""
    return set(degraded) <= {"vectors"}


class Tiers:
    """Looks a key up in each tier in turn, and lets one caller compute what none of them has."""

    def __init__(self, settings: Settings, engine: Engine, follower: IndexFollower, freshness: Freshness) -> None:
        cache = settings.cache
        self._settings = cache
        self._engine = engine
        self._follower = follower
        self._freshness = freshness
        # An entry that is older than the topics' memory of a deletion could not be checked.
        max_ttl = min(map(engine.tombstone_life, INDEX_INPUTS))
        ttls = {"l1": cache.l1_seconds, "l2": cache.l2_seconds, "l3": cache.l3_seconds}
        self._ttls = {tier: min(ttl, max_ttl) for tier, ttl in ttls.items()}

        self.memory = MemoryTier(cache.l1_entries, cache.l1_largest)
        self.disk = DiskTier(follower.folder, cache.l3_size)
        self.redis = None
        self._lasting: list[LastingTier] = []
        if settings.redis:
            # The Redis client is slow to import, and most deployments have no Redis.
            from factmill.cache.redis import RedisTier

            history = history_of(settings, engine.instance)
            self.redis = RedisTier(settings.redis.get_secret_value(), history, cache.redis_timeout)
            self._lasting.append(self.redis)
        if cache.l3_size:
            self._lasting.append(self.disk)

        self._lock = threading.Lock()
        self._flights: dict[str, _Flight] = {}
        self._accesses = LRUCache[str, int](_COUNTED_KEYS)
        self._opened_at = time.time()
        self.sweeper = Sweeper(follower, freshness, self.memory, self.redis, self.disk)
        self._stop_listening = follower.listen(self._observe_delay)

    def close(self) -> None:
        self._stop_listening()
        self.sweeper.close()
        self.disk.close()
        if self.redis:
            self.redis.close()

    def get(
        self, key: str, scope: str, kind: type[ResultT], compute: Callable[[FootprintRecorder], Computed[ResultT]]
    ) -> Served[ResultT]:
        """Return a result that reflects all that the index had applied when it was asked for."""
        progress = self._follower.progress
        cached = self.memory.get(key)
        served = self._from_memory(key, cached, kind, progress)
        if served:
            return served
        # The lasting tiers' copies of an entry that has just failed its check need no check of their own.
        stale_birth = cached.entry.born if cached and cached.expires > time.time() else None

        for _ in range(_FLIGHTS_JOINED):
            own = _Flight()
            with self._lock:
                flight = self._flights.setdefault(key, own)
            if flight is own:
                try:
                    return self._find(key, kind, own, stale_birth) or self._compute(key, scope, compute, own)
                finally:
                    with self._lock:
                        del self._flights[key]
                    own.done.set()
            flight.done.wait()
            if not flight.cached:
                break
            # The flight may have begun before an update that this caller has already seen applied.
            served = self._from_memory(key, flight.cached, kind, progress)
            if served:
                return served
        return self._compute(key, scope, compute, _Flight())

    def _find(
        self, key: str, kind: type[ResultT], flight: _Flight, stale_birth: float | None
    ) -> Served[ResultT] | None:
        """Look in every tier. Memory is tried again, since another flight may just have filled it."""
        progress = self._follower.progress
        cached = self.memory.get(key)
        served = self._from_memory(key, cached, kind, progress)
        if served:
            flight.cached = cached
            return served

        for number, tier in enumerate(self._lasting):
            entry = tier.get(key)
            if not entry or entry.born == stale_birth:
                continue
            expires = entry.born + self._ttls[tier.name]
            if expires <= time.time():
                continue
            if self._is_of_another_history(entry, progress):
                self.sweeper.clear(tier)
                continue
            if self._is_stale(entry, progress):
                continue
            try:
                result = kind.model_validate_json(entry.document)
            except ValueError:
                continue
            entry.positions = progress.searchable
            entry.bookmark = progress.bookmark
            flight.cached = MemoryEntry(entry, expires, progress)
            if self._is_popular(key):
                self._store(key, flight.cached, result, self._lasting[:number])
            metrics.CACHE_LOOKUPS.labels(tier.name).inc()
            return Served(result, tier.name, progress.searchable)
        return None

    def _is_of_another_history(self, entry: CacheEntry, progress: IndexProgress) -> bool:
        """Tell whether an entry rests on records that the store has lost, whose offsets others may now have."""
        if entry.bookmark == progress.bookmark:
            return False
        with closing(self._engine.reader(INDEX_INPUTS, entry.positions, entry.bookmark)) as reader:
            try:
                reader.ends()
            except StoreRewound:
                return True
            except TombstonesExpired:
                # No entry lives longer than a tombstone, so it is only the bookmark that is old.
                return False
        return False

    def _is_stale(self, entry: CacheEntry, progress: IndexProgress) -> bool:
        if entry.born < progress.emptied_at:
            return True
        reason = self._freshness.since_positions(entry.footprint, entry.positions, progress)
        if reason and reason != AHEAD:
            _count_invalidation(reason)
        return reason is not None

    def _from_memory(
        self, key: str, cached: MemoryEntry | None, kind: type[ResultT], progress: IndexProgress
    ) -> Served[ResultT] | None:
        if not cached:
            return None
        if cached.expires <= time.time():
            self.memory.drop(key, cached)
            return None
        checked = cached.checked
        if checked is not progress:
            reason = self._freshness.since_progress(cached.entry.footprint, checked, progress)
            if reason:
                if self.memory.drop(key, cached):
                    _count_invalidation(reason)
                return None
            if progress.indexed >= checked.indexed:
                cached.checked = progress
        metrics.CACHE_LOOKUPS.labels("l1").inc()
        return Served(cast(ResultT, self.memory.result(key, cached, kind)), "l1", progress.searchable)

    def _compute(
        self, key: str, scope: str, compute: Callable[[FootprintRecorder], Computed[ResultT]], flight: _Flight
    ) -> Served[ResultT]:
        recorder = FootprintRecorder(self._follower, scope)
        born = time.time()
        began = time.perf_counter()
        with recorder.recording():
            result, confidence, may_keep = compute(recorder)
        cost_ms = (time.perf_counter() - began) * 1000
        progress = recorder.progress

        document = _as_json(result) if may_keep and not recorder.follows_clock else None
        if document:
            is_worth_disk = cost_ms >= self._settings.l3_cost_ms and confidence >= self._settings.l3_confidence
            footprint = recorder.finish()
            entry = CacheEntry(progress.searchable, born, is_worth_disk, footprint, document, progress.bookmark)
            flight.cached = MemoryEntry(entry, born + self._ttls["l1"], progress)
            self._store(key, MemoryEntry(entry, math.inf, progress), result, self._lasting)
        return Served(result, "miss", progress.searchable)

    def _store(self, key: str, found: MemoryEntry, result: BaseModel, lasting: Sequence[LastingTier]) -> None:
        """Keep an entry in memory for as long as that tier allows, and queue it for these lasting tiers."""
        entry, checked = found.entry, found.checked
        cached = MemoryEntry(entry, min(found.expires, time.time() + self._ttls["l1"]), checked)
        self.memory.put(key, cached, result)
        # The sweep for an update that came meanwhile may already have passed.
        if self.sweeper.is_withdrawn(cached, self._follower.progress) and self.memory.drop(key, cached):
            _count_invalidation("erased")
        for tier in lasting:
            if tier is not self.disk or entry.is_worth_disk:
                self.sweeper.write(tier, key, MemoryEntry(entry, entry.born + self._ttls[tier.name], checked))

    def _is_popular(self, key: str) -> bool:
        with self._lock:
            count = self._accesses.get(key, 0) + 1
            self._accesses[key] = count
        return count >= self._settings.promote_after

    def _observe_delay(self, changes: Sequence[Change], positions: Positions) -> None:
        if not changes:
            return
        written_at = self._follower.catalog.progress().written_at
        if written_at > self._opened_at:
            metrics.CACHE_DELAY.observe(max(0.0, time.time() - written_at))


def _count_invalidation(reason: str) -> None:
    metrics.CACHE_INVALIDATIONS.inc()
    log.debug("a cached result is stale: %s", reason)


def _as_json(result: BaseModel) -> bytes | None:
    try:
        return result.model_dump_json().encode()
    except ValueError:
        return None
