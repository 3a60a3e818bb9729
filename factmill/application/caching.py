"""The part of the application object that caches results."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from factmill.application.answering import OnEvent
from factmill.application.learning import Learning
from factmill.application.watching import Watching
from factmill.models.answers import Answer, Event, Question, Report, ReportRequest
from factmill.models.fields import MAX_QUERY
from factmill.models.search import Context, SearchResults
from factmill.processors.topics import FLUSHES
from factmill.streams.engine import Delivery
from factmill.text.periods import find_period

if TYPE_CHECKING:
    from factmill.answers.evidence.protocol import Evidence
    from factmill.cache.recording import FootprintRecorder
    from factmill.cache.tiers import Tiers
    from factmill.retrieval.request import SearchRequest
    from factmill.retrieval.searcher import SearchRun

Result = TypeVar("Result", bound=SearchResults | Context | Answer)
Written = TypeVar("Written", bound=Answer)

_LASTING_LACK = {"vectors"}
"""A result is not kept if anything else was unavailable, since that may be back a moment later."""


class Caching(Watching, Learning):
    _opened_tiers: "Tiers | None" = None

    def flush_cache(self, *, scope: str | None = None, all_scopes: bool = False) -> None:
        """Void a scope's cached results in every tier. It goes through the stream, so it reaches every node."""
        delivery = Delivery()
        delivery.add(FLUSHES, (f"{'' if all_scopes else self._scope(scope)}/".encode(), b"{}"))
        self._engine.send(delivery)
        tiers = self._tiers
        self._searcher.node.catch_up()
        tiers.keeper.settle()

    def _search(self, request: "SearchRequest") -> SearchResults:
        compute = super()._search

        def traced(trace: "FootprintRecorder") -> tuple[SearchResults, float]:
            found = compute(request)
            return found, max((hit.scores.get("coverage", 1.0) for hit in found.results), default=0.0)

        return self._cached("search", SearchResults, request.scope, self._shaping(request), traced)

    def _context(self, request: "SearchRequest", max_tokens: int | None, count: Callable[[str], int] | None) -> Context:
        compute = super()._context

        def traced(trace: "FootprintRecorder") -> tuple[Context, float]:
            context = compute(request, max_tokens, count)
            trace.packed(context, request)
            return context, float(bool(context.chunks))

        shaping = self._shaping(request)
        return self._cached("context", Context, request.scope, shaping and [shaping, max_tokens, count], traced)

    def _find(self, request: "SearchRequest") -> "SearchRun":
        from factmill.cache.recording import record

        record(found := super()._find(request))
        return found

    def _answer(
        self, question: Question, evidence: "Evidence", on_event: OnEvent | None = None, intent: str | None = None
    ) -> Answer:
        compute = super()._answer
        return self._written(
            Answer, question, intent, evidence, on_event, lambda read, tell: compute(question, read, tell, intent)
        )

    def _report(self, request: ReportRequest, evidence: "Evidence", on_event: OnEvent | None = None) -> Report:
        compute = super()._report
        if not request.workflow:
            return compute(request, evidence, on_event)
        return self._written(Report, request, None, evidence, on_event, lambda read, tell: compute(request, read, tell))

    def _written(
        self,
        kind: type[Written],
        question: Question,
        intent: str | None,
        evidence: "Evidence",
        on_event: OnEvent | None,
        compute: Callable[["Evidence", OnEvent | None], Written],
    ) -> Written:
        from factmill.answers.drafter import conclude
        from factmill.answers.recorded import RecordedEvidence

        if isinstance(evidence, RecordedEvidence):
            return compute(evidence, on_event)
        scope = self._scope(question.scope)

        def tell(event: Event) -> None:
            """The closing events are sent below, when the answer has its tier and positions."""
            if on_event and (event.node or event.type not in ("tokens", "completed")):
                on_event(event)

        def traced(trace: "FootprintRecorder") -> tuple[Written, float]:
            answer = compute(RecordedEvidence(evidence, trace, question), tell if on_event else None)
            trace.footprint.is_costly = bool(answer.metadata.model)
            return answer, answer.confidence

        answer = self._cached(kind.__name__.lower(), kind, scope, self._asking(question, scope, intent), traced)
        if on_event and answer.cache != "miss":
            plan: dict[str, object] = {}
            if isinstance(answer, Report) and answer.workflow:
                plan = {"workflow": answer.workflow, "nodes": [node.id for node in answer.nodes]}
            on_event(Event(type="started", data={"query": question.query, "intent": answer.metadata.intent, **plan}))
        conclude(on_event, answer)
        return answer

    def _shaping(self, request: "SearchRequest") -> list[object] | None:
        """All that shapes a search, or None if it cannot be cached."""
        period = _period(request.text, request.now) if request.search.time_phrases else ()
        if period is None:
            return None
        fields = vars(request) | {"now": period, "user": None}
        for name in ("search", "ranking"):
            if fields[name] is getattr(self.settings, name):
                fields[name] = None
        return [fields, self._ranking_edition(request.scope, request.user)]

    def _asking(self, question: Question, scope: str, intent: str | None) -> list[object] | None:
        """A session's answer depends on its turns, and adds one."""
        from factmill.cache.entries import files_in

        now, templates = datetime.now(UTC), self.settings.answers.templates
        if question.session or question.explain or (period := _period(question.query, now)) is None:
            return None
        try:
            files = files_in(templates)
        except OSError:
            return None
        today = now.date() if period or templates or getattr(question, "workflow", None) else None
        return [
            vars(question) | {"scope": scope, "user": None},
            intent,
            period,
            files,
            today,
            self._ranking_edition(scope, question.user),
        ]

    def _cached(
        self,
        name: str,
        kind: type[Result],
        scope: str,
        shaping: list[object] | None,
        compute: Callable[["FootprintRecorder"], tuple[Result, float]],
    ) -> Result:
        from factmill.cache.entries import key_of
        from factmill.cache.recording import FootprintRecorder, is_recording
        from factmill.cache.tiers import Computed

        def computed(trace: FootprintRecorder) -> Computed[Result]:
            self._cache_counters.add("miss", name)
            result, confidence = compute(trace)
            return Computed(result, confidence, _LASTING_LACK.issuperset(result.degraded))

        began, node = time.perf_counter(), self._searcher.node
        # What is computed for another result is part of that one's footprint.
        is_wanted = shaping and self.settings.cache.enabled and not node.failure and not is_recording()
        if is_wanted and (key := key_of(self._edition, name, shaping)):
            node.scope(scope)
            result, tier, positions = self._tiers.get(key, scope, kind, computed)
        else:
            trace = FootprintRecorder(node, scope)
            result, tier, positions = computed(trace).result, "miss", trace.progress.searchable
        changes: dict[str, Any] = {field: [*value] for field, value in vars(result).items() if type(value) is list}
        changes |= {"cache": tier, "positions": {topic: {**offsets} for topic, offsets in positions.items()}}
        if isinstance(result, Answer):
            latency = {"latency_ms": round((time.perf_counter() - began) * 1000, 3)}
            changes["metadata"] = result.metadata.model_copy(update=latency)
        return cast(Result, result.model_copy(update=changes))

    @cached_property
    def _edition(self) -> str:
        from factmill import __version__
        from factmill.cache.entries import edition_of

        return edition_of(self.settings, __version__)

    @property
    def _tiers(self) -> "Tiers":
        if tiers := self._opened_tiers:
            return tiers
        from factmill.cache.entries import history_of
        from factmill.cache.tiers import Tiers
        from factmill.retrieval.index.records import FOLLOWED

        node, engine, freshness = self._searcher.node, self._engine, self._freshness()
        history, life = history_of(self.settings, engine.instance), min(map(engine.tombstone_life, FOLLOWED))
        with self._opening:
            if self._opened_tiers is None:
                self._opened_tiers = Tiers(node, freshness, self.settings, history, life, self._cache_counters)
                self._owned.callback(self._close_tiers, self._opened_tiers)
            return self._opened_tiers

    def _close_tiers(self, tiers: "Tiers") -> None:
        self._opened_tiers = None
        tiers.close()

    def _warm_up(self, stop: threading.Event) -> None:
        """A server erases withdrawn text from the lasting tiers even if nobody asks it anything."""
        super()._warm_up(stop)
        if not stop.is_set():
            self._tiers.keeper.settle()


def _period(text: str, now: datetime) -> tuple[object, ...] | None:
    """The period that a text names, or None if that moves from moment to moment."""
    if len(text) > MAX_QUERY or not _names_a_period(text := " ".join(text.split())):
        return ()
    period = find_period(text, now)[:2]
    return period if period == find_period(text, now + timedelta(microseconds=1))[:2] else None


@lru_cache(maxsize=10_000)
def _names_a_period(text: str) -> bool:
    return any(find_period(text, datetime.now(UTC))[:2])
