"""Finding candidates: by keyword, by vector and by name, with filters applied before any list is cut."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice

from factmill.retrieval.embedding.encoders import Matrix, unit
from factmill.retrieval.filters import Filters
from factmill.retrieval.fusion import Nearest, fuse
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.index.vectors import VectorIndex
from factmill.settings.search import Search

_FEW = 3000
"""A filter that this many facts meet is handed to the indexes. A broader one is checked on what they return."""
_FEEDBACK_FACTS = 5
_FEEDBACK_TERMS = 10

Finder = Callable[[int, Collection[int] | None], dict[int, float]]


@dataclass
class CandidateFinder:
    """One search's lists. A fact that reaches neither floor, and is not named or linked, cannot change them."""

    index: ScopeIndex
    filters: Filters
    settings: Search
    terms: dict[str, float] = field(default_factory=dict)
    vectors: dict[str, Matrix] = field(default_factory=dict)
    keyword: dict[int, float] = field(default_factory=dict)
    nearest: dict[str, dict[int, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.wanted = self.settings.candidates
        self._among = self.index.few_passing(self.filters, _FEW) if self.filters else None

    @property
    def fields(self) -> dict[str, float]:
        return {"text": 1.0, "title": self.settings.title_weight, "parent": self.settings.parent_weight}

    @property
    def keyword_floor(self) -> float:
        """The BM25 score to beat. Zero while there is room for any fact that has one of `terms`."""
        return min(self.keyword.values()) if len(self.keyword) >= self.wanted else 0.0

    def cosine_floor(self, model: str) -> float:
        """The cosine with `vectors[model]` to beat."""
        found = self.nearest.get(model, {})
        return min(found.values()) if len(found) >= self.wanted else self.settings.min_cosine

    def by_keyword(self, terms: Mapping[str, float]) -> None:
        self.terms, fields = dict(terms), self.fields
        self.keyword = self._filtered(lambda limit, among: self.index.keywords.search(terms, fields, limit, among))

    def by_vector(self, model: str, dense: VectorIndex, vector: Matrix) -> None:
        def find(limit: int, among: Collection[int] | None) -> dict[int, float]:
            found = dense.search(vector, limit, among)
            return {fact: cosine for fact, cosine in found.items() if cosine >= self.settings.min_cosine}

        self.vectors[model] = vector
        self.nearest[model] = self._filtered(find)

    def fused(self) -> dict[int, float]:
        facts = {*self.keyword, *(fact for found in self.nearest.values() for fact in found)}
        paths = [
            Nearest(found, dense.cosines(self.vectors[model], facts - found.keys()) | found)
            for model, found in self.nearest.items()
            if (dense := self.index.dense(model))
        ]
        return fuse(self.keyword, paths, self.settings)

    def expand(self) -> None:
        """Search again, with part of the query taken from the best hits: their telling terms, and their vectors."""
        share = self.settings.expansion
        if not (best := dict(islice(self.fused().items(), _FEEDBACK_FACTS))):
            return
        self.by_keyword(self._expanded_terms(best, share))
        for model, vector in list(self.vectors.items()):
            if dense := self.index.dense(model):
                held = [(dense.vectors(fact), weight) for fact, weight in best.items()]
                if near := [rows[(rows @ vector).argmax()] * weight for rows, weight in held if rows is not None]:
                    self.by_vector(model, dense, unit((1 - share) * vector + share * unit(sum(near[1:], near[0]))))

    def _expanded_terms(self, best: Mapping[int, float], share: float) -> dict[str, float]:
        shares: dict[str, float] = {}
        for fact, passages in self.index.terms(best).items():
            terms = " ".join(passages[:4]).split()
            for term, count in Counter(terms).items():
                shares[term] = shares.get(term, 0.0) + best[fact] * count / len(terms)
        idf = self.index.keywords.idf(sorted(shares, key=lambda term: -shares[term])[: 4 * _FEEDBACK_TERMS])
        telling = sorted(idf, key=lambda term: -shares[term] * idf[term])[:_FEEDBACK_TERMS]
        scale = share * sum(self.terms.values()) / (sum(shares[term] for term in telling) or 1)
        expanded = {term: (1 - share) * weight for term, weight in self.terms.items()}
        return expanded | {term: expanded.get(term, 0.0) + scale * shares[term] for term in telling if scale}

    def _filtered(self, find: Finder) -> dict[int, float]:
        if not self.filters or self._among is not None:
            return find(self.wanted, self._among) if self._among != [] else {}
        limit, checked = self.wanted * 2, set[int]()
        passed: set[int] = set()
        while limit <= 2 * _FEW:
            found = find(limit, None)
            passed.update(self.index.all_passing(self.filters, found.keys() - checked))
            checked.update(found)
            kept = [(fact, score) for fact, score in found.items() if fact in passed]
            if len(kept) >= self.wanted or len(found) < limit:
                return dict(kept[: self.wanted])
            limit *= 4
        # Few of the best pass, so it is quicker to learn which facts do.
        self._among = self.index.all_passing(self.filters)
        return self._filtered(find)
