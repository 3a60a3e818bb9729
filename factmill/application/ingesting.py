"""The part of the application object that puts artifacts in."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from factmill.application.intake import Intake
from factmill.application.store import Store
from factmill.application.sync import SyncRound
from factmill.errors import UsageError
from factmill.models.fields import explain, split_ref
from factmill.models.reports import IngestReport
from factmill.processors.topics import VERSIONS
from factmill.sources.objects import ArtifactLike, read_objects
from factmill.sources.options import FileOptions
from factmill.sources.paths import Paths
from factmill.sources.payload import SourceItem
from factmill.sources.stored import FolderNames, StoredVersions

OnProgress = Callable[[IngestReport, float | None], None]
"""Gets the counts so far, and the share of the input that has been read if its size is known."""


class Ingesting(Store):
    def ingest(
        self, artifacts: Iterable[ArtifactLike], *, scope: str | None = None, wait: bool = False
    ) -> IngestReport:
        """Return once the artifacts are durable. Embedded they are processed by then; on Kafka, with `wait`."""
        return self._ingest(read_objects(artifacts), scope, wait)

    def ingest_paths(
        self,
        *paths: str | Path,
        scope: str | None = None,
        wait: bool = False,
        progress: OnProgress | None = None,
        **hints: Any,
    ) -> IngestReport:
        """As `ingest`, from files, folders, git repositories or `-` for standard input.

        Other keywords are the command's flags: `format`, `map`, `decimal`, `encoding`, `source`, `project`,
        `parent`, `name` and `code`.
        """
        try:
            given = FileOptions(**hints)
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        scope = self._scope(scope)
        names = FolderNames(self.settings.data / "folders.json", scope)
        source = Paths(paths, self.settings, given, self._holdings(scope), names)

        def on_batch(report: IngestReport) -> None:
            if progress:
                progress(report, source.bytes_read / source.bytes_in_all if source.bytes_in_all else None)

        return self._ingest(source, scope, wait, on_batch).model_copy(update={"unchanged": source.unchanged})

    def sync(
        self,
        service: str,
        *,
        reconcile: bool = False,
        scope: str | None = None,
        wait: bool = False,
        progress: OnProgress | None = None,
    ) -> IngestReport:
        """Fetch what has changed in `gitlab` or `youtrack`, as the settings of that name describe it.

        `reconcile` reads everything again, and deletes what the tracker no longer has.
        """
        scope = self._scope(scope)
        sync = SyncRound(
            self._engine, self.settings, service, scope, lambda sofar: progress(sofar, None) if progress else None
        )
        report = sync.run(self._holdings(scope) if reconcile else None)
        if wait or not self.settings.broker:
            self.wait()
        return report

    def delete(self, *refs: str, scope: str | None = None, wait: bool = False) -> IngestReport:
        """Delete whichever version is current, and the comments with it. Ingesting that version again undoes it."""
        try:
            named = [split_ref(ref) for ref in refs]
        except ValueError as error:
            raise UsageError(str(error)) from None
        deletions = [{"source": source, "id": artifact_id, "deleted": True} for source, artifact_id in named]
        return self.ingest(deletions, scope=scope, wait=wait)

    def _ingest(
        self,
        readings: Iterable[SourceItem],
        scope: str | None,
        wait: bool,
        on_batch: Callable[[IngestReport], None] | None = None,
    ) -> IngestReport:
        report = Intake(self._engine, self.settings, self._scope(scope)).take(readings, on_batch)
        if wait or not self.settings.broker:
            self.wait()
        return report

    def _holdings(self, scope: str) -> StoredVersions:
        return StoredVersions(
            lambda source: (row for _, row in self._engine.current(VERSIONS, f"{scope}/{source}:".encode()))
        )
