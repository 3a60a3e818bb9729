"""Taking a footprint while a result is computed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from factmill.cache.footprints import Footprint, Probe, Scale, digest_of
from factmill.retrieval.filters import Filters
from factmill.retrieval.linked import FOLLOWED_LINKS
from factmill.retrieval.node import Node
from factmill.retrieval.ranking import formula
from factmill.retrieval.request import Candidate
from factmill.retrieval.retrieve import Retrieval
from factmill.retrieval.searcher import Found

_HITS_FOLLOWED = 3
_MOST_LINKS = 2000
_LEAST_DEPTH = 10
"""A short result is guarded as if it were this long, which leaves room for scores to drift."""
_TIE_BREAKERS = ("freshness", "authority")
_NEAR_TIES = 0.1

active: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Trace:
    """Make it before anything is read. Several threads may add to it."""

    def __init__(self, node: Node, scope: str) -> None:
        self.progress = node.progress
        self.footprint = Footprint(scope)
        self.searches = 0
        self.follows_clock = False
        """It read a period that moves from moment to moment, such as the last 24 hours."""
        self._node = node

    @contextmanager
    def recording(self) -> Iterator[None]:
        """The searches that this thread makes meanwhile are added."""
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)

    def finish(self) -> Footprint:
        footprint = self.footprint
        # A count that was taken while the index moved may not be of the matches that were read.
        if footprint.listings and self._node.catalog.progress().read != self.progress.searchable:
            footprint.is_unbounded = True
        return footprint

    def used(self, names: Iterable[str | None]) -> None:
        self.footprint.names.update([name for name in names if name])

    def linked(self, refs: Collection[str], types: Iterable[str]) -> None:
        for link_type in types:
            self.footprint.links.setdefault(link_type, set()).update(refs)

    def named(self, keys: Sequence[str], filters: Filters) -> None:
        if (lookup := (list(keys), filters)) not in self.footprint.keys:
            self.footprint.keys.append(lookup)

    def listed(self, filters: Filters, count: int | None = None) -> None:
        if all(filters != known for known, _ in self.footprint.listings):
            count = self._node.scope(self.footprint.scope).count(filters) if count is None else count
            self.footprint.listings.append((filters, count))

    def enumerated(self, name: str, values: Sequence[str], words: list[str] | None) -> None:
        if all(name != known for known, *_ in self.footprint.vocabularies):
            self.footprint.vocabularies.append((name, words, digest_of(values, words)))

    def searched(self, found: Found) -> None:
        self.searches += 1
        shown = [one for candidate in found.candidates for one in (candidate, *candidate.duplicates)]
        for one in shown:
            self.used([one.head.record["id"], one.ref, one.shown["parent"], one.via["id"] if one.via else None])
        if not (retrieval := found.retrieval):
            self.listed(found.filters)
            return
        # Expanded terms come from the best hits, so a fact can change them and yet match none of them.
        self.footprint.is_unbounded |= bool(found.request.search.expansion)
        self.named([*dict.fromkeys([*found.query.analysis.keys, found.query.words])], found.filters)
        bar = _bar(found, retrieval)
        self.footprint.probes.append(_probe(found, retrieval, bar))
        self._add_candidates(found, retrieval, bar)
        self._add_links(found, shown, bar)

    def _add_candidates(self, found: Found, retrieval: Retrieval, bar: float) -> None:
        """The best of each list sets its scale. With no bar, the loss of any candidate may let in another."""
        lists = [retrieval.keyword, *retrieval.nearest.values()]
        numbers = {number for scores in lists for number in islice(scores, 1 if bar else None)}
        if numbers := numbers - {candidate.head.number for candidate in found.candidates}:
            self.used(head.record["id"] for head in found.index.heads(numbers).values())
        if not bar:
            self.used(found.considered)

    def _add_links(self, found: Found, shown: Sequence[Candidate], bar: float) -> None:
        index = found.index
        self.linked({ref for candidate in shown for ref in candidate.refs}, ["near_duplicate"])
        if folded := [ref for candidate in found.candidates for one in candidate.duplicates for ref in one.refs]:
            self.used(link["id"] for link in index.raw_links(folded, ["near_duplicate"], _MOST_LINKS))
        if not found.request.search.link_weight:
            return
        own = [at for at, candidate in enumerate(shown) if not candidate.via and candidate in found.candidates]
        if bar and len(own) >= _HITS_FOLLOWED:
            followed = [ref for candidate in shown[: own[_HITS_FOLLOWED - 1] + 1] for ref in candidate.refs]
        else:
            followed = index.refs(found.considered)
        self.linked(followed, FOLLOWED_LINKS)
        # A link can arrive before the artifact at its other end.
        links = index.raw_links(followed, FOLLOWED_LINKS, _MOST_LINKS)
        self.used(link[end] for link in links for end in ("from", "to"))


def _bar(found: Found, retrieval: Retrieval) -> float:
    """The similarity that a fact needs to displace the last result, if it is as fresh and trusted as can be."""
    request = found.request
    weights = formula(request.ranking).weights
    others = {name for name, weight in weights.items() if weight} - {"similarity", "named", "context", *_TIE_BREAKERS}
    slack = sum(weights[name] for name in _TIE_BREAKERS)
    is_plain = not (others or request.context or request.rerank) and slack < _NEAR_TIES * weights["similarity"]
    if not is_plain or request.search.fusion != "linear" or len(found.candidates) < request.limit:
        return 0.0
    bar = (min(candidate.score for candidate in found.candidates) - slack) / weights["similarity"]
    if request.limit < _LEAST_DEPTH:
        bar = min(bar, next(islice(retrieval.fused().values(), _LEAST_DEPTH - 1, None), 0.0))
    return min(1.0, max(0.0, bar))


def _probe(found: Found, retrieval: Retrieval, bar: float) -> Probe:
    search = found.request.search

    def scale(scores: Mapping[int, float], floor: float) -> Scale:
        high = max(scores.values(), default=0.0)
        low = min(scores.values()) if len(scores) >= search.candidates else 0.0
        return Scale(floor, low if low < high else 0.0, high)

    return Probe(
        filters=found.filters,
        terms=retrieval.terms,
        idf=found.index.keywords.idf(retrieval.terms),
        fields={"text": 1.0, "title": search.title_weight, "parent": search.parent_weight},
        keyword=scale(retrieval.keyword, retrieval.keyword_floor),
        vectors={
            model: (vector.astype("<f4").tobytes(), scale(retrieval.nearest[model], retrieval.cosine_floor(model)))
            for model, vector in retrieval.vectors.items()
        },
        awaited=[model for model in found.index.loaded if model not in retrieval.vectors],
        dense_weight=search.dense_weight,
        bar=bar,
    )
