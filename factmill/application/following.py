"""Ingests a file or a folder again whenever it changes."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

import watchfiles

from factmill.application.ingestion import IngestService
from factmill.errors import FactmillError
from factmill.sources.folders import list_files

log = logging.getLogger(__name__)

_FIRST_YIELD_MS = 200


def follow_path(
    ingestion: IngestService, data: Path, path: Path, code: bool, is_read: threading.Event, stop: threading.Event
) -> None:
    """Ingest a path, set `is_read`, and ingest it again after each edit or commit until `stop` is set."""
    try:
        ingested = _file_times(path)
        _ingest(ingestion, path, code)
    finally:
        is_read.set()

    own_folder = data.resolve()
    batches = watchfiles.watch(
        # An editor may save by renaming a new file over the old one, which only a watch on the folder sees.
        path.resolve() if path.is_dir() else path.resolve().parent,
        recursive=path.is_dir(),
        watch_filter=lambda change, name: not Path(name).is_relative_to(own_folder),
        stop_event=stop,
        rust_timeout=_FIRST_YIELD_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        for number, changes in enumerate(batches):
            # The first batch comes once the watch is in place, so looking then finds what changed before it was.
            if not changes and number > 0:
                continue
            current = _file_times(path)
            if current != ingested:
                _ingest(ingestion, path, code)
                ingested = current
    except OSError as error:
        raise FactmillError(f"{path} cannot be watched: {error}") from None


def _ingest(ingestion: IngestService, path: Path, code: bool) -> None:
    report = ingestion.ingest_paths([path], {"code": code}, scope=None, wait=False, on_progress=None)
    for problem in report.problems:
        log.warning("%s: %s [%s]", problem.origin, problem.detail, problem.reason)


def _file_times(path: Path) -> list[tuple[Path, int, int]]:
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
