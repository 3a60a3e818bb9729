"""The application object. The command line, and any other front end, only calls this."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from factmill.application import exports, letters
from factmill.application.intake import Intake
from factmill.errors import UsageError
from factmill.models.artifact import Artifact
from factmill.models.fields import check_name, split_ref
from factmill.models.records import DeadLetter, Fact, Knowledge, Provenance, Relationship
from factmill.models.reports import IngestReport, Status
from factmill.settings import Settings
from factmill.sources.objects import ArtifactLike, read_objects
from factmill.sources.paths import Paths
from factmill.sources.payload import Reading
from factmill.streams.engine import Engine
from factmill.streams.topology import Topology, build_topology

Progress = Callable[[IngestReport, float | None], None]
"""Gets the counts so far, and the share of the input that has been read if its size is known."""


class Mill:
    """Ingests artifacts and reads what they became: embedded, or on Kafka if `broker` is set.

    Keyword arguments are settings, as in `Mill(data="knowledge", dedup={"keep_case": True})`.
    Methods block, may be called from any thread, and raise FactmillError. Bad input never raises:
    it becomes a dead letter. `scope` defaults to the setting of that name.
    """

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        if settings is not None and overrides:
            raise UsageError("give either a Settings object or keyword settings, not both")
        self.settings = settings or Settings(**overrides)
        self._opening = threading.Lock()
        self._opened: Engine | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._opening:
            engine, self._opened = self._opened, None
        if engine:
            engine.close()

    def ingest(
        self, artifacts: Iterable[ArtifactLike], *, scope: str | None = None, wait: bool = False
    ) -> IngestReport:
        """Return once the artifacts are durable. Embedded they are processed by then; on Kafka, with `wait`."""
        return self._ingest(read_objects(artifacts), scope, wait)

    def ingest_paths(
        self, *paths: str | Path, scope: str | None = None, wait: bool = False, progress: Progress | None = None
    ) -> IngestReport:
        """As `ingest`, from files, folders, git repositories or `-` for standard input."""
        source = Paths(paths, self.settings.limits.size)

        def on_batch(report: IngestReport) -> None:
            if progress:
                progress(report, source.bytes_read / source.bytes_in_all if source.bytes_in_all else None)

        return self._ingest(source, scope, wait, on_batch)

    def delete(self, *refs: str, scope: str | None = None, wait: bool = False) -> IngestReport:
        """Delete whichever version is current, and the comments with it. Ingesting that version again undoes it."""
        try:
            named = [split_ref(ref) for ref in refs]
        except ValueError as error:
            raise UsageError(str(error)) from None
        deletions = [{"source": source, "id": artifact_id, "deleted": True} for source, artifact_id in named]
        return self.ingest(deletions, scope=scope, wait=wait)

    def replay(
        self,
        *ids: str,
        reason: str | None = None,
        discard: bool = False,
        scope: str | None = None,
        all_scopes: bool = False,
    ) -> IngestReport:
        """Send dead letters in again, or just close them with `discard`: those with these ids or reason, or all."""

        def chosen(letter: DeadLetter) -> bool:
            return (not ids or letter.id in ids) and reason in (None, letter.reason)

        return letters.replay(self._engine, self._topology, None if all_scopes else self._scope(scope), chosen, discard)

    def wait(self, timeout: float | None = None) -> None:
        """Return once everything sent before the call, by any producer, has been processed."""
        self._engine.wait(timeout)

    def export(
        self, kind: str, *, scope: str | None = None, all_scopes: bool = False, follow: bool = False
    ) -> Iterator[bytes]:
        """The current records of a kind as JSON, sorted. With `follow`, each change after them, without end."""
        return exports.export(self._engine, kind, None if all_scopes else self._scope(scope), follow)

    def artifacts(self, *, scope: str | None = None) -> Iterator[Artifact]:
        """The current version of each artifact, deletions too."""
        return map(Artifact.model_validate_json, self.export("artifacts", scope=scope))

    def facts(self, *, scope: str | None = None) -> Iterator[Fact]:
        return map(Fact.model_validate_json, self.export("facts", scope=scope))

    def provenance(self, *, scope: str | None = None) -> Iterator[Provenance]:
        return map(Provenance.model_validate_json, self.export("provenance", scope=scope))

    def knowledge(self, *, scope: str | None = None) -> Iterator[Knowledge]:
        return map(Knowledge.model_validate_json, self.export("knowledge", scope=scope))

    def relationships(self, *, scope: str | None = None) -> Iterator[Relationship]:
        return map(Relationship.model_validate_json, self.export("relationships", scope=scope))

    def dead_letters(self, *, scope: str | None = None) -> Iterator[DeadLetter]:
        """Those that have not been replayed or discarded."""
        return map(DeadLetter.model_validate_json, self.export("dead-letters", scope=scope))

    def status(self) -> Status:
        engine = self._engine
        stages, workers = engine.stages(), engine.workers()
        counts = sum((Counter(stage.counts) for stage in stages), Counter[str]())
        lag = sum(stage.lag for stage in stages)
        return Status(
            engine="kafka" if self.settings.broker else "embedded",
            location=self.settings.broker or str(self.settings.data),
            health="no workers" if workers == 0 else "catching up" if lag else "ok",
            workers=workers,
            artifacts=counts["artifacts_added"] - counts["artifacts_removed"],
            facts=counts["facts_added"] - counts["facts_removed"],
            dead_letters=sum(1 for _ in letters.open_letters(engine, None)),
            lag=lag,
            stages=stages,
        )

    @cached_property
    def _topology(self) -> Topology:
        return build_topology(self.settings)

    @property
    def _engine(self) -> Engine:
        """Opened on first use. The engines are imported late, so that neither pays for the other."""
        with self._opening:
            if self._opened is None:
                if self.settings.broker:
                    from factmill.streams.kafka.engine import KafkaEngine

                    self._opened = KafkaEngine(self.settings, self._topology)
                else:
                    from factmill.streams.embedded.engine import EmbeddedEngine

                    self._opened = EmbeddedEngine(self.settings.data, self._topology)
            return self._opened

    def _scope(self, scope: str | None) -> str:
        try:
            return self.settings.scope if scope is None else check_name(scope)
        except ValueError as error:
            raise UsageError(f"scope: {error}") from None

    def _ingest(
        self,
        readings: Iterable[Reading],
        scope: str | None,
        wait: bool,
        on_batch: Callable[[IngestReport], None] | None = None,
    ) -> IngestReport:
        report = Intake(self._engine, self.settings, self._scope(scope)).take(readings, on_batch)
        if wait or not self.settings.broker:
            self.wait()
        return report
