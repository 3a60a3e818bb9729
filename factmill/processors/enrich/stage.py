"""enrich: gather the details of each artifact, and emit its record whenever that has changed.

State, under an artifact's key:
    a<key>          its own fields, its resolved entities, the links that are listed, and the etag last emitted
    o<key>          its own fields if they are long, so that a new link or comment does not write the text again
    l<key>\\0<slot>  each link that is only counted
    c<key>\\0<ref>   each comment but one

A change costs the same however many links and comments the artifact has.
"""

from collections.abc import Sequence

import msgspec

from factmill.models.enriched import MAX_LINKS
from factmill.processors.enrich.details import CommentDetail, Detail, LinkDetail, OwnFields, read_detail
from factmill.processors.etags import etag_of, with_etag
from factmill.processors.messages import Message, pack, to_json
from factmill.processors.paged_map import FirstPage, PagedMap
from factmill.processors.state import State
from factmill.processors.step import Record, Step
from factmill.processors.topics import ENRICHED

_MAX_INLINE_BYTES = 800


class _Gathered(Message):
    """All that enrich has been told of one artifact. Comments and links may be known before the artifact is."""

    own: OwnFields | None = None
    resolved_entities: list[str] = []
    links: FirstPage[bytes] = msgspec.field(default_factory=FirstPage)
    comments: FirstPage[bool] = msgspec.field(default_factory=FirstPage)
    etag: str | None = None
    has_own_row: bool = False
    """`own` is stored apart, and is None in this row."""

    @property
    def is_empty(self) -> bool:
        return not (self.own or self.resolved_entities or self.links.count or self.comments.count)

    def add(self, detail: Detail, key: bytes, state: State) -> None:
        if isinstance(detail, OwnFields):
            self.own = detail if detail.json else None
        elif isinstance(detail, LinkDetail):
            links = PagedMap(self.links, MAX_LINKS, state, b"l" + key + b"\0", _read_link)
            links.set(detail.slot, detail.json)
        elif isinstance(detail, CommentDetail):
            comments = PagedMap(self.comments, 1, state, b"c" + key + b"\0", _read_comment)
            comments.set(detail.ref.encode(), detail.is_present or None)
        elif detail.is_present:
            self.resolved_entities = sorted({*self.resolved_entities, detail.entity})
        elif detail.entity in self.resolved_entities:
            self.resolved_entities.remove(detail.entity)

    def take_long_own(self) -> bytes | None:
        """Take the own fields out if they are too long for this row, and return the row that holds them."""
        own = self.own
        self.has_own_row = own is not None and len(own.json or b"") > _MAX_INLINE_BYTES
        if not self.has_own_row:
            return None
        self.own = None
        return pack(own)

    def record(self) -> bytes | None:
        """Return the enriched record's JSON, or None while the artifact does not exist."""
        own = self.own
        if own is None or own.json is None:
            return None
        entities = own.entities
        if self.resolved_entities:
            entities = sorted({*entities, *self.resolved_entities})
        record = b'%b,"entities":%b,"links":[%b],"counts":{"entities":%d,"links":%d,"comments":%d}}' % (
            own.json[:-1],
            to_json(entities),
            b",".join(self.links.values()),
            len(entities),
            self.links.count,
            self.comments.count,
        )
        return with_etag(record)


_read_gathered = msgspec.msgpack.Decoder(_Gathered).decode
_read_own = msgspec.msgpack.Decoder(OwnFields).decode
_read_link = msgspec.msgpack.Decoder(bytes).decode
_read_comment = msgspec.msgpack.Decoder(bool).decode


def gather_details(records: Sequence[Record], step: Step) -> None:
    """Apply a batch artifact by artifact, and emit each changed record once."""
    by_artifact: dict[bytes, list[Detail]] = {}
    for record in records:
        by_artifact.setdefault(record.key or b"", []).append(read_detail(record.value or b""))
    step.state.prefetch(b"a" + key for key in by_artifact)
    for key, details in by_artifact.items():
        _apply(key, details, step)


def _apply(key: bytes, details: list[Detail], step: Step) -> None:
    state = step.state
    row = state.get(b"a" + key)
    gathered = _read_gathered(row) if row else _Gathered()
    own_row = state.get(b"o" + key) if gathered.has_own_row else None
    if own_row:
        gathered.own = _read_own(own_row)
    for detail in details:
        gathered.add(detail, key, state)
    _publish(key, gathered, step)
    is_empty = gathered.is_empty
    new_own_row = gathered.take_long_own()
    if new_own_row != own_row:
        state.changes[b"o" + key] = new_own_row
    new_row = None if is_empty else pack(gathered)
    if new_row != row:
        state.changes[b"a" + key] = new_row


def _publish(key: bytes, gathered: _Gathered, step: Step) -> None:
    record = gathered.record()
    etag = etag_of(record) if record else None
    if etag == gathered.etag:
        return
    step.emit(ENRICHED, key, record)
    if record is None:
        step.counts["enriched_removed"] += 1
    elif gathered.etag is None:
        step.counts["enriched_added"] += 1
    gathered.etag = etag
