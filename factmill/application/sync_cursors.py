"""The files in which `sync` keeps each project's cursor, under the data folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from factmill.errors import FactmillError
from factmill.models.fields import parse_time
from factmill.processors.messages import to_json
from factmill.sources.stored import read_saved, save

SavedCursor = dict[str, Any]
"""A project's `cursor`, with its name as `project`, its `project_id`, and how and when it was last synced."""

_FOLDER = "sync"


class CursorUnusable(FactmillError):
    """One project's cursor is damaged, or another sync holds it."""


class CursorFiles:
    """The cursors of one site's projects in one scope."""

    def __init__(self, data: Path, service: str, site: str, scope: str) -> None:
        self._folder = data / _FOLDER
        self._service = service
        self._site = site
        self._scope = scope

    def all(self) -> list[SavedCursor]:
        """Return every cursor that can be read."""
        found = []
        for file in sorted(self._folder.glob(f"{self._service}-*.json")):
            try:
                saved = read_saved(file)
            except FactmillError:
                continue
            if file == self._file(saved.get("project", "")):
                found.append(saved)
        return found

    @contextmanager
    def locked(self, project: str) -> Iterator[SavedCursor]:
        """Yield what is saved of a project, and keep other syncs from it meanwhile. Raises CursorUnusable."""
        file = self._file(project)
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(file.with_suffix(".lock")).acquire(timeout=0)
        except Timeout:
            raise CursorUnusable(f"another sync of {project} is running on this data folder") from None
        with lock:
            try:
                saved = read_saved(file)
            except FactmillError as error:
                raise CursorUnusable(str(error)) from None
            yield saved

    def save(self, project: str, saved: SavedCursor) -> None:
        save(self._file(project), saved | {"service": self._service, "scope": self._scope, "project": project})

    def remove(self, project: str) -> None:
        self._file(project).unlink(missing_ok=True)

    def _file(self, project: str) -> Path:
        name = hashlib.sha256(to_json([self._site, self._scope, project])).hexdigest()[:16]
        return self._folder / f"{self._service}-{name}.json"


def last_successes(data: Path) -> dict[tuple[str, str, str], datetime]:
    """Return when each project was last synced to the end, by service, scope and project."""
    cursors = map(read_saved, sorted((data / _FOLDER).glob("*.json")))
    return {
        (saved["service"], saved["scope"], saved["project"]): parse_time(saved["last_success"])
        for saved in cursors
        if saved.get("last_success")
    }
