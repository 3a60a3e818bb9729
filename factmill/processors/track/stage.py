"""track: keep each artifact's current version, and turn an edit into "withdraw the old, assert the new".

State, under an artifact's key:
    a<key>  its version, and the support that it gives
    d<key>  present while it is deleted; its comments look here, since its version may be large.
            If it was erased, this holds when. Otherwise it holds 1.

expiry.py has the rows of retention.

The comments of a deleted artifact are hidden rather than removed. They return with it, so the
result does not depend on what was deleted on the way. The comments of an erased one are erased.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from factmill.models.fields import millis
from factmill.models.records import Origin
from factmill.models.rules import Rules
from factmill.processors.dead_letters import InvalidInput, as_transformed, dead_letter, letter_record
from factmill.processors.messages import (
    COMMENT_MARK,
    Arrival,
    Moved,
    Recheck,
    Rederive,
    RowClaim,
    Support,
    Sweep,
    Tick,
    Version,
    deletion_marks,
    pack,
    read_arrival,
    read_version,
    thread_key,
    to_json,
)
from factmill.processors.normalize.decode import check_size
from factmill.processors.normalize.stage import VERSION_SLACK
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import DEAD_LETTERS, PROVENANCE, RECHECKS, SUPPORT, VERSIONS
from factmill.processors.track.current import CurrentVersion, read_current, stored_version
from factmill.processors.track.erasure import erasure_of, has_erased_content
from factmill.processors.track.expiry import Expiry, update_entries
from factmill.processors.track.rows import check_same_row, moved, with_owner
from factmill.processors.track.support import Rank, describe, leader_order
from factmill.processors.track.versions import is_stale, succeed
from factmill.processors.unnumbered_comments import stand_in_key, versions_to_apply

SWEEP_ROWS = 200

_DELETED = b"1"
_MARKER_GRACE_MS = 86_400_000

_read_recheck = msgspec.msgpack.Decoder(Sweep | Recheck | Moved | Rederive | Tick).decode


class Track:
    """The processors of the track stage: a call takes arrivals, and `recheck` takes rechecks."""

    def __init__(self, rules: Rules, rank: Rank = leader_order) -> None:
        self._rules = rules
        self._rank = rank
        self.expiry = Expiry(rules.retention)

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        arrivals = [read_arrival(record.value or b"") for record in records]
        versions = [read_version(arrival.version) for arrival in arrivals]
        step.state.prefetch(_rows_read_for(versions))
        for arrival, version in zip(arrivals, versions, strict=True):
            self._take(arrival, version, step)
        update_entries(step.state)

    def recheck(self, records: Sequence[Record], step: Step) -> None:
        """Go on with sweeps of comments and with moved rows, and do what a replay, new rules or a tick ask for."""
        for record in records:
            message = _read_recheck(record.value or b"")
            if isinstance(message, Sweep):
                self._sweep(record.key or b"", message, step)
            elif isinstance(message, Moved):
                self._take(message.arrival, read_version(message.arrival.version), step)
            elif isinstance(message, Rederive):
                self._rederive(message.key, record.timestamp, step)
            elif isinstance(message, Tick):
                self.expiry.tick(record.timestamp, message.limit, step)
            else:
                self._publish_again(message, record.timestamp, step)
        update_entries(step.state)

    def _take(self, arrival: Arrival, new: Version, step: Step) -> None:
        try:
            if new.row_claim:
                outcome = self._apply_to_row(new, new.row_claim, arrival, step)
            elif COMMENT_MARK in new.id:
                outcome = self._apply_to_comment(new, arrival, step)
            else:
                outcome = self._apply(new, arrival, step)
        except InvalidInput as error:
            origin = _origin_of(arrival)
            letter = dead_letter(error, origin, arrival.version, new.scope, self._rules.limits.size, scope_known=True)
            if arrival.is_transformed:
                letter = as_transformed(letter)
            step.emit(DEAD_LETTERS, *letter_record(letter))
            outcome = "rejected"
        step.counts[outcome] += 1

    def _apply_to_row(self, new: Version, claim: RowClaim, arrival: Arrival, step: Step) -> str:
        """Apply a change to a database's row, or send it on to the id that the row has. Raises InvalidInput."""
        old = stored_version(step.state, new.key)
        if old and old.is_erased and has_erased_content(old, new):
            return "stale"
        elsewhere = moved(new, claim, old)
        if elsewhere:
            sent_on = replace(arrival, version=to_json(elsewhere))
            step.emit(RECHECKS, thread_key(elsewhere.key), pack(Moved(sent_on)))
            return "rows_moved"
        check_same_row(new, claim, old)
        new = replace(new, row_claim=None)
        if new.deleted and claim.server:
            new = replace(new, metadata={"server": claim.server})
        return self._apply(new, replace(arrival, version=to_json(new)), step)

    def _apply_to_comment(self, new: Version, arrival: Arrival, step: Step) -> str:
        """Apply a comment, which may lack its id or be stored without it. Raises InvalidInput."""
        if _is_from_before_erasure(new, step):
            return "stale"
        outcomes = []
        for version in versions_to_apply(new, partial(stored_version, step.state), _comments_beside(step, new)):
            encoded = arrival.version if version is new else to_json(version)
            outcomes.append(self._apply(version, replace(arrival, version=encoded), step))
        return outcomes[0] if outcomes else "unchanged"

    def _publish_again(self, recheck: Recheck, arrived: int, step: Step) -> None:
        row = step.state.get(b"a" + recheck.key)
        if not row:
            return
        stored = read_current(row)
        version = read_version(stored.version)
        if recheck.fact_id and (recheck.fact_id, recheck.rank) != (stored.fact_id, stored.rank):
            left = Support(version.ref, arrived, drop=recheck.rank)
            step.emit(SUPPORT, f"{version.scope}/{recheck.fact_id}".encode(), pack(left))
        self._publish(version.key, version, stored.version, stored, arrived, step)

    def _rederive(self, key: bytes, now: int, step: Step) -> None:
        """Move an artifact's support if the rules give it another fact or rank. Its version is not emitted."""
        row = step.state.get(b"a" + key)
        stored = read_current(row) if row else None
        if stored is None or stored.fact_id is None:
            return
        version = read_version(stored.version)
        ref = version.ref
        fact, supporter, provenance = describe(version, ref, self._rules, self._rank)
        if (fact, supporter.rank) == (stored.fact_id, stored.rank):
            return
        has_moved = fact != stored.fact_id
        support = Support(ref, now, drop=None if has_moved else stored.rank, add=supporter, is_rederived=True)
        step.emit(SUPPORT, f"{version.scope}/{fact}".encode(), pack(support))
        if has_moved:
            withdrawal = Support(ref, now, drop=stored.rank, replaced_by=fact, is_rederived=True)
            step.emit(SUPPORT, f"{version.scope}/{stored.fact_id}".encode(), pack(withdrawal))
            step.emit(PROVENANCE, key, provenance)
        step.state.put(b"a" + key, pack(replace(stored, fact_id=fact, rank=supporter.rank)))

    def _apply(self, new: Version, arrival: Arrival, step: Step) -> str:
        """Apply one arrival, and return the name of the count that it adds to. Raises InvalidInput."""
        key = new.key
        row = step.state.get(b"a" + key)
        stored = None
        old = None
        if row:
            stored = read_current(row)
            if stored.version == arrival.version:
                return "unchanged"
            old = read_version(stored.version)
            if is_stale(new, old):
                return "stale"
        current = with_owner(succeed(new, old, arrival.arrived), old)
        encoded = arrival.version if current is new else to_json(current)
        if stored and stored.version == encoded:
            return "unchanged"
        horizon = self.expiry.horizon_past(current, arrival.arrived, step.state)
        if horizon is not None:
            if stored is None and key == thread_key(key):
                self._mark_too_old(current, horizon, arrival.arrived, step)
            return "stale"
        check_size(len(encoded), self._rules.limits, VERSION_SLACK)
        self._publish(key, current, encoded, stored, arrival.arrived, step)
        was_deleted = old is not None and old.deleted
        if new.is_erased and key == thread_key(key):
            step.state.put(b"d" + key, b"%d" % arrival.arrived)
            self._sweep(key, Sweep(None, arrival.arrived, erases=True), step)
        elif current.deleted != was_deleted and key == thread_key(key):
            step.state.changes[b"d" + key] = _DELETED if current.deleted else None
            self._sweep(key, Sweep(None, arrival.arrived), step)
        return "applied"

    def _mark_too_old(self, version: Version, horizon: int, arrived: int, step: Step) -> None:
        """Leave a marker for a day, so that the comments which come with the artifact are hidden and go with it."""
        key = version.key
        deletion = Version(version.id, version.source, version.scope, updated=version.time, deleted=True)
        marker = CurrentVersion(to_json(deletion), deleted_type=version.type, ages_from=horizon + _MARKER_GRACE_MS)
        step.state.put(b"a" + key, pack(marker))
        step.state.put(b"d" + key, _DELETED)
        self._sweep(key, Sweep(None, arrived), step)

    def _sweep(self, key: bytes, sweep: Sweep, step: Step) -> None:
        """Hide, show or erase an artifact's comments, a bounded number at a time."""
        hide = step.state.get(b"d" + key) is not None
        rows = step.state.scan(b"a" + key + COMMENT_MARK.encode(), SWEEP_ROWS, sweep.after)
        for _, row in rows:
            stored = read_current(row)
            is_shown = stored.fact_id is not None
            if sweep.erases:
                self._erase_comment(stored, sweep.arrived, step)
            elif hide == is_shown:
                version = read_version(stored.version)
                if not version.deleted:
                    self._publish(version.key, version, stored.version, stored, sweep.arrived, step)
        if len(rows) == SWEEP_ROWS:
            step.emit(RECHECKS, key, pack(replace(sweep, after=rows[-1][0])))

    def _erase_comment(self, stored: CurrentVersion, arrived: int, step: Step) -> None:
        comment = read_version(stored.version)
        if not comment.is_erased:
            marker = succeed(erasure_of(comment.source, comment.id, comment.scope), comment, arrived)
            self._publish(marker.key, marker, to_json(marker), stored, arrived, step)

    def _publish(
        self, key: bytes, version: Version, encoded: bytes, stored: CurrentVersion | None, arrived: int, step: Step
    ) -> None:
        """Store a version, emit it with its provenance, and move its support from the old fact to the new."""
        ref = version.ref
        old_fact = old_rank = None
        if stored:
            old_fact = stored.fact_id
            old_rank = stored.rank
        thread = thread_key(key)
        if version.deleted or (thread != key and step.state.get(b"d" + thread)):
            new_row = _marker_row(version, encoded, stored, arrived) if version.deleted else CurrentVersion(encoded)
            gone = Version(version.id, version.source, version.scope, updated=version.time, deleted=True)
            if version.is_kept_out:
                gone = replace(gone, metadata=deletion_marks(version.metadata))
            step.emit(VERSIONS, key, to_json(gone))
            if old_fact:
                step.emit(PROVENANCE, key, None)
                step.counts["artifacts_removed"] += 1
        else:
            new_fact, supporter, provenance = describe(version, ref, self._rules, self._rank)
            new_row = CurrentVersion(encoded, new_fact, supporter.rank)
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


def describe_again(key: bytes, row: bytes) -> Outgoing:
    """Return the recheck with which a sweep brings an artifact's row under the rules in force."""
    return thread_key(key), pack(Rederive(key))


def _rows_read_for(versions: Sequence[Version]) -> Iterator[bytes]:
    """Yield the key of each version's row, and for a comment those of its parent's marker and its stand-in."""
    for version in versions:
        key = version.key
        yield b"a" + key
        if COMMENT_MARK in version.id:
            yield b"d" + thread_key(key)
            stand_in = stand_in_key(version)
            if stand_in:
                yield b"a" + stand_in


def _marker_row(version: Version, encoded: bytes, stored: CurrentVersion | None, arrived: int) -> CurrentVersion:
    """Return a deletion's row, with what retention needs to remove it in the end. An erasure's marker stays."""
    if stored is None or version.is_erased:
        return CurrentVersion(encoded)
    if stored.version == encoded:
        return stored
    deleted_type = stored.deleted_type or read_version(stored.version).type
    return CurrentVersion(encoded, deleted_type=deleted_type, ages_from=None if version.time else arrived)


def _is_from_before_erasure(comment: Version, step: Step) -> bool:
    """Tell whether a comment's parent is erased, and the comment has no time after that erasure."""
    erased_at = step.state.get(b"d" + thread_key(comment.key))
    if erased_at is None or erased_at == _DELETED or comment.deleted:
        return False
    return comment.time is None or millis(comment.time) <= int(erased_at)


def _comments_beside(step: Step, comment: Version) -> Iterator[Version]:
    """Yield the stored comments of a comment's parent. Keys are UTF-8, so none has the byte that ends the range."""
    prefix = b"a" + thread_key(comment.key) + COMMENT_MARK.encode()
    for _, row in step.state.between(prefix, prefix + b"\xff"):
        yield read_version(read_current(row).version)


def _origin_of(arrival: Arrival) -> Origin:
    name, partition, position = arrival.origin
    if partition is None:
        return Origin(file=name, line=position)
    return Origin(topic=name, partition=partition, offset=position)
