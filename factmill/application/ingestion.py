"""Puts artifacts in, from a program's objects or from files, and deletes them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from factmill.application.arguments import checked_scope
from factmill.application.intake import Intake
from factmill.errors import UsageError
from factmill.models.fields import explain, split_ref
from factmill.models.reports import IngestReport
from factmill.processors.topics import VERSIONS
from factmill.settings import Settings
from factmill.sources.objects import ArtifactLike, read_objects
from factmill.sources.options import FileOptions
from factmill.sources.paths import Paths
from factmill.sources.payload import SourceItem
from factmill.sources.stored import FolderNames, StoredVersions
from factmill.streams.engine import Engine

OnProgress = Callable[[IngestReport, float | None], None]
"""The callback gets the counts so far, and the share of the input that has been read if its size is known."""


class IngestService:
    """Sends input to the engine. The engine is opened last, so that a mistyped path creates no store."""

    def __init__(self, settings: Settings, engine: Callable[[], Engine], wait: Callable[[], None]) -> None:
        self._settings = settings
        self._engine = engine
        self._wait = wait

    def ingest(self, artifacts: Iterable[ArtifactLike], scope: str | None, wait: bool) -> IngestReport:
        return self.take(read_objects(artifacts), scope, wait)

    def ingest_paths(
        self,
        paths: Sequence[str | Path],
        options: Mapping[str, Any],
        scope: str | None,
        wait: bool,
        on_progress: OnProgress | None,
    ) -> IngestReport:
        try:
            file_options = FileOptions(**options)
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        scope = checked_scope(self._settings, scope)
        folder_names = FolderNames(self._settings.data / "folders.json", scope)
        source = Paths(paths, self._settings, file_options, self.stored_versions(scope), folder_names)

        def on_batch(report: IngestReport) -> None:
            if on_progress:
                share = source.bytes_read / source.bytes_in_all if source.bytes_in_all else None
                on_progress(report, share)

        report = self.take(source, scope, wait, on_batch)
        return report.model_copy(update={"unchanged": source.unchanged})

    def delete(self, refs: Sequence[str], scope: str | None, wait: bool) -> IngestReport:
        try:
            named = [split_ref(ref) for ref in refs]
        except ValueError as error:
            raise UsageError(str(error)) from None
        deletions = [{"source": source, "id": artifact_id, "deleted": True} for source, artifact_id in named]
        return self.ingest(deletions, scope, wait)

    def take(
        self,
        items: Iterable[SourceItem],
        scope: str | None,
        wait: bool = False,
        on_batch: Callable[[IngestReport], None] | None = None,
        *,
        is_only_scope: bool = False,
    ) -> IngestReport:
        """Send everything that a source yields, and return once it is durable.

        `is_only_scope` says that the sender can write to no other scope, so that even what cannot be read is its own.
        """
        scope = checked_scope(self._settings, scope)
        report = Intake(self._engine(), self._settings, scope, is_only_scope).take(items, on_batch)
        self.settle(wait)
        return report

    def settle(self, wait: bool) -> None:
        """Wait for what was sent to be processed. On Kafka that happens only if the caller asked for it."""
        if wait or not self._settings.broker:
            self._wait()

    def stored_versions(self, scope: str) -> StoredVersions:
        """Return a scope's stored versions, from which a source tells what has changed or gone."""

        def versions_of(source: str) -> Iterator[bytes]:
            for _, version in self._engine().current(VERSIONS, f"{scope}/{source}:".encode()):
                yield version

        return StoredVersions(versions_of)
