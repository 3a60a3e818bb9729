"""One round of `sync`, and the cursors that it keeps in the data folder."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from factmill.application.intake import Intake
from factmill.errors import FactmillError, Unavailable, UsageError
from factmill.models.fields import parse_time
from factmill.models.reports import IngestReport
from factmill.processors.messages import COMMENT_MARK, to_json
from factmill.processors.vendors.drafts import deletion
from factmill.settings import Settings
from factmill.sources.payload import Payload
from factmill.sources.stored import StoredVersion, StoredVersions, read_saved, save
from factmill.streams.engine import Engine

if TYPE_CHECKING:
    from factmill.sources.sync import TrackerSource

_FOLDER = "sync"


def last_successes(data: Path) -> dict[tuple[str, str, str], datetime]:
    """When each project was last synced to the end, by service, scope and project."""
    cursors = map(read_saved, sorted((data / _FOLDER).glob("*.json")))
    return {
        (saved["service"], saved["scope"], saved["project"]): parse_time(saved["last_success"])
        for saved in cursors
        if saved.get("last_success")
    }


class SyncRound:
    def __init__(
        self, engine: Engine, settings: Settings, service: str, scope: str, on_page: Callable[[IngestReport], None]
    ) -> None:
        self._engine, self._settings, self._service, self._scope = engine, settings, service, scope
        self._intake = Intake(engine, settings, scope)
        self._on_page = on_page

    def run(self, holdings: StoredVersions | None) -> IngestReport:
        """With holdings, it reads everything again and deletes what it does not meet."""
        from factmill.sources.sync import FOLLOWERS
        from factmill.sources.sync.client import TrackerClient

        service = self._service
        if service not in FOLLOWERS:
            raise UsageError(f"cannot sync {service!r}; choose from {', '.join(FOLLOWERS)}")
        tracker = getattr(self._settings, service)
        if not tracker.url:
            raise UsageError(f"give the site's address with --url or FACTMILL_{service.upper()}_URL")
        # Taken first, so that nothing which arrives during the pass seems to be missing from it.
        held = holdings.of(service) if holdings else None
        with closing(TrackerClient(service, tracker.url, tracker.token and tracker.token.get_secret_value())) as client:
            follower = FOLLOWERS[service](client, self._settings.intake.confidential)
            try:
                if not (projects := follower.projects(tracker.projects)):
                    raise UsageError(f"the token is in no project at {tracker.url}; name some with --project")
                for project in projects:
                    with self._cursor_file(tracker.url, project) as file:
                        self._follow(follower, project, file, held)
            except UsageError:
                raise
            except (KeyError, TypeError, ValueError) as error:
                raise FactmillError(f"{tracker.url} does not answer as {service} does: {error!r}") from error
        return self._intake.report()

    @contextmanager
    def _cursor_file(self, site: str, project: str) -> Iterator[Path]:
        from filelock import FileLock, Timeout

        name = hashlib.sha256(to_json([site, self._scope, project])).hexdigest()[:16]
        file = self._settings.data / _FOLDER / f"{self._service}-{name}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(file.with_suffix(".lock"), timeout=0):
                yield file
        except Timeout:
            raise Unavailable(f"another sync of {project} is running on this data folder") from None

    def _follow(
        self, follower: "TrackerSource", project: str, file: Path, held: dict[str, StoredVersion] | None
    ) -> None:
        # A cursor means nothing to another store, and says too much or too little if what is let in has changed.
        basis = [self._engine.instance, self._settings.intake.confidential]
        saved: dict[str, Any] = read_saved(file) | {"service": self._service, "scope": self._scope, "project": project}
        is_valid = saved.get("basis") == basis and held is None
        cursor: dict[str, Any] = saved.get("cursor", {}) if is_valid else {}
        self._intake.keys = None if held is None else set()
        for origin, items in follower.changes(project, cursor):
            self._intake.take(Payload(json.dumps(item).encode(), f"{origin}#{_name_of(item)}") for item in items)
            if items and held is None:
                save(file, saved | {"basis": basis, "cursor": cursor})
            self._on_page(self._intake.report())
        if held is not None:
            gone = [to_json(deletion(self._service, each)) for each in self._missing(follower, project, held)]
            self._intake.take(Payload(data, f"sync {self._service} --reconcile") for data in gone)
        save(file, saved | {"basis": basis, "cursor": cursor, "last_success": datetime.now(UTC).isoformat()})

    def _missing(self, follower: "TrackerSource", project: str, held: dict[str, StoredVersion]) -> Iterator[str]:
        met = {key.decode().partition(":")[2] for key in self._intake.keys or ()}
        for artifact_id, stored in held.items():
            if stored.type and stored.project == project and artifact_id not in met:
                parent, is_comment, _ = artifact_id.partition(COMMENT_MARK)
                # Only an issue's or a merge request's comments are listed, so only those can be missed.
                is_listed = parent in met and parent.startswith(project)
                if is_listed if is_comment else follower.is_gone(project, artifact_id):
                    yield artifact_id


def _name_of(item: dict[str, Any]) -> str:
    return ascii(next((item[name] for name in ("idReadable", "id", "name", "slug") if name in item), "")).strip("'")[
        :80
    ]
