"""The thread that writes to the lasting tiers, and erases withdrawn text from all three.

Nothing here decides what is served. One thread does both jobs, and sweeps before it writes, so an entry that was
overtaken while it waited is never stored behind the sweep that would have erased it.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from factmill.cache.counters import Counters
from factmill.cache.disk import DiskTier
from factmill.cache.footprints import tag
from factmill.cache.freshness import Freshness
from factmill.cache.memory import MemoryEntry, MemoryTier
from factmill.errors import FactmillError
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import IndexProgress, total_of

if TYPE_CHECKING:
    from factmill.cache.redis import RedisTier

log = logging.getLogger(__name__)

Lasting: TypeAlias = "RedisTier | DiskTier"

_ROUND_SECONDS = 0.25
_EXPIRY_SECONDS = 60
_MOST_WAITING = 2000
_WRITES_PER_ROUND = 200


class Sweeper:
    def __init__(
        self,
        node: IndexFollower,
        freshness: Freshness,
        counters: Counters,
        memory: MemoryTier,
        shared: "RedisTier | None",
        disk: DiskTier,
    ) -> None:
        self._node, self._freshness, self._counters = node, freshness, counters
        self._memory, self._shared, self._disk = memory, shared, disk
        self._waiting = deque[tuple[Lasting, str, MemoryEntry]](maxlen=_MOST_WAITING)
        now = node.progress.indexed
        self._lasting: Sequence[Lasting] = [disk, shared] if shared else [disk]
        self._swept = {"l1": now}
        for tier in self._lasting:
            self._swept[tier.name] = now if (seq := disk.swept(tier.name)) is None else seq
        self._expired_at = time.monotonic()
        self._working = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="factmill-cache", daemon=True)
        self._thread.start()

    def write(self, tier: Lasting, key: str, held: MemoryEntry) -> None:
        self._waiting.append((tier, key, held))

    def settle(self) -> None:
        """Return once all that the node has applied is swept, and all that waited is written."""
        with self._working:
            self._round()
            while self._waiting:
                self._round()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while True:
            is_closing = self._closing.wait(_ROUND_SECONDS)
            try:
                if self._shared and not is_closing:
                    self._shared.revive()
                self.settle()
            except FactmillError as error:
                log.debug("the cache was not swept: %s", error)
            if is_closing:
                return

    def _round(self) -> None:
        now = self._node.progress
        self._sweep(now)
        for _ in range(min(len(self._waiting), _WRITES_PER_ROUND)):
            tier, key, held = self._waiting.popleft()
            life = held.expires - time.time()
            if life > 0 and not self.is_withdrawn(held, now):
                # Another process may have swept the file further than this entry reaches.
                if tier is self._disk or self._disk.swept(tier.name) is None:
                    self._disk.set_swept(tier.name, min(now.indexed, self._swept[tier.name]))
                tier.put(key, held.entry, life)
        if time.monotonic() - self._expired_at > _EXPIRY_SECONDS:
            self._expired_at, clock = time.monotonic(), time.time()
            for key, held in self._memory.items():
                if held.expires <= clock:
                    self._memory.drop(key, held)

    def is_withdrawn(self, held: MemoryEntry, now: IndexProgress) -> bool:
        if held.checked.indexed >= now.indexed:
            return False
        return not self._withdrawn(held.checked.indexed, now).keys().isdisjoint(held.entry.footprint.tags())

    def _withdrawn(self, after: int, now: IndexProgress) -> dict[str, int]:
        withdrawn = self._freshness.withdrawn(after, now.indexed)
        return {tag("", ""): now.indexed} if withdrawn is None else withdrawn

    def _sweep(self, now: IndexProgress) -> None:
        if self._swept["l1"] != now.indexed:
            if len(self._memory) and (withdrawn := self._withdrawn(self._swept["l1"], now)):
                self._counters.add("invalidation", "erased", self._memory.erase(withdrawn))
            self._swept["l1"] = now.indexed
        for tier in self._lasting:
            if self._swept[tier.name] != now.indexed and (tier is self._disk or (self._shared and self._shared.is_up)):
                own, stored = self._swept[tier.name], self._disk.swept(tier.name)
                withdrawn = self._withdrawn(own if stored is None else min(own, stored), now)
                if (count := tier.erase(withdrawn, total_of(now.searchable)) if withdrawn else 0) is not None:
                    self._counters.add("invalidation", "erased", count)
                    self._swept[tier.name] = now.indexed
                    self._disk.set_swept(tier.name, now.indexed)
