"""Computing a watch again. The update and the state that remembers it are committed together, so it fires once."""

import hashlib
import logging
import re
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from factmill.answers.drafter import parse_request
from factmill.cache.counters import Counters
from factmill.cache.recording import FootprintRecorder
from factmill.errors import FactmillError, UsageError
from factmill.models.answers import Answer, Question
from factmill.models.watches import Cited, WatchUpdate
from factmill.processors.dead_letters import InvalidInput, dead_letter, letter_record
from factmill.processors.normalize.decode import decode
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import ANSWERS, DEAD_LETTERS, WATCH_STATES, Topic
from factmill.retrieval.follower import IndexFollower
from factmill.settings import Settings
from factmill.text.periods import find_period
from factmill.watches.registry import WatchDefinition, WatchRegistry, WatchState

log = logging.getLogger(__name__)

Outputs = list[tuple[Topic, Outgoing]]
Ask = Callable[[Question, FootprintRecorder], Answer]

_AGAIN_SECONDS = 60
_DAY_SECONDS = 86_400
_MARKER = re.compile(r"\[\d+\]")


def read_question(given: Any, scope: str) -> Question:
    """Raises UsageError."""
    if not isinstance(given, dict):
        raise UsageError("a watch is a JSON object with a `query`")
    question = parse_request(Question, **{name: given[name] for name in given if name != "id"} | {"scope": scope})
    if question.session:
        raise UsageError("session: a watch cannot be part of one")
    return question


class WatchEvaluator:
    def __init__(
        self, settings: Settings, node: IndexFollower, board: WatchRegistry, ask: Ask, counters: Counters
    ) -> None:
        self._settings, self._node, self._board, self._ask, self._counters = settings, node, board, ask, counters

    def respond(self, check: Record) -> Outputs:
        self._board.catch_up()
        key = check.key or b""
        definition, state = self._board.definitions.get(key), self._board.states.get(key)
        if not definition:
            return [(WATCH_STATES, (key, None))] if state else []
        if not state or state.definition != definition.digest:
            state = WatchState(definition=definition.digest, revision=state.revision if state else 0)
        elif state.serial.encode() != check.value:
            return []
        state = msgspec.structs.replace(state, serial=uuid.uuid4().hex, due=None, footprint=None, error=None)
        scope, _, watch_id = key.decode(errors="replace").partition("/")
        try:
            outputs = self._compute(scope, watch_id, definition, state)
        except InvalidInput as refusal:
            scope = scope if watch_id else self._settings.scope
            letter = dead_letter(refusal, definition.origin, definition.value, scope, self._settings.limits.size)
            state.error, state.footprint, outputs = letter.detail, None, [(DEAD_LETTERS, letter_record(letter))]
        return [*outputs, (WATCH_STATES, (key, msgspec.msgpack.encode(state)))]

    def _compute(self, scope: str, watch_id: str, definition: WatchDefinition, state: WatchState) -> Outputs:
        """What is not the watch's fault, such as a failed disk, is raised, so that the check is tried again."""
        try:
            if not watch_id:
                raise UsageError("a watch's key is `<scope>/<id>`")
            question = read_question(decode(definition.value, self._settings.limits), scope)
            return self._update(watch_id, question, state)
        except UsageError as error:
            raise InvalidInput("invalid_watch", str(error)) from None
        except (FactmillError, InvalidInput):
            raise
        except Exception as error:
            log.exception("a watch could not be answered")
            raise InvalidInput("answer_failed", f"{type(error).__name__}: {error}") from None

    def _update(self, watch_id: str, question: Question, state: WatchState) -> Outputs:
        """The quoted answer decides whether anything changed: an LLM words the same evidence differently each time."""
        self._node.catch_up()
        self._counters.add("watch", "recomputed")
        scope = question.scope or ""
        trace = FootprintRecorder(self._node, scope)
        trace.footprint.is_costly = True
        answer = self._ask(question.model_copy(update={"llm": False}), trace)
        signature, before = _signature(answer, trace), state.cited
        records = self._node.scope(scope).records([ref for ref, _ in before])
        is_upheld = all(records.get(ref, {}).get("fact_id") == fact_id for ref, fact_id in before)
        is_same = is_upheld and signature == state.signature
        if not is_same and question.llm and self._settings.llm.url:
            answer = self._ask(question, trace)
        if is_same:
            trace.used(name for pair in before for name in pair)
        state.positions, state.footprint = trace.progress.searchable, trace.finish()
        state.due = _due(question, answer, trace)
        if is_same:
            return []
        state.cited = list(dict.fromkeys((cited.ref or "", cited.fact_id or "") for cited in answer.citations))
        state.signature, state.revision, state.updated = signature, state.revision + 1, datetime.now(UTC)
        update = WatchUpdate(
            **dict(answer) | {"positions": state.positions},
            id=watch_id,
            scope=scope,
            query=question.query,
            revision=state.revision,
            updated=state.updated,
            added=[Cited(ref=ref, fact_id=fact) for ref, fact in state.cited if (ref, fact) not in before],
            removed=[Cited(ref=ref, fact_id=fact) for ref, fact in before if (ref, fact) not in state.cited],
        )
        self._counters.add("watch", "fired")
        return [(ANSWERS, (watch_id.encode(), update.model_dump_json().encode()))]


def _signature(answer: Answer, trace: FootprintRecorder) -> str:
    """The same sources saying the same in another order are no news. Nor is the start of a moving period."""
    cited = sorted((citation.ref, citation.fact_id, citation.status or "") for citation in answer.citations)
    words = [] if trace.follows_clock else sorted(set(re.findall(r"\w+", _MARKER.sub("", answer.answer))))
    return hashlib.sha256(msgspec.json.encode([cited, words, answer.metadata.total])).hexdigest()[:32]


def _due(question: Question, answer: Answer, trace: FootprintRecorder) -> float | None:
    now = time.time()
    if trace.follows_clock or set(answer.degraded) - {"vectors"}:
        return now + _AGAIN_SECONDS
    is_dated = any(find_period(question.query, datetime.now(UTC))[:2])
    return (now // _DAY_SECONDS + 1) * _DAY_SECONDS if is_dated else None
