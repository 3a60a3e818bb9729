"""Everything that a node knows about one scope."""

import math
import threading
from collections.abc import Sequence

from factmill.retrieval.index.broad_filters import BroadFilters
from factmill.retrieval.index.catalog import Catalog, Change, file_name, graph_path
from factmill.retrieval.index.field_values import FieldValues
from factmill.retrieval.index.keywords import Keywords, noting_failure
from factmill.retrieval.index.queries import CatalogQueries
from factmill.retrieval.index.readings import METRIC_NAMES, METRIC_PREFIX, ReadingQueries
from factmill.retrieval.index.respelling import respelt
from factmill.retrieval.index.sets import SetQueries
from factmill.retrieval.index.threads import ThreadQueries
from factmill.retrieval.index.vectors import VectorIndex
from factmill.text.terms import numbers_after, terms_of

_MINORS = 10
_UNSEEN_FACTS = 20
"""In a small scope, that a word is missing says little. Weights are evened out as if it had this many more facts."""


class ScopeIndex(CatalogQueries):
    """One scope's catalog queries, keyword index and vectors."""

    def __init__(self, catalog: Catalog, scope: str, exact_below: int) -> None:
        super().__init__(catalog, scope)
        self.folder = catalog.path.parent
        self._exact_below = exact_below
        self._lock = threading.Lock()
        self.loaded_vectors: dict[str, VectorIndex | None] = {}
        """The vectors of each model that has been asked for. It is replaced as a whole, so reading needs no lock."""
        keyword_folder = self.folder / "keywords" / file_name(scope)
        self.keywords = Keywords(keyword_folder)
        with noting_failure(keyword_folder):
            self.keywords.reload()
        self.threads = ThreadQueries(catalog, scope)
        self.sets = SetQueries(catalog, scope, self.keywords)
        self.readings = ReadingQueries(catalog, scope)
        self.broad_filters = BroadFilters(CatalogQueries(catalog, scope))
        self._field_values: dict[str, FieldValues] = {}
        self._last_field_values: dict[str, FieldValues] = {}

    def field_values(self, name: str) -> FieldValues:
        """Return the values that a field has in the scope."""
        current = self._field_values
        if name not in current:
            # The values are read again after any change. Most changes leave them as they were, and so their index too.
            values = self.readings.names() if name == METRIC_NAMES else self.values(name)
            field_values = self._last_field_values.get(name)
            if field_values is None or field_values.values != values:
                field_values = FieldValues(values)
            current[name] = field_values
            self._last_field_values[name] = field_values
        return current[name]

    def rarity(self, words: Sequence[str]) -> list[float]:
        """Weigh each word by how few facts have it."""
        # The counts are recovered from BM25's weights, which are log((facts + 1) / (facts with the term + 0.5)).
        idf = self.keywords.idf
        facts = math.exp(idf([""])[""]) / 2
        having = (facts / math.exp(max(idf(terms_of(word)[:1]).values(), default=0)) for word in words)
        return [math.log(1 + (facts + _UNSEEN_FACTS) / (count + 0.5)) for count in having]

    def respelt(self, word: str) -> str | None:
        """Return what a misspelt word of lower-case letters was meant as, or None if it is right or nothing is near."""
        return respelt(word, self.keywords, self)

    def has_numbered(self, name: str, number: str) -> bool:
        """Return whether a text has the term of a name just before a number, such as iOS 16, or before its minor."""
        if self.keywords.blocks_with(name + number):
            return True
        for version in (number, *(f"{number}.{minor}" for minor in range(_MINORS))):
            passages = self.terms(self.keywords.having([name, version])).values()
            if any(version in numbers_after(name, terms.split()) for own in passages for terms in own):
                return True
        return False

    def vector_index(self, model: str) -> VectorIndex | None:
        """Return a model's vectors, which are read into memory on first use. Returns None while it has none here."""
        if model not in self.loaded_vectors:
            with self._lock:
                if model not in self.loaded_vectors:
                    self.loaded_vectors = self.loaded_vectors | {model: self._read_vectors(None, model, None)}
        # An index whose vectors have all been removed is false.
        return self.loaded_vectors.get(model) or None

    def follow(self, changes: Sequence[Change] | None) -> None:
        """Take in changes that the catalog and the keyword index hold. None means that anything may have changed."""
        with self._lock:
            has_erasure = any(change.kind == "erasure" for change in changes or ())
            self.broad_filters.follow(None if has_erasure else changes)
            if has_erasure:
                self._last_field_values = {}
                for vector_index in self.loaded_vectors.values():
                    if vector_index is not None:
                        vector_index.discard_saved_graph()
            if changes is None or has_erasure or any(change.kind in ("fact", "provenance") for change in changes):
                self.keywords.reload()
                self._field_values = {}
            elif any((change.other or "").startswith(METRIC_PREFIX) for change in changes):
                self._field_values = {}
            if changes is None or has_erasure:
                self.loaded_vectors = {}
                return
            numbers = {change.fact for change in changes if change.fact}
            if numbers:
                self.loaded_vectors = {
                    model: self._read_vectors(index, model, numbers) for model, index in self.loaded_vectors.items()
                }

    def _read_vectors(self, index: VectorIndex | None, model: str, numbers: set[int] | None) -> VectorIndex | None:
        """Bring these facts, or else all, up to date in a model's index. The first vector creates that index."""
        gone = set(numbers or ())
        for number, dimensions, data in self.vectors(model, numbers):
            if index is None:
                graph_file = graph_path(self.folder, self.scope, model, dimensions)
                index = VectorIndex(dimensions, graph_file, self._exact_below)
            if dimensions == index.dimensions:
                index.put(number, data)
                gone.discard(number)
        if index is not None:
            for number in gone:
                index.remove(number)
        return index
