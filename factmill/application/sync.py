"""Fetches what has changed in a tracker. A cursor is saved only once its page is durable."""

import json
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from factmill.application.arguments import checked_scope
from factmill.application.ingestion import IngestService, OnProgress
from factmill.application.intake import Intake
from factmill.application.sync_cursors import locked_cursor_file
from factmill.errors import FactmillError, UsageError
from factmill.models.reports import IngestReport
from factmill.processors.messages import COMMENT_MARK, to_json
from factmill.processors.vendors.drafts import deletion
from factmill.settings import Settings
from factmill.sources.payload import Payload
from factmill.sources.stored import StoredVersion, read_saved, save
from factmill.sources.sync import FOLLOWERS, TrackerSource
from factmill.sources.sync.client import TrackerClient
from factmill.streams.engine import Engine

_NAMING_FIELDS = ("idReadable", "id", "name", "slug")
_MAX_NAME_LENGTH = 80


class SyncService:
    """Runs one round of `sync` at a time."""

    def __init__(self, settings: Settings, engine: Engine, ingestion: IngestService) -> None:
        self._settings = settings
        self._engine = engine
        self._ingestion = ingestion

    def run(
        self, service: str, reconcile: bool, scope: str | None, wait: bool, on_progress: OnProgress | None
    ) -> IngestReport:
        """Fetch every project of a tracker. With `reconcile`, read all of each, and delete what is gone."""
        scope = checked_scope(self._settings, scope)
        if service not in FOLLOWERS:
            raise UsageError(f"cannot sync {service!r}; choose from {', '.join(FOLLOWERS)}")
        tracker = getattr(self._settings, service)
        if not tracker.url:
            raise UsageError(f"give the site's address with --url or FACTMILL_{service.upper()}_URL")
        stored = None
        if reconcile:
            # These are read first, so that nothing which arrives during the round seems to be missing from it.
            stored = self._ingestion.stored_versions(scope).of(service)
        token = tracker.token.get_secret_value() if tracker.token else None
        with closing(TrackerClient(service, tracker.url, token)) as client:
            source = FOLLOWERS[service](client, self._settings.intake.confidential)
            sync_round = _SyncRound(self._settings, self._engine, service, scope, source, stored, on_progress)
            try:
                report = sync_round.run(tracker.url, tracker.projects)
            except UsageError:
                raise
            except (KeyError, TypeError, ValueError) as error:
                raise FactmillError(f"{tracker.url} does not answer as {service} does: {error!r}") from error
        self._ingestion.settle(wait)
        return report


class _SyncRound:
    """One pass over a tracker. Given the `stored` versions, it reads everything and deletes what it does not meet."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        service: str,
        scope: str,
        source: TrackerSource,
        stored: dict[str, StoredVersion] | None,
        on_progress: OnProgress | None,
    ) -> None:
        self._data = settings.data
        self._service = service
        self._scope = scope
        self._source = source
        self._stored = stored
        self._on_progress = on_progress
        self._intake = Intake(engine, settings, scope)
        # A cursor means nothing to another store, and says too much or too little if what is let in has changed.
        self._basis = [engine.instance, settings.intake.confidential]

    def run(self, site: str, wanted: Any) -> IngestReport:
        projects = self._source.projects(wanted)
        if not projects:
            raise UsageError(f"the token is in no project at {site}; name some with --project")
        for project in projects:
            with locked_cursor_file(self._data, self._service, site, self._scope, project) as file:
                self._sync_project(project, file)
        return self._intake.report()

    def _sync_project(self, project: str, file: Path) -> None:
        is_reconciling = self._stored is not None
        saved = read_saved(file)
        cursor: dict[str, Any] = {}
        if saved.get("basis") == self._basis and not is_reconciling:
            cursor = saved.get("cursor", {})
        # The source moves the cursor on in place as it yields pages.
        saved |= {"service": self._service, "scope": self._scope, "project": project}
        saved |= {"basis": self._basis, "cursor": cursor}
        self._intake.keys = set() if is_reconciling else None

        for origin, items in self._source.changes(project, cursor):
            self._intake.take(Payload(json.dumps(item).encode(), f"{origin}#{_name_of(item)}") for item in items)
            if items and not is_reconciling:
                save(file, saved)
            if self._on_progress:
                self._on_progress(self._intake.report(), None)

        if self._stored is not None:
            deletions = [to_json(deletion(self._service, gone)) for gone in self._missing(project, self._stored)]
            self._intake.take(Payload(data, f"sync {self._service} --reconcile") for data in deletions)
        save(file, saved | {"last_success": datetime.now(UTC).isoformat()})

    def _missing(self, project: str, stored: dict[str, StoredVersion]) -> Iterator[str]:
        """Yield the ids of the project's stored artifacts that the tracker no longer has."""
        met = {key.decode().partition(":")[2] for key in self._intake.keys or ()}
        for artifact_id, version in stored.items():
            if not version.type or version.project != project or artifact_id in met:
                continue
            parent, is_comment, _ = artifact_id.partition(COMMENT_MARK)
            if is_comment:
                # Only an issue's or a merge request's comments are listed, so only those can be missed.
                is_gone = parent in met and parent.startswith(project)
            else:
                is_gone = self._source.is_gone(project, artifact_id)
            if is_gone:
                yield artifact_id


def _name_of(item: dict[str, Any]) -> str:
    """Name an item for a dead letter's origin."""
    name = next((item[field] for field in _NAMING_FIELDS if field in item), "")
    return ascii(name).strip("'")[:_MAX_NAME_LENGTH]
