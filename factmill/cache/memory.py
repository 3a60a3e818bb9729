"""The first tier."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import LRUCache
from pydantic import BaseModel

from factmill.cache.entries import CacheEntry
from factmill.retrieval.index.catalog import IndexProgress

_PARSED = 2**24
"""Bytes of JSON. A parsed result is several times that size, so only the most recently used are kept that way too."""


@dataclass(eq=False, slots=True)
class MemoryEntry:
    entry: CacheEntry
    expires: float
    checked: IndexProgress
    """How far this node had got when the entry was last found to be current."""


class MemoryTier:
    def __init__(self, entries: int, largest: int) -> None:
        self._largest = largest if entries else -1
        self._held = LRUCache[str, MemoryEntry](max(1, entries))
        self._parsed = LRUCache[str, tuple[CacheEntry, BaseModel]](
            max(_PARSED, largest), lambda one: len(one[0].document)
        )
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._held)

    def get(self, key: str) -> MemoryEntry | None:
        with self._lock:
            return self._held.get(key)

    def put(self, key: str, held: MemoryEntry, result: BaseModel) -> None:
        if len(held.entry.document) <= self._largest:
            with self._lock:
                if key not in self._held and len(self._held) == self._held.maxsize:
                    self._parsed.pop(self._held.popitem()[0], None)
                self._held[key], self._parsed[key] = held, (held.entry, result)

    def result(self, key: str, held: MemoryEntry, kind: type[BaseModel]) -> BaseModel:
        with self._lock:
            parsed = self._parsed.get(key)
        if parsed and parsed[0] is held.entry:
            return parsed[1]
        result = kind.model_validate_json(held.entry.document)
        with self._lock:
            if self._held.get(key) is held:
                self._parsed[key] = held.entry, result
        return result

    def drop(self, key: str, held: MemoryEntry) -> bool:
        with self._lock:
            if is_there := self._held.get(key) is held:
                del self._held[key]
                self._parsed.pop(key, None)
        return is_there

    def erase(self, withdrawn: Mapping[str, int]) -> int:
        """Drop the entries that have one of the tags and are older than its `seq`."""
        by_scope: dict[str, dict[str, int]] = {}
        for tag, seq in withdrawn.items():
            scope, _, name = tag.partition("/")
            by_scope.setdefault(scope, {})[name] = seq
        names = {scope: set(seqs) for scope, seqs in by_scope.items()}
        everything, count = by_scope.get("", {}).get("", 0), 0
        for key, held in self.items():
            footprint, last = held.entry.footprint, everything
            if seqs := by_scope.get(footprint.scope):
                last = max(last, seqs.get("", 0), *(seqs[name] for name in footprint.names & names[footprint.scope]))
            if held.checked.indexed < last:
                count += self.drop(key, held)
        return count

    def items(self) -> list[tuple[str, MemoryEntry]]:
        with self._lock:
            # The base class reads without counting that as a use.
            return [(key, super(LRUCache, self._held).__getitem__(key)) for key in self._held]
