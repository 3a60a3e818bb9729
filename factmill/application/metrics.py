"""Counts answers, and reads from the store the metrics that no process counts. telemetry/metrics.py names them all."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, TypeVar, get_args

import msgspec
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from factmill.application.backlog_metrics import BacklogMetrics
from factmill.application.pipeline import PipelineService, current_count, embedding_backlog
from factmill.application.sync_cursors import last_successes
from factmill.errors import FactmillError
from factmill.models.answers import Answer
from factmill.models.feedback import LearningStatus
from factmill.models.reports import Fault, FaultKind
from factmill.processors.topics import DEAD_LETTERS
from factmill.retrieval.follower import IndexFollower
from factmill.streams.backlog import PartitionedEngine
from factmill.streams.engine import Engine, TopicReader, read_to_end_or_restart
from factmill.telemetry import metrics, tracing
from factmill.telemetry.instruments import BoundedLabel

if TYPE_CHECKING:
    from factmill.retrieval.learning.trainer import Trainer

log = logging.getLogger(__name__)

AnswerT = TypeVar("AnswerT", bound=Answer)

_TIMEOUT_SECONDS = 4
# These are shown from zero, so that an alert sees the first.
_REASONS = ("processor_failed", "answer_failed", "invalid_json", "invalid_artifact")
_LINK_TYPES = (
    "entity_mentions",
    "references",
    "temporal_sequence",
    "causal_dependency",
    "conflicting_facts",
    "near_duplicate",
)

_degraded_label = BoundedLabel(20)


def measured_answer(kind: str, query: str, make: Callable[[], AnswerT]) -> AnswerT:
    """Time, trace and count the `answer` or `report` that `make` returns, whether or not it was cached."""
    with tracing.span(kind) as span, metrics.ANSWER_SECONDS.labels(kind).time():
        answer = make()
        outcome = _outcome_of(answer)
        metrics.ANSWERS.labels(outcome).inc()
        if not answer.refused:
            metrics.CONFIDENCE.observe(answer.confidence)
        if answer.cache == "miss":
            _count_work(answer)
        attributes: tracing.Attributes = {
            "cache": answer.cache,
            "outcome": outcome,
            "citations": len(answer.citations),
            "tokens": answer.metadata.tokens_used,
        }
        tracing.describe(span, attributes, {"query": query})
        return answer


def count_degraded(degraded: Iterable[str]) -> None:
    """Count each thing that a result was made without. A model's name is left out of the label."""
    for missing in degraded:
        metrics.DEGRADED.labels(_degraded_label(missing.partition(":")[0])).inc()


def _outcome_of(answer: Answer) -> str:
    if answer.refused:
        return "refused"
    return "low_confidence" if answer.low_confidence else "answered"


def _count_work(answer: Answer) -> None:
    metadata = answer.metadata
    metrics.UNSUPPORTED.inc(len(metadata.unsupported))
    metrics.LLM_TOKENS.labels("prompt").inc(metadata.prompt_tokens)
    metrics.LLM_TOKENS.labels("completion").inc(metadata.completion_tokens)
    metrics.LLM_COST.inc(metadata.cost)
    # The answer's searches have counted whatever else was missing.
    count_degraded(missing for missing in answer.degraded if missing.startswith("llm"))


def registry_with(store: Collector) -> CollectorRegistry:
    """Return a registry of the process's metrics and a store's."""
    registry = CollectorRegistry()
    registry.register(metrics.REGISTRY)
    registry.register(store)
    return registry


class _LetterReason(msgspec.Struct):
    reason: str


class StoreCollector(Collector):
    """Reads the store's metrics on each scrape.

    A broker that is down would hold a scrape past its time-out, so the store is read in a thread, one read at a time.
    """

    def __init__(
        self,
        engine: Engine,
        pipeline: PipelineService,
        follower: IndexFollower,
        data: Path,
        trainer: Callable[[], "Trainer"],
    ) -> None:
        self._engine = engine
        self._pipeline = pipeline
        self._follower = follower
        self._data = data
        self._trainer = trainer
        self._backlog_metrics = BacklogMetrics()
        self._letters: TopicReader | None = None
        self._reasons = Counter(dict.fromkeys(_REASONS, 0))
        self._reason_label = BoundedLabel(50, _REASONS)
        self._reading: Future[list[Metric]] | None = None
        self._lock = threading.Lock()

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = Future()
                threading.Thread(target=self._read, args=[self._reading], name="factmill-scrape", daemon=True).start()
            reading = self._reading
        try:
            collected = reading.result(_TIMEOUT_SECONDS)
        except TimeoutError:
            collected = []
        return [metrics.STORE_UP.of(1 if collected else 0), *collected]

    def close(self) -> None:
        is_busy = self._reading and wait([self._reading], _TIMEOUT_SECONDS).not_done
        if self._letters and not is_busy:
            self._letters.close()

    def _read(self, result: Future[list[Metric]]) -> None:
        try:
            result.set_result(list(self._store_metrics()))
        except Exception as error:
            is_bug = not isinstance(error, FactmillError)
            log.warning("the store's metrics could not be read: %s", error, exc_info=is_bug)
            result.set_result([])

    def _store_metrics(self) -> Iterator[Metric]:
        faults, warnings = self._pipeline.diagnose()
        yield metrics.FAULTS.of(_count_by_kind(faults))
        yield metrics.WARNINGS.of(_count_by_kind(warnings))
        yield from self._stages()
        if isinstance(self._engine, PartitionedEngine):
            yield from self._backlog_metrics.of(self._engine.backlogs(), time.monotonic())
        yield from self._index()
        yield self._syncs()
        try:
            yield self._dead_letters()
            yield from self._feedback()
        except FactmillError:
            # Their topic may be the one that is lost, and the scrape must still say so.
            if not faults:
                raise

    def _stages(self) -> Iterator[Metric]:
        stages = self._engine.stages()
        outcomes = {}
        for stage in stages:
            for outcome, count in ({"failed": 0, "expired": 0} | stage.counts).items():
                outcomes[stage.name, outcome] = count
        yield metrics.STAGE_LAG.of({stage.name: stage.lag for stage in stages})
        yield metrics.STAGE_OUTCOMES.of(outcomes)
        yield metrics.STAGE_SWEEPING.of({stage.name: int(stage.swept is not None) for stage in stages})
        yield metrics.STAGE_SWEPT.of({stage.name: stage.swept or 0 for stage in stages})
        yield metrics.EMBEDDING_BACKLOG.of(embedding_backlog(stages))
        yield metrics.ARTIFACTS.of(current_count(stages, "artifacts"))
        yield metrics.FACTS.of(current_count(stages, "facts"))
        yield metrics.LINKS.of({kind: current_count(stages, kind) for kind in _LINK_TYPES})
        workers = self._engine.workers()
        if workers is not None:
            yield metrics.WORKERS.of(workers)

    def _dead_letters(self) -> Metric:
        """Letters are counted from the topic, since no worker sees what a client refused. Each is read once."""
        self._letters = self._letters or self._engine.reader([DEAD_LETTERS])
        for batch in read_to_end_or_restart(self._letters, self._forget_letters):
            for record in batch.records:
                with suppress(msgspec.DecodeError):
                    letter = msgspec.json.decode(record.value or b"", type=_LetterReason)
                    self._reasons[self._reason_label(letter.reason)] += 1
        return metrics.DEAD_LETTERS.of(self._reasons)

    def _forget_letters(self) -> None:
        self._reasons = Counter(dict.fromkeys(_REASONS, 0))

    def _index(self) -> Iterator[Metric]:
        # An index that is stuck, or busy with a backlog, says nothing against the store.
        with suppress(TimeoutError, FactmillError):
            yield metrics.INDEX_LAG.of(self._index_lag())
        yield metrics.INDEX_FOLLOWING.of(0 if self._follower.failure else 1)

    def _index_lag(self) -> int:
        ends = self._follower.ends(_TIMEOUT_SECONDS / 2)
        positions = self._follower.positions
        lag = 0
        for topic, partitions in ends.items():
            for partition, end in partitions.items():
                lag += max(0, end - positions.get(topic, {}).get(partition, 0))
        return lag

    def _syncs(self) -> Metric:
        oldest: dict[str, float] = {}
        for (service, _, _), when in last_successes(self._data).items():
            oldest[service] = min(when.timestamp(), oldest.get(service, when.timestamp()))
        return metrics.LAST_SYNC.of(oldest)

    def _feedback(self) -> Iterator[Metric]:
        trainer = self._trainer()
        return _feedback_metrics([trainer.status(scope, None) for scope in trainer.scopes()])


def _count_by_kind(faults: Sequence[Fault]) -> dict[str, int]:
    return dict.fromkeys(get_args(FaultKind), 0) | Counter(fault.kind for fault in faults)


def _feedback_metrics(scopes: Sequence[LearningStatus]) -> Iterator[Metric]:
    """Sum up all scopes. A mean weighs each scope by its feedback, and a mean of nothing is left out."""
    yield metrics.FEEDBACK.of(sum(scope.feedback for scope in scopes))
    yield metrics.RANKING_MODELS.of(
        {
            "promoted": sum(scope.promotions for scope in scopes),
            "rejected": sum(scope.rejections for scope in scopes),
            "rolled_back": sum(scope.rollbacks for scope in scopes),
        }
    )
    for metric, field in ((metrics.FEEDBACK_RANK, "reciprocal_rank"), (metrics.FEEDBACK_RATING, "rating")):
        known = [scope for scope in scopes if scope.feedback and getattr(scope, field) is not None]
        if known:
            values = [getattr(scope, field) for scope in known]
            yield metric.of(fmean(values, weights=[scope.feedback for scope in known]))
    drifts = [scope.drift for scope in scopes if scope.drift is not None]
    if drifts:
        yield metrics.FEEDBACK_DRIFT.of(max(drifts))
