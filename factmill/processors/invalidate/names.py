"""Each name's current etag, and telling its dependents when that is not the one that they saw.

A name is a fact's id or an artifact's ref, and its key is that of its record.

State:
    f<key>  a fact's etag, and how many pairs it is in
    a<key>  the same for an artifact
"""

import msgspec

from factmill.models.dependencies import EXPIRED, is_fact_id
from factmill.processors.invalidate.messages import FanOut, Registration
from factmill.processors.invalidate.pairs import Pair, Pairs
from factmill.processors.messages import Message, pack
from factmill.processors.step import Outgoing, Step
from factmill.processors.topics import INVALIDATIONS, REGISTRATIONS

FACT_PREFIX = b"f"
ARTIFACT_PREFIX = b"a"
FAN_OUT_PAIRS = 1000
"""A step looks at about this many pairs, and leaves the rest to later steps."""
_PAIRS_FOR_ANY_NAME = 8
"""So many of a name's pairs are looked at even then, so that a name with few needs no second step."""

_encode = msgspec.json.Encoder().encode


class NameState(Message):
    """What is known of one name. A name that has no row does not exist, and has no dependents."""

    etag: str | None = None
    dependents: int = 0
    seed: int = 0
    """The number of the seed that was the latest when a fact's etag was set."""
    outdates_seed: bool = False
    """A content update set the etag while that seed was being read, so what the seed says is older."""


class _InvalidationJson(msgspec.Struct, gc=False):
    """An invalidation, in a form that is quicker to write than its model."""

    scope: str
    key: str
    cause: str
    etag: str | None


_read_name = msgspec.msgpack.Decoder(NameState).decode


def invalidation_record(scope: str, cache_key: str, cause: str, etag: str | None) -> Outgoing:
    return f"{scope}/{cache_key}".encode(), _encode(_InvalidationJson(scope, cache_key, cause, etag))


class Names:
    """One step's work on the names of its partition. `save` ends it."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._pairs = Pairs(step.state)
        self._budget = FAN_OUT_PAIRS
        self._opened: dict[bytes, tuple[bytes, bytes | None, NameState]] = {}

    def open(self, key: bytes) -> NameState:
        """Return a name's state, to be changed in place."""
        if key in self._opened:
            return self._opened[key][2]
        _, _, name = key.decode().partition("/")
        row_key = (FACT_PREFIX if is_fact_id(name) else ARTIFACT_PREFIX) + key
        row = self._step.state.get(row_key)
        state = _read_name(row) if row else NameState()
        self._opened[key] = row_key, row, state
        return state

    def save(self) -> None:
        for row_key, old_row, name in self._opened.values():
            is_needed = name.etag or name.dependents or name.outdates_seed
            row = pack(name) if is_needed else None
            if row != old_row:
                self._step.state.changes[row_key] = row

    def set_etag(self, key: bytes, etag: str | None) -> NameState:
        """Return the name's state, as `open` does."""
        name = self.open(key)
        has_changed = name.etag != etag
        name.etag = etag
        if has_changed and name.dependents:
            self.fan_out(key, after=None)
        return name

    def fan_out(self, key: bytes, after: bytes | None) -> None:
        """Fire a bounded number of the pairs that saw another etag, and send this stage a message for the rest."""
        name = self.open(key)
        if not name.dependents:
            return
        limit = min(name.dependents, max(self._budget, _PAIRS_FOR_ANY_NAME))
        may_have_more = limit < name.dependents
        found = self._pairs.of_name(key, limit, after)
        self._budget -= len(found)
        for cache_key, pair in found:
            if pair.etag != name.etag:
                self._remove(key, cache_key, pair)
                self._fire(key, cache_key)
        if may_have_more and len(found) == limit:
            last_key, _ = found[-1]
            self._step.emit(REGISTRATIONS, key, pack(FanOut(last_key)))

    def register(self, key: bytes, registration: Registration, now: int) -> None:
        """Keep a pair that saw the current etag. One that saw another fires at once."""
        name = self.open(key)
        cache_key = registration.cache_key.encode()
        expires = now + registration.ttl
        is_stale = registration.etag != name.etag
        old = self._pairs.get(key, cache_key) if name.dependents else None
        if old:
            self._remove(key, cache_key, old)
            expires = max(expires, old.expires)
        # A fan-out may not have reached the old pair yet, and the cache may hold either value.
        if is_stale or (old and old.etag != name.etag):
            self._fire(key, cache_key)
        if not is_stale:
            self._pairs.add(key, cache_key, Pair(name.etag, expires))
            name.dependents += 1
            self._step.counts["dependencies_added"] += 1

    def expire(self, now: int, limit: int) -> None:
        """Fire up to `limit` pairs that have reached their time."""
        for key, cache_key in self._pairs.take_expired(now, limit):
            self._count_removal(key)
            scope, _ = _split(key)
            self._step.emit(INVALIDATIONS, *invalidation_record(scope, cache_key.decode(), EXPIRED, None))
            self._step.counts["dependencies_expired"] += 1

    def _remove(self, key: bytes, cache_key: bytes, pair: Pair) -> None:
        self._pairs.remove(key, cache_key, pair)
        self._count_removal(key)

    def _count_removal(self, key: bytes) -> None:
        self.open(key).dependents -= 1
        self._step.counts["dependencies_removed"] += 1

    def _fire(self, key: bytes, cache_key: bytes) -> None:
        scope, name = _split(key)
        self._step.emit(INVALIDATIONS, *invalidation_record(scope, cache_key.decode(), name, self.open(key).etag))
        self._step.counts["invalidated"] += 1


def _split(key: bytes) -> tuple[str, str]:
    scope, _, name = key.decode().partition("/")
    return scope, name
