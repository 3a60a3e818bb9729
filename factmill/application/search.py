"""Searches and contexts. Every search that is made for a caller, streamed or not, goes through `SearchService.find`."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from factmill.application.cached import ResultCache
from factmill.application.metrics import count_degraded
from factmill.cache.recording import record_search
from factmill.errors import Unavailable, UsageError
from factmill.models.search import Context, SearchResults
from factmill.retrieval.context.assembly import Budget, assemble
from factmill.retrieval.context.packing import pack
from factmill.retrieval.context.profiles import Profiles, window
from factmill.retrieval.embedding.reranker import CrossEncoder
from factmill.retrieval.learning.features import adjustment, features_of
from factmill.retrieval.learning.query_ids import query_id
from factmill.retrieval.learning.rankers import Rankers
from factmill.retrieval.matches import RANKED, count_facets, is_cursor_of_matches, page_of_matches
from factmill.retrieval.request import Candidate, SearchRequest
from factmill.retrieval.searcher import EarlyResults, Searcher, SearchRun
from factmill.settings import Settings
from factmill.telemetry import metrics, tracing
from factmill.text import tokens

OnResults = Callable[[SearchResults], None]

_FITTED_MODEL = "all-minilm-l6-v2"
_TOKENS_PER_HIT = 40
_HITS_FOR_A_PROFILE = 60
_MAX_HITS_FOR_A_CONTEXT = 200


class SearchService:
    """Applies the profile, the learned ranking and the reranker to a search. The last two may be None."""

    def __init__(
        self,
        settings: Settings,
        searcher: Searcher,
        profiles: Callable[[], Profiles],
        rankers: Rankers | None,
        reranker: CrossEncoder | None,
        cache: ResultCache,
    ) -> None:
        self._settings = settings
        self._searcher = searcher
        self._profiles = profiles
        self._rankers = rankers
        self._reranker = reranker
        self._cache = cache

    def results(self, request: SearchRequest) -> SearchResults:
        """Search through the cache. If the request asks for counts or a next page, go through every match."""
        if request.total or request.facets or is_cursor_of_matches(request.cursor):
            return self._counted(request)
        return self._cached(request)

    def stream(self, request: SearchRequest, send: OnResults) -> None:
        """Send the keyword hits if there are vectors to wait for, and then the whole result. It is not cached."""

        def send_with_query_id(results: SearchResults) -> None:
            send(_with_query_id(request, results))

        run = self.find(request, on_keyword_hits=send_with_query_id)
        send_with_query_id(run.results)

    def context(
        self, request: SearchRequest, max_tokens: int | None, count_tokens: Callable[[str], int] | None
    ) -> Context:
        """Pack a context through the cache."""
        return self._cache.context(
            request, max_tokens, count_tokens, compute=lambda: self._pack(request, max_tokens, count_tokens)
        )

    def find(self, request: SearchRequest, on_keyword_hits: OnResults | None = None) -> SearchRun:
        """Search the index, add the search to the footprint that is being recorded, and count it."""
        with tracing.span("search") as span:
            began = time.perf_counter()
            if request.profile:
                request = self._profiles().applied(request, self._settings.ranking)
            request = self._with_learned_ranking(request)
            run = self._find_once(request, on_keyword_hits)
            if _finds_nothing_at_its_date(run):
                run = self._find_once(_with_date_as_words(request), on_keyword_hits)
            _count(run, time.perf_counter() - began)
            if span:
                steps = {f"{step}_ms": 1000 * seconds for step, seconds in run.timings.items()}
                tracing.describe(span, {"results": len(run.results.results), **steps}, {"query": request.text})
            return run

    def candidates(self, request: SearchRequest) -> list[Candidate]:
        """Return all that a search would rank, best first, with no learned ranking. Feedback is learned from these."""
        ranked: list[Candidate] = []

        def capture(candidates: Sequence[Candidate]) -> list[float]:
            ranked[:] = sorted(candidates, key=lambda candidate: (-candidate.score, candidate.fact.record["id"]))
            return [candidate.score for candidate in candidates]

        request = replace(request, rerank=capture)
        if _finds_nothing_at_its_date(self._searcher.find(request)):
            self._searcher.find(_with_date_as_words(request))
        return ranked

    def cosines(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Compare a query with a few short texts by the default model. Returns None without it, or if it fails.

        Answers are fitted to that model's cosines. Another's may be high for any two texts, or cost a request each.
        """
        models = [model for model in self._searcher.models if _FITTED_MODEL in model.name.casefold()]
        if not models or not texts:
            return None
        try:
            return models[0].cosines(query, texts)
        except Unavailable:
            return None

    def _cached(self, request: SearchRequest) -> SearchResults:
        return self._cache.search(request, compute=lambda: _with_query_id(request, self.find(request).results))

    def _counted(self, request: SearchRequest) -> SearchResults:
        """Return a page of all the matches. Only their ranking is cached, so counts are of the facts as they are."""
        follower = self._searcher.follower
        query = self._searcher.analyse(request)
        plain = replace(request, total=False, facets=())
        if query.is_listing and not is_cursor_of_matches(request.cursor):
            listing = self._cached(plain)
            # A date at which there is nothing has been searched for as words, and that gives no total.
            if listing.total is not None:
                filters = request.filters.within(query.analysis.since, query.analysis.until)
                with follower.scheduler.querying():
                    facets = count_facets(follower.scope(request.scope), filters, request.facets)
                return listing.model_copy(update={"facets": facets})

        ranked = self._cached(replace(plain, limit=RANKED, cursor=None))
        with follower.scheduler.querying():
            page = page_of_matches(follower.scope(request.scope), request, query.words, ranked)
        shown = (hit.fact_id for hit in page.results)
        return page.model_copy(update={"query_id": query_id(request.scope, request.text, shown)})

    def _with_learned_ranking(self, request: SearchRequest) -> SearchRequest:
        if request.rerank or not self._rankers:
            return request
        weights, _ = self._rankers.in_force(request.scope, request.user)
        if not weights:
            return request
        return replace(request, rerank=lambda candidates: _learned_scores(candidates, weights, request))

    def _find_once(self, request: SearchRequest, on_keyword_hits: OnResults | None) -> SearchRun:
        # The keyword hits do not wait for the reranker.
        early = EarlyResults(request, on_keyword_hits) if on_keyword_hits else None
        if self._reranker:
            run = self._find_reranked(request, early, self._reranker)
        else:
            run = self._searcher.find(request, early)
        record_search(run)
        return run

    def _find_reranked(self, request: SearchRequest, early: EarlyResults | None, reranker: CrossEncoder) -> SearchRun:
        """If the reranker's model cannot be had, the order stands, and the result says that it is degraded."""
        words = self._searcher.analyse(request).words
        reorder = reranker.reordering(words, self._searcher.follower.scope(request.scope))
        degraded = set[str]()

        def rerank(candidates: Sequence[Candidate]) -> Sequence[float]:
            scores: Sequence[float] = [candidate.score for candidate in candidates]
            if request.rerank:
                scores = request.rerank(candidates)
            try:
                return reorder(candidates, scores)
            except Unavailable:
                degraded.add("reranker")
                return scores

        run = self._searcher.find(replace(request, rerank=rerank), early)
        run.degraded += degraded
        run.results = run.results.model_copy(update={"degraded": run.degraded})
        return run

    def _pack(
        self, request: SearchRequest, max_tokens: int | None, count_tokens: Callable[[str], int] | None
    ) -> Context:
        def find_more(words: str) -> SearchRun:
            return self.find(replace(request, text=words, profile=None))

        profile_name = request.profile
        if profile_name is None:
            profile_name = self._profiles().choose(request.text)
        profile = self._profiles().get(profile_name)
        if profile and max_tokens is None:
            max_tokens = window(profile, self._searcher.analyse(request).analysis.complexity)
        budget = self._budget(max_tokens, count_tokens)

        min_hits = _HITS_FOR_A_PROFILE if profile else request.limit
        limit = min(_MAX_HITS_FOR_A_CONTEXT, max(min_hits, budget.max_tokens // _TOKENS_PER_HIT))
        run = self.find(replace(request, limit=limit, profile=profile_name))
        context = pack(run, profile, budget, find_more) if profile else assemble(run, budget)

        identity = None
        if not run.query.is_listing:
            identity = query_id(request.scope, request.text, (chunk.fact_id for chunk in context.chunks))
        return context.model_copy(update={"profile": profile_name, "query_id": identity})

    def _budget(self, max_tokens: int | None, count_tokens: Callable[[str], int] | None) -> Budget:
        if max_tokens is not None and max_tokens < 1:
            raise UsageError("max_tokens: must be at least 1")
        defaults = self._settings.search
        return Budget(
            max_tokens or defaults.max_tokens, defaults.per_artifact, count=count_tokens or tokens.count_tokens
        )


def _finds_nothing_at_its_date(run: SearchRun) -> bool:
    """A later text may be about that date, so such a query is tried again as words, as an answer would do."""
    return run.query.has_calendar_period and not run.results.results


def _with_date_as_words(request: SearchRequest) -> SearchRequest:
    return replace(request, search=request.search.model_copy(update={"time_phrases": False}))


def _learned_scores(
    candidates: Sequence[Candidate], weights: Mapping[str, float], request: SearchRequest
) -> list[float]:
    adjustments = [adjustment(weights, features) for features in features_of(candidates, request.now)]
    # Only differences matter, and a score under zero would turn a context's proportions round.
    lowest = min(adjustments)
    for candidate, value in zip(candidates, adjustments, strict=True):
        candidate.scores["learned"] = value - lowest
    return [candidate.score + candidate.scores["learned"] for candidate in candidates]


def _with_query_id(request: SearchRequest, results: SearchResults) -> SearchResults:
    """A listing is not ranked, so it gets no id to give feedback on."""
    is_listing = results.total is not None
    if is_listing:
        return results
    shown = (hit.fact_id for hit in results.results)
    return results.model_copy(update={"query_id": query_id(request.scope, request.text, shown)})


def _count(run: SearchRun, seconds: float) -> None:
    for step, step_seconds in {**run.timings, "total": seconds}.items():
        metrics.QUERY_SECONDS.labels(step).observe(step_seconds)
    metrics.SEARCHES.labels("found" if run.results.results else "empty").inc()
    count_degraded(run.degraded)
