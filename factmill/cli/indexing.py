"""Builds the search index during a large import, so that the first question does not wait for it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from factmill.cli import late
from factmill.cli.output import warn
from factmill.cores import usable_cores
from factmill.errors import FactmillError

if TYPE_CHECKING:
    from factmill.application.index_process import IndexProcess
    from factmill.application.mill import Mill
    from factmill.models.reports import IngestReport

# The first search indexes a smaller import in less time than a process takes to start.
_MANY_RECORDS = 1000
_MANY_BATCHES = 3


class ImportIndexer:
    """Follows an import's progress. Once it proves large, a second process indexes it, if there is a core for one."""

    def __init__(self, mill: "Mill") -> None:
        self._mill = mill
        self._batches = 0
        self._is_large = False
        self._process: IndexProcess | None = None

    def note_batch(self, sofar: "IngestReport", share: float | None) -> None:
        # On Kafka, each query node has an index of its own.
        if self._is_large or self._mill.settings.broker:
            return
        # A stream of unknown size ends a batch whenever it pauses, so its batches say nothing of its size.
        if share is not None:
            self._batches += 1
        self._is_large = sofar.read >= _MANY_RECORDS or self._batches >= _MANY_BATCHES
        if self._is_large and usable_cores() > 1:
            with suppress(OSError):
                self._process = late.IndexProcess(self._mill.settings)

    def finish(self) -> None:
        """Bring the index up to date after a large import, and say so. The import stands even if that fails."""
        if not self._is_large:
            return
        try:
            if not (self._process and self._process.finish()):
                late.services_of(self._mill).follower.catch_up()
        except FactmillError as error:
            warn(f"Everything is stored, but it could not be indexed: {error}")
        else:
            warn("Everything is stored and indexed, so questions can be asked now.")

    def close(self) -> None:
        if self._process:
            self._process.close()
