"""Taking a footprint while a result is computed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from math import inf

from factmill.cache.footprints import Footprint, Probe, Scale, digest_of
from factmill.models.search import Context
from factmill.retrieval.candidates import CandidateFinder
from factmill.retrieval.context.assembly import filled_at
from factmill.retrieval.context.profiles import DEFAULT
from factmill.retrieval.filters import Filters
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.fusion import bounds
from factmill.retrieval.link_expansion import FOLLOWED_LINKS
from factmill.retrieval.ranking import formula, reordering
from factmill.retrieval.request import Candidate, SearchRequest
from factmill.retrieval.searcher import HITS_FOLLOWED, SearchRun

_MOST_LINKS = 2000
_LEAST_DEPTH = 10
"""A short result is guarded as if it were this long, which leaves room for scores to drift."""

Probes = list[Probe | None]

_recording: ContextVar[tuple["FootprintRecorder", Probes] | None] = ContextVar("recording", default=None)


def is_recording() -> bool:
    return _recording.get() is not None


def record(found: SearchRun) -> None:
    """Add a search to the trace that this thread is recording, if any."""
    if recording := _recording.get():
        recording[1].append(recording[0].searched(found))


class FootprintRecorder:
    """Make it before anything is read. Several threads may add to it."""

    def __init__(self, node: IndexFollower, scope: str) -> None:
        self.progress = node.progress
        self.footprint = Footprint(scope)
        self.follows_clock = False
        """It read a period that moves from moment to moment, such as the last 24 hours."""
        self._node = node

    @contextmanager
    def recording(self) -> Iterator[Probes]:
        """The searches that this thread makes meanwhile are added. Yields their probes."""
        probes: Probes = []
        token = _recording.set((self, probes))
        try:
            yield probes
        finally:
            _recording.reset(token)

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

    def listed(self, filters: Filters, terms: Sequence[str] = (), count: int | None = None) -> None:
        """A listing with terms must give its count."""
        count = self._node.scope(self.footprint.scope).count(filters) if count is None else count
        if (listing := (filters, list(terms), count)) not in self.footprint.listings:
            self.footprint.listings.append(listing)

    def enumerated(self, name: str, named_in: str | None, values: Sequence[str]) -> None:
        if (reading := (name, named_in, digest_of(values))) not in self.footprint.vocabularies:
            self.footprint.vocabularies.append(reading)

    def searched(self, found: SearchRun) -> Probe | None:
        """A listing has no probe."""
        shown = [one for candidate in found.candidates for one in (candidate, *candidate.duplicates)]
        for one in shown:
            self.used([one.head.record["id"], one.ref, one.shown["parent"], one.via["id"] if one.via else None])
        if not (retrieval := found.retrieval):
            self.listed(found.filters)
            return None
        # Expanded terms come from the best hits, so a fact can change them and yet match none of them.
        self.footprint.is_unbounded |= bool(found.request.search.expansion)
        self.named([*dict.fromkeys([*found.query.analysis.keys, found.query.words])], found.filters)
        self.footprint.probes.append(probe := _probe(found, retrieval))
        self._add_candidates(found, retrieval, probe.bar)
        self._add_links(found, shown)
        return probe

    def packed(self, context: Context, request: SearchRequest) -> None:
        """A context with no profile is filled best first, so what ranks below its end gets in only if it is tiny."""
        self.used(link.id for link in context.relationships)
        self.footprint.among = self.footprint.names.union(*self.footprint.links.values())
        if context.profile == DEFAULT and (end := filled_at(context)):
            for probe in (probe for probe in self.footprint.probes if probe.lead):
                score, probe.room = end
                similarity = score / formula(request.ranking).weights["similarity"] - probe.slack
                probe.filled_at = min(similarity, probe.followed_from)

    def _add_candidates(self, found: SearchRun, retrieval: CandidateFinder, bar: float) -> None:
        """The best of each list sets its scale. With no bar, the loss of any candidate may let in another."""
        lists = [retrieval.keyword, *retrieval.nearest.values()]
        numbers = {number for scores in lists for number in islice(scores, 1 if bar else None)}
        if numbers := numbers - {candidate.head.number for candidate in found.candidates}:
            self.used(head.record["id"] for head in found.index.heads(numbers).values())
        if not bar:
            self.used(found.considered)

    def _add_links(self, found: SearchRun, shown: Sequence[Candidate]) -> None:
        index = found.index
        self.linked({ref for candidate in shown for ref in candidate.refs}, ["near_duplicate"])
        if folded := [ref for candidate in found.candidates for one in candidate.duplicates for ref in one.refs]:
            self.used(link["id"] for link in index.raw_links(folded, ["near_duplicate"], _MOST_LINKS))
        self.linked(found.followed, FOLLOWED_LINKS)
        # A link can arrive before the artifact at its other end.
        links = index.raw_links(list(found.followed), FOLLOWED_LINKS, _MOST_LINKS)
        self.used(link[end] for link in links for end in ("from", "to"))


def _probe(found: SearchRun, retrieval: CandidateFinder) -> Probe:
    request, search = found.request, found.request.search
    weights, slack = formula(request.ranking).weights, reordering(request)
    # Diversity depends on the other results, so it cannot be bounded for one fact alone.
    is_plain = slack is not None and search.fusion == "linear" and not weights["diversity"]
    scores = [candidate.score / weights["similarity"] for candidate in found.candidates] if is_plain else []
    bar = min(scores) - (slack or 0) if len(scores) >= request.limit else 0.0
    if bar and request.limit < _LEAST_DEPTH:
        bar = min(bar, next(islice(retrieval.fused().values(), _LEAST_DEPTH - 1, None), 0.0))
    own = [score for score, candidate in zip(scores, found.candidates, strict=False) if not candidate.via]
    followed_from = own[HITS_FOLLOWED - 1] - (slack or 0) if len(own) >= HITS_FOLLOWED else 0.0

    def scale(listed: Mapping[int, float], floor: float) -> Scale:
        return Scale(floor, *bounds(listed, listed, search.candidates))

    return Probe(
        filters=found.filters,
        terms=retrieval.terms,
        idf=found.index.keywords.idf(retrieval.terms),
        fields=retrieval.fields,
        keyword=scale(retrieval.keyword, retrieval.keyword_floor),
        vectors={
            model: (vector.astype("<f4").tobytes(), scale(retrieval.nearest[model], retrieval.cosine_floor(model)))
            for model, vector in retrieval.vectors.items()
        },
        awaited=[model for model in found.index.loaded if model not in retrieval.vectors],
        dense_weight=search.dense_weight,
        bar=min(1.0, max(0.0, bar)),
        lead=max(scores, default=0.0),
        slack=slack or 0.0,
        followed_from=followed_from if search.link_weight else inf,
    )
