"""The scopes that a node has open. Each costs a thread and some mappings, so only so many are kept."""

import threading
from weakref import WeakValueDictionary

from factmill.retrieval.index.catalog import Catalog
from factmill.retrieval.index.scope import ScopeIndex

_MAX_KEPT = 64


class OpenScopes:
    """Opens each scope once, for as long as it is kept here or a caller holds it. Any thread may use this."""

    def __init__(self, catalog: Catalog, exact_below: int) -> None:
        self._catalog = catalog
        self._exact_below = exact_below
        self._lock = threading.Lock()
        self._kept: dict[str, ScopeIndex] = {}
        """The one that was used longest ago comes first."""
        self._alive = WeakValueDictionary[str, ScopeIndex]()

    def get(self, name: str) -> ScopeIndex:
        with self._lock:
            index = self._kept.pop(name, None) or self._alive.get(name)
            if index is None:
                index = ScopeIndex(self._catalog, name, self._exact_below)
                self._alive[name] = index
            # Asking for scopes that do not exist must not push out those that do.
            if not index.keywords.is_empty:
                self._kept[name] = index
            if len(self._kept) > _MAX_KEPT:
                del self._kept[self._next_to_close()]
            return index

    def all(self) -> dict[str, ScopeIndex]:
        """Return every open scope by its name, including those that only a caller holds."""
        with self._lock:
            return dict(self._alive)

    def close(self) -> None:
        with self._lock:
            self._kept.clear()

    def _next_to_close(self) -> str:
        """A scope that is large enough for a graph takes long to load again, so the small ones go first."""
        *earlier, _newest = self._kept
        for name in earlier:
            vector_indexes = self._kept[name].loaded_vectors.values()
            if sum(len(vectors) for vectors in vector_indexes if vectors) < self._exact_below:
                return name
        return earlier[0]
