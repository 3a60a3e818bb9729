"""Withdraws what is stored under the names of projects that have been renamed, moved or deleted."""

import logging

from factmill.application.sync_cursors import CursorFiles, CursorUnusable, SavedCursor
from factmill.application.sync_round import SyncRound
from factmill.application.sync_selection import ProjectSelection
from factmill.application.sync_writer import SyncWriter
from factmill.sources.sync import TrackerSource
from factmill.sources.sync.results import READ_ERRORS, TrackerProject, detail_of

log = logging.getLogger(__name__)

_PROJECT_ERRORS = (CursorUnusable, *READ_ERRORS)


class FormerProjects:
    """Looks, after a round, at each project that has a cursor and was not listed."""

    def __init__(
        self,
        source: TrackerSource,
        selection: ProjectSelection,
        cursors: CursorFiles,
        writer: SyncWriter,
        finished_round: SyncRound,
        reconcile: bool,
    ) -> None:
        self._source = source
        self._selection = selection
        self._cursors = cursors
        self._writer = writer
        self._round = finished_round
        self._reconcile = reconcile

    def withdraw(self) -> None:
        for saved in self._cursors.all():
            if saved["project"] in self._selection.projects:
                continue
            try:
                self._check(saved)
            except _PROJECT_ERRORS as error:
                self._writer.fail(saved["project"], detail_of(error, self._selection.site))

    def _check(self, saved: SavedCursor) -> None:
        former = TrackerProject(saved["project"], saved.get("project_id"))
        may_be_gone = self._reconcile and self._selection.covers(saved)
        current = self._selection.with_id(former.id)
        # Without an id, only the tracker can tell that a listed project once had this name.
        if current is None and (may_be_gone or former.id is None):
            current = self._source.locate(former)

        if current and current.name in self._selection.projects:
            if current.name in self._round.complete:
                self._withdraw_moved(former.name, current.name)
        elif may_be_gone and self._is_gone(saved, current):
            self._withdraw_gone(former.name)

    def _is_gone(self, saved: SavedCursor, current: TrackerProject | None) -> bool:
        """Tell whether a project has been deleted, or has been moved to where it is not to be synced."""
        if current is None:
            # A tracker answers alike for a project that is gone and for one that a token may not see.
            return self._selection.has_token_of(saved)
        if current.is_deleted:
            return True
        return current.name != saved["project"] and not self._selection.errors

    def _withdraw_moved(self, old_name: str, new_name: str) -> None:
        with self._cursors.locked(old_name):
            self._writer.withdraw_project(old_name, with_commits=False)
            self._cursors.remove(old_name)
        log.info("%s is now %s. What was stored under its old name is withdrawn.", old_name, new_name)

    def _withdraw_gone(self, name: str) -> None:
        # A fork shares its commits, so they wait for a round that has read those of all other projects.
        with_commits = not (self._round.has_unread_commits or self._selection.is_unanswered)
        with self._cursors.locked(name):
            self._writer.withdraw_project(name, with_commits)
            if with_commits:
                self._cursors.remove(name)
        log.info("%s is gone. What was stored of it is withdrawn.", name)
