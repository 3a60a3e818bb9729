"""The files in which `sync` keeps each project's cursor, under the data folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from factmill.errors import Unavailable
from factmill.models.fields import parse_time
from factmill.processors.messages import to_json
from factmill.sources.stored import read_saved

_FOLDER = "sync"


@contextmanager
def locked_cursor_file(data: Path, service: str, site: str, scope: str, project: str) -> Iterator[Path]:
    """Yield the path of a project's cursor. Raises Unavailable if another sync holds it."""
    name = hashlib.sha256(to_json([site, scope, project])).hexdigest()[:16]
    file = data / _FOLDER / f"{service}-{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(file.with_suffix(".lock"), timeout=0):
            yield file
    except Timeout:
        raise Unavailable(f"another sync of {project} is running on this data folder") from None


def last_successes(data: Path) -> dict[tuple[str, str, str], datetime]:
    """Return when each project was last synced to the end, by service, scope and project."""
    cursors = map(read_saved, sorted((data / _FOLDER).glob("*.json")))
    return {
        (saved["service"], saved["scope"], saved["project"]): parse_time(saved["last_success"])
        for saved in cursors
        if saved.get("last_success")
    }
