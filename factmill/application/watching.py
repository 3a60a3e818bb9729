"""The part of the application object that keeps watches."""

import hashlib
import json
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from factmill.application.answering import Answering
from factmill.cache.counters import Counters
from factmill.errors import UsageError
from factmill.models.answers import Answer, Question
from factmill.models.records import Origin
from factmill.models.watches import Cited, Watch, WatchId, WatchUpdate
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import ANSWERS, WATCH_CHECKS, WATCH_STATES, WATCHES, Topic
from factmill.streams.engine import Delivery, TopicReader

if TYPE_CHECKING:
    from factmill.cache.footprints import ChangedFact, Probe
    from factmill.cache.freshness import Freshness
    from factmill.cache.recording import FootprintRecorder
    from factmill.retrieval.index.scope import ScopeIndex

_POLL_SECONDS = 0.2


class Watching(Answering):
    def add_watch(self, query: str, *, id: str | None = None, scope: str | None = None, **options: Any) -> Watch:
        """Keep a question answered. Keyword arguments are those of `ask`.

        With no `id` it gets one from its question, so adding it twice makes one watch. It fires while a server runs,
        or while something reads `follow_watches`.
        """
        from factmill.answers.question.task import Task
        from factmill.watches.evaluator import read_question

        scope = self._scope(scope)
        question = read_question({**options, "query": query}, scope)
        self._desk.vet(Task.of(question.query, question, datetime.now(UTC)), question.filters)
        self._profiles.get(question.profile)
        chosen = question.model_dump(mode="json", exclude_defaults=True, exclude={"query", "scope"})
        value = json.dumps({"query": question.query, "options": chosen}, sort_keys=True).encode()
        key = _key(scope, f"w-{hashlib.sha256(value).hexdigest()[:10]}" if id is None else id)
        known = dict(self._engine.current(WATCHES, f"{scope}/".encode()))
        if key not in known and len(known) >= self.settings.watch.most:
            raise UsageError(f"this scope has {len(known):,} watches, which is the most that watch.most allows")
        if known.get(key) != value:
            self._send_watch(key, value)
        return _described(key, value, dict(self._engine.current(WATCH_STATES, key)).get(key))

    def watches(self, *, scope: str | None = None) -> list[Watch]:
        """In order of their ids."""
        prefix = f"{self._scope(scope)}/".encode()
        states = dict(self._engine.current(WATCH_STATES, prefix))
        return [_described(key, value, states.get(key)) for key, value in self._engine.current(WATCHES, prefix)]

    def remove_watch(self, id: str, *, scope: str | None = None) -> bool:
        """Returns whether there was one."""
        key = f"{self._scope(scope)}/{id}".encode(errors="replace")
        if is_known := key in dict(self._engine.current(WATCHES, key)):
            self._send_watch(key, None)
        return is_known

    def follow_watches(self, *, scope: str | None = None) -> Generator[WatchUpdate, None, None]:
        """Each update of the scope's watches from now on, without end. Until it is closed, it also keeps them."""
        scope, stop, _ = self._scope(scope), threading.Event(), self._searcher
        pool = self._owned.enter_context(ThreadPoolExecutor(1, "factmill-watches"))
        self._owned.callback(stop.set)

        def updates() -> Generator[Any, None, None]:
            with closing(self._tail([ANSWERS])) as reader:
                keeping = pool.submit(self._run_watches, stop)
                try:
                    yield None
                    while not keeping.done():
                        records = (record for run in reader.poll(_POLL_SECONDS) for record in run.records)
                        yield from (update for update in watch_updates(records) if update.scope == scope)
                    keeping.result()
                finally:
                    stop.set()
                    pool.shutdown()

        # Started here, so that "now" is the time of the call, and closing it always stops the thread.
        next(started := updates())
        return started

    def _tail(self, topics: Sequence[Topic]) -> TopicReader:
        with closing(self._engine.reader(topics)) as reader:
            return self._engine.reader(topics, reader.ends())

    def _send_watch(self, key: bytes, value: bytes | None) -> None:
        self._engine.send(Delivery(records={WATCHES: [(key, value)]}))

    def _run_watches(self, stop: threading.Event) -> None:
        """Nodes that index the same scopes share the computing."""
        from factmill.watches.evaluator import WatchEvaluator
        from factmill.watches.monitor import WatchMonitor, WatchThrottle
        from factmill.watches.registry import WatchRegistry

        engine, node, scopes = self._engine, self._searcher.node, sorted(self.settings.index.scopes)
        name = f"watch-{hashlib.sha256('/'.join(scopes).encode()).hexdigest()[:12]}" if scopes else "watch"
        ending = threading.Event()
        with closing(WatchRegistry(engine)) as board, ThreadPoolExecutor(2, "factmill-watch") as pool:
            board.catch_up()
            lookout = WatchMonitor(node, self._freshness(), engine, board, self.settings.watch, scopes)
            watcher, pace = (
                WatchEvaluator(self.settings, node, board, self._traced, self._cache_counters),
                WatchThrottle(node, ending),
            )

            def respond(check: Record, origin: Origin) -> list[tuple[Topic, Outgoing]]:
                pace.rest()
                return watcher.respond(check) if lookout.serves(check.key or b"") else []

            jobs = [pool.submit(lookout.run, ending), pool.submit(engine.respond, name, WATCH_CHECKS, respond, ending)]
            try:
                while not stop.wait(_POLL_SECONDS) and not any(job.done() for job in jobs):
                    pass
            finally:
                ending.set()
            for job in jobs:
                job.result()

    def _traced(self, question: Question, trace: "FootprintRecorder") -> Answer:
        from factmill.answers.recorded import RecordedEvidence

        evidence = self._evidence(question.scope, question.user)
        return self._answer(question, RecordedEvidence(evidence, trace, question))

    def _freshness(self) -> "Freshness":
        from factmill.cache.freshness import Freshness

        def would_use(index: "ScopeIndex", probe: "Probe", rivals: Mapping[int, "ChangedFact"]) -> bool:
            from factmill.answers.recorded import would_use

            return would_use(index, probe, rivals, self.settings)

        return Freshness(self._searcher.node, would_use)

    @cached_property
    def _cache_counters(self) -> Counters:
        return Counters()


def watch_updates(records: Iterator[Record]) -> Iterator[WatchUpdate]:
    """The `answers` topic has the replies to single questions too."""
    for record in records:
        with suppress(ValidationError):
            yield WatchUpdate.model_validate_json(record.value or b"")


def _key(scope: str, watch_id: str) -> bytes:
    try:
        return f"{scope}/{TypeAdapter(WatchId).validate_python(watch_id)}".encode()
    except ValidationError:
        raise UsageError(
            "id: must be up to 128 letters, digits, `.`, `_` and `-`, the first a letter or digit"
        ) from None


def _described(key: bytes, value: bytes, stored_state: bytes | None) -> Watch:
    """Anyone may write to the topic, so the record may be no watch at all."""
    from factmill.watches.evaluator import read_question
    from factmill.watches.registry import WatchState, digest_of, read_state

    scope, _, watch_id = key.decode(errors="replace").partition("/")
    try:
        question = read_question(json.loads(value), scope)
        options = question.model_dump(mode="json", exclude_defaults=True, exclude={"query", "scope"})
    except (ValueError, RecursionError, UsageError) as error:
        return Watch(id=watch_id, scope=scope, query="", error=str(error))
    state = read_state(stored_state) or WatchState()
    state = state if state.definition == digest_of(value) else WatchState(revision=state.revision)
    return Watch(
        id=watch_id,
        scope=scope,
        query=question.query,
        options=options,
        revision=state.revision,
        updated=state.updated,
        cited=[Cited(ref=ref, fact_id=fact_id) for ref, fact_id in state.cited],
        error=state.error,
    )
