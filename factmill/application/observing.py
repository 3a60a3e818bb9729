"""The part of the application object that reports metrics and traces."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from prometheus_client import CollectorRegistry, Metric

from factmill.application.caching import Caching
from factmill.models.answers import Answer, Question, Report, ReportRequest
from factmill.settings import Settings
from factmill.telemetry import metrics, tracing
from factmill.telemetry.instruments import BoundedLabel

if TYPE_CHECKING:
    from factmill.retrieval.request import SearchRequest
    from factmill.retrieval.searcher import SearchRun

Made = TypeVar("Made", bound=Answer)

_lack_label = BoundedLabel(20)


class Observing(Caching):
    """It stands first among the parts, so it sees what the callers get."""

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        super().__init__(settings, **overrides)
        self._owned.enter_context(tracing.exporting(self.settings.traces))

    @cached_property
    def _registry(self) -> CollectorRegistry:
        """The process's metrics, and the store's."""
        from factmill.application.figures import StoreCollector

        figures = StoreCollector(self._engine, lambda: self._open_searcher().node, self.settings.data, self._figures)
        self._owned.callback(figures.close)
        self._owned.callback(self.__dict__.pop, "_registry", None)
        registry = CollectorRegistry()
        registry.register(metrics.REGISTRY)
        registry.register(figures)
        return registry

    def _figures(self) -> Iterator[Metric]:
        from factmill.application.figures import feedback_figures

        yield from feedback_figures(self._learning_figures())
        runs = self._cache_counters.snapshot().get("watch", {})
        yield metrics.WATCHES.of({"recomputed": 0, "fired": 0} | runs)
        counted = dict(self._coordination)
        for figure, wanted in ((metrics.COORDINATIONS, "strategy"), (metrics.COORDINATION_PARTS, "part")):
            yield figure.of({value: count for (kind, value), count in counted.items() if kind == wanted})

    def _find(self, request: "SearchRequest") -> "SearchRun":
        with tracing.span("search") as span:
            began = time.perf_counter()
            found = super()._find(request)
            for step, seconds in {**found.timings, "total": time.perf_counter() - began}.items():
                metrics.QUERY_SECONDS.labels(step).observe(seconds)
            metrics.SEARCHES.labels("found" if found.results.results else "empty").inc()
            _note_lacks(found.degraded)
            if span:
                steps = {f"{step}_ms": 1000 * seconds for step, seconds in found.timings.items()}
                tracing.describe(span, {"results": len(found.results.results), **steps}, {"query": request.text})
            return found

    def _answer(self, question: Question, *arguments: Any, **options: Any) -> Answer:
        answer = super()._answer
        return observed("answer", question.query, lambda: answer(question, *arguments, **options))

    def _report(self, request: ReportRequest, *arguments: Any, **options: Any) -> Report:
        report = super()._report
        if not request.workflow:
            # It is an answer, and is counted as one.
            return report(request, *arguments, **options)
        return observed("report", request.query, lambda: report(request, *arguments, **options))


def observed(kind: str, query: str, make: Callable[[], Made]) -> Made:
    with tracing.span(kind) as span, metrics.ANSWER_SECONDS.labels(kind).time():
        answer = make()
        spent = answer.metadata
        outcome = "refused" if answer.refused else "low_confidence" if answer.low_confidence else "answered"
        metrics.ANSWERS.labels(outcome).inc()
        if not answer.refused:
            metrics.CONFIDENCE.observe(answer.confidence)
        if answer.cache == "miss":
            metrics.UNSUPPORTED.inc(len(spent.unsupported))
            metrics.LLM_TOKENS.labels("prompt").inc(spent.prompt_tokens)
            metrics.LLM_TOKENS.labels("completion").inc(spent.completion_tokens)
            metrics.LLM_COST.inc(spent.cost)
            # Its searches have counted the rest.
            _note_lacks(lack for lack in answer.degraded if lack.startswith("llm"))
        seen: tracing.Attributes = {"outcome": outcome, "citations": len(answer.citations), "tokens": spent.tokens_used}
        tracing.describe(span, {"cache": answer.cache, **seen}, {"query": query})
        return answer


def _note_lacks(degraded: Iterable[str]) -> None:
    for lack in degraded:
        metrics.DEGRADED.labels(_lack_label(lack.partition(":")[0])).inc()
