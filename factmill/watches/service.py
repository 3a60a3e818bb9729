"""Adds, lists and removes watches. It only reads and writes their topics, so it needs no index."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from factmill.answers.answerer import Answerer
from factmill.errors import UsageError
from factmill.models.answers import Question
from factmill.models.watches import Watch, WatchId
from factmill.processors.topics import WATCH_STATES, WATCHES
from factmill.settings import Settings
from factmill.streams.engine import Delivery, Engine
from factmill.watches.registry import WatchState, cited_sources, digest_of, read_question, read_state


class WatchService:
    """A watch is a record of `watches` under the key `<scope>/<id>`."""

    def __init__(self, settings: Settings, engine: Engine, answerer: Callable[[], Answerer]) -> None:
        self._settings = settings
        self._engine = engine
        self._answerer = answerer

    def add(self, query: str, options: Mapping[str, Any], watch_id: str | None, scope: str) -> Watch:
        """Add a watch, or replace the one with that id. With no id, it gets one from its question."""
        question = read_question({**options, "query": query}, scope)
        self._answerer().check(question)
        definition = json.dumps({"query": question.query, "options": _options_of(question)}, sort_keys=True).encode()
        if watch_id is None:
            watch_id = f"w-{hashlib.sha256(definition).hexdigest()[:10]}"
        key = _checked_key(scope, watch_id)
        known = dict(self._engine.current(WATCHES, f"{scope}/".encode()))
        if key not in known and len(known) >= self._settings.watch.most:
            raise UsageError(f"this scope has {len(known):,} watches, which is the most that watch.most allows")
        if known.get(key) != definition:
            self._send(key, definition)
        states = dict(self._engine.current(WATCH_STATES, key))
        return _describe(key, definition, states.get(key))

    def in_scope(self, scope: str) -> list[Watch]:
        """List a scope's watches in order of their ids."""
        prefix = f"{scope}/".encode()
        states = dict(self._engine.current(WATCH_STATES, prefix))
        definitions = self._engine.current(WATCHES, prefix)
        return [_describe(key, definition, states.get(key)) for key, definition in definitions]

    def remove(self, watch_id: str, scope: str) -> bool:
        """Stop a watch. Returns False if there is none with that id."""
        key = f"{scope}/{watch_id}".encode(errors="replace")
        if key not in dict(self._engine.current(WATCHES, key)):
            return False
        self._send(key, None)
        return True

    def _send(self, key: bytes, definition: bytes | None) -> None:
        self._engine.send(Delivery(records={WATCHES: [(key, definition)]}))


def _options_of(question: Question) -> dict[str, Any]:
    return question.model_dump(mode="json", exclude_defaults=True, exclude={"query", "scope"})


def _checked_key(scope: str, watch_id: str) -> bytes:
    try:
        return f"{scope}/{TypeAdapter(WatchId).validate_python(watch_id)}".encode()
    except ValidationError:
        raise UsageError(
            "id: must be up to 128 letters, digits, `.`, `_` and `-`, the first a letter or digit"
        ) from None


def _describe(key: bytes, definition: bytes, stored_state: bytes | None) -> Watch:
    scope, _, watch_id = key.decode(errors="replace").partition("/")
    try:
        question = read_question(json.loads(definition), scope)
        options = _options_of(question)
    except (ValueError, RecursionError, UsageError) as error:
        # Anyone may write to the topic, so the record may be no watch at all.
        return Watch(id=watch_id, scope=scope, query="", error=str(error))
    state = read_state(stored_state) or WatchState()
    if state.definition != digest_of(definition):
        state = WatchState(revision=state.revision)
    return Watch(
        id=watch_id,
        scope=scope,
        query=question.query,
        options=options,
        revision=state.revision,
        updated=state.updated,
        cited=cited_sources(state.cited),
        error=state.error,
    )
