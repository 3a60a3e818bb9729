"""Retention: removing the artifacts that are older than their type's age.

A type's horizon is the time that lies one age back. Whatever arrives from before it is stale, so an artifact that has
expired needs no marker, and a deletion's marker goes once it is past the horizon too.

State:
    r                      the schedule. It exists from the first tick on.
    e<type>\\0<time><key>   an entry for each artifact and marker of the schedule's types, oldest first

The schedule says which types have entries, and the settings say which of them expire. So a process that has no
retention set keeps the entries right for one that has.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

import msgspec

from factmill.models.ages import milliseconds_in
from factmill.models.fields import millis
from factmill.processors.messages import COMMENT_MARK, Message, Support, Tick, Version, pack, read_version, thread_key
from factmill.processors.state import Rows, State
from factmill.processors.step import Outgoing, Step
from factmill.processors.topics import PROVENANCE, SUPPORT, VERSIONS
from factmill.processors.track.current import read_current

_SCHEDULE = b"r"
_TIME_BYTES = 8
_PRESENT = b"1"


class _Schedule(Message):
    last_tick: int = 0
    starts: dict[str, bytes] = {}
    """No entry of a type is below its start. A scan from the prefix would step over every entry that was deleted."""
    unlisted_from: bytes | None = None
    """After a type has been added, the rows from this key on may still lack their entries."""


_read_schedule = msgspec.msgpack.Decoder(_Schedule).decode


class Expiry:
    """Applies the ages of the setting `retention` to track's table."""

    def __init__(self, retention: Mapping[str, str]) -> None:
        self._ages = {kind: milliseconds_in(age) for kind, age in retention.items()}

    def horizon_past(self, version: Version, arrived: int, rows: Rows) -> int | None:
        """Return the horizon of a version's type if the version is older than that, or else None."""
        if version.type not in self._ages:
            return None
        time = version.time or version.first_arrival
        horizon = max(arrived, _schedule_in(rows).last_tick) - self._ages[version.type]
        return horizon if time and millis(time) < horizon else None

    def next_tick(self, rows: Rows, now: int, limit: int) -> Outgoing | None:
        """Return the record that takes expiry a step of `limit` rows further, or None if nothing is due."""
        schedule = _schedule_in(rows)
        has_unlisted = schedule.unlisted_from is not None or not self._ages.keys() <= schedule.starts.keys()
        if has_unlisted or any(self._due_entries(schedule, kind, rows, now, 1) for kind in self._ages):
            return b"", pack(Tick(limit))
        return None

    def tick(self, now: int, limit: int, step: Step) -> None:
        """List up to `limit` rows, and remove up to as many that have expired."""
        state = step.state
        schedule = _schedule_in(state)
        schedule.last_tick = now
        for kind in sorted(self._ages.keys() - schedule.starts.keys()):
            schedule.starts[kind] = _prefix_of(kind)
            schedule.unlisted_from = b"a"
        _list_rows(schedule, state, limit)
        remaining = limit
        for kind in self._ages:
            for entry in self._due_entries(schedule, kind, state, now, remaining):
                if remaining:
                    schedule.starts[kind] = entry
                    remaining -= _expire(entry, kind, now, remaining, step)
        state.put(_SCHEDULE, pack(schedule))

    def _due_entries(self, schedule: _Schedule, kind: str, rows: Rows, now: int, limit: int) -> list[bytes]:
        stop = _prefix_of(kind) + _sortable(now - self._ages[kind])
        return [entry for entry, _ in islice(rows.between(schedule.starts[kind], stop), limit)]


def update_entries(state: State) -> None:
    """Move the entry of each artifact whose row a batch has changed."""
    row = state.get(_SCHEDULE)
    if row is None:
        return
    schedule = _read_schedule(row)
    changed = [(row_key, new) for row_key, new in state.changes.items() if row_key.startswith(b"a")]
    for row_key, new in changed:
        old_kind, old_entry = _entry_of(row_key, state.stored.get(row_key))
        kind, entry = _entry_of(row_key, new)
        if old_kind in schedule.starts and old_entry != entry:
            state.delete(old_entry)
        _add_entry(schedule, kind, entry, state)
    if pack(schedule) != row:
        state.put(_SCHEDULE, pack(schedule))


def _schedule_in(rows: Rows) -> _Schedule:
    row = rows.get(_SCHEDULE)
    return _read_schedule(row) if row else _Schedule()


def _list_rows(schedule: _Schedule, state: State, limit: int) -> None:
    """Give entries to the next of the rows that were stored before their type had an age."""
    if schedule.unlisted_from is None:
        return
    rows = list(islice(state.between(schedule.unlisted_from, b"b"), limit))
    for row_key, row in rows:
        _add_entry(schedule, *_entry_of(row_key, row), state)
    schedule.unlisted_from = rows[-1][0] + b"\x00" if len(rows) == limit else None


def _add_entry(schedule: _Schedule, kind: str | None, entry: bytes, state: State) -> None:
    if kind in schedule.starts:
        state.put(entry, _PRESENT)
        schedule.starts[kind] = min(schedule.starts[kind], entry)


def _entry_of(row_key: bytes, row: bytes | None) -> tuple[str | None, bytes]:
    """Return a row's type and the key of its entry. The type is None if there is no row, or it never expires."""
    if row is None:
        return None, b""
    stored = read_current(row)
    version = read_version(stored.version)
    kind = version.type or stored.deleted_type
    time = version.time or version.first_arrival
    ages_from = stored.ages_from
    if ages_from is None and time:
        ages_from = millis(time)
    if kind is None or ages_from is None:
        return None, b""
    return kind, _prefix_of(kind) + _sortable(ages_from) + row_key[1:]


def _prefix_of(kind: str) -> bytes:
    return b"e" + kind.encode() + b"\x00"


def _sortable(milliseconds: int) -> bytes:
    return (milliseconds + 2**63).to_bytes(_TIME_BYTES)


def _expire(entry: bytes, kind: str, now: int, limit: int, step: Step) -> int:
    """Remove an entry's artifact after its comments, but at most `limit` rows. Returns how many that was."""
    state = step.state
    key = entry[len(_prefix_of(kind)) + _TIME_BYTES :]
    row = state.get(b"a" + key)
    if row is None or _entry_of(b"a" + key, row) != (kind, entry):
        # The batch has changed the row already, as it does when a comment goes with its parent.
        state.delete(entry)
        return 1
    thread = list(islice(_removable_comments(key, state), limit))
    if len(thread) < limit:
        thread.append((key, row))
        state.delete(entry)
    for member_key, member_row in thread:
        _remove(member_key, member_row, now, step)
    return len(thread)


def _removable_comments(key: bytes, state: State) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and row of each of an artifact's comments. The marker of an erased one stays for good."""
    if key != thread_key(key):
        return
    prefix = b"a" + key + COMMENT_MARK.encode()
    for row_key, row in state.between(prefix, prefix + b"\xff"):
        if not read_version(read_current(row).version).is_erased:
            yield row_key[1:], row


def _remove(key: bytes, row: bytes, now: int, step: Step) -> None:
    """Withdraw all that came of an artifact, and leave nothing of it."""
    stored = read_current(row)
    version = read_version(stored.version)
    step.state.delete(b"a" + key)
    step.emit(VERSIONS, key, None)
    if version.deleted:
        step.state.delete(b"d" + key)
    else:
        step.counts["artifacts_expired"] += 1
    if stored.fact_id:
        withdrawal = Support(version.ref, now, drop=stored.rank)
        step.emit(SUPPORT, f"{version.scope}/{stored.fact_id}".encode(), pack(withdrawal))
        step.emit(PROVENANCE, key, None)
        step.counts["artifacts_removed"] += 1
