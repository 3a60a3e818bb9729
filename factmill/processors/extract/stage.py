"""extract: send what an artifact says to where it is needed, and withdraw what an edit removed.

State, under an artifact's key: what was sent for its current version.
"""

from collections.abc import Sequence
from zlib import crc32

import msgspec

from factmill.hooks import HookFailed
from factmill.models.rules import Rules
from factmill.processors.dead_letters import HOOK_FAILED, InvalidInput, letter_record, stage_letter
from factmill.processors.enrich.details import CommentDetail, OwnFields, own_json
from factmill.processors.extract.entities import Gazetteer
from factmill.processors.extract.hooks import run_hooks
from factmill.processors.extract.reader import Extraction
from factmill.processors.extract.wordings import wording_of
from factmill.processors.fact_text import fact_id, fact_text
from factmill.processors.messages import Message, Version, pack, read_version, split_key
from factmill.processors.notes import Address, Note
from factmill.processors.relationships import Link
from factmill.processors.step import Record, Step
from factmill.processors.topics import DEAD_LETTERS, DETAILS, NOTES, RELATIONSHIPS, WORDINGS
from factmill.processors.track.support import leader_order


class _Sent(Message):
    """What was sent for an artifact's current version. Checksums stand in for the version and for each record."""

    version: int = 0
    entities: dict[str, int] = {}
    notes: dict[Address, int] = {}
    failures: int = 0
    """The checksum of what the dead letter says, if any hook failed on this version."""
    own_fields: int | None = None
    """It is None if enrich has not been sent them."""
    parent: str | None = None
    """Enrich counts the artifact among the comments of this one."""


_read_sent = msgspec.msgpack.Decoder(_Sent).decode
_NOTHING = _Sent()


class Extract:
    """The extract stage. Of several versions of one artifact in a batch, it reads only the last."""

    def __init__(self, rules: Rules, feeds_enrich: bool) -> None:
        self._rules = rules
        self._feeds_enrich = feeds_enrich
        self._gazetteer = Gazetteer(rules.links)

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        latest = {record.key or b"": record for record in records}
        step.state.prefetch(latest)
        for key, record in latest.items():
            old = _sent_for(key, step)
            # The same version comes again only from a replay, which wants everything sent again.
            is_replay = old.version == crc32(record.value or b"")
            self._apply(record, old, _NOTHING if is_replay else old, step)

    def read_again(self, records: Sequence[Record], step: Step) -> None:
        """Read versions again under the rules in force, and send what differs. One that is outdated is passed over."""
        for record in records:
            key = record.key or b""
            old = _sent_for(key, step)
            if record.value and old.version == crc32(record.value):
                self._apply(record, old, old, step)

    def _apply(self, record: Record, old: _Sent, known: _Sent, step: Step) -> None:
        """Withdraw what is only in `old`, and send what differs from `known`."""
        key = record.key or b""
        value = record.value or b""
        version = read_version(value) if value else _deletion_of(key)
        new = _Sent(crc32(value))
        notes: list[tuple[Address, bytes]] = []
        if not version.deleted:
            extraction = self._read(version)
            if self._rules.hooks.extract:
                failures = run_hooks(self._rules.hooks.extract, value, extraction)
                self._report(failures, record, version.scope, known, new, step)
            step.outputs[RELATIONSHIPS].extend(_changed_links(version.scope, extraction, known, new))
            notes = _changed_notes(extraction, known, new)
            if self._feeds_enrich:
                self._send_details(version, extraction, known, new, step)
        if self._feeds_enrich:
            _withdraw_details(version, old, new, step)
        _withdraw_links(version, old, new, step)
        # Withdrawals go first, so that a note which moves is never in two slots.
        emptied = [(gone, pack(Note(gone.section, gone.slot))) for gone in old.notes if gone not in new.notes]
        for address, note in emptied + notes:
            if address.name:
                step.emit(NOTES, f"{version.scope}/{address.name}".encode(), note)
            else:
                step.emit(WORDINGS, version.scope.encode(), note)
        if not version.deleted:
            step.state.changes[key] = pack(new)
        elif old is not _NOTHING:
            step.state.changes[key] = None

    def _read(self, version: Version) -> Extraction:
        """Read a version. Unless it is a comment or a metric, its notes include its wording for the match stage."""
        text = fact_text(version.content)
        fact = fact_id(version.scope, version.parent, version.content, text, self._rules.dedup)
        extraction = Extraction(version, text, fact, self._gazetteer)
        if not version.parent and extraction.role != "metric":
            rank = leader_order(version, self._rules.confidence_of(version.source))
            extraction.notes[Address("", fact, rank)] = wording_of(version, text, extraction.role, extraction.link_end)
        return extraction

    def _send_details(self, version: Version, extraction: Extraction, known: _Sent, new: _Sent, step: Step) -> None:
        """Enter what enrich needs of a version in `new`, and send what differs from `known`."""
        confidence = self._rules.confidence_of(version.source)
        json = own_json(version, extraction.text, extraction.link_end.fact_id, confidence, extraction.attributes)
        own_fields = pack(OwnFields(json, extraction.certain_entities()))
        new.own_fields = crc32(own_fields)
        new.parent = version.parent
        if new.own_fields != known.own_fields:
            step.emit(DETAILS, version.key, own_fields)
        if new.parent and new.parent != known.parent:
            _tell_parent(version, new.parent, True, step)

    def _report(
        self, failures: list[HookFailed], record: Record, scope: str, known: _Sent, new: _Sent, step: Step
    ) -> None:
        """Enter the hooks' failures in `new`, and write one dead letter for them unless it has been written."""
        if not failures:
            return
        error = InvalidInput(HOOK_FAILED, "; ".join(map(str, failures)))
        new.failures = crc32(error.detail.encode(errors="replace"))
        if new.failures != known.failures:
            letter = stage_letter("extract", error, step.origin(record), record, scope, self._rules.limits, True)
            step.emit(DEAD_LETTERS, *letter_record(letter))
            step.counts["hook_failed"] += 1


def _sent_for(key: bytes, step: Step) -> _Sent:
    row = step.state.get(key)
    return _read_sent(row) if row else _NOTHING


def _deletion_of(key: bytes) -> Version:
    """Return the deletion that a tombstone stands for. Compaction may have removed the deletion itself."""
    scope, source, artifact_id = split_key(key)
    return Version(artifact_id, source, scope, deleted=True)


def _changed_links(scope: str, extraction: Extraction, known: _Sent, new: _Sent) -> list[tuple[bytes, bytes]]:
    """Enter each link to an entity in `new`, and return those that differ from what was sent."""
    changed = []
    ref = extraction.link_end.ref
    fact_ids = (extraction.link_end.fact_id,)
    for entity, (confidence, rule, words) in extraction.entities.items():
        link = Link(scope, "entity_mentions", ref, entity).asserted(confidence, fact_ids, rule, words)
        checksum = crc32(link[1])
        new.entities[entity] = checksum
        if known.entities.get(entity) != checksum:
            changed.append(link)
    return changed


def _changed_notes(extraction: Extraction, known: _Sent, new: _Sent) -> list[tuple[Address, bytes]]:
    """Enter each note in `new`, and return those that differ from what was sent."""
    changed = []
    for address, body in extraction.notes.items():
        note = pack(Note(address.section, address.slot, body))
        checksum = crc32(note)
        new.notes[address] = checksum
        if known.notes.get(address) != checksum:
            changed.append((address, note))
    return changed


def _withdraw_details(version: Version, old: _Sent, new: _Sent, step: Step) -> None:
    if old.own_fields is not None and new.own_fields is None:
        step.emit(DETAILS, version.key, pack(OwnFields()))
    if old.parent and old.parent != new.parent:
        _tell_parent(version, old.parent, False, step)


def _tell_parent(version: Version, parent: str, is_present: bool, step: Step) -> None:
    step.emit(DETAILS, f"{version.scope}/{parent}".encode(), pack(CommentDetail(version.ref, is_present)))


def _withdraw_links(version: Version, old: _Sent, new: _Sent, step: Step) -> None:
    """Withdraw the links to entities that are no longer named, and count those that came and went."""
    gone = [entity for entity in old.entities if entity not in new.entities]
    for entity in gone:
        step.outputs[RELATIONSHIPS].append(Link(version.scope, "entity_mentions", version.ref, entity).withdrawn())
        step.counts["entity_mentions_removed"] += 1
    step.counts["entity_mentions_added"] += len(new.entities) - len(old.entities) + len(gone)
