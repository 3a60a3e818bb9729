"""The part of the application object that computes vectors in place of a worker."""

import logging
import threading
from collections.abc import Callable

from factmill.application.store import Store
from factmill.errors import Unavailable
from factmill.streams.stage import Stage

log = logging.getLogger(__name__)

EmbeddingProgress = Callable[[int, int], None]
"""Gets how many facts are done, and how many there were to do."""


class Embedding(Store):
    def embed(self, progress: EmbeddingProgress | None = None) -> int:
        """Compute the vectors that are missing, and return how many facts that looked at.

        Each second's work is saved, so it may be interrupted. If the model cannot be had, it logs a warning and
        returns: search goes on by keyword. On Kafka it does nothing, because the workers embed.
        """
        stages = [] if self.settings.broker else self._slow_stages
        due = sum(status.lag for status in self._engine.stages() if status.name == "embed") if stages else 0
        done = 0
        try:
            while count := {stage.name: self._engine.advance(stage) for stage in stages}:
                if not any(count.values()):
                    break
                done += count.get("embed", 0)
                if progress:
                    progress(done, max(due, done))
        except Unavailable as error:
            log.warning("Search goes on by keyword, because %s", error)
        if done:
            self.wait()
        return done

    @property
    def _slow_stages(self) -> list[Stage]:
        return [stage for stage in self._topology.stages if stage.slow]

    def _run_slow_stages(self, stop: threading.Event) -> None:
        """What a worker does on Kafka, for as long as an embedded server runs."""
        reported = ""
        while not stop.is_set():
            done = 0
            for stage in self._topology.stages:
                try:
                    done += self._engine.advance(stage)
                except Unavailable as error:
                    if str(error) != reported:
                        log.warning("Search goes on by keyword, because %s", reported := str(error))
            stop.wait(0 if done else 0.2)
