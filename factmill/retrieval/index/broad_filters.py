"""Remembers which facts meet the filters that many do, since the catalog takes longer to say so than a search may."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from factmill.retrieval.filters import Filters
from factmill.retrieval.index.catalog import Change
from factmill.retrieval.index.queries import CatalogQueries

FactMask = NDArray[np.bool_]
"""It is true at the numbers of some facts, and false at its last place. Read it with `take(numbers, mode="clip")`."""

_MAX_FILTERS = 32
_MAX_CHANGED = 5000


@dataclass
class _Remembered:
    mask: FactMask | None = None
    """It is None until the filters have been used twice."""
    changed: set[str] = field(default_factory=set)
    """The mask may be out of date for the facts with these ids."""


class BroadFilters:
    """The masks of one scope's recent filters. Any thread may use this."""

    def __init__(self, catalog: CatalogQueries) -> None:
        self._catalog = catalog
        self._lock = threading.Lock()
        self._remembered = LRUCache[str, _Remembered](_MAX_FILTERS)

    def has(self, filters: Filters) -> bool:
        return repr(filters) in self._remembered

    def mask(self, filters: Filters) -> FactMask | None:
        """Return the facts that meet the filters, or None the first time: many filters are never used again."""
        with self._lock:
            remembered = self._remembered.get(repr(filters))
            if remembered is None:
                self._remembered[repr(filters)] = _Remembered()
                return None
            if remembered.mask is None:
                remembered.mask = _updated(np.zeros(1, np.bool_), [], self._catalog.all_passing(filters))
            elif remembered.changed:
                numbers = list(self._catalog.numbers_by_id(remembered.changed).values())
                remembered.mask = _updated(remembered.mask, numbers, self._catalog.all_passing(filters, numbers))
            remembered.changed.clear()
            return remembered.mask

    def follow(self, changes: Sequence[Change] | None) -> None:
        """Take in changes that the catalog holds. None means that anything may have changed.

        A withdrawn fact may stay in a mask, since its number is not used again.
        """
        fact_ids = {change.key for change in changes or () if change.kind == "fact"}
        fact_ids |= {change.other or "" for change in changes or () if change.kind == "provenance"}
        with self._lock:
            if changes is None:
                self._remembered.clear()
            for key, remembered in list(self._remembered.items()):
                remembered.changed |= fact_ids
                if len(remembered.changed) > _MAX_CHANGED:
                    del self._remembered[key]


def _updated(mask: FactMask, changed: list[int], passing: list[int]) -> FactMask:
    """Return a new mask, since a search may be reading the old one."""
    updated = np.zeros(max(len(mask), max(changed + passing, default=0) + 2), np.bool_)
    updated[: len(mask)] = mask
    updated[changed] = False
    updated[passing] = True
    return updated
