"""Puts searches, contexts and answers behind the cache: what makes up each one's key, and which may be kept.

Whether a result that was kept is stale is judged in cache/freshness.py.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar, cast

from factmill import __version__
from factmill.answers.events import OnEvent, conclude
from factmill.answers.evidence.protocol import Evidence
from factmill.answers.recorded import RecordedEvidence
from factmill.application.arguments import scope_or_all
from factmill.cache.entries import edition_of, files_in, key_of
from factmill.cache.recording import FootprintRecorder, is_recording
from factmill.cache.tiers import Computed, Served, Tiers, would_last
from factmill.models.answers import Answer, Event, Question, Report
from factmill.models.fields import MAX_QUERY
from factmill.models.search import Context, SearchResults
from factmill.processors.topics import FLUSHES
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.learning.rankers import Rankers
from factmill.retrieval.request import SearchRequest
from factmill.settings import Settings
from factmill.streams.engine import Delivery, Engine
from factmill.telemetry import metrics
from factmill.text.periods import find_period

ResultT = TypeVar("ResultT", bound=SearchResults | Context | Answer)
AnswerT = TypeVar("AnswerT", bound=Answer)

KeyParts = list[object] | None
"""All that shapes a result besides the settings and the facts. None means that the result cannot be cached."""


class ResultCache:
    """Serves a result from the tiers, or computes it. The tiers are opened only when the cache is first used."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        follower: IndexFollower,
        rankers: Rankers | None,
        tiers: Callable[[], Tiers],
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._follower = follower
        self._rankers = rankers
        self._tiers = tiers
        self._edition = edition_of(settings, __version__)

    def flush(self, scope: str | None, all_scopes: bool) -> None:
        """Void the cached results of a scope or of all, and return once this node has erased them."""
        flushed = scope_or_all(self._settings, scope, all_scopes) or ""
        self._engine.send(Delivery(records={FLUSHES: [(f"{flushed}/".encode(), b"{}")]}))
        tiers = self._tiers()
        self._follower.catch_up()
        tiers.sweeper.settle()

    def search(self, request: SearchRequest, compute: Callable[[], SearchResults]) -> SearchResults:
        def recorded(recorder: FootprintRecorder) -> tuple[SearchResults, float]:
            results = compute()
            coverage = max((hit.scores.get("coverage", 1.0) for hit in results.results), default=0.0)
            return results, coverage

        return self._get("search", SearchResults, request.scope, self._search_key(request), recorded)

    def context(
        self,
        request: SearchRequest,
        max_tokens: int | None,
        count_tokens: Callable[[str], int] | None,
        compute: Callable[[], Context],
    ) -> Context:
        def recorded(recorder: FootprintRecorder) -> tuple[Context, float]:
            context = compute()
            recorder.add_context(context, request)
            return context, 1.0 if context.chunks else 0.0

        parts = self._search_key(request)
        if parts:
            parts = [parts, max_tokens, count_tokens]
        return self._get("context", Context, request.scope, parts, recorded)

    def answer(
        self,
        kind: type[AnswerT],
        question: Question,
        intent: str | None,
        evidence: Evidence,
        on_event: OnEvent | None,
        compute: Callable[[Evidence, OnEvent | None], AnswerT],
    ) -> AnswerT:
        """Return an answer or a report. `on_event` gets a first and a last event whether or not it was cached."""
        scope = question.scope or self._settings.scope

        def forward(event: Event) -> None:
            # The closing events are sent below, when the answer has its tier and positions.
            is_closing = not event.node and event.type in ("tokens", "completed")
            if on_event and not is_closing:
                on_event(event)

        def recorded(recorder: FootprintRecorder) -> tuple[AnswerT, float]:
            answer = compute(RecordedEvidence(evidence, recorder, question), forward if on_event else None)
            recorder.footprint.is_costly = bool(answer.metadata.model)
            return answer, answer.confidence

        answer = self._get(kind.__name__.lower(), kind, scope, self._answer_key(question, scope, intent), recorded)
        if on_event and answer.cache != "miss":
            on_event(_started(question, answer))
        conclude(on_event, answer)
        return answer

    def _get(
        self,
        name: str,
        kind: type[ResultT],
        scope: str,
        parts: KeyParts,
        compute: Callable[[FootprintRecorder], tuple[ResultT, float]],
    ) -> ResultT:
        """`compute` returns the result and the confidence in it, which decides whether it is worth the disk."""

        def on_miss(recorder: FootprintRecorder) -> Computed[ResultT]:
            metrics.CACHE_LOOKUPS.labels("miss").inc()
            result, confidence = compute(recorder)
            return Computed(result, confidence, may_keep=would_last(result.degraded))

        began = time.perf_counter()
        key = key_of(self._edition, name, parts) if parts and self._is_usable() else None
        if key:
            # This refuses a scope that the node does not index, even if another node has cached the result.
            self._follower.scope(scope)
            served = self._tiers().get(key, scope, kind, on_miss)
        else:
            recorder = FootprintRecorder(self._follower, scope)
            served = Served(on_miss(recorder).result, "miss", recorder.progress.searchable)
        return _copy_for_caller(served, began)

    def _is_usable(self) -> bool:
        # What is computed for another result is part of that one's footprint, and has no entry of its own.
        return self._settings.cache.enabled and not self._follower.failure and not is_recording()

    def _search_key(self, request: SearchRequest) -> KeyParts:
        period = _fixed_period(request.text, request.now) if request.search.time_phrases else ()
        if period is None:
            return None
        fields = vars(request) | {"now": period, "user": None}
        for section in ("search", "ranking"):
            # The edition already covers the settings as they are.
            if fields[section] is getattr(self._settings, section):
                fields[section] = None
        return [fields, self._learned_model(request.scope, request.user)]

    def _answer_key(self, question: Question, scope: str, intent: str | None) -> KeyParts:
        # A session's answer depends on its turns and adds one, and an explanation has this run's timings.
        if question.session or question.explain:
            return None
        now = datetime.now(UTC)
        period = _fixed_period(question.query, now)
        if period is None:
            return None
        templates = self._settings.answers.templates
        try:
            template_files = files_in(templates)
        except OSError:
            return None
        may_name_the_day = period or templates or getattr(question, "workflow", None)
        return [
            vars(question) | {"scope": scope, "user": None},
            intent,
            period,
            template_files,
            now.date() if may_name_the_day else None,
            self._learned_model(scope, question.user),
        ]

    def _learned_model(self, scope: str, user: str | None) -> str:
        """Name the learned model in force, alike on every node. The name is empty if there is none."""
        if not self._rankers:
            return ""
        _, name = self._rankers.in_force(scope, user)
        return name


def _copy_for_caller(served: Served[ResultT], began: float) -> ResultT:
    """The cache shares its result, so the caller gets lists of its own, with this call's tier and latency."""
    result = served.result
    changes: dict[str, Any] = {field: list(value) for field, value in vars(result).items() if type(value) is list}
    changes["cache"] = served.tier
    changes["positions"] = {topic: dict(offsets) for topic, offsets in served.positions.items()}
    if isinstance(result, Answer):
        latency_ms = round((time.perf_counter() - began) * 1000, 3)
        changes["metadata"] = result.metadata.model_copy(update={"latency_ms": latency_ms})
    return cast(ResultT, result.model_copy(update=changes))


def _started(question: Question, answer: Answer) -> Event:
    data: dict[str, object] = {"query": question.query, "intent": answer.metadata.intent}
    if isinstance(answer, Report) and answer.workflow:
        data |= {"workflow": answer.workflow, "nodes": [node.id for node in answer.nodes]}
    return Event(type="started", data=data)


def _fixed_period(text: str, now: datetime) -> tuple[object, ...] | None:
    """Return the bounds of the period that a text names, if any. Returns None if they move from moment to moment."""
    if len(text) > MAX_QUERY:
        return ()
    text = " ".join(text.split())
    if not _names_a_period(text):
        return ()
    bounds = find_period(text, now)[:2]
    a_moment_later = find_period(text, now + timedelta(microseconds=1))[:2]
    return bounds if bounds == a_moment_later else None


@lru_cache(maxsize=10_000)
def _names_a_period(text: str) -> bool:
    return any(find_period(text, datetime.now(UTC))[:2])
