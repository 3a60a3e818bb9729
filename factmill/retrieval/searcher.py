"""A search from end to end: analyse, retrieve, fuse, rank."""

import base64
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec

from factmill.errors import Unavailable, UsageError
from factmill.models.search import SearchResults
from factmill.retrieval import hits, ranking
from factmill.retrieval.candidate_vectors import embed_candidates
from factmill.retrieval.candidates import CandidateFinder
from factmill.retrieval.embedding.embedders import EmbeddingModel
from factmill.retrieval.embedding.encoders import Matrix
from factmill.retrieval.filters import Filters
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.queries import END_OF_TIME, Listed
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.link_expansion import fold_duplicates, neighbours
from factmill.retrieval.query import ParsedQuery, analyse
from factmill.retrieval.request import Candidate, SearchRequest, Timings
from factmill.retrieval.synonyms import Synonyms
from factmill.streams.engine import Positions

log = logging.getLogger(__name__)

HITS_FOLLOWED = 3
_SPARE_CANDIDATES = 10
"""How many candidates are ranked beyond the limit, when the other scorers can only break near-ties."""


@dataclass
class SearchRun:
    """A search's results, and how they came about."""

    request: SearchRequest
    query: ParsedQuery
    filters: Filters
    """The caller's filters, with the query's period."""
    index: ScopeIndex
    positions: Positions
    """The node's positions before anything was read. The results reflect at least these."""
    timings: Timings
    degraded: list[str]
    finder: CandidateFinder | None = None
    """The terms, the vectors and the scores to beat. None for a listing."""
    candidates: list[Candidate] = field(default_factory=list)
    """The candidates behind the results, in order."""
    considered: set[str] = field(default_factory=set)
    """The ids of all the facts that were ranked, chosen or not."""
    followed: set[str] = field(default_factory=set)
    """The refs whose links were followed."""
    results: SearchResults = field(init=False)

    @property
    def possible_ids(self) -> list[str]:
        """The keys in the query, and the whole query, which may be an id of any shape."""
        return list(dict.fromkeys([*self.query.analysis.keys, self.query.words]))


class EarlyResults(NamedTuple):
    """Where to send the keyword hits while a search waits for its vectors, and the request to rank them by."""

    request: SearchRequest
    send: Callable[[SearchResults], None]


class Searcher:
    """Searches the index. Callers go through application/search.py, which adds profiles, learning and metrics."""

    def __init__(self, follower: IndexFollower, models: Sequence[EmbeddingModel], synonyms: Synonyms) -> None:
        self.follower = follower
        self.models = models
        self._synonyms = synonyms
        self._pool = ThreadPoolExecutor(8, "factmill-embed-query")
        self._reported: dict[str, str] = {}
        """The last failure that was logged for each model, so that it is not logged at every search."""

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def analyse(self, request: SearchRequest) -> ParsedQuery:
        """Read the request's query."""
        return analyse(request.text, request.now, self._synonyms, request.search.time_phrases)

    def find(self, request: SearchRequest, early: EarlyResults | None = None) -> SearchRun:
        """Search by keyword while the query is embedded, then by vector, and rank. With no words, list by filter."""
        with self.follower.scheduler.querying():
            run = self._begin(request)
            if run.query.is_listing:
                with run.timings.of("list"):
                    _list(run)
                return run
            may_embed = request.embeds_candidates and not run.index.keywords.is_empty
            usable = [model for model in self.models if run.index.vector_index(model.name) or may_embed]
            embedding = {model: self._pool.submit(model.embed_query, run.query.words) for model in usable}
            with run.timings.of("keyword"):
                finder = CandidateFinder(run.index, run.filters, request.search)
                finder.wanted = max(finder.wanted, request.limit)
                finder.by_keyword(run.query.weights)
                run.finder = finder
        if early and embedding:
            early.send(_keyword_hits(run, finder, early.request))
        self._finish(run, finder, embedding)
        return run

    def _begin(self, request: SearchRequest) -> SearchRun:
        timings = Timings()
        positions = self.follower.positions
        with timings.of("analyse"):
            ranking.check_weights(request)
            query = self.analyse(request)
            index = self.follower.scope(request.scope)
            filters = request.filters.within(query.analysis.since, query.analysis.until)
        degraded = ["index"] if self.follower.failure else []
        return SearchRun(request, query, filters, index, positions, timings, degraded)

    def _finish(
        self, run: SearchRun, finder: CandidateFinder, embedding: Mapping[EmbeddingModel, Future[Matrix]]
    ) -> None:
        query_vectors = {}
        for model, pending in embedding.items():
            with run.timings.of("embed"):
                query_vectors[model.name] = self._embed(model, pending, run, finder)
        with self.follower.scheduler.querying():
            for name, query_vector in query_vectors.items():
                if query_vector is not None:
                    with run.timings.of("dense"):
                        finder.by_vector(name, run.index.vector_index(name), query_vector)
            run.degraded += self._missing_vectors(run, finder)
            if run.request.search.expansion:
                with run.timings.of("expand"):
                    finder.expand()
            with run.timings.of("rank"):
                _rank(run, finder)

    def _missing_vectors(self, run: SearchRun, finder: CandidateFinder) -> list[str]:
        """Name the models that were left out, or `vectors` if only facts with a word of the query could be found."""
        searched = [name for name in finder.vectors if run.index.vector_index(name)]
        if searched:
            left_out = [f"embedder:{model.name}" for model in self.models if model.name not in searched]
            return [name for name in left_out if name not in run.degraded]
        has_nothing_to_embed = self.models and run.index.keywords.is_empty
        return [] if has_nothing_to_embed else ["vectors"]

    def _embed(
        self, model: EmbeddingModel, pending: Future[Matrix], run: SearchRun, finder: CandidateFinder
    ) -> Matrix | None:
        """Wait for the query's vector, and embed the candidates. If the model fails, the search goes on without it."""
        name = model.name
        try:
            vector = pending.result()
            stored = run.index.vector_index(name)
            if stored and len(vector) != stored.dimensions:
                raise ValueError(
                    f"{name} gives {len(vector)} dimensions, but its stored vectors have {stored.dimensions}"
                )
            lacking = [fact for fact in finder.best_by_keyword if not (stored and fact in stored)]
            if lacking and run.request.embeds_candidates:
                idf = run.index.keywords.idf(finder.terms)
                finder.embedded[name] = embed_candidates(run.index, model, lacking, idf, len(vector))
        except (Unavailable, ValueError) as error:
            if self._reported.get(name) != str(error):
                log.warning("Searching without it: %s", error)
            self._reported[name] = str(error)
            if run.index.vector_index(name):
                run.degraded.append(f"embedder:{name}")
            return None
        self._reported.pop(name, None)
        return vector


def _keyword_hits(run: SearchRun, finder: CandidateFinder, request: SearchRequest) -> SearchResults:
    early = SearchRun(request, run.query, run.filters, run.index, run.positions, Timings(), list(run.degraded), finder)
    _rank(early, finder)
    return early.results


def _rank(run: SearchRun, finder: CandidateFinder) -> None:
    """Fuse the finder's lists, rank them, and fill in the run's candidates and results."""
    request = run.request
    fused = finder.fused()
    named = run.index.named(run.possible_ids, run.filters)
    depth = len(fused)
    if ranking.reordering(request) is not None:
        # The other scorers only break near-ties, so the best few are usually enough.
        depth = request.limit + _SPARE_CANDIDATES
    ranked = _rank_best(run, finder, fused, named, depth)
    if len(ranked) < request.limit and depth < len(fused):
        ranked = _rank_best(run, finder, fused, named, len(fused))
    if not ranking.needs_terms(request):
        ranked = _matched(run, finder, ranked[: request.limit])
    run.candidates = ranking.choose(ranked, request)
    results = hits.as_hits(run.index, run.candidates)
    run.results = SearchResults(results=results, query=run.query.analysis, degraded=run.degraded)


def _rank_best(
    run: SearchRun, finder: CandidateFinder, fused: Mapping[int, float], named: Mapping[int, str], depth: int
) -> list[Candidate]:
    """Rank the first `depth` fused facts and the named ones, follow links, and fold near-duplicates."""
    similarities = dict(islice(fused.items(), depth)) | dict.fromkeys(named, 1.0)
    ranked = ranking.score(_candidates(run, finder, similarities, named, cited={}), run.request)
    if run.request.search.link_weight:
        ranked = _with_neighbours(run, finder, ranked, similarities)
    return fold_duplicates(run.index, ranked)


def _with_neighbours(
    run: SearchRun, finder: CandidateFinder, ranked: list[Candidate], similarities: Mapping[int, float]
) -> list[Candidate]:
    """Rank again with the facts that the best hits link to, where such a fact inherits more similarity than it had."""
    best = ranked[:HITS_FOLLOWED]
    run.followed.update(ref for hit in best for ref in hit.refs)
    reached = neighbours(run.index, best, run.request.search.link_weight)
    if not reached:
        return ranked

    inherited = {}
    cited = {}
    links = {}
    for ref, number in run.index.numbers(reached).items():
        similarity, link = reached[ref]
        if similarity > similarities.get(number, 0.0):
            inherited[number] = similarity
            cited[number] = ref
            links[number] = link
    raised = _candidates(run, finder, inherited, named={}, cited=cited)
    if not raised:
        return ranked
    for candidate in raised:
        candidate.via = links[candidate.fact.number]
    others = [candidate for candidate in ranked if candidate.fact.number not in inherited]
    return ranking.score([*others, *raised], run.request)


def _candidates(
    run: SearchRun,
    finder: CandidateFinder,
    similarities: Mapping[int, float],
    named: Mapping[int, str],
    cited: Mapping[int, str],
) -> list[Candidate]:
    """Load the facts in `similarities` that meet the filters, and set their signals.

    A fact cites the supporter that the query names, or else one that meets the filters. Without filters it cites the
    one in `cited`, or else its leader.
    """
    index = run.index
    shown: Mapping[int, str | None]
    if run.filters:
        shown = index.passing(similarities, run.filters)
    else:
        shown = {number: cited.get(number) for number in similarities}
    candidates = hits.load_heads(index, {**shown, **named})
    for candidate in candidates:
        number = candidate.fact.number
        candidate.scores["similarity"] = similarities[number]
        candidate.scores["named"] = float(number in named)
        candidate.scores["bm25"] = finder.keyword.get(number, 0.0)
        run.considered.add(candidate.fact.record["id"])
    if ranking.needs_terms(run.request):
        return _matched(run, finder, candidates)
    return candidates


def _matched(run: SearchRun, finder: CandidateFinder, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Read the candidates' terms, and work out how each of their passages matches the query."""
    matched = hits.with_terms(run.index, candidates)
    idf = run.index.keywords.idf(run.query.analysis.terms)
    for candidate in matched:
        hits.match(candidate, idf, finder.passage_cosines(candidate.fact.number))
    return matched


def _list(run: SearchRun) -> None:
    """Fill in the run with a page of the facts that meet its filters, newest first."""
    request = run.request
    if not run.filters:
        raise UsageError("give a query, or at least one filter")
    # One more is read than is shown, to learn whether there is another page.
    entries, total = run.index.listing(run.filters, request.limit + 1, _read_cursor(request.cursor))
    page = entries[: request.limit]
    has_more = len(entries) > request.limit
    run.candidates = hits.load(run.index, {entry.number: entry.ref for entry in page})
    for candidate in run.candidates:
        candidate.matching_passages = [0]
        candidate.score = 1.0
        candidate.scores["freshness"] = ranking.freshness(candidate, request)
    run.considered = {entry.fact_id for entry in page}
    run.results = SearchResults(
        results=hits.as_hits(run.index, run.candidates),
        query=run.query.analysis,
        total=total,
        cursor=_cursor_after(page[-1]) if has_more else None,
        degraded=run.degraded,
    )


def _cursor_after(entry: Listed) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode((entry.time, entry.fact_id))).decode()


def _read_cursor(cursor: str | None) -> tuple[int, str] | None:
    if not cursor:
        return None
    try:
        time, fact_id = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[int, str])
        if abs(time) < END_OF_TIME:
            return time, fact_id
    except ValueError:
        pass
    raise UsageError("cursor: is not one that a listing gave")
