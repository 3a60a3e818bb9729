"""The metrics that are read from the store, and not counted by this process."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import msgspec
from prometheus_client import Metric
from prometheus_client.registry import Collector

from factmill.application.sync import last_successes
from factmill.errors import FactmillError
from factmill.models.feedback import LearningStatus
from factmill.processors.topics import DEAD_LETTERS
from factmill.retrieval.follower import IndexFollower
from factmill.streams.engine import Engine, TopicReader, read_to_end
from factmill.telemetry import metrics
from factmill.telemetry.instruments import BoundedLabel

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 4
# Shown from zero, so that an alert sees the first.
_REASONS = ("processor_failed", "answer_failed", "invalid_json", "invalid_artifact")
_LINK_TYPES = (
    "entity_mentions",
    "references",
    "temporal_sequence",
    "causal_dependency",
    "conflicting_facts",
    "near_duplicate",
)


class _Letter(msgspec.Struct):
    reason: str


class StoreCollector(Collector):
    """A broker that is down would hold a scrape past its time-out, so the store is read in a thread, one at a time."""

    def __init__(
        self, engine: Engine, node: Callable[[], IndexFollower], data: Path, more: Callable[[], Iterable[Metric]]
    ) -> None:
        self._engine, self._node, self._data, self._more = engine, node, data, more
        self._letters: TopicReader | None = None
        self._reasons = Counter(dict.fromkeys(_REASONS, 0))
        self._reason_label = BoundedLabel(50, _REASONS)
        self._reading: Future[list[Metric]] | None = None
        self._lock = threading.Lock()

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = Future()
                threading.Thread(target=self._read, args=[self._reading], name="factmill-figures", daemon=True).start()
            reading = self._reading
        figures = []
        with suppress(TimeoutError):
            figures = reading.result(_PATIENCE_SECONDS)
        return [metrics.STORE_UP.of(int(bool(figures))), *figures]

    def close(self) -> None:
        is_busy = self._reading and wait([self._reading], _PATIENCE_SECONDS).not_done
        if self._letters and not is_busy:
            self._letters.close()

    def _read(self, result: Future[list[Metric]]) -> None:
        try:
            result.set_result([*self._stages(), self._dead_letters(), *self._index(), self._syncs(), *self._more()])
        except Exception as error:
            log.warning(
                "the store's metrics could not be read: %s", error, exc_info=not isinstance(error, FactmillError)
            )
            result.set_result([])

    def _stages(self) -> Iterator[Metric]:
        stages = self._engine.stages()
        counts = sum((Counter(stage.counts) for stage in stages), Counter[str]())

        def current(kind: str) -> int:
            return counts[f"{kind}_added"] - counts[f"{kind}_removed"]

        yield metrics.STAGE_LAG.of({stage.name: stage.lag for stage in stages})
        outcomes = {(stage.name, name): n for stage in stages for name, n in ({"failed": 0} | stage.counts).items()}
        yield metrics.STAGE_OUTCOMES.of(outcomes)
        yield metrics.EMBEDDING_BACKLOG.of(sum(stage.lag for stage in stages if stage.name == "embed"))
        yield metrics.ARTIFACTS.of(current("artifacts"))
        yield metrics.FACTS.of(current("facts"))
        yield metrics.LINKS.of({kind: current(kind) for kind in _LINK_TYPES})
        if (workers := self._engine.workers()) is not None:
            yield metrics.WORKERS.of(workers)

    def _dead_letters(self) -> Metric:
        """From the topic, since no worker sees what a client refused. Each letter is read once."""
        self._letters = self._letters or self._engine.reader([DEAD_LETTERS])
        for run in read_to_end(self._letters):
            for record in run.records:
                with suppress(msgspec.DecodeError):
                    self._reasons[
                        self._reason_label(msgspec.json.decode(record.value or b"", type=_Letter).reason)
                    ] += 1
        return metrics.DEAD_LETTERS.of(self._reasons)

    def _index(self) -> Iterator[Metric]:
        node = self._node()
        # An index that is stuck, or busy with a backlog, says nothing against the store.
        with suppress(TimeoutError, FactmillError):
            ends, at = node.ends(_PATIENCE_SECONDS / 2), node.positions
            gaps = [end - at.get(topic, {}).get(part, 0) for topic in ends for part, end in ends[topic].items()]
            yield metrics.INDEX_LAG.of(sum(max(0, gap) for gap in gaps))
        yield metrics.INDEX_FOLLOWING.of(int(node.failure is None))

    def _syncs(self) -> Metric:
        oldest: dict[str, float] = {}
        for (service, _, _), when in last_successes(self._data).items():
            oldest[service] = min(when.timestamp(), oldest.get(service, when.timestamp()))
        return metrics.LAST_SYNC.of(oldest)


def feedback_figures(scopes: Sequence[LearningStatus]) -> Iterator[Metric]:
    """Over all scopes, each weighted by its feedback. A mean of nothing is left out."""
    yield metrics.FEEDBACK.of(sum(scope.feedback for scope in scopes))
    outcomes = {"promoted": "promotions", "rejected": "rejections", "rolled_back": "rollbacks"}
    yield metrics.RANKING_MODELS.of({name: sum(getattr(s, field) for s in scopes) for name, field in outcomes.items()})
    for figure, field in ((metrics.FEEDBACK_RANK, "reciprocal_rank"), (metrics.FEEDBACK_RATING, "rating")):
        if known := [scope for scope in scopes if scope.feedback and getattr(scope, field) is not None]:
            yield figure.of(fmean([getattr(scope, field) for scope in known], [scope.feedback for scope in known]))
    if drifts := [scope.drift for scope in scopes if scope.drift is not None]:
        yield metrics.FEEDBACK_DRIFT.of(max(drifts))
