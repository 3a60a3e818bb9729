"""The watches and what each last said, as their two compacted topics have them."""

import hashlib
import threading
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from factmill.answers.question.request import parse_request
from factmill.cache.footprints import Footprint
from factmill.errors import UsageError
from factmill.models.answers import Question
from factmill.models.records import Origin
from factmill.models.watches import Cited
from factmill.processors.topics import WATCH_STATES, WATCHES
from factmill.streams.engine import Engine, PartitionRecords, Positions, PositionsLost, read_to_end_or_restart

FORMAT = 1


class WatchDefinition(NamedTuple):
    """A record of `watches`, not yet checked."""

    value: bytes
    digest: str
    origin: Origin


class WatchState(msgspec.Struct):
    """What a watch last said, and what that depended on. It holds no text of any source,
    so nothing in it needs erasing.
    """

    format: int = FORMAT
    serial: str = ""
    """The serial is new with each computation. A check names the one that it found stale, so a repeat does nothing."""
    definition: str = ""
    revision: int = 0
    updated: datetime | None = None
    cited: list[tuple[str, str]] = []
    signature: str = ""
    error: str | None = None
    positions: Positions = {}
    footprint: Footprint | None = None
    due: float | None = None
    """When to compute it again though nothing has changed, because its period moves or something was unavailable."""
    footprint_format: int = 1
    """The cache's FORMAT when the footprint was taken. An older footprint cannot be checked, so it counts as stale."""


def read_question(given: Any, scope: str) -> Question:
    """Check a watch's definition, and return its question. Raises UsageError."""
    if not isinstance(given, dict):
        raise UsageError("a watch is a JSON object with a `query`")
    options = {name: value for name, value in given.items() if name != "id"}
    question = parse_request(Question, **options | {"scope": scope})
    if question.session:
        raise UsageError("session: a watch cannot be part of one")
    return question


def cited_sources(pairs: Iterable[tuple[str, str]]) -> list[Cited]:
    return [Cited(ref=ref, fact_id=fact_id) for ref, fact_id in pairs]


def digest_of(definition: bytes) -> str:
    return hashlib.sha256(definition).hexdigest()[:32]


def read_state(stored: bytes | None) -> WatchState | None:
    """Decode a record of `watch-states`. Returns None for one that cannot be read, so that it is made again."""
    try:
        state = msgspec.msgpack.decode(stored, type=WatchState) if stored else None
    except ValueError:
        return None
    return state if state and state.format == FORMAT else None


class WatchRegistry:
    """A copy in memory of both topics, by key."""

    def __init__(self, engine: Engine) -> None:
        self.definitions: dict[bytes, WatchDefinition] = {}
        self.states: dict[bytes, WatchState] = {}
        self.answered_at: dict[bytes, float] = {}
        """When each state was written, in seconds since the epoch."""
        self.restarts = 0
        """How often the topics have had to be read again from their start."""
        self._changed: set[bytes] = set()
        self._reader = engine.reader([WATCHES, WATCH_STATES])
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            for batch in read_to_end_or_restart(self._reader, self._forget):
                self._take(batch)

    def changed(self) -> set[bytes]:
        """Return the keys that have had a record since the last call."""
        with self._lock:
            try:
                for batch in self._reader.poll(0):
                    self._take(batch)
            except PositionsLost:
                self._forget()
            changed, self._changed = self._changed, set()
        return changed

    def close(self) -> None:
        self._reader.close()

    def _forget(self) -> None:
        self._changed.update(self.definitions, self.states)
        self.definitions.clear()
        self.states.clear()
        self.answered_at.clear()
        self.restarts += 1

    def _take(self, batch: PartitionRecords) -> None:
        for record in batch.records:
            key = record.key or b""
            self._changed.add(key)
            if batch.topic is WATCH_STATES:
                state = read_state(record.value)
                if state:
                    self.states[key] = state
                    self.answered_at[key] = record.timestamp / 1000
                else:
                    self.states.pop(key, None)
                    self.answered_at.pop(key, None)
            elif record.value is None:
                self.definitions.pop(key, None)
            else:
                origin = Origin(topic=WATCHES.name, partition=batch.partition, offset=record.offset)
                self.definitions[key] = WatchDefinition(record.value, digest_of(record.value), origin)
