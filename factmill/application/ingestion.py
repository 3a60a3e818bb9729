"""Puts artifacts in, from a program's objects or from files, and deletes them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from factmill.application.arguments import checked_scope
from factmill.application.intake import Intake
from factmill.errors import UsageError
from factmill.models.fields import explain, split_ref
from factmill.models.link_rules import ENTITY_KINDS
from factmill.models.records import Origin
from factmill.models.reports import MAX_PROBLEMS, IngestReport, OnProgress, Problem
from factmill.processors.inputs.processor import InputProcessor, for_files
from factmill.processors.messages import read_version
from factmill.processors.normalize.stage import Normalize
from factmill.processors.normalize.transforming import normalize_for
from factmill.processors.topics import ARTIFACTS, VERSIONS, Topic
from factmill.settings import Settings
from factmill.sources import documents
from factmill.sources.objects import ArtifactLike, read_objects
from factmill.sources.options import FileOptions
from factmill.sources.paths import Paths
from factmill.sources.payload import SourceItem
from factmill.sources.stored import FolderNames, StoredVersions
from factmill.streams.engine import Engine

log = logging.getLogger(__name__)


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
        normalize = self._normalize(file_options.transform)
        mapping = None
        if file_options.input:
            mapping = InputProcessor(
                for_files(self._settings.input_named(file_options.input)), self._settings, normalize
            )
        folder_names = FolderNames(self._settings.data / "folders.json", scope)
        source = Paths(paths, self._settings, file_options, self.stored_versions(scope), folder_names)

        def on_batch(report: IngestReport) -> None:
            if on_progress:
                share = source.bytes_read / source.bytes_in_all if source.bytes_in_all else None
                on_progress(report, share)

        intake = Intake(self._engine(), normalize, scope)
        intake.mapping = mapping
        if source.has_transformed_folder:
            keys: set[bytes] = set()
            refused_files: set[str] = set()
            intake.keys = keys
            intake.refused_files = refused_files
            intake.take(source, on_batch)
            report = intake.take(source.deletions_after_transform(_document_ids(keys, scope), refused_files))
        else:
            report = intake.take(source, on_batch)
        self.settle(wait)
        return report.model_copy(update={"unchanged": source.unchanged})

    def delete(self, refs: Sequence[str], scope: str | None, wait: bool) -> IngestReport:
        try:
            named = [split_ref(ref) for ref in refs]
        except ValueError as error:
            raise UsageError(str(error)) from None
        scope = checked_scope(self._settings, scope)
        deletions = []
        problems = []
        for position, (source, artifact_id) in enumerate(named, 1):
            ref = f"{source}:{artifact_id}"
            if self._is_entity_kind(source) and not self._is_known(ref, scope):
                problems.append(_entity_problem(ref, position))
                continue
            # On Kafka a look-up reads a whole topic, which is too much for a warning.
            if not self._settings.broker and not self._is_known(ref, scope):
                log.warning("No artifact %r is known in the scope %r, so there is nothing to delete.", ref, scope)
            deletions.append({"source": source, "id": artifact_id, "deleted": True})
        report = self.ingest(deletions, scope, wait)
        rejected = report.rejected + len(problems)
        problems = (problems + report.problems)[:MAX_PROBLEMS]
        return report.model_copy(update={"read": len(named), "rejected": rejected, "problems": problems})

    def _is_entity_kind(self, name: str) -> bool:
        links = self._settings.links
        named_kinds = [entity.partition(":")[0] for entity in links.names]
        return name in (*ENTITY_KINDS, *links.patterns, *named_kinds)

    def _is_known(self, ref: str, scope: str) -> bool:
        """Tell whether an artifact is stored or on its way. The mark that a deletion with no time left is neither."""
        key = f"{scope}/{ref}".encode()
        stored = self._latest(VERSIONS, key)
        if stored:
            version = read_version(stored)
            if not version.deleted or version.time:
                return True
        return bool(self._settings.broker and self._latest(ARTIFACTS, key))

    def _latest(self, topic: Topic, key: bytes) -> bytes | None:
        """Records come in order of their keys, so the key itself comes before any that it is the start of."""
        first_key, value = next(self._engine().current(topic, key), (None, None))
        return value if first_key == key else None

    def take(
        self,
        items: Iterable[SourceItem],
        scope: str | None,
        wait: bool = False,
        *,
        is_only_scope: bool = False,
        transform: bool = True,
    ) -> IngestReport:
        """Send everything that a source yields, and return once it is durable.

        `is_only_scope` says that the sender can write to no other scope, so that even what cannot be read is its own.
        Without `transform`, neither this process nor a worker runs its transform hooks.
        """
        scope = checked_scope(self._settings, scope)
        report = Intake(self._engine(), self._normalize(transform), scope, is_only_scope).take(items)
        self.settle(wait)
        return report

    def _normalize(self, transform: bool) -> Normalize:
        return normalize_for(self._settings) if transform else Normalize(self._settings, is_transformed=True)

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


def _document_ids(keys: Iterable[bytes], scope: str) -> set[str]:
    prefix = f"{scope}/{documents.SOURCE}:".encode()
    return {key.removeprefix(prefix).decode() for key in keys if key.startswith(prefix)}


def _entity_problem(entity: str, position: int) -> Problem:
    detail = (
        f"{entity} is an entity, and no artifact with that ref is known, so nothing was deleted. "
        "`factmill show` lists the artifacts that name it; delete or edit those"
    )
    return Problem(reason="not_an_artifact", detail=detail, origin=Origin(file="<refs>", line=position))
