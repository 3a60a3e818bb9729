"""The three tiers as one cache."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar, cast

from cachetools import LRUCache
from pydantic import BaseModel

from factmill.cache.counters import Counters
from factmill.cache.disk import DiskTier
from factmill.cache.entries import CacheEntry
from factmill.cache.freshness import Freshness
from factmill.cache.memory import MemoryEntry, MemoryTier
from factmill.cache.recording import FootprintRecorder
from factmill.cache.sweeper import Lasting, Sweeper
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import Change, IndexProgress
from factmill.settings.cache import CacheSettings
from factmill.streams.engine import Positions

ResultT = TypeVar("ResultT", bound=BaseModel)

_COUNTED_KEYS = 50_000


class Computed(NamedTuple, Generic[ResultT]):
    result: ResultT
    confidence: float
    may_keep: bool


class Served(NamedTuple, Generic[ResultT]):
    result: ResultT
    """Shared with the cache: copy it before it goes to a caller."""
    tier: str
    positions: Positions


@dataclass
class _Flight:
    landed: threading.Event = field(default_factory=threading.Event)
    held: MemoryEntry | None = None


class Tiers:
    """`longest_life` is for how long the topics remember a deletion. An older entry could not be checked."""

    def __init__(
        self,
        node: IndexFollower,
        freshness: Freshness,
        settings: CacheSettings,
        history: str,
        longest_life: float,
        counters: Counters,
    ) -> None:
        self._node, self._settings, self._counters = node, settings.cache, counters
        cache = settings.cache
        lives = {"l1": cache.l1_seconds, "l2": cache.l2_seconds, "l3": cache.l3_seconds}
        self._lives = {tier: min(life, longest_life) for tier, life in lives.items()}
        self._freshness = freshness
        self.memory = MemoryTier(cache.l1_entries, cache.l1_largest)
        self.disk = DiskTier(node.folder, cache.l3_size, counters)
        self.shared = None
        if settings.redis:
            from factmill.cache.redis import RedisTier

            self.shared = RedisTier(settings.redis.get_secret_value(), history, cache.redis_timeout, counters)
        self._lasting: list[Lasting] = [self.shared] if self.shared else []
        self._lasting += [self.disk] if cache.l3_size else []
        self._lock = threading.Lock()
        self._flights: dict[str, _Flight] = {}
        self._accesses = LRUCache[str, int](_COUNTED_KEYS)
        self._opened_at = time.time()
        self.keeper = Sweeper(node, self._freshness, counters, self.memory, self.shared, self.disk)
        self._unlisten = node.listen(self._note_delay)

    def close(self) -> None:
        self._unlisten()
        self.keeper.close()
        self.disk.close()
        if self.shared:
            self.shared.close()

    def get(
        self, key: str, scope: str, kind: type[ResultT], compute: Callable[[FootprintRecorder], Computed[ResultT]]
    ) -> Served[ResultT]:
        """A result that reflects all that the node had applied when it was asked for."""
        now = self._node.progress
        served = self._from_memory(key, held := self.memory.get(key), kind, now)
        stale = held.entry.born if held and held.expires > time.time() else None
        for _ in range(0 if served else 2):
            with self._lock:
                flight = self._flights.setdefault(key, mine := _Flight())
            if flight is mine:
                try:
                    return self._lead(key, scope, kind, compute, mine, stale)
                finally:
                    with self._lock:
                        del self._flights[key]
                    mine.landed.set()
            # The flight may have set out before an update that this caller has already seen applied.
            flight.landed.wait()
            if (served := self._from_memory(key, flight.held, kind, now)) or not flight.held:
                break
        return served or self._compute(key, scope, compute, _Flight())

    def _lead(
        self,
        key: str,
        scope: str,
        kind: type[ResultT],
        compute: Callable[[FootprintRecorder], Computed[ResultT]],
        flight: _Flight,
        stale: float | None,
    ) -> Served[ResultT]:
        """`stale` is the birth of an entry that has failed its check, so that its copies need none."""
        now, flight.held = self._node.progress, self.memory.get(key)
        if served := self._from_memory(key, flight.held, kind, now):
            return served
        flight.held = None
        for at, tier in enumerate(self._lasting):
            if (entry := tier.get(key)) and entry.born != stale and time.time() < entry.born + self._lives[tier.name]:
                if reason := self._freshness.since_positions(entry.footprint, entry.positions, now):
                    self._counters.add("invalidation", reason, reason != "ahead")
                    continue
                try:
                    result = kind.model_validate_json(entry.document)
                except ValueError:
                    continue
                entry.positions = now.searchable
                flight.held = MemoryEntry(entry, entry.born + self._lives[tier.name], now)
                if self._is_popular(key):
                    self._store(key, entry, result, now, self._lasting[:at], flight.held.expires)
                self._counters.add("hit", tier.name)
                return Served(result, tier.name, now.searchable)
        return self._compute(key, scope, compute, flight)

    def _from_memory(
        self, key: str, held: MemoryEntry | None, kind: type[ResultT], now: IndexProgress
    ) -> Served[ResultT] | None:
        if not held:
            return None
        if held.expires <= time.time():
            self.memory.drop(key, held)
            return None
        if (checked := held.checked) is not now:
            is_rebuilt = checked.generation != now.generation
            if reason := "too_old" if is_rebuilt else self._freshness.since(held.entry.footprint, checked.indexed, now):
                self._counters.add("invalidation", reason, self.memory.drop(key, held))
                return None
            if now.indexed >= checked.indexed:
                held.checked = now
        self._counters.add("hit", "l1")
        return Served(cast(ResultT, self.memory.result(key, held, kind)), "l1", now.searchable)

    def _compute(
        self, key: str, scope: str, compute: Callable[[FootprintRecorder], Computed[ResultT]], flight: _Flight
    ) -> Served[ResultT]:
        trace, born, began = FootprintRecorder(self._node, scope), time.time(), time.perf_counter()
        with trace.recording():
            result, confidence, may_keep = compute(trace)
        is_costly = (time.perf_counter() - began) * 1000 >= self._settings.l3_cost_ms
        then = trace.progress
        if may_keep and not trace.follows_clock and (document := _as_json(result)):
            is_worth_disk = is_costly and confidence >= self._settings.l3_confidence
            entry = CacheEntry(then.searchable, born, is_worth_disk, trace.finish(), document)
            flight.held = MemoryEntry(entry, born + self._lives["l1"], then)
            self._store(key, entry, result, then, self._lasting, float("inf"))
        return Served(result, "miss", then.searchable)

    def _store(
        self,
        key: str,
        entry: CacheEntry,
        result: BaseModel,
        checked: IndexProgress,
        lasting: Sequence[Lasting],
        expires: float,
    ) -> None:
        held = MemoryEntry(entry, min(expires, time.time() + self._lives["l1"]), checked)
        self.memory.put(key, held, result)
        # The sweep for an update that came meanwhile may already have passed.
        if (now := self._node.progress).indexed > checked.indexed and self.keeper.is_withdrawn(held, now):
            self._counters.add("invalidation", "erased", self.memory.drop(key, held))
        for tier in lasting:
            if tier is not self.disk or entry.is_worth_disk:
                self.keeper.write(tier, key, MemoryEntry(entry, entry.born + self._lives[tier.name], checked))

    def _is_popular(self, key: str) -> bool:
        with self._lock:
            self._accesses[key] = count = self._accesses.get(key, 0) + 1
        return count >= self._settings.promote_after

    def _note_delay(self, changes: Sequence[Change], positions: Positions) -> None:
        if changes and (written := self._node.catalog.progress().written_at) > self._opened_at:
            self._counters.observe("invalidation_delay", "", max(0.0, time.time() - written))


def _as_json(result: BaseModel) -> bytes | None:
    try:
        return result.model_dump_json().encode()
    except ValueError:
        return None
