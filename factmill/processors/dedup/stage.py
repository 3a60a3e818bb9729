"""dedup: emit a fact while anyone supports it, and a tombstone when nobody does.

State, under a fact's key:
    f<key>         the leader, the next few supporters in brief, and a count for each source
    s<key>/<rank>  each supporter but the leader, in leader order
    n              the partition's last `seq`. One counter for all facts lets a withdrawn fact leave no row.

A change costs the same however many supporters the fact has.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

import msgspec

from factmill.models.fields import EPOCH
from factmill.models.records import MAX_SUPPORTERS
from factmill.processors.dedup.tallies import Tallies
from factmill.processors.etags import etag_of, with_etag
from factmill.processors.messages import (
    Message,
    Recheck,
    Support,
    SupporterRow,
    pack,
    read_support,
    thread_key,
    to_json,
)
from factmill.processors.state import Rows, State
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import CONTENT_UPDATES, FACTS, RECHECKS, Topic

SEQ_KEY = b"n"

_encode = msgspec.json.Encoder().encode
_read_supporter = msgspec.msgpack.Decoder(SupporterRow).decode


class _Supporters(Message):
    """A fact's supporters. `listed` is always the first of the rows, as many as fit."""

    leader: SupporterRow | None = None
    listed: list[tuple[bytes, bytes]] = []
    sources: dict[str, int] = {}
    has_etag: bool = False
    """The first release emitted its facts without one."""

    def find(self, rank: bytes, prefix: bytes, state: State) -> SupporterRow | None:
        if self.leader is None or self.leader.rank == rank:
            return self.leader
        row = state.get(prefix + rank) if self.listed else None
        return _read_supporter(row) if row else None

    def add(self, supporter: SupporterRow, prefix: bytes, state: State) -> None:
        self.sources[supporter.source] = self.sources.get(supporter.source, 0) + 1
        if self.leader is None:
            self.leader = supporter
            return
        if supporter.rank < self.leader.rank:
            self.leader, supporter = supporter, self.leader
        state.put(prefix + supporter.rank, pack(supporter))
        self.listed.insert(bisect_left(self.listed, (supporter.rank,)), (supporter.rank, supporter.cited))
        del self.listed[MAX_SUPPORTERS - 1 :]

    def remove(self, supporter: SupporterRow, prefix: bytes, state: State) -> None:
        self.sources[supporter.source] -= 1
        if not self.sources[supporter.source]:
            del self.sources[supporter.source]
        if not self.listed:
            self.leader = None
            return
        vacated = supporter.rank
        last = self.listed[-1][0]
        if supporter is self.leader:
            vacated = self.listed[0][0]
            self.leader = self.find(vacated, prefix, state)
        state.delete(prefix + vacated)
        if vacated <= last:
            del self.listed[bisect_left(self.listed, (vacated,))]
            if sum(self.sources.values()) > 1 + len(self.listed):
                self.listed += [(rank, _read_supporter(row).cited) for rank, row in state.scan(prefix, 1, after=last)]

    def fact(self, leader: SupporterRow) -> bytes:
        """Return the fact's JSON: the leader's own fields, followed by those that count supporters."""
        cited = leader.cited
        if self.listed:
            cited = b",".join([cited, *[other for _, other in self.listed]])
        fact = b'%b,"supporter_count":%d,"sources":%b,"supporters":[%b]}' % (
            leader.fact[:-1],
            sum(self.sources.values()),
            to_json(self.sources),
            cited,
        )
        return with_etag(fact)


_read_supporters = msgspec.msgpack.Decoder(_Supporters).decode


class _ContentUpdateJson(msgspec.Struct, gc=False):
    """A content update, in a form that is quicker to write than its model."""

    scope: str
    fact_id: str
    seq: int
    change: str
    ref: str
    replaced_by: str | None
    timestamp: datetime
    etag: str | None


@lru_cache(maxsize=64)
def _time_of(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)


def dedup(records: Sequence[Record], step: Step) -> None:
    """Process a batch of support messages into facts, content updates and tallies."""
    tallies = Tallies(step)
    seq = merge_support(records, step, tallies)
    tallies.publish(seq)


def merge_support(records: Sequence[Record], step: Step, tallies: Tallies | None) -> int:
    """Apply a batch fact by fact, and emit each changed fact once. Returns the last `seq`."""
    state = step.state
    facts = step.outputs[FACTS]
    updates = step.outputs[CONTENT_UPDATES]
    seq = int(state.get(SEQ_KEY) or 0)
    by_fact = _by_fact(records)
    state.prefetch(b"f" + key for key in by_fact)
    for key, supports in by_fact.items():
        row_key = b"f" + key
        supporters = _open_fact(key, step)
        old_leader = supporters.leader
        prefix = b"s" + key + b"/"
        old_fact = None
        if old_leader and all(support.is_rederived for support in supports):
            old_fact = supporters.fact(old_leader)
        cause = None
        for support in supports:
            if _apply(support, supporters, prefix, step):
                cause = support
        if cause is None:
            continue
        leader = supporters.leader
        etag = None
        if leader:
            state.changes[row_key] = pack(supporters)
            fact = supporters.fact(leader)
            if fact == old_fact:
                continue
            facts.append((key, fact))
            etag = etag_of(fact)
            change = "updated" if old_leader else "added"
        elif old_leader:
            state.changes[row_key] = None
            facts.append((key, None))
            change = "removed"
        else:
            # The fact came and went within this batch.
            continue
        scope, _, fact_id = key.decode().partition("/")
        seq += 1
        arrived = _time_of(cause.arrived)
        update = _ContentUpdateJson(scope, fact_id, seq, change, cause.ref, cause.replaced_by, arrived, etag)
        updates.append((key, _encode(update)))
        step.counts["facts_" + change] += 1
        if tallies:
            tallies.move(scope, fact_id, old_leader.source if old_leader else None, leader.source if leader else None)
    state.put(SEQ_KEY, b"%d" % seq)
    return seq


def _open_fact(key: bytes, step: Step) -> _Supporters:
    """Return a fact's supporters. If the fact was last emitted without its etag, it is emitted again first."""
    row = step.state.get(b"f" + key)
    supporters = _read_supporters(row) if row else _Supporters(has_etag=True)
    if supporters.leader and not supporters.has_etag:
        supporters.has_etag = True
        step.state.put(b"f" + key, pack(supporters))
        step.emit(FACTS, key, supporters.fact(supporters.leader))
    return supporters


def _by_fact(records: Sequence[Record]) -> dict[bytes, list[Support]]:
    by_fact: dict[bytes, list[Support]] = {}
    for record in records:
        by_fact.setdefault(record.key or b"", []).append(read_support(record.value or b""))
    return by_fact


def _apply(support: Support, supporters: _Supporters, prefix: bytes, step: Step) -> bool:
    """Apply one message, and tell whether anything changed. Applying it twice is harmless, which replay relies on."""
    state = step.state
    new = support.add
    changed = False
    if support.drop and not (new and new.rank == support.drop):
        dropped = supporters.find(support.drop, prefix, state)
        if dropped:
            supporters.remove(dropped, prefix, state)
            changed = True
    if new is None:
        return changed
    old = supporters.find(new.rank, prefix, state)
    if old == new:
        return changed
    if old:
        supporters.remove(old, prefix, state)
    elif not changed:
        is_duplicate = supporters.leader is not None
        step.supporters[new.source, is_duplicate] += 1
        if is_duplicate:
            step.counts["duplicates"] += 1
    supporters.add(new, prefix, state)
    return True


def add_etag(key: bytes, row: bytes) -> Outgoing:
    """Return the message with which a sweep has a fact emitted again if it lacks its etag, with no content update."""
    return key, pack(Support(ref="", arrived=0, is_rederived=True))


def facts_in(rows: Rows) -> Iterator[Outgoing]:
    """Yield each fact of a table as it was last emitted, with its etag."""
    for row_key, row in rows.between(b"f", b"g"):
        supporters = _read_supporters(row)
        if supporters.leader:
            yield row_key[1:], supporters.fact(supporters.leader)


def recheck_support(key: bytes, value: bytes) -> tuple[Topic, Outgoing]:
    """Redo a failed message through track. Sending it again could undo what has happened since."""
    scope, _, fact_id = key.decode().partition("/")
    support = read_support(value)
    artifact = f"{scope}/{support.ref}".encode()
    recheck = Recheck(artifact, fact_id, support.drop) if support.drop else Recheck(artifact)
    return RECHECKS, (thread_key(artifact), pack(recheck))
