"""The application object. The command line, and any other front end, only calls this."""

from collections import Counter
from collections.abc import Iterator

from factmill.application import dead_letters as letters
from factmill.application import exports
from factmill.application.embedding import Embedding
from factmill.application.ingesting import Ingesting
from factmill.application.linking import Linking
from factmill.application.observing import Observing
from factmill.models.artifact import Artifact
from factmill.models.records import DeadLetter, Fact, Knowledge, Provenance, Relationship
from factmill.models.reports import IngestReport, Status


class Mill(Observing, Linking, Embedding, Ingesting):
    """Ingests artifacts and reads what they became: embedded, or on Kafka if `broker` is set.

    Keyword arguments are settings, as in `Mill(data="knowledge", dedup={"keep_case": True})`.
    Methods block, may be called from any thread, and raise FactmillError. Bad input never raises:
    it becomes a dead letter. `scope` defaults to the setting of that name.
    """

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

    def export(
        self, kind: str, *, scope: str | None = None, all_scopes: bool = False, follow: bool = False
    ) -> Iterator[bytes]:
        """The current records of a kind as JSON, sorted. With `follow`, each change after them, without end."""
        return exports.export(self._engine, kind, None if all_scopes else self._scope(scope), follow)

    def artifacts(self, *, scope: str | None = None) -> Iterator[Artifact]:
        """The current version of each artifact, deletions too."""
        return map(Artifact.model_validate_json, self.export("artifacts", scope=scope))

    def facts(self, *, scope: str | None = None) -> Iterator[Fact]:
        """The current facts, by id."""
        return map(Fact.model_validate_json, self.export("facts", scope=scope))

    def provenance(self, *, scope: str | None = None) -> Iterator[Provenance]:
        """For each artifact, the fact that it supports."""
        return map(Provenance.model_validate_json, self.export("provenance", scope=scope))

    def knowledge(self, *, scope: str | None = None) -> Iterator[Knowledge]:
        """What is known of each source and entity."""
        return map(Knowledge.model_validate_json, self.export("knowledge", scope=scope))

    def relationships(self, *, scope: str | None = None) -> Iterator[Relationship]:
        """The current links."""
        return map(Relationship.model_validate_json, self.export("relationships", scope=scope))

    def dead_letters(self, *, scope: str | None = None) -> Iterator[DeadLetter]:
        """Those that have not been replayed or discarded."""
        return map(DeadLetter.model_validate_json, self.export("dead-letters", scope=scope))

    def status(self) -> Status:
        """Counts, lag and health, over all scopes."""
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
