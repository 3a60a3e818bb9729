"""Everything that a node knows about one scope."""

import threading
from collections.abc import Sequence

from factmill.retrieval.index.catalog import Catalog, Change
from factmill.retrieval.index.field_values import FieldValues
from factmill.retrieval.index.keywords import Keywords, file_name
from factmill.retrieval.index.queries import CatalogQueries
from factmill.retrieval.index.vectors import VectorIndex


class ScopeIndex(CatalogQueries):
    def __init__(self, catalog: Catalog, scope: str, exact_below: int) -> None:
        super().__init__(catalog, scope)
        self._folder = catalog.path.parent
        self._exact_below = exact_below
        self._lock = threading.Lock()
        self.loaded: dict[str, VectorIndex | None] = {}
        self.keywords = Keywords(self._folder / "keywords" / file_name(scope))
        self.keywords.reload()
        self._vocabularies: dict[str, FieldValues] = {}
        self._earlier_vocabularies: dict[str, FieldValues] = {}

    def vocabulary(self, name: str) -> FieldValues:
        """Read again after any change, but most changes leave it as it was."""
        known = self._vocabularies
        if name not in known:
            values, earlier = self.values(name), self._earlier_vocabularies.get(name)
            known[name] = earlier if earlier and earlier.values == values else FieldValues(values)
            self._earlier_vocabularies[name] = known[name]
        return known[name]

    def dense(self, model: str) -> VectorIndex | None:
        """Read into memory on first use. None while the model has no vector here."""
        if model not in self.loaded:
            with self._lock:
                if model not in self.loaded:
                    self.loaded = self.loaded | {model: self._fill(None, model, None)}
        return self.loaded.get(model) or None

    def follow(self, changes: Sequence[Change] | None) -> None:
        """Take in changes that the catalog and the keyword index hold. None: it is not known what changed."""
        with self._lock:
            if changes is None or any(change.kind in ("fact", "provenance") for change in changes):
                self.keywords.reload()
                self._vocabularies = {}
            if changes is None:
                self.loaded = {}
            elif numbers := {change.fact for change in changes if change.fact}:
                self.loaded = {model: self._fill(dense, model, numbers) for model, dense in self.loaded.items()}

    def _fill(self, dense: VectorIndex | None, model: str, numbers: set[int] | None) -> VectorIndex | None:
        gone = set(numbers or ())
        for number, dimensions, data in self.vectors(model, numbers):
            if dense is None:
                graph_file = self._folder / "graphs" / file_name(self.scope, model, str(dimensions))
                dense = VectorIndex(dimensions, graph_file, self._exact_below)
            if dimensions == dense.dimensions:
                dense.put(number, data)
                gone.discard(number)
        if dense is not None:
            for number in gone:
                dense.remove(number)
        return dense
