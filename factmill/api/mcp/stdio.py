"""MCP on standard input and output, for an assistant that starts factmill itself."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from mcp.server.stdio import stdio_server

from factmill.api.access import Access
from factmill.api.mcp.server import build_server
from factmill.application.mill import Mill
from factmill.errors import FactmillError, UsageError
from factmill.sources.folders import list_files

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_REST_PER_LOOK = 4
"""Looking at a large tree takes at most a fifth of a core."""
_STOP_SECONDS = 5


def serve_stdio(mill: Mill, paths: Sequence[Path], code: bool) -> None:
    """Returns when the input ends. The handshake is answered at once, and calls wait until `paths` have been read."""
    if missing := [path for path in paths if not path.exists()]:
        raise UsageError(f"{missing[0]}: there is no such file or folder")
    mill._open_searcher()
    stop, is_read = threading.Event(), threading.Event()
    jobs: list[Callable[[], None]] = [lambda: _follow(mill, paths, code, stop, is_read)]
    if not mill.settings.broker:
        jobs.append(lambda: mill._run_slow_stages(stop))
    threads = [threading.Thread(target=job, daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        asyncio.run(_serve(mill, is_read))
    finally:
        stop.set()
        for thread in threads:
            thread.join(_STOP_SECONDS)


async def _serve(mill: Mill, is_read: threading.Event) -> None:
    server = build_server(lambda request: Access(mill, None), is_read)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _follow(mill: Mill, paths: Sequence[Path], code: bool, stop: threading.Event, is_read: threading.Event) -> None:
    seen, reported = dict[Path, object](), ""
    try:
        while paths and not stop.is_set():
            looking = 0.0
            for path in paths:
                try:
                    began, state = time.thread_time(), _state(path)
                    looking += time.thread_time() - began
                    if state != seen.get(path):
                        _ingest(mill, path, code)
                        seen[path] = state
                except FactmillError as error:
                    if str(error) != reported:
                        log.error("%s could not be read, and will be tried again: %s", path, reported := str(error))
                    looking += _LOOK_SECONDS
            is_read.set()
            stop.wait(max(_LOOK_SECONDS, _REST_PER_LOOK * looking))
    finally:
        is_read.set()


def _ingest(mill: Mill, path: Path, code: bool) -> None:
    for problem in mill.ingest_paths(path, code=code).problems:
        log.warning("%s: %s [%s]", problem.origin, problem.detail, problem.reason)


def _state(path: Path) -> list[tuple[Path, int, int]]:
    """Differs after any edit or commit."""
    files = [path / name for name in (*list_files(path), Path(".git/logs/HEAD"))] if path.is_dir() else [path]
    state = []
    for file in files:
        with suppress(OSError):
            status = file.stat()
            state.append((file, status.st_mtime_ns, status.st_size))
    return state
