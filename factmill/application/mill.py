"""The Python API. Each method passes its arguments to one of the services that services.py builds."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from factmill.answers.question.request import parse_request
from factmill.application.pipeline import OnEmbedded
from factmill.application.services import Services
from factmill.errors import UsageError
from factmill.models.answers import Answer, Event, Question, Report, ReportRequest, Turn
from factmill.models.artifact import Artifact
from factmill.models.changes import ApplyReport
from factmill.models.dependencies import DEFAULT_TTL, Invalidation
from factmill.models.enriched import Enriched
from factmill.models.entities import EntityView, Similar
from factmill.models.erasure import EraseReport
from factmill.models.feedback import Feedback, FeedbackReceipt, LearningStatus
from factmill.models.records import DeadLetter, Fact, Knowledge, Provenance, Relationship
from factmill.models.reports import IngestReport, OnProgress, Status, SyncReport
from factmill.models.search import Aggregate, Context, SearchResults
from factmill.models.watches import Watch, WatchUpdate
from factmill.settings import Settings
from factmill.sources.objects import ArtifactLike
from factmill.streams.engine import OnSwept

if TYPE_CHECKING:
    from factmill.retrieval.request import Scorer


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
        self._services = Services(self.settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop its threads, and release its files and connections. A `with` block does this too."""
        self._services.close()

    def ingest(
        self, artifacts: Iterable[ArtifactLike], *, scope: str | None = None, wait: bool = False
    ) -> IngestReport:
        """Store artifacts durably. Embedded, they are also processed when it returns; on Kafka, with `wait`."""
        return self._services.ingestion.ingest(artifacts, scope, wait)

    def ingest_paths(
        self,
        *paths: str | Path,
        scope: str | None = None,
        wait: bool = False,
        progress: OnProgress | None = None,
        **hints: Any,
    ) -> IngestReport:
        """Ingest files, folders, git repositories, or `-` for standard input. Other keywords are the command's flags:
        `format`, `map`, `decimal`, `encoding`, `source`, `project`, `parent`, `name`, `code`, `transform` and `input`.
        """
        return self._services.ingestion.ingest_paths(paths, hints, scope, wait, progress)

    def sync(
        self,
        service: str,
        *,
        reconcile: bool = False,
        scope: str | None = None,
        wait: bool = False,
        progress: OnProgress | None = None,
    ) -> SyncReport:
        """Fetch what has changed in `github`, `gitlab`, `jira` or `youtrack`, as the settings of that name describe it.

        `reconcile` reads everything again, and deletes what the tracker no longer has. If some part of the tracker
        fails, the rest is still fetched, and then a FactmillError is raised.
        """
        return self._services.sync.run(service, reconcile, scope, wait, progress)

    def delete(self, *refs: str, scope: str | None = None, wait: bool = False) -> IngestReport:
        """Delete whichever version is current, and the comments with it. Ingesting that version again undoes it."""
        return self._services.ingestion.delete(refs, scope, wait)

    def erase(self, *refs: str, scope: str | None = None, everything: bool = False) -> EraseReport:
        """Delete artifacts with their comments, and remove their text from everything stored. This cannot be undone.

        `everything` erases a whole `scope`, which must be named. On Kafka it waits for the workers, and the report
        says how long the brokers may keep the text. If it is cut short, call it again.
        """
        return self._services.erasure.erase(refs, scope, everything)

    def replay(
        self,
        *ids: str,
        reason: str | None = None,
        discard: bool = False,
        scope: str | None = None,
        all_scopes: bool = False,
    ) -> IngestReport:
        """Send dead letters in again, or just close them with `discard`: those with these ids or reason, or all."""
        return self._services.dead_letters.replay(ids, reason, discard, scope, all_scopes)

    def apply(
        self, *, dry_run: bool = False, wait: bool = False, repair: bool = False, progress: OnSwept | None = None
    ) -> ApplyReport:
        """Make this Mill's settings the store's own, and derive again what they change. Other work goes on meanwhile.

        Embedded, it returns when that is done; on Kafka, with `wait`. A `dry_run` writes nothing, and estimates the
        effect from a sample. `progress` gets the rows that each stage has done, for the stages that have not finished.
        With `repair`, it first writes any lost topic or table again. On Kafka the workers exit for that.
        """
        return self._services.applying.apply(dry_run, wait, repair, progress)

    def wait(self, timeout: float | None = None) -> None:
        """Wait until what was sent or applied before is processed, and searchable if this Mill has searched."""
        self._services.pipeline.wait(timeout)

    def embed(self, progress: OnEmbedded | None = None) -> int:
        """Compute the vectors that are missing, and return how many facts that looked at.

        Each second's work is saved, so it may be interrupted. If the model cannot be had, it logs a warning and
        returns: search goes on by keyword. On Kafka it does nothing, because the workers embed.
        """
        return self._services.pipeline.embed(progress)

    def status(self) -> Status:
        """Report counts, lag and health, over all scopes."""
        return self._services.pipeline.status()

    def export(
        self, kind: str, *, scope: str | None = None, all_scopes: bool = False, follow: bool = False
    ) -> Iterator[bytes]:
        """Yield the current records of a kind as JSON, sorted. With `follow`, yield each later change, without end."""
        return self._services.exports.records(kind, scope, all_scopes, follow)

    def artifacts(self, *, scope: str | None = None) -> Iterator[Artifact]:
        """Yield the current version of each artifact, deletions too."""
        return map(Artifact.model_validate_json, self.export("artifacts", scope=scope))

    def facts(self, *, scope: str | None = None) -> Iterator[Fact]:
        """Yield the current facts, by id."""
        return map(Fact.model_validate_json, self.export("facts", scope=scope))

    def provenance(self, *, scope: str | None = None) -> Iterator[Provenance]:
        """Yield a record for each artifact, which names the fact that it supports."""
        return map(Provenance.model_validate_json, self.export("provenance", scope=scope))

    def knowledge(self, *, scope: str | None = None) -> Iterator[Knowledge]:
        """Yield what is known of each source and entity."""
        return map(Knowledge.model_validate_json, self.export("knowledge", scope=scope))

    def relationships(self, *, scope: str | None = None) -> Iterator[Relationship]:
        """Yield the current links."""
        return map(Relationship.model_validate_json, self.export("relationships", scope=scope))

    def enriched(self, *, scope: str | None = None) -> Iterator[Enriched]:
        """Yield a record for each artifact, with its text, entities, links and etag. Linking must be on."""
        return map(Enriched.model_validate_json, self.export("enriched", scope=scope))

    def depend(
        self,
        key: str,
        on: Mapping[str, str | None],
        *,
        ttl: float = DEFAULT_TTL,
        scope: str | None = None,
        wait: bool = False,
    ) -> None:
        """Register that your cache's `key` was computed from these refs and fact ids, as they were at these etags.

        None stands for a name that did not exist. An invalidation comes when a name has another etag, or after `ttl`
        seconds. If an etag is out of date already, it has come when this returns: on Kafka, with `wait`.
        A bad registration raises UsageError.
        """
        self._services.dependencies.depend(key, on, ttl, scope, wait)

    def invalidations(self, follow: bool = False, *, scope: str | None = None) -> Generator[Invalidation, None, None]:
        """Yield the last 7 days' invalidations, each key's in order. With `follow`, yield each later one, without end.

        If it raises, some may have been lost, so evict everything.
        """
        return self._services.dependencies.invalidations(scope, follow)

    def dead_letters(self, *, scope: str | None = None) -> Iterator[DeadLetter]:
        """Yield the dead letters that have been neither replayed nor discarded."""
        return map(DeadLetter.model_validate_json, self.export("dead-letters", scope=scope))

    def search(
        self,
        query: str = "",
        *,
        limit: int | None = None,
        filters: Mapping[str, Any] | None = None,
        cursor: str | None = None,
        context: Sequence[str] = (),
        ranking: Mapping[str, Any] | None = None,
        scorers: Mapping[str, "Scorer"] | None = None,
        user: str | None = None,
        scope: str | None = None,
        total: bool = False,
        facets: Sequence[str] = (),
    ) -> SearchResults:
        """Find the facts that match best. With filters and no query, list every match, newest first, page by page.

        `context` is what the caller is working on: open files, tickets and earlier queries. `ranking` is laid over
        the settings of that name, and its `weights` may name `scorers` of the caller's own. A `user` gets the ranking
        that was learned for them, if there is one.

        With `total`, the results are the facts that have every word or that the query names. If there are none, one
        word is enough. They are counted, and `cursor` leads through them all. `facets` does the same, and also counts
        them by each value of those fields.
        """
        request = self._services.requests.build(
            query, scope, user, filters, context, ranking, limit, cursor, scorers, total=total, facets=facets
        )
        return self._services.search.results(request)

    def context(
        self,
        query: str = "",
        *,
        profile: str | None = None,
        max_tokens: int | None = None,
        filters: Mapping[str, Any] | None = None,
        context: Sequence[str] = (),
        ranking: Mapping[str, Any] | None = None,
        count_tokens: Callable[[str], int] | None = None,
        user: str | None = None,
        scope: str | None = None,
    ) -> Context:
        """Pack the best passages into `max_tokens`, in reading order. Tokens are estimated unless you count them.

        The `profile` is chosen from the query unless it is named, and gives the budget unless `max_tokens` does.
        """
        request = self._services.requests.build(query, scope, user, filters, context, ranking, profile=profile)
        return self._services.search.context(request, max_tokens, count_tokens)

    def aggregate(
        self,
        query: str = "",
        *,
        filters: Mapping[str, Any] | None = None,
        group_by: str | None = None,
        limit: int | None = None,
        scope: str | None = None,
    ) -> Aggregate:
        """Count the artifacts that meet the filters and have every word of the query.

        `group_by` is a metadata name, `source`, `type`, or the `year`, `quarter`, `month` or `week` of creation.
        `limit` keeps the largest groups, or the latest periods: 100 unless it is set.
        """
        request = self._services.requests.build_aggregate(query, filters, group_by, limit, scope)
        return self._services.aggregates.count(request)

    def show(self, name: str, *, scope: str | None = None) -> EntityView | None:
        """Gather all that is known about one thing. Returns None if nothing is.

        `name` is a ref, an entity such as `person:ada`, or an id or the start of a SHA that only one artifact has.
        """
        return self._services.entities.show(name, scope)

    def similar(self, ref: str, *, limit: int = 10, scope: str | None = None) -> list[Similar] | None:
        """Find an artifact's likeliest duplicates among those of its type. Returns None if there is no such ref."""
        return self._services.entities.similar(ref, limit, scope)

    def ask(self, query: str, *, on_event: Callable[[Event], None] | None = None, **options: Any) -> Answer:
        """Answer a question with citations, or refuse it. Keywords are the options in docs/answers.md, and `scope`.

        `on_event` gets each step, and an LLM's sentences as they pass the check.
        """
        question = parse_request(Question, query=query, **options)
        return self._services.answers.ask(question, on_event)

    def report(self, query: str, *, on_event: Callable[[Event], None] | None = None, **options: Any) -> Report:
        """Write a thorough answer, laid out by a template or made by the `workflow` of that name from its `inputs`."""
        request = parse_request(ReportRequest, query=query, **options)
        return self._services.answers.report(request, on_event)

    def history(self, query: str = "", *, session: str | None = None, scope: str | None = None) -> list[Turn]:
        """List the turns of one session or of all, oldest first. With a query, list those that match, best first."""
        return self._services.sessions(scope).turns(session, query)

    def forget(self, session: str, *, scope: str | None = None) -> int:
        """Erase a session, and return how many turns it had."""
        return self._services.sessions(scope).forget(session)

    def add_watch(self, query: str, *, id: str | None = None, scope: str | None = None, **options: Any) -> Watch:
        """Keep a question answered. Keyword arguments are those of `ask`.

        With no `id` it gets one from its question, so adding it twice makes one watch. It fires while a server runs,
        or while something reads `follow_watches`.
        """
        return self._services.watches.add(query, options, id, self._services.scope(scope))

    def watches(self, *, scope: str | None = None) -> list[Watch]:
        """List the watches in order of their ids."""
        return self._services.watches.in_scope(self._services.scope(scope))

    def remove_watch(self, id: str, *, scope: str | None = None) -> bool:
        """Stop a watch. Returns False if there is none with that id."""
        return self._services.watches.remove(id, self._services.scope(scope))

    def follow_watches(self, *, scope: str | None = None) -> Generator[WatchUpdate, None, None]:
        """Yield each update of the scope's watches from now on. Until it is closed, it also keeps them answered."""
        scope = self._services.scope(scope)
        return self._services.watch_runner.follow(scope)

    def flush_cache(self, *, scope: str | None = None, all_scopes: bool = False) -> None:
        """Void a scope's cached results in every tier. It goes through the stream, so it reaches every node."""
        self._services.cache.flush(scope, all_scopes)

    def feedback(self, *signals: Feedback | Mapping[str, Any], scope: str | None = None) -> FeedbackReceipt:
        """Record clicks, dwell times, ratings and corrections, and learn from them. If one is wrong, none is kept."""
        return self._services.feedback.record(signals, scope)

    def learning(self, *, user: str | None = None, scope: str | None = None) -> LearningStatus:
        """Describe the scope's learned model or a user's own, its last trial, and what feedback says of the ranking."""
        return self._services.feedback.status(scope, user)

    def roll_back_ranking(self, *, user: str | None = None, scope: str | None = None) -> LearningStatus:
        """Return to the model before, or to none, on every node. Only later feedback trains the next one."""
        return self._services.feedback.roll_back(scope, user)


def services_of(mill: Mill) -> Services:
    """Give factmill's own front ends the services behind a Mill, for what the Python API does not offer."""
    return mill._services
