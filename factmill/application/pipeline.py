"""Waits for the stages, reports their state, and runs the slow ones where no worker does."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from factmill.application.dead_letters import open_letters
from factmill.errors import FactmillError, Unavailable
from factmill.models.reports import Fault, StageStatus, Status, StoreHealth
from factmill.processors.topics import Topic
from factmill.retrieval.embedding.embedders import EmbeddingModel
from factmill.retrieval.index.validity import why_index_is_ahead
from factmill.settings import Settings
from factmill.streams.engine import Diagnosis, Engine
from factmill.streams.topology import Topology

if TYPE_CHECKING:
    from factmill.retrieval.follower import IndexFollower

log = logging.getLogger(__name__)

OnEmbedded = Callable[[int, int], None]
"""The callback gets how many facts are done, and how many there were to do."""

_IDLE_SECONDS = 0.2


class PipelineService:
    """The stages as a client sees them. `open_follower` returns the index follower if one has been opened."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        topology: Topology,
        models: Sequence[EmbeddingModel],
        open_follower: Callable[[], "IndexFollower | None"],
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._topology = topology
        self._models = models
        self._open_follower = open_follower

    def wait(self, timeout: float | None = None) -> None:
        """Wait as `wait_for_input` does, and also for the inputs' topics and for all to be derived under the rules."""
        began = time.monotonic()
        self._engine.wait_for_inputs(timeout)
        self._engine.wait(_remaining(timeout, began))
        if self._engine.sweeps():
            self._engine.finish_sweeps(_remaining(timeout, began))
            self._engine.wait(_remaining(timeout, began))
        self._wait_for_index(timeout, began)

    def wait_for_input(self, timeout: float | None = None) -> None:
        """Wait until everything sent before the call is processed, and searchable if the index is open."""
        began = time.monotonic()
        self._engine.wait(timeout)
        self._wait_for_index(timeout, began)

    def _wait_for_index(self, timeout: float | None, began: float) -> None:
        follower = self._open_follower()
        if follower is None:
            return
        try:
            follower.catch_up(_remaining(timeout, began))
        except TimeoutError:
            raise FactmillError(f"the input is stored, but was not searchable within {timeout:g} s") from None

    def status(self) -> Status:
        """Report counts, lag and health, over all scopes."""
        stages = self._engine.stages()
        workers = self._engine.workers()
        faults, warnings = self.diagnose()
        lag = sum(stage.lag for stage in stages)
        return Status(
            engine="kafka" if self._settings.broker else "embedded",
            location=self._settings.broker or str(self._settings.data),
            health=_health(faults, workers, stages),
            workers=workers,
            artifacts=current_count(stages, "artifacts"),
            facts=current_count(stages, "facts"),
            dead_letters=self._count_letters(faults),
            lag=lag,
            stages=stages,
            faults=faults,
            warnings=warnings,
        )

    def diagnose(self) -> Diagnosis:
        """Check the store, the stages' progress and this folder's index."""
        diagnosis = self._engine.diagnose()
        if _is_damaged(diagnosis.faults):
            return diagnosis
        reason = why_index_is_ahead(self._settings, self._engine)
        if reason:
            detail = f"the index holds what the store lacks, because {reason}. The next search builds it again"
            diagnosis.faults.append(Fault(kind="index_ahead", detail=detail))
        return diagnosis

    def backlog_before(self, topic: Topic) -> int:
        """Count the input that waits for the stages which lead to a topic. The slow stages are left out."""
        stages = self._topology.stages
        writers = [number for number, stage in enumerate(stages) if topic in stage.outputs]
        # Any stage may write a dead letter.
        upstream = stages[: writers[-1] + 1] if writers else stages
        names = {stage.name for stage in upstream if not stage.slow}
        return sum(status.lag for status in self._engine.stages() if status.name in names)

    def _count_letters(self, faults: Sequence[Fault]) -> int:
        try:
            return sum(1 for _ in open_letters(self._engine, None))
        except FactmillError:
            # Their topic may be the one that is lost, and the report must still say so.
            if not _is_damaged(faults):
                raise
            return 0

    def embed(self, on_progress: OnEmbedded | None = None) -> int:
        """Run the slow stages until nothing is due, and return how many facts the embed stage looked at."""
        slow_stages = [stage for stage in self._topology.stages if stage.slow]
        if self._settings.broker or not slow_stages:
            return 0
        due = embedding_backlog(self._engine.stages())
        done = 0
        try:
            with ExitStack() as foreground:
                for model in self._models:
                    foreground.enter_context(model.in_foreground())
                while True:
                    batch_sizes = {stage.name: self._engine.advance(stage) for stage in slow_stages}
                    if not any(batch_sizes.values()):
                        break
                    done += batch_sizes.get("embed", 0)
                    if on_progress:
                        on_progress(done, max(due, done))
        except Unavailable as error:
            log.warning("Search goes on by keyword, because %s", error)
        if done:
            self.wait_for_input()
        return done

    def run_stages(self, stop: threading.Event) -> None:
        """Do in an embedded server what a worker does on Kafka: run each batch that is due, until `stop` is set."""
        last_error = ""
        while not stop.is_set():
            done = 0
            for stage in self._topology.stages:
                try:
                    done += self._engine.advance(stage)
                except Unavailable as error:
                    if str(error) != last_error:
                        log.warning("Search goes on by keyword, because %s", error)
                    last_error = str(error)
            if not done:
                stop.wait(_IDLE_SECONDS)


def current_count(stages: Iterable[StageStatus], kind: str) -> int:
    """Count the records of a kind, such as `facts`, that the stages have added and not removed."""
    counts = Counter[str]()
    for stage in stages:
        counts.update(stage.counts)
    return counts[f"{kind}_added"] - counts[f"{kind}_removed"]


def embedding_backlog(stages: Iterable[StageStatus]) -> int:
    """Count the changes to facts that wait for their vectors."""
    return sum(stage.lag for stage in stages if stage.name == "embed")


def _remaining(timeout: float | None, began: float) -> float | None:
    return None if timeout is None else began + timeout - time.monotonic()


def _is_damaged(faults: Sequence[Fault]) -> bool:
    return any(fault.kind != "stalled" for fault in faults)


def _health(faults: Sequence[Fault], workers: int | None, stages: Sequence[StageStatus]) -> StoreHealth:
    if _is_damaged(faults):
        return "damaged"
    if faults:
        return "stalled"
    if workers == 0:
        return "no workers"
    if any(stage.lag or stage.swept is not None for stage in stages):
        return "catching up"
    return "ok"
