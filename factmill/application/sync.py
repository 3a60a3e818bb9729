"""Fetches what has changed in a tracker."""

from contextlib import closing

from factmill.application.arguments import checked_scope
from factmill.application.ingestion import IngestService
from factmill.application.intake import Intake
from factmill.application.sync_cursors import CursorFiles
from factmill.application.sync_former_projects import FormerProjects
from factmill.application.sync_round import SyncRound
from factmill.application.sync_selection import ProjectSelection
from factmill.application.sync_writer import SyncWriter
from factmill.errors import Unavailable, UsageError
from factmill.models.reports import OnProgress, SyncReport
from factmill.processors.normalize.transforming import normalize_for
from factmill.settings import Settings
from factmill.sources.sync import FOLLOWERS
from factmill.streams.engine import Engine


class SyncIncomplete(Unavailable):
    """Some part of a tracker could not be read. All the rest is stored, as `report` says."""

    def __init__(self, report: SyncReport) -> None:
        first = report.failures[0]
        message = f"could not sync all of {first.project}: {first.detail}"
        if report.failed > 1:
            message += f" (and {report.failed - 1:,} more)"
        super().__init__(message)
        self.report = report


class UnknownProjectName(SyncIncomplete, UsageError):
    """One of the failures is a name in the settings that the tracker does not know."""


class SyncService:
    """Runs one round of `sync` at a time."""

    def __init__(self, settings: Settings, engine: Engine, ingestion: IngestService) -> None:
        self._settings = settings
        self._engine = engine
        self._ingestion = ingestion

    def run(
        self, service: str, reconcile: bool, scope: str | None, wait: bool, on_progress: OnProgress | None
    ) -> SyncReport:
        """Fetch every project of a tracker. With `reconcile`, read all of each, and delete what is gone.

        Raises SyncIncomplete at the end, if some part could not be read.
        """
        scope = checked_scope(self._settings, scope)
        if service not in FOLLOWERS:
            raise UsageError(f"cannot sync {service!r}; choose from {', '.join(FOLLOWERS)}")
        tracker = getattr(self._settings, service)
        if not tracker.url:
            raise UsageError(f"give the site's address with --url or FACTMILL_{service.upper()}_URL")
        intake = Intake(self._engine, normalize_for(self._settings), scope)
        writer = SyncWriter(intake, self._ingestion.stored_versions(scope), service, scope, reconcile, on_progress)
        cursors = CursorFiles(self._settings.data, service, tracker.url, scope)
        confidential = self._settings.intake.confidential
        # A cursor means nothing to another store, and says too much or too little if what is let in has changed.
        transforms = [f"{hook.name} {hook.version}" for hook in self._settings.hooks.transform]
        basis = [self._engine.instance, confidential, *transforms]
        follower = FOLLOWERS[service]

        with closing(follower.client(service, tracker)) as client:
            source = follower.source(client, confidential)
            selection = ProjectSelection(tracker, source)
            if selection.projects:
                for name, error in selection.errors.items():
                    writer.fail(name, str(error))
            sync_round = SyncRound(source, selection, cursors, writer, basis, reconcile)
            sync_round.run()
            if selection.projects or not selection.is_unanswered:
                FormerProjects(source, selection, cursors, writer, sync_round, reconcile).withdraw()

        self._ingestion.settle(wait)
        report = writer.report()
        _raise_for_failures(selection, report)
        return report


def _raise_for_failures(selection: ProjectSelection, report: SyncReport) -> None:
    errors = list(selection.errors.values())
    if errors and not selection.projects:
        raise errors[0]
    if any(isinstance(error, UsageError) for error in errors):
        raise UnknownProjectName(report)
    if report.failed:
        raise SyncIncomplete(report)
    if not (selection.projects or report.withdrawn):
        raise UsageError(f"the token is in no project at {selection.site}; name some with --project")
