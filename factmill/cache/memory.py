"""The first tier, in this process's memory."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass

from cachetools import LRUCache
from pydantic import BaseModel

from factmill.cache.entries import CacheEntry
from factmill.cache.footprints import EVERYTHING
from factmill.retrieval.index.catalog import IndexProgress

_PARSED_BYTES = 2**24
"""A parsed result is several times the size of its JSON, so only this much JSON is also kept parsed."""


@dataclass(eq=False, slots=True)
class MemoryEntry:
    """An entry with what only this process knows of it."""

    entry: CacheEntry
    expires: float
    checked: IndexProgress
    """How far the index had got when the entry was last found to be current."""


class MemoryTier:
    """Keeps the most recently used entries that are not larger than `max_size`."""

    def __init__(self, max_entries: int, max_size: int) -> None:
        self._max_entries = max_entries
        self._max_size = max_size
        self._entries = LRUCache[str, MemoryEntry](max(1, max_entries))
        self._parsed = LRUCache[str, tuple[CacheEntry, BaseModel]](
            max(_PARSED_BYTES, max_size), getsizeof=lambda parsed: len(parsed[0].document)
        )
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: str) -> MemoryEntry | None:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: str, cached: MemoryEntry, result: BaseModel) -> None:
        if not self._max_entries or len(cached.entry.document) > self._max_size:
            return
        with self._lock:
            if key not in self._entries and len(self._entries) == self._entries.maxsize:
                evicted, _ = self._entries.popitem()
                self._parsed.pop(evicted, None)
            self._entries[key] = cached
            self._parsed[key] = (cached.entry, result)

    def result(self, key: str, cached: MemoryEntry, kind: type[BaseModel]) -> BaseModel:
        """Return an entry's result, parsing it if it is no longer kept parsed."""
        with self._lock:
            entry, result = self._parsed.get(key, (None, None))
        if result is not None and entry is cached.entry:
            return result
        result = kind.model_validate_json(cached.entry.document)
        with self._lock:
            if self._entries.get(key) is cached:
                self._parsed[key] = (cached.entry, result)
        return result

    def drop(self, key: str, cached: MemoryEntry) -> bool:
        """Remove an entry. Returns False if it is already gone, or a newer one has its key."""
        with self._lock:
            if self._entries.get(key) is not cached:
                return False
            del self._entries[key]
            self._parsed.pop(key, None)
            return True

    def drop_expired(self, now: float) -> None:
        for key, cached in self.items():
            if cached.expires <= now:
                self.drop(key, cached)

    def erase(self, withdrawn: Mapping[str, int]) -> int:
        """Drop the entries that have one of the tags and are older than its `seq`, and count them."""
        seqs_by_scope: dict[str, dict[str, int]] = {}
        for tag, seq in withdrawn.items():
            scope, _, name = tag.partition("/")
            seqs_by_scope.setdefault(scope, {})[name] = seq
        names_by_scope = {scope: set(seqs) for scope, seqs in seqs_by_scope.items()}

        erased = 0
        for key, cached in self.items():
            footprint = cached.entry.footprint
            last_seq = withdrawn.get(EVERYTHING, 0)
            seqs = seqs_by_scope.get(footprint.scope)
            if seqs:
                used = footprint.names & names_by_scope[footprint.scope]
                scope_flush = seqs.get("", 0)
                last_seq = max(last_seq, scope_flush, *(seqs[name] for name in used))
            if cached.checked.indexed < last_seq and self.drop(key, cached):
                erased += 1
        return erased

    def items(self) -> list[tuple[str, MemoryEntry]]:
        with self._lock:
            # The base class reads without counting that as a use.
            return [(key, super(LRUCache, self._entries).__getitem__(key)) for key in self._entries]
