"""What one round of `sync` writes to the store, and the report of it."""

import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from factmill.application.intake import Intake
from factmill.models.reports import MAX_PROBLEMS, OnProgress, SyncFailure, SyncReport
from factmill.processors.messages import to_json
from factmill.processors.vendors.drafts import deletion
from factmill.sources.payload import Payload
from factmill.sources.stored import StoredVersions
from factmill.sources.sync.results import ApiPage

log = logging.getLogger(__name__)

_NAMING_FIELDS = ("idReadable", "key", "id", "sha", "name", "slug")
_MAX_NAME_LENGTH = 80


class SyncWriter:
    """Stores pages, withdraws artifacts and counts failures. It knows what a round has met only if it reconciles."""

    def __init__(
        self,
        intake: Intake,
        stored: StoredVersions,
        service: str,
        scope: str,
        reconcile: bool,
        on_progress: OnProgress | None,
    ) -> None:
        self._intake = intake
        self._stored = stored
        self._service = service
        self._scope = scope
        self._on_progress = on_progress
        self._met: set[bytes] = set()
        self._reconcile = reconcile
        self._failures: list[SyncFailure] = []
        self._failed = 0
        self._withdrawn = 0
        if reconcile:
            # These are read first, so that nothing which arrives during the round seems to be missing from it.
            stored.of(service)

    def take(self, page: ApiPage) -> int:
        """Store a page durably, and return how many of its payloads were refused."""
        before = self._intake.report().rejected
        self._intake.keys = self._met if self._reconcile else None
        payloads = (Payload(json.dumps(item).encode(), f"{page.origin}#{_name_of(item)}") for item in page.payloads)
        report = self._intake.take(payloads)
        if self._on_progress:
            self._on_progress(report, None)
        return report.rejected - before

    def has_met(self, artifact_id: str) -> bool:
        return f"{self._scope}/{self._service}:{artifact_id}".encode() in self._met

    def unmet(self, project: str) -> Iterator[str]:
        """Yield the ids of a project's stored artifacts that this round has not met."""
        for artifact_id, version in self._stored.of(self._service).items():
            if version.type and version.project == project and not self.has_met(artifact_id):
                yield artifact_id

    def stored_type(self, artifact_id: str) -> str:
        """Return the type of one of the `unmet` artifacts."""
        return str(self._stored.of(self._service)[artifact_id].type)

    def withdraw(self, artifact_ids: Iterable[str]) -> None:
        deletions = [to_json(deletion(self._service, artifact_id)) for artifact_id in artifact_ids]
        self._intake.keys = None
        self._intake.take(Payload(data, f"sync {self._service}") for data in deletions)
        self._withdrawn += len(deletions)

    def withdraw_project(self, name: str, with_commits: bool) -> None:
        """Withdraw what is stored of a project. Only its commits, and their comments, have ids without its name."""
        self.withdraw(each for each in self.unmet(name) if with_commits or each.startswith(name))

    def fail(self, project: str, detail: str) -> None:
        log.warning("Could not sync all of %s: %s", project, detail)
        self._failed += 1
        if len(self._failures) < MAX_PROBLEMS:
            self._failures.append(SyncFailure(project=project, detail=detail))

    def report(self) -> SyncReport:
        counts = dict(self._intake.report())
        return SyncReport(**counts, withdrawn=self._withdrawn, failed=self._failed, failures=self._failures)


def _name_of(item: dict[str, Any]) -> str:
    """Name an item for a dead letter's origin."""
    name = next((item[field] for field in _NAMING_FIELDS if field in item), "")
    return ascii(name).strip("'")[:_MAX_NAME_LENGTH]
