"""Finds candidates by keyword and by vector, with filters applied before any list is cut."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, compress, islice

from factmill.retrieval.embedding.encoders import Matrix, unit
from factmill.retrieval.filters import Filters
from factmill.retrieval.fusion import Nearest, fuse
from factmill.retrieval.index.broad_filters import FactMask
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.index.vectors import VectorIndex
from factmill.settings.search import Search

_FEW = 3000
"""A filter that at most this many facts meet is handed to the indexes. A broader one is checked on what they return."""
EMBEDDED_CANDIDATES = 18
"""So many of the best facts by keyword are embedded for a search, if they have no vectors."""
_FEEDBACK_FACTS = 5
_FEEDBACK_PASSAGES = 4
_FEEDBACK_TERMS = 10
_FEEDBACK_TERMS_CONSIDERED = 4 * _FEEDBACK_TERMS

_IndexSearch = Callable[[int, Collection[int] | None], dict[int, float]]
"""Takes a limit and perhaps the facts to choose among, and returns the best facts with their scores."""


@dataclass
class CandidateFinder:
    """Finds and holds one search's lists of facts: one by keyword, and one for each model.

    A fact that reaches neither floor, and is not named or linked, cannot change them.
    """

    index: ScopeIndex
    filters: Filters
    settings: Search
    terms: dict[str, float] = field(default_factory=dict)
    """The terms that were searched for, with their weights."""
    vectors: dict[str, Matrix] = field(default_factory=dict)
    """The query's vector, by model."""
    keyword: dict[int, float] = field(default_factory=dict)
    """The best facts by keyword, with their BM25 scores."""
    nearest: dict[str, dict[int, float]] = field(default_factory=dict)
    """The nearest facts with their cosines, by model."""
    embedded: dict[str, dict[int, Matrix]] = field(default_factory=dict)
    """The vectors that were computed for this search, by model and fact."""

    def __post_init__(self) -> None:
        self.wanted = self.settings.candidates
        self._passing: list[int] | None = None
        """Every fact that meets the filters, if that is known."""
        self._mask: FactMask | None = None
        """The same, for a broad filter that is used often."""
        if not self.filters:
            return
        if not self.index.broad_filters.has(self.filters):
            self._passing = self.index.few_passing(self.filters, _FEW)
        if self._passing is None:
            self._mask = self.index.broad_filters.mask(self.filters)

    @property
    def fields(self) -> dict[str, float]:
        """The weight of each field of the keyword index."""
        return {"text": 1.0, "title": self.settings.title_weight, "parent": self.settings.parent_weight}

    @property
    def keyword_floor(self) -> float:
        """The BM25 score to beat. It is zero while there is room for any fact that has one of `terms`."""
        return min(self.keyword.values()) if len(self.keyword) >= self.wanted else 0.0

    @property
    def best_by_keyword(self) -> list[int]:
        """The facts that a search embeds if they have no vectors."""
        return list(islice(self.keyword, EMBEDDED_CANDIDATES))

    def cosine_floor(self, model: str) -> float:
        """Return the cosine with `vectors[model]` that a fact must beat."""
        found = self.nearest.get(model, {})
        return min(found.values()) if len(found) >= self.wanted else self.settings.min_cosine

    def by_keyword(self, terms: Mapping[str, float]) -> None:
        """Fill the keyword list."""
        self.terms = dict(terms)
        fields = self.fields
        self.keyword = self._filtered(lambda limit, among: self.index.keywords.search(terms, fields, limit, among))

    def by_vector(self, model: str, vector_index: VectorIndex | None, vector: Matrix) -> None:
        """Fill a model's list."""

        def near_enough(found: Mapping[int, float]) -> dict[int, float]:
            return {fact: cosine for fact, cosine in found.items() if cosine >= self.settings.min_cosine}

        self.vectors[model] = vector
        if not vector_index:
            nearest = {}
        elif self._mask is not None:
            nearest = near_enough(vector_index.scan(vector, self.wanted, self._mask))
        else:
            nearest = self._filtered(lambda limit, among: near_enough(vector_index.search(vector, limit, among)))
        if self.embedded.get(model):
            nearest |= near_enough(self._embedded_cosines(model))
            nearest = dict(sorted(nearest.items(), key=lambda hit: -hit[1])[: self.wanted])
        self.nearest[model] = nearest

    def passage_cosines(self, fact: int) -> list[float]:
        """Return the query's cosine with each of a fact's vectors. Models' cosines differ, so it is the first's."""
        if not self.vectors:
            return []
        model, vector = next(iter(self.vectors.items()))
        if fact in self.embedded.get(model, ()):
            return [float(self.embedded[model][fact] @ vector)]
        vector_index = self.index.vector_index(model)
        return vector_index.passage_cosines(vector, fact) if vector_index else []

    def _embedded_cosines(self, model: str) -> dict[int, float]:
        return {fact: float(own @ self.vectors[model]) for fact, own in self.embedded.get(model, {}).items()}

    def fused(self) -> dict[int, float]:
        """Return the similarity of each fact in any of the lists, best first."""
        facts = {*self.keyword, *chain.from_iterable(self.nearest.values())}
        by_model = []
        for model, found in self.nearest.items():
            vector_index = self.index.vector_index(model)
            others = vector_index.cosines(self.vectors[model], facts - found.keys()) if vector_index else {}
            cosines = others | self._embedded_cosines(model) | found
            if cosines or vector_index:
                by_model.append(Nearest(found, cosines))
        return fuse(self.keyword, by_model, self.settings)

    def expand(self) -> None:
        """Search again, with part of the query taken from the best hits: their telling terms, and their vectors."""
        share = self.settings.expansion
        best = dict(islice(self.fused().items(), _FEEDBACK_FACTS))
        if not best:
            return
        self.by_keyword(self._expanded_terms(best, share))
        for model, vector in list(self.vectors.items()):
            vector_index = self.index.vector_index(model)
            if not vector_index:
                continue
            centroid = _centroid(vector_index, vector, best)
            if centroid is not None:
                self.by_vector(model, vector_index, unit((1 - share) * vector + share * centroid))

    def _expanded_terms(self, best: Mapping[int, float], share: float) -> dict[str, float]:
        """Return the query's terms, with `share` of their weight moved to the most telling terms of the best hits."""
        frequencies = self._term_frequencies(best)
        commonest = sorted(frequencies, key=lambda term: -frequencies[term])[:_FEEDBACK_TERMS_CONSIDERED]
        idf = self.index.keywords.idf(commonest)
        telling = sorted(idf, key=lambda term: -frequencies[term] * idf[term])[:_FEEDBACK_TERMS]
        scale = share * sum(self.terms.values()) / (sum(frequencies[term] for term in telling) or 1)
        expanded = {term: (1 - share) * weight for term, weight in self.terms.items()}
        if scale:
            for term in telling:
                expanded[term] = expanded.get(term, 0.0) + scale * frequencies[term]
        return expanded

    def _term_frequencies(self, best: Mapping[int, float]) -> dict[str, float]:
        """Sum each term's share of each hit's first passages, weighted by the hit's similarity."""
        frequencies: dict[str, float] = {}
        for fact, passages in self.index.terms(best).items():
            terms = " ".join(passages[:_FEEDBACK_PASSAGES]).split()
            for term, count in Counter(terms).items():
                frequencies[term] = frequencies.get(term, 0.0) + best[fact] * count / len(terms)
        return frequencies

    def _filtered(self, search: _IndexSearch) -> dict[int, float]:
        """Return an index's best facts among those that meet the filters."""
        if self.filters and self._passing is None:
            found = self._search_then_filter(search)
            if found is not None:
                return found
            # Few of the best pass, so it is quicker to learn which facts do.
            self._passing = self.index.all_passing(self.filters)
        if self._passing == []:
            return {}
        return search(self.wanted, self._passing)

    def _search_then_filter(self, search: _IndexSearch) -> dict[int, float] | None:
        """Ask for ever more facts until enough of them meet the filters. Returns None if that would take too many."""
        checked: set[int] = set()
        passed: set[int] = set()
        limit = self.wanted * 2
        while limit <= 2 * _FEW:
            found = search(limit, None)
            passed.update(self._passing_among(list(found.keys() - checked)))
            checked.update(found)
            kept = [(fact, score) for fact, score in found.items() if fact in passed]
            if len(kept) >= self.wanted or len(found) < limit:
                return dict(kept[: self.wanted])
            limit *= 4
        return None

    def _passing_among(self, facts: list[int]) -> Iterable[int]:
        if self._mask is None:
            return self.index.all_passing(self.filters, facts)
        return compress(facts, self._mask.take(facts, mode="clip").tolist())


def _centroid(vector_index: VectorIndex, vector: Matrix, best: Mapping[int, float]) -> Matrix | None:
    """Return the direction of the hits' nearest passages, weighted by similarity, or None if no hit has a vector."""
    weighted = []
    for fact, similarity in best.items():
        passages = vector_index.vectors(fact)
        if passages is not None:
            nearest_passage = passages[(passages @ vector).argmax()]
            weighted.append(nearest_passage * similarity)
    if not weighted:
        return None
    return unit(sum(weighted[1:], start=weighted[0]))
