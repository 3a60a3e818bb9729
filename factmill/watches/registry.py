"""The watches and what each last said, as their two compacted topics have them."""

import hashlib
import threading
from datetime import datetime
from typing import NamedTuple

import msgspec

from factmill.cache.footprints import Footprint
from factmill.models.records import Origin
from factmill.processors.topics import WATCH_STATES, WATCHES
from factmill.streams.engine import Engine, PartitionRecords, Positions, read_to_end

FORMAT = 1


class WatchDefinition(NamedTuple):
    value: bytes
    digest: str
    origin: Origin


class WatchState(msgspec.Struct):
    """It holds no text of any source, so nothing in it needs erasing."""

    format: int = FORMAT
    serial: str = ""
    """New with each computation. A check names the one that it found stale, so repeats of it do nothing."""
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


def digest_of(definition: bytes) -> str:
    return hashlib.sha256(definition).hexdigest()[:32]


def read_state(stored: bytes | None) -> WatchState | None:
    """One that cannot be read is made again."""
    try:
        state = msgspec.msgpack.decode(stored, type=WatchState) if stored else None
    except ValueError:
        return None
    return state if state and state.format == FORMAT else None


class WatchRegistry:
    def __init__(self, engine: Engine) -> None:
        self.definitions: dict[bytes, WatchDefinition] = {}
        self.states: dict[bytes, WatchState] = {}
        self._changed: set[bytes] = set()
        self._reader = engine.reader([WATCHES, WATCH_STATES])
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            for run in read_to_end(self._reader):
                self._take(run)

    def changed(self) -> set[bytes]:
        """The keys that have had a record since the last call."""
        with self._lock:
            for run in self._reader.poll(0):
                self._take(run)
            changed, self._changed = self._changed, set()
        return changed

    def close(self) -> None:
        self._reader.close()

    def _take(self, run: PartitionRecords) -> None:
        for record in run.records:
            self._changed.add(key := record.key or b"")
            if run.topic is WATCH_STATES:
                if state := read_state(record.value):
                    self.states[key] = state
                else:
                    self.states.pop(key, None)
            elif record.value is None:
                self.definitions.pop(key, None)
            else:
                origin = Origin(topic=WATCHES.name, partition=run.partition, offset=record.offset)
                self.definitions[key] = WatchDefinition(record.value, digest_of(record.value), origin)
