"""match: near-duplicates, and statements that deny each other.

Two facts are compared while both are on the first page of some bucket. A link joins their leading supporters.

State:
    f<scope>/<fact id>        the leader's wording, the vector, and the buckets that they put the fact in
    s<scope>/<fact id><rank>  each other supporter's wording
    b<bucket>                 a bucket's first page; c<bucket><fact id> for its other members
    p<scope>/<id><id>         what was found for a pair
"""

import base64
from collections.abc import Sequence
from typing import Any

import msgspec

from factmill.models.rules import Rules
from factmill.models.vectors import Vectors
from factmill.processors.findings import Results, announce, publish, publish_details
from factmill.processors.match.buckets import buckets_of, quantize
from factmill.processors.match.verdicts import ComparedText, judge
from factmill.processors.match.words import words_of
from factmill.processors.messages import Message, pack
from factmill.processors.notes import Finding, Note, QuantizedVector, Wording, read_note
from factmill.processors.paged_map import FirstPage, PagedMap
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import WORDINGS

BUCKET_PAGE = 16
_JUDGE_AGAIN = b"again"
"""A note for this slot has its fact's pairs judged again. A supporter's slot is its rank, which is longer."""


class _FactState(Message):
    """What is stored for one fact."""

    supporters: FirstPage[Wording]
    direction: QuantizedVector | None = None
    buckets: list[bytes] = []

    @property
    def leader(self) -> Wording | None:
        return next(iter(self.supporters.first.values()), None)


_read_fact = msgspec.msgpack.Decoder(_FactState).decode
_read_wording = msgspec.msgpack.Decoder(Wording).decode
_read_bucket = msgspec.msgpack.Decoder(FirstPage[bool]).decode
_read_member = msgspec.msgpack.Decoder(bool).decode
_read_finding = msgspec.msgpack.Decoder(Finding).decode


def gather_vectors(records: Sequence[Record], step: Step) -> None:
    """Send each fact's vector to its scope's partition. With several models, it is the first's by name."""
    for record in records:
        scope, _, fact_id = (record.key or b"").partition(b"/")
        vector = _first_vector(record.value) if record.value else None
        step.emit(WORDINGS, scope, pack(Note(fact_id.decode(), b"", vector)))


def judge_again(key: bytes, row: bytes) -> Outgoing:
    """Return the note with which a sweep brings a fact's pairs under the rules in force."""
    scope, _, fact_id = key.partition(b"/")
    return scope, pack(Note(fact_id.decode(), _JUDGE_AGAIN))


def _first_vector(record: bytes) -> QuantizedVector | None:
    embeddings = Vectors.model_validate_json(record).embeddings
    if not embeddings:
        return None
    first = embeddings[0]
    return quantize(first.model, first.dimensions, base64.b64decode(first.data))


class Match:
    """The match stage. It applies a batch's notes scope by scope, and then judges the pairs that they touched."""

    def __init__(self, rules: Rules, feeds_enrich: bool) -> None:
        self._rules = rules
        self._feeds_enrich = feeds_enrich

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        by_scope: dict[bytes, dict[bytes, list[Note]]] = {}
        for record in records:
            note = read_note(record.value or b"")
            by_scope.setdefault(record.key or b"", {}).setdefault(note.section.encode(), []).append(note)
        for scope, by_fact in by_scope.items():
            step.state.prefetch(b"f%b/%b" % (scope, fact_id) for fact_id in by_fact)
            batch = _ScopeBatch(scope, step)
            for fact_id, notes in by_fact.items():
                batch.apply(fact_id, notes)
            batch.settle(self._rules, self._feeds_enrich)


class _ScopeBatch:
    """One batch's work on one scope."""

    def __init__(self, scope: bytes, step: Step) -> None:
        self._scope = scope.decode()
        self._prefix = scope + b"/"
        self._step = step
        self._state = step.state
        self._texts: dict[bytes, tuple[ComparedText | None, list[bytes]]] = {}
        self._pairs: set[tuple[bytes, bytes]] = set()
        self._swept: set[bytes] = set()

    def apply(self, fact_id: bytes, notes: list[Note]) -> None:
        """Store a fact's notes. If its leader or its vector changed, move it to its new buckets."""
        key = self._prefix + fact_id
        row = self._state.get(b"f" + key)
        fact = _read_fact(row) if row else _FactState(FirstPage())
        was = fact.leader, fact.direction
        supporters: PagedMap[Any] = PagedMap(fact.supporters, 1, self._state, b"s" + key, _read_wording)
        for note in notes:
            if note.slot == _JUDGE_AGAIN:
                self._swept.add(fact_id)
            elif note.slot:
                supporters.set(note.slot, note.body)
            else:
                fact.direction = note.body if isinstance(note.body, QuantizedVector) else None
        if fact_id in self._swept or (fact.leader, fact.direction) != was:
            self._rebucket(fact_id, fact)
        if fact.supporters.count or fact.direction:
            self._state.changes[b"f" + key] = pack(fact)
        elif row:
            self._state.changes[b"f" + key] = None

    def _rebucket(self, fact_id: bytes, fact: _FactState) -> None:
        old = fact.buckets
        text = _text(fact)
        fact.buckets = buckets_of(self._scope, *text) if text else []
        self._texts[fact_id] = text, fact.buckets
        for bucket in dict.fromkeys(old + fact.buckets):
            self._move(fact_id, bucket, bucket in old, bucket in fact.buckets)

    def _move(self, fact_id: bytes, bucket: bytes, was_in: bool, is_in: bool) -> None:
        """Put a fact in a bucket or take it out, and note every pair whose verdict this may change."""
        page = self._page(bucket)
        before = set(page.first)
        if was_in != is_in:
            members = PagedMap(page, BUCKET_PAGE, self._state, b"c" + bucket, _read_member)
            members.replace(fact_id, was_in or None, is_in or None)
            self._state.changes[b"b" + bucket] = pack(page) if page.count else None
        if before:
            everyone = before.union(page.first)
            for moved in before.symmetric_difference(page.first) | (everyone & {fact_id}):
                self._pairs.update((min(moved, other), max(moved, other)) for other in everyone if other != moved)

    def settle(self, rules: Rules, feeds_enrich: bool) -> None:
        """Judge each pair that was noted, and emit the verdicts that changed.

        A sweep sends enrich the other verdicts too, since they may be older than that stage.
        """
        before: Results = {}
        after: Results = {}
        unchanged: Results = {}
        for pair in sorted(self._pairs):
            key = b"p" + self._prefix + pair[0] + pair[1]
            row = self._state.get(key)
            old = _read_finding(row) if row else None
            new = self._verdict(*pair, rules)
            if old == new:
                if new and pair[0] in self._swept:
                    unchanged |= self._results(new)
                continue
            self._state.changes[key] = pack(new) if new else None
            if old:
                before |= self._results(old)
            if new:
                after |= self._results(new)
        publish(self._scope, before, after, self._step)
        if feeds_enrich:
            publish_details(self._scope, before, after | unchanged, self._step)

    def _results(self, finding: Finding) -> Results:
        """A conflict is also sent to the views at its ends, and a near-duplicate is not."""
        if finding.kind == "near_duplicate":
            return announce(self._scope, finding, homes=[None])
        return announce(self._scope, finding)

    def _verdict(self, first: bytes, second: bytes, rules: Rules) -> Finding | None:
        """Return the link between two facts, as long as they are on the first page of one bucket."""
        one, buckets = self._text(first)
        other, other_buckets = self._text(second)
        if not one or not other:
            return None
        finding = judge(one, other, rules)
        if not finding:
            return None
        pages = (self._page(bucket).first for bucket in buckets if bucket in other_buckets)
        return finding if any(first in page and second in page for page in pages) else None

    def _page(self, bucket: bytes) -> FirstPage[bool]:
        row = self._state.get(b"b" + bucket)
        return _read_bucket(row) if row else FirstPage()

    def _text(self, fact_id: bytes) -> tuple[ComparedText | None, list[bytes]]:
        if fact_id not in self._texts:
            row = self._state.get(b"f" + self._prefix + fact_id)
            fact = _read_fact(row) if row else _FactState(FirstPage())
            self._texts[fact_id] = _text(fact), fact.buckets
        return self._texts[fact_id]


def _text(fact: _FactState) -> ComparedText | None:
    leader = fact.leader
    return ComparedText(leader, words_of(leader.headline), fact.direction) if leader else None
