"""A search from end to end: analyse, retrieve, fuse, rank."""

import base64
import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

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
    retrieval: CandidateFinder | None = None
    """The terms, the vectors and the scores to beat. None for a listing."""
    candidates: list[Candidate] = field(default_factory=list)
    """Those behind the results, in order."""
    considered: set[str] = field(default_factory=set)
    """The ids of all the facts that were ranked, chosen or not."""
    followed: set[str] = field(default_factory=set)
    """The refs whose links were followed."""
    results: SearchResults = field(init=False)


class Searcher:
    def __init__(self, node: IndexFollower, models: Sequence[EmbeddingModel], synonyms: Synonyms) -> None:
        self.node = node
        self.models = models
        self._synonyms = synonyms
        self._pool = ThreadPoolExecutor(8, "factmill-embed-query")
        self._reported: dict[str, str] = {}

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def analyse(self, request: SearchRequest) -> ParsedQuery:
        return analyse(request.text, request.now, self._synonyms, request.search.time_phrases)

    def find(self, request: SearchRequest) -> SearchRun:
        *_, found = self.stages(request, early=False)
        return found

    def stages(self, request: SearchRequest, early: bool = True) -> Iterator[SearchRun]:
        """With `early`, the keyword hits come first if there are vectors to wait for. The last is the whole result."""
        timings, positions = Timings(), self.node.positions
        with self.node.turns.querying():
            with timings.of("analyse"):
                ranking.check_weights(request)
                query, index = self.analyse(request), self.node.scope(request.scope)
                filters = request.filters.within(query.analysis.since, query.analysis.until)
            found = SearchRun(
                request, query, filters, index, positions, timings, ["index"] if self.node.failure else []
            )
            if query.is_listing:
                with timings.of("list"):
                    _list(found)
            else:
                usable = [model for model in self.models if index.dense(model.name)]
                embedding = {model.name: self._pool.submit(model.embed_query, query.words) for model in usable}
                with timings.of("keyword"):
                    found.retrieval = retrieval = CandidateFinder(index, filters, request.search)
                    retrieval.wanted = max(retrieval.wanted, request.limit)
                    retrieval.by_keyword(query.weights)
        if found.retrieval:
            if early and embedding:
                first = SearchRun(request, query, filters, index, positions, Timings(), [*found.degraded], retrieval)
                _rank(first, retrieval)
                yield first
            self._finish(found, retrieval, embedding)
        yield found

    def _finish(self, found: SearchRun, retrieval: CandidateFinder, embedding: Mapping[str, Future[Matrix]]) -> None:
        vectors = {}
        for name, coming in embedding.items():
            with found.timings.of("embed"):
                vectors[name] = self._vector(name, coming, found)
        with self.node.turns.querying():
            for name, vector in vectors.items():
                if vector is not None and (dense := found.index.dense(name)):
                    with found.timings.of("dense"):
                        retrieval.by_vector(name, dense, vector)
            if not retrieval.vectors and not (self.models and found.index.keywords.is_empty):
                found.degraded.append("vectors")
            elif retrieval.vectors:
                found.degraded += [f"embedder:{model.name}" for model in self.models if model.name not in embedding]
            if found.request.search.expansion:
                with found.timings.of("expand"):
                    retrieval.expand()
            with found.timings.of("rank"):
                _rank(found, retrieval)

    def _vector(self, name: str, coming: Future[Matrix], found: SearchRun) -> Matrix | None:
        try:
            vector, dense = coming.result(), found.index.dense(name)
            if dense and len(vector) != dense.dimensions:
                raise ValueError(
                    f"{name} gives {len(vector)} dimensions, but its stored vectors have {dense.dimensions}"
                )
        except (Unavailable, ValueError) as error:
            if self._reported.get(name) != str(error):
                log.warning("Searching without it: %s", error)
            self._reported[name] = str(error)
            found.degraded.append(f"embedder:{name}")
            return None
        self._reported.pop(name, None)
        return vector


def _rank(found: SearchRun, retrieval: CandidateFinder) -> None:
    request, fused = found.request, retrieval.fused()
    # A whole query may be an id of any shape.
    named = found.index.named([*dict.fromkeys([*found.query.analysis.keys, found.query.words])], found.filters)
    is_plain = ranking.reordering(request) is not None
    for depth in (request.limit + _SPARE, len(fused))[0 if is_plain else 1 :]:
        similarities = dict(islice(fused.items(), depth)) | dict.fromkeys(named, 1.0)
        ranked = fold_duplicates(found.index, _with_neighbours(found, retrieval, similarities, named))
        if len(ranked) >= request.limit or depth >= len(fused):
            break
    found.candidates = ranking.choose(ranked, request)
    results = hits.as_hits(found.index, found.candidates)
    found.results = SearchResults(results=results, query=found.query.analysis, degraded=found.degraded)


def _with_neighbours(
    found: SearchRun, retrieval: CandidateFinder, similarities: Mapping[int, float], named: Mapping[int, str]
) -> list[Candidate]:
    ranked = ranking.score(_candidates(found, retrieval, similarities, named), found.request)
    best = ranked[: HITS_FOLLOWED if (share := found.request.search.link_weight) else 0]
    found.followed.update(ref for hit in best for ref in hit.refs)
    if not (reached := neighbours(found.index, best, share)):
        return ranked
    numbers = found.index.numbers(reached)
    raised = {number: ref for ref, number in numbers.items() if reached[ref][0] > similarities.get(number, 0.0)}
    inherited = {number: reached[ref][0] for number, ref in raised.items()}
    linked = _candidates(found, retrieval, inherited, {}, raised)
    for candidate in linked:
        candidate.via = reached[raised[candidate.head.number]][1]
    stay = [candidate for candidate in ranked if candidate.head.number not in raised]
    return ranking.score([*stay, *linked], found.request) if linked else ranked


def _candidates(
    found: SearchRun,
    retrieval: CandidateFinder,
    similarities: Mapping[int, float],
    named: Mapping[int, str],
    cited: Mapping[int, str] | None = None,
) -> list[Candidate]:
    index = found.index
    shown: dict[int, str | None] = {**dict.fromkeys(similarities), **(cited or {})}
    if found.filters:
        shown = {**index.passing(similarities, found.filters)}
    candidates = hits.load(index, {**shown, **named})
    idf = index.keywords.idf(found.query.analysis.terms)
    model, vector = next(iter(retrieval.vectors.items()), ("", None))
    dense = index.dense(model) if model else None
    for candidate in candidates:
        number = candidate.head.number
        candidate.scores |= {"similarity": similarities[number], "named": float(number in named)}
        candidate.scores["bm25"] = retrieval.keyword.get(number, 0.0)
        rows = dense.vectors(number) if dense else None
        hits.match(candidate, idf, [] if rows is None or vector is None else (rows @ vector).tolist())
        found.considered.add(candidate.head.record["id"])
    return candidates


def _list(found: SearchRun) -> None:
    request = found.request
    if not found.filters:
        raise UsageError("give a query, or at least one filter")
    page, total = found.index.listing(found.filters, request.limit + 1, _read_cursor(request.cursor))
    page, more = page[: request.limit], page[request.limit :]
    found.candidates = hits.load(found.index, {entry.number: entry.ref for entry in page})
    for candidate in found.candidates:
        candidate.places, candidate.score = [0], 1.0
        candidate.scores["freshness"] = ranking.freshness(candidate, request)
    found.considered = {entry.fact_id for entry in page}
    found.results = SearchResults(
        results=hits.as_hits(found.index, found.candidates),
        query=found.query.analysis,
        total=total,
        cursor=base64.urlsafe_b64encode(msgspec.json.encode(page[-1][:2])).decode() if more else None,
        degraded=found.degraded,
    )


def _read_cursor(cursor: str | None) -> tuple[int, str] | None:
    try:
        after = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[int, str]) if cursor else None
        if after is None or abs(after[0]) < 2**62:
            return after
    except ValueError:
        pass
    raise UsageError("cursor: is not one that a listing gave")
