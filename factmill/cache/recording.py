"""Takes a footprint while a result is computed."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from math import inf

from factmill.cache.footprints import Footprint, Probe, Scale, digest_of
from factmill.models.search import Context
from factmill.retrieval.artifact_sets import ArtifactSet
from factmill.retrieval.candidates import EMBEDDED_CANDIDATES, CandidateFinder
from factmill.retrieval.context.assembly import filled_at
from factmill.retrieval.context.profiles import DEFAULT
from factmill.retrieval.filters import Filters
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.fusion import bounds
from factmill.retrieval.link_expansion import FOLLOWED_LINKS
from factmill.retrieval.ranking import formula, reordering
from factmill.retrieval.request import Candidate, SearchRequest
from factmill.retrieval.searcher import HITS_FOLLOWED, SearchRun

_MAX_LINKS = 2000
_MIN_DEPTH = 10
"""A short result is guarded as if it were this long, which leaves room for scores to drift."""

Probes = list[Probe | None]
"""The list has an item for each search that was made. That of a listing is None."""

_recording: ContextVar[tuple["FootprintRecorder", Probes] | None] = ContextVar("recording", default=None)


def is_recording() -> bool:
    return _recording.get() is not None


def record_search(run: SearchRun) -> None:
    """Add a search to the footprint that this thread is recording, if any."""
    recording = _recording.get()
    if recording:
        recorder, probes = recording
        probes.append(recorder.add_search(run))


class FootprintRecorder:
    """Collects what one result reads. Make it before anything is read. Several threads may add to it."""

    def __init__(self, follower: IndexFollower, scope: str) -> None:
        self.progress = follower.progress
        self.footprint = Footprint(scope)
        self.follows_clock = False
        """The result read a period that moves from moment to moment, such as the last 24 hours."""
        self._follower = follower
        self._lock = threading.Lock()

    @contextmanager
    def recording(self) -> Iterator[Probes]:
        """Add the searches that this thread makes meanwhile. Yields the list that gets their probes."""
        probes: Probes = []
        token = _recording.set((self, probes))
        try:
            yield probes
        finally:
            _recording.reset(token)

    def finish(self) -> Footprint:
        """Return the footprint, once everything has been read."""
        # A count that was taken while the index moved may not be of the matches that were read.
        has_counts = self.footprint.listings or self.footprint.sets
        if has_counts and self._follower.catalog.progress().read != self.progress.searchable:
            self.footprint.is_unbounded = True
        return self.footprint

    def add_names(self, names: Iterable[str | None]) -> None:
        """Note the fact ids, refs and link ids of records that were used."""
        self.footprint.names.update([name for name in names if name])

    def add_links(self, refs: Collection[str], types: Iterable[str]) -> None:
        """Note that these artifacts' links of these types were read."""
        for link_type in types:
            self.footprint.links.setdefault(link_type, set()).update(refs)

    def add_lookup(self, keys: Sequence[str], filters: Filters) -> None:
        """Note ids that were looked up, whether or not they were found."""
        lookup = (list(keys), filters)
        if lookup not in self.footprint.keys:
            self.footprint.keys.append(lookup)

    def add_listing(self, filters: Filters, terms: Sequence[str] = (), count: int | None = None) -> None:
        """Note that every match of some filters counts. A listing with terms must give its count."""
        if count is None:
            count = self._follower.scope(self.footprint.scope).count(filters)
        listing = (filters, list(terms), count)
        if listing not in self.footprint.listings:
            self.footprint.listings.append(listing)

    def add_set(self, artifacts: ArtifactSet, size: int | None = None) -> None:
        """Note that every artifact of a set counts. Without its size, the set is counted unless it has been."""
        if size is None:
            if any(known == artifacts for known, _ in self.footprint.sets):
                return
            size = self._follower.scope(self.footprint.scope).sets.count(artifacts).total
        if (artifacts, size) not in self.footprint.sets:
            self.footprint.sets.append((artifacts, size))

    def add_field_values(self, name: str, named_in: str | None, values: Sequence[str]) -> None:
        """Note which of a field's values were found in a text, or all of its values if `named_in` is None."""
        reading = (name, named_in, digest_of(values))
        if reading not in self.footprint.vocabularies:
            self.footprint.vocabularies.append(reading)

    def add_rarities(self, words: Sequence[str], rarities: Sequence[float]) -> None:
        """Note how rare a question's words were."""
        reading = (list(words), list(rarities))
        if reading not in self.footprint.rarities:
            self.footprint.rarities.append(reading)

    def limit_drift(self, share: float) -> None:
        """Note that the result may change once the rarities have moved by this share."""
        with self._lock:
            self.footprint.max_drift = min(self.footprint.max_drift, share)

    def add_search(self, run: SearchRun) -> Probe | None:
        """Note a search and what it showed. Returns its probe, or None for a listing."""
        shown = [one for candidate in run.candidates for one in (candidate, *candidate.duplicates)]
        for candidate in shown:
            self.add_names([candidate.fact.record["id"], candidate.ref, candidate.shown["parent"]])
            if candidate.via:
                self.add_names([candidate.via["id"]])
        if not run.finder:
            self.add_listing(run.filters)
            return None
        if run.request.search.expansion:
            # Expanded terms come from the best hits, so a fact can change them and yet match none of them.
            self.footprint.is_unbounded = True
        self.add_lookup(run.possible_ids, run.filters)
        probe = _probe(run, run.finder)
        self.footprint.probes.append(probe)
        self._add_candidates(run, run.finder, probe.bar)
        self._add_links_of_hits(run, shown)
        return probe

    def add_context(self, context: Context, request: SearchRequest) -> None:
        """Note a context's links, and where it became full."""
        self.add_names(link.id for link in context.relationships)
        self.footprint.among = self.footprint.names.union(*self.footprint.links.values())
        # A context with no profile is filled best first, so what ranks below its end gets in only if it is tiny.
        end = filled_at(context) if context.profile == DEFAULT else None
        if not end:
            return
        score, room = end
        for probe in self.footprint.probes:
            if probe.lead:
                similarity = score / formula(request.ranking).weights["similarity"] - probe.slack
                probe.filled_at = min(similarity, probe.followed_from)
                probe.room = room

    def _add_candidates(self, run: SearchRun, finder: CandidateFinder, bar: float) -> None:
        """The best of each list sets its scale. With no bar, the loss of any candidate may let in another."""
        depth = 1 if bar else None
        numbers = set[int]()
        for scores in (finder.keyword, *finder.nearest.values()):
            numbers.update(islice(scores, depth))
        if finder.embedded:
            # The loss of any of these would have another fact embedded.
            numbers.update(finder.best_by_keyword)
        numbers -= {candidate.fact.number for candidate in run.candidates}
        if numbers:
            self.add_names(head.record["id"] for head in run.index.heads(numbers).values())
        if not bar:
            self.add_names(run.considered)

    def _add_links_of_hits(self, run: SearchRun, shown: Sequence[Candidate]) -> None:
        self.add_links({ref for candidate in shown for ref in candidate.refs}, ["near_duplicate"])
        folded = [ref for candidate in run.candidates for one in candidate.duplicates for ref in one.refs]
        if folded:
            self.add_names(link["id"] for link in run.index.raw_links(folded, ["near_duplicate"], _MAX_LINKS))
        self.add_links(run.followed, FOLLOWED_LINKS)
        # A link can arrive before the artifact at its other end.
        for link in run.index.raw_links(list(run.followed), FOLLOWED_LINKS, _MAX_LINKS):
            self.add_names([link["from"], link["to"]])


def _probe(run: SearchRun, finder: CandidateFinder) -> Probe:
    search = run.request.search
    slack = reordering(run.request) or 0.0
    similarities = _scores_as_similarities(run)

    def scale(listed: Mapping[int, float], floor: float) -> Scale:
        return Scale(floor, *bounds(listed, listed, search.candidates))

    return Probe(
        filters=run.filters,
        terms=finder.terms,
        idf=run.index.keywords.idf(finder.terms),
        fields=finder.fields,
        keyword=scale(finder.keyword, finder.keyword_floor),
        vectors={
            model: (vector.astype("<f4").tobytes(), scale(finder.nearest[model], finder.cosine_floor(model)))
            for model, vector in finder.vectors.items()
        },
        awaited=[model for model in run.index.loaded_vectors if model not in finder.vectors],
        dense_weight=search.dense_weight,
        bar=_bar(run, finder, similarities, slack),
        lead=max(similarities, default=0.0),
        slack=slack,
        followed_from=_followed_from(run, similarities, slack),
        embedded_from=_embedded_from(run, finder),
        has_embedded=bool(finder.embedded),
    )


def _embedded_from(run: SearchRun, finder: CandidateFinder) -> float:
    """Return the BM25 score from which a new fact would be among those that are embedded."""
    if not (finder.vectors and run.request.embeds_candidates):
        return inf
    best = finder.best_by_keyword
    return finder.keyword[best[-1]] if len(best) == EMBEDDED_CANDIDATES else 0.0


def _scores_as_similarities(run: SearchRun) -> list[float]:
    """Return each result's score in units of similarity, or nothing if scores do not follow similarity."""
    request = run.request
    weights = formula(request.ranking).weights
    # Diversity depends on the other results, so it cannot be bounded for one fact alone.
    if reordering(request) is None or request.search.fusion != "linear" or weights["diversity"]:
        return []
    return [candidate.score / weights["similarity"] for candidate in run.candidates]


def _bar(run: SearchRun, finder: CandidateFinder, similarities: Sequence[float], slack: float) -> float:
    """Return the similarity that a new fact must reach in order to be a result."""
    limit = run.request.limit
    if len(similarities) < limit:
        return 0.0
    bar = min(similarities) - slack
    if bar and limit < _MIN_DEPTH:
        at_min_depth = next(islice(finder.fused().values(), _MIN_DEPTH - 1, None), 0.0)
        bar = min(bar, at_min_depth)
    return min(1.0, max(0.0, bar))


def _followed_from(run: SearchRun, similarities: Sequence[float], slack: float) -> float:
    """Return the similarity from which a new fact would be among the hits whose links are followed."""
    if not run.request.search.link_weight:
        return inf
    own = [similarity for similarity, hit in zip(similarities, run.candidates, strict=False) if not hit.via]
    if len(own) < HITS_FOLLOWED:
        return 0.0
    return own[HITS_FOLLOWED - 1] - slack
