"""Ingests files and folders again whenever they change."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import watchfiles

from factmill.application.ingestion import IngestService
from factmill.errors import FactmillError
from factmill.sources.folders import list_files

log = logging.getLogger(__name__)

_QUIET_MS = 2000
"""The paths are also looked at after so long with no event, since a watch ends if its file or folder is replaced."""
_REST_PER_LOOK = 4
"""Looking at a large tree takes at most a fifth of a core."""

_FileTimes = list[tuple[Path, int, int]]


class PathFollower:
    """Reads its paths one at a time and in order, so that of two folders with one name the first always keeps it."""

    def __init__(self, ingestion: IngestService, data: Path, paths: Sequence[Path], code: bool) -> None:
        self._ingestion = ingestion
        self._data = data.resolve()
        self._paths = paths
        self._code = code
        self._ingested: dict[Path, _FileTimes] = {}
        self._errors: dict[Path, str] = {}

    def run(self, is_read: threading.Event, stop: threading.Event) -> None:
        """Ingest the paths, set `is_read`, and ingest each again after an edit or a commit until `stop` is set."""
        try:
            self._ingest_changed()
        finally:
            is_read.set()
        events = watchfiles.watch(
            *(path.resolve() for path in self._paths if path.exists()),
            watch_filter=lambda change, name: not Path(name).is_relative_to(self._data),
            stop_event=stop,
            rust_timeout=_QUIET_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            for _ in events:
                looking_seconds = self._ingest_changed()
                stop.wait(_REST_PER_LOOK * looking_seconds)
        except OSError as error:
            raise FactmillError(f"the files cannot be watched: {error}") from None

    def _ingest_changed(self) -> float:
        """Returns the CPU time that it took to see what had changed. A path that fails is tried again next time."""
        looking_seconds = 0.0
        for path in self._paths:
            try:
                began = time.thread_time()
                times = _file_times(path)
                looking_seconds += time.thread_time() - began
                if times != self._ingested.get(path):
                    self._ingest(path)
                    self._ingested[path] = times
            except FactmillError as error:
                if str(error) != self._errors.get(path):
                    log.error("%s could not be read, and will be tried again: %s", path, error)
                self._errors[path] = str(error)
        return looking_seconds

    def _ingest(self, path: Path) -> None:
        report = self._ingestion.ingest_paths([path], {"code": self._code}, scope=None, wait=False, on_progress=None)
        for problem in report.problems:
            log.warning("%s: %s [%s]", problem.origin, problem.detail, problem.reason)


def _file_times(path: Path) -> _FileTimes:
    """List the time and size of each file that an ingest reads. A build's ignored output thus causes no ingest."""
    files = [path]
    if path.is_dir():
        files = [path / name for name in (*list_files(path), Path(".git/logs/HEAD"))]
    times = []
    for file in files:
        with suppress(OSError):
            status = file.stat()
            times.append((file, status.st_mtime_ns, status.st_size))
    return times
