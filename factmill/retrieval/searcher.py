"""A search from end to end: analyse, retrieve, fuse, rank."""

import base64
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec

from factmill.errors import Unavailable, UsageError
from factmill.models.search import SearchResults
from factmill.retrieval import hits, ranking
from factmill.retrieval.candidates import CandidateFinder
from factmill.retrieval.embedding.embedders import EmbeddingModel
from factmill.retrieval.embedding.encoders import Matrix
from factmill.retrieval.filters import Filters
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.link_expansion import fold_duplicates, neighbours
from factmill.retrieval.query import ParsedQuery, analyse
from factmill.retrieval.request import Candidate, SearchRequest, Timings
from factmill.retrieval.synonyms import Synonyms
from factmill.streams.engine import Positions

log = logging.getLogger(__name__)

HITS_FOLLOWED = 3
_SPARE = 10
"""Candidates ranked beyond the limit, when the other scorers can only break near-ties."""


@dataclass
class SearchRun:
    """A search's results, and how they came about."""

    request: SearchRequest
    query: ParsedQuery
    filters: Filters
    """The caller's, with the query's period."""
    index: ScopeIndex
    positions: Positions
    """The node's before anything was read: the results reflect at least these."""
    timings: Timings
    degraded: list[str]
    finder: CandidateFinder | None = None
    """The terms, the vectors and the scores to beat. None for a listing."""
    candidates: list[Candidate] = field(default_factory=list)
    """Those behind the results, in order."""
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

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def analyse(self, request: SearchRequest) -> ParsedQuery:
        return analyse(request.text, request.now, self._synonyms, request.search.time_phrases)

    def find(self, request: SearchRequest, early: EarlyResults | None = None) -> SearchRun:
        """Search by keyword while the query is embedded, then by vector, and rank. With no words, list by filter."""
        with self.follower.scheduler.querying():
            run = self._begin(request)
            if run.query.is_listing:
                with run.timings.of("list"):
                    _list(run)
                return run
            usable = [model for model in self.models if run.index.dense(model.name)]
            embedding = {model.name: self._pool.submit(model.embed_query, run.query.words) for model in usable}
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

    def _finish(self, run: SearchRun, finder: CandidateFinder, embedding: Mapping[str, Future[Matrix]]) -> None:
        query_vectors = {}
        for name, pending in embedding.items():
            with run.timings.of("embed"):
                query_vectors[name] = self._query_vector(name, pending, run)
        with self.follower.scheduler.querying():
            for name, query_vector in query_vectors.items():
                vectors = None if query_vector is None else run.index.dense(name)
                if vectors and query_vector is not None:
                    with run.timings.of("dense"):
                        finder.by_vector(name, vectors, query_vector)
            run.degraded += self._missing_vectors(run, finder, embedding)
            if run.request.search.expansion:
                with run.timings.of("expand"):
                    finder.expand()
            with run.timings.of("rank"):
                _rank(run, finder)

    def _missing_vectors(self, run: SearchRun, finder: CandidateFinder, embedded_by: Collection[str]) -> list[str]:
        """Name the models that have no vectors in the scope, or `vectors` if the search used none at all."""
        if finder.vectors:
            return [f"embedder:{model.name}" for model in self.models if model.name not in embedded_by]
        has_nothing_to_embed = self.models and run.index.keywords.is_empty
        return [] if has_nothing_to_embed else ["vectors"]

    def _query_vector(self, name: str, pending: Future[Matrix], run: SearchRun) -> Matrix | None:
        """Wait for the query's vector. If the model fails, the search goes on without it."""
        try:
            vector = pending.result()
            stored = run.index.dense(name)
            if stored and len(vector) != stored.dimensions:
                raise ValueError(
                    f"{name} gives {len(vector)} dimensions, but its stored vectors have {stored.dimensions}"
                )
        except (Unavailable, ValueError) as error:
            if self._reported.get(name) != str(error):
                log.warning("Searching without it: %s", error)
            self._reported[name] = str(error)
            run.degraded.append(f"embedder:{name}")
            return None
        self._reported.pop(name, None)
        return vector


def _keyword_hits(run: SearchRun, finder: CandidateFinder, request: SearchRequest) -> SearchResults:
    early = SearchRun(request, run.query, run.filters, run.index, run.positions, Timings(), list(run.degraded), finder)
    _rank(early, finder)
    return early.results


def _rank(run: SearchRun, finder: CandidateFinder) -> None:
    request, fused = run.request, finder.fused()
    named = run.index.named(run.possible_ids, run.filters)
    is_plain = ranking.reordering(request) is not None
    for depth in (request.limit + _SPARE, len(fused))[0 if is_plain else 1 :]:
        similarities = dict(islice(fused.items(), depth)) | dict.fromkeys(named, 1.0)
        ranked = fold_duplicates(run.index, _with_neighbours(run, finder, similarities, named))
        if len(ranked) >= request.limit or depth >= len(fused):
            break
    run.candidates = ranking.choose(ranked, request)
    results = hits.as_hits(run.index, run.candidates)
    run.results = SearchResults(results=results, query=run.query.analysis, degraded=run.degraded)


def _with_neighbours(
    run: SearchRun, finder: CandidateFinder, similarities: Mapping[int, float], named: Mapping[int, str]
) -> list[Candidate]:
    ranked = ranking.score(_candidates(run, finder, similarities, named), run.request)
    best = ranked[: HITS_FOLLOWED if (share := run.request.search.link_weight) else 0]
    run.followed.update(ref for hit in best for ref in hit.refs)
    if not (reached := neighbours(run.index, best, share)):
        return ranked
    numbers = run.index.numbers(reached)
    raised = {number: ref for ref, number in numbers.items() if reached[ref][0] > similarities.get(number, 0.0)}
    inherited = {number: reached[ref][0] for number, ref in raised.items()}
    linked = _candidates(run, finder, inherited, {}, raised)
    for candidate in linked:
        candidate.via = reached[raised[candidate.head.number]][1]
    stay = [candidate for candidate in ranked if candidate.head.number not in raised]
    return ranking.score([*stay, *linked], run.request) if linked else ranked


def _candidates(
    run: SearchRun,
    finder: CandidateFinder,
    similarities: Mapping[int, float],
    named: Mapping[int, str],
    cited: Mapping[int, str] | None = None,
) -> list[Candidate]:
    index = run.index
    shown: dict[int, str | None] = {**dict.fromkeys(similarities), **(cited or {})}
    if run.filters:
        shown = {**index.passing(similarities, run.filters)}
    candidates = hits.load(index, {**shown, **named})
    idf = index.keywords.idf(run.query.analysis.terms)
    model, vector = next(iter(finder.vectors.items()), ("", None))
    dense = index.dense(model) if model else None
    for candidate in candidates:
        number = candidate.head.number
        candidate.scores |= {"similarity": similarities[number], "named": float(number in named)}
        candidate.scores["bm25"] = finder.keyword.get(number, 0.0)
        rows = dense.vectors(number) if dense else None
        hits.match(candidate, idf, [] if rows is None or vector is None else (rows @ vector).tolist())
        run.considered.add(candidate.head.record["id"])
    return candidates


def _list(run: SearchRun) -> None:
    request = run.request
    if not run.filters:
        raise UsageError("give a query, or at least one filter")
    page, total = run.index.listing(run.filters, request.limit + 1, _read_cursor(request.cursor))
    page, more = page[: request.limit], page[request.limit :]
    run.candidates = hits.load(run.index, {entry.number: entry.ref for entry in page})
    for candidate in run.candidates:
        candidate.places, candidate.score = [0], 1.0
        candidate.scores["freshness"] = ranking.freshness(candidate, request)
    run.considered = {entry.fact_id for entry in page}
    run.results = SearchResults(
        results=hits.as_hits(run.index, run.candidates),
        query=run.query.analysis,
        total=total,
        cursor=base64.urlsafe_b64encode(msgspec.json.encode(page[-1][:2])).decode() if more else None,
        degraded=run.degraded,
    )


def _read_cursor(cursor: str | None) -> tuple[int, str] | None:
    try:
        after = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[int, str]) if cursor else None
        if after is None or abs(after[0]) < 2**62:
            return after
    except ValueError:
        pass
    raise UsageError("cursor: is not one that a listing gave")
