"""track: keep each artifact's current version, and turn an edit into "withdraw the old, assert the new".

State, under an artifact's key:
    a<key>  its version, and the support that it gives
    d<key>  present while it is deleted; its comments look here, since its version may be large

The comments of a deleted artifact are hidden rather than erased. They return with it, so the
result does not depend on what was deleted on the way.
"""

from collections.abc import Sequence

import msgspec

from factmill.models.records import Origin
from factmill.models.rules import Rules
from factmill.processors.dead_letters import InvalidInput, dead_letter, letter_record
from factmill.processors.messages import (
    COMMENT_MARK,
    Arrival,
    Message,
    Recheck,
    Support,
    Sweep,
    Version,
    pack,
    read_arrival,
    read_version,
    thread_key,
    to_json,
)
from factmill.processors.normalize.decode import check_size
from factmill.processors.normalize.stage import VERSION_SLACK
from factmill.processors.step import Record, Step
from factmill.processors.topics import DEAD_LETTERS, PROVENANCE, RECHECKS, SUPPORT, VERSIONS
from factmill.processors.track.support import Rank, describe, leader_order
from factmill.processors.track.versions import is_stale, succeed

SWEEP_ROWS = 200


class _CurrentVersion(Message):
    version: bytes
    fact_id: str | None = None
    rank: bytes | None = None


_read_current = msgspec.msgpack.Decoder(_CurrentVersion).decode
_read_recheck = msgspec.msgpack.Decoder(Sweep | Recheck).decode


class Track:
    def __init__(self, rules: Rules, rank: Rank = leader_order) -> None:
        self._rules = rules
        self._rank = rank

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        for record in records:
            arrival = read_arrival(record.value or b"")
            new = read_version(arrival.version)
            try:
                outcome = self._apply(new, arrival, step)
            except InvalidInput as error:
                name, partition, position = arrival.origin
                origin = Origin(file=name, line=position)
                if partition is not None:
                    origin = Origin(topic=name, partition=partition, offset=position)
                letter = dead_letter(error, origin, arrival.version, new.scope, self._rules.limits.size)
                step.emit(DEAD_LETTERS, *letter_record(letter))
                outcome = "rejected"
            step.counts[outcome] += 1

    def recheck(self, records: Sequence[Record], step: Step) -> None:
        for record in records:
            message = _read_recheck(record.value or b"")
            if isinstance(message, Sweep):
                self._sweep(record.key or b"", message, step)
            elif row := step.state.get(b"a" + message.key):
                stored = _read_current(row)
                version = read_version(stored.version)
                if message.fact_id and (message.fact_id, message.rank) != (stored.fact_id, stored.rank):
                    left = Support(version.ref, record.timestamp, drop=message.rank)
                    step.emit(SUPPORT, f"{version.scope}/{message.fact_id}".encode(), pack(left))
                self._publish(version.key, version, stored.version, stored, record.timestamp, step)

    def _apply(self, new: Version, arrival: Arrival, step: Step) -> str:
        key = new.key
        row = step.state.get(b"a" + key)
        stored = _read_current(row) if row else None
        if stored and stored.version == arrival.version:
            return "unchanged"
        old = read_version(stored.version) if stored else None
        if old and is_stale(new, old):
            return "stale"
        current = succeed(new, old, arrival.arrived)
        encoded = arrival.version if current is new else to_json(current)
        if stored and stored.version == encoded:
            return "unchanged"
        check_size(len(encoded), self._rules.limits, VERSION_SLACK)
        self._publish(key, current, encoded, stored, arrival.arrived, step)
        if current.deleted != bool(old and old.deleted) and key == thread_key(key):
            step.state.changes[b"d" + key] = b"1" if current.deleted else None
            self._sweep(key, Sweep(None, arrival.arrived), step)
        return "applied"

    def _sweep(self, key: bytes, sweep: Sweep, step: Step) -> None:
        """Hide or show an artifact's comments, a bounded number at a time."""
        hide = step.state.get(b"d" + key) is not None
        rows = step.state.scan(b"a" + key + COMMENT_MARK.encode(), SWEEP_ROWS, sweep.after)
        for _, row in rows:
            stored = _read_current(row)
            if hide == (stored.fact_id is not None) and not (version := read_version(stored.version)).deleted:
                self._publish(version.key, version, stored.version, stored, sweep.arrived, step)
        if len(rows) == SWEEP_ROWS:
            step.emit(RECHECKS, key, pack(Sweep(rows[-1][0], sweep.arrived)))

    def _publish(
        self, key: bytes, version: Version, encoded: bytes, stored: _CurrentVersion | None, arrived: int, step: Step
    ) -> None:
        ref = version.ref
        old_fact, old_rank = (stored.fact_id, stored.rank) if stored else (None, None)
        thread = thread_key(key)
        if version.deleted or (thread != key and step.state.get(b"d" + thread)):
            new_row = _CurrentVersion(encoded)
            gone = Version(version.id, version.source, version.scope, updated=version.time, deleted=True)
            step.emit(VERSIONS, key, to_json(gone))
            if old_fact:
                step.emit(PROVENANCE, key, None)
                step.counts["artifacts_removed"] += 1
        else:
            new_fact, supporter, provenance = describe(version, ref, self._rules, self._rank)
            new_row = _CurrentVersion(encoded, new_fact, supporter.rank)
            step.emit(VERSIONS, key, encoded)
            step.emit(PROVENANCE, key, provenance)
            support = Support(ref, arrived, drop=old_rank if old_fact == new_fact else None, add=supporter)
            step.emit(SUPPORT, f"{version.scope}/{new_fact}".encode(), pack(support))
            if not old_fact:
                step.counts["artifacts_added"] += 1
        if old_fact and old_fact != new_row.fact_id:
            withdrawal = Support(ref, arrived, drop=old_rank, replaced_by=new_row.fact_id)
            step.emit(SUPPORT, f"{version.scope}/{old_fact}".encode(), pack(withdrawal))
        step.state.put(b"a" + key, pack(new_row))
