"""extract: send what an artifact says to where it is needed, and withdraw what an edit removed.

State, under an artifact's key: what was sent for its current version.
"""

from collections.abc import Sequence
from zlib import crc32

import msgspec

from factmill.models.rules import Rules
from factmill.processors.extract.entities import Gazetteer
from factmill.processors.extract.reader import Extraction
from factmill.processors.extract.wordings import wording_of
from factmill.processors.fact_text import fact_id, fact_text
from factmill.processors.messages import Message, pack, read_version
from factmill.processors.notes import Address, Note
from factmill.processors.relationships import Link
from factmill.processors.step import Record, Step
from factmill.processors.topics import NOTES, RELATIONSHIPS, WORDINGS
from factmill.processors.track.support import leader_order


class _Sent(Message):
    """Checksums stand in for the version and for each record."""

    version: int = 0
    entities: dict[str, int] = {}
    notes: dict[Address, int] = {}


_read_sent = msgspec.msgpack.Decoder(_Sent).decode
_NOTHING = _Sent()


class Extract:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._gazetteer = Gazetteer(rules.links)

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        for key, value in {record.key or b"": record.value or b"" for record in records}.items():
            self._apply(key, value, step)

    def _apply(self, key: bytes, value: bytes, step: Step) -> None:
        version = read_version(value)
        scope, ref = version.scope, version.ref
        row = step.state.get(key)
        old, new = _read_sent(row) if row else _NOTHING, _Sent(crc32(value))
        # The same version comes again only from a replay, which wants everything sent again.
        known = _NOTHING if old.version == new.version else old
        links = step.outputs[RELATIONSHIPS]
        notes: list[tuple[Address, bytes]] = []
        if not version.deleted:
            text = fact_text(version.content)
            fact = fact_id(scope, version.parent, version.content, text, self._rules.dedup)
            extraction = Extraction(version, text, fact, self._gazetteer)
            for entity, (confidence, rule, words) in extraction.entities.items():
                link = Link(scope, "entity_mentions", ref, entity).asserted(confidence, (fact,), rule, words)
                new.entities[entity] = checksum = crc32(link[1])
                if known.entities.get(entity) != checksum:
                    links.append(link)
            if not version.parent and extraction.role != "metric":
                rank = leader_order(version, self._rules.confidence_of(version.source))
                extraction.notes[Address("", fact, rank)] = wording_of(
                    version, text, extraction.role, extraction.link_end
                )
            for address, body in extraction.notes.items():
                note = pack(Note(address.section, address.slot, body))
                new.notes[address] = checksum = crc32(note)
                if known.notes.get(address) != checksum:
                    notes.append((address, note))
        gone = [entity for entity in old.entities if entity not in new.entities]
        if gone:
            links += [Link(scope, "entity_mentions", ref, entity).withdrawn() for entity in gone]
            step.counts["entity_mentions_removed"] += len(gone)
        step.counts["entity_mentions_added"] += len(new.entities) - len(old.entities) + len(gone)
        # Withdrawals go first, so that a note which moves is never in two slots.
        emptied = [
            (address, pack(Note(address.section, address.slot))) for address in old.notes if address not in new.notes
        ]
        for address, note in emptied + notes:
            if address.name:
                step.emit(NOTES, f"{scope}/{address.name}".encode(), note)
            else:
                step.emit(WORDINGS, scope.encode(), note)
        if row or not version.deleted:
            step.state.changes[key] = None if version.deleted else pack(new)
