"""link: gather the notes about each key, and emit what has changed in what follows from them.

A key is an entity, one minute of a metric, the id of a cause or a duplicate, or a ref that hooks may link to. Several
artifacts can state one cause, so they vote at its id, and the surest gives the evidence. A cause between two named
things takes a hop through each. Duplicates go the same way.
"""

from collections.abc import Sequence
from zlib import crc32

from factmill.models.rules import Rules
from factmill.processors.findings import Concluded, Results, announce, publish, publish_details
from factmill.processors.link.conflicts import disputed_status, disputed_values, false_status, undone_work
from factmill.processors.link.entity_state import EntityState, open_section, read_entity_state
from factmill.processors.link.mentions import Mentions
from factmill.processors.link.resending import RESENDS, resend, start_resending
from factmill.processors.link.views import view_record
from factmill.processors.messages import pack
from factmill.processors.notes import LABELLED, MERGES, OFFERS, Mention, Note, read_note
from factmill.processors.state import State
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import KNOWLEDGE, NOTES

# A change to one of these sections has the sections that depend on it swept.
_DEPENDANTS = {"owners": ("mentions", "relays", LABELLED), MERGES: (OFFERS,)}
# Each of those has a note that carries its sweep on.
_SWEEPS = {"mentions": "sweep mentions", "relays": "sweep relays", LABELLED: "sweep labelled", OFFERS: "sweep offers"}
_SWEPT = {sweep: section for section, sweep in _SWEEPS.items()}
_CONCLUDE_AGAIN = "conclude again"
"""A note for this section stores nothing. Like any note, it has its key's conclusions drawn again."""


class LinkStage:
    """The link stage. It applies a batch's notes key by key."""

    def __init__(self, rules: Rules, first_rules: Rules, feeds_enrich: bool) -> None:
        self._rules = rules
        self._first_rules = first_rules
        self._feeds_enrich = feeds_enrich

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        by_key: dict[bytes, list[Note]] = {}
        for record in records:
            by_key.setdefault(record.key or b"", []).append(read_note(record.value or b""))
        step.state.prefetch(b"h" + key for key in by_key)
        for key, notes in by_key.items():
            self._apply(key, notes, step)

    def _apply(self, key: bytes, notes: list[Note], step: Step) -> None:
        state = step.state
        scope, _, name = key.decode().partition("/")
        row = state.get(b"h" + key)
        entity_state = read_entity_state(row) if row else EntityState(feeds_enrich=True)
        concluded = entity_state.concluded
        if concluded is None:
            concluded = Concluded.of(_conclusions(scope, name, entity_state, self._first_rules))
        mention_notes, sweeps = _store_all_but_mentions(key, notes, entity_state, state)
        changed_sections = []
        for section in _SWEEPS:
            if section in mention_notes or section in sweeps:
                mentions = Mentions(entity_state, section, key, state)
                _change_mentions(mentions, key, section, mention_notes.get(section, []), sweeps.get(section), step)
                changed_sections.append(mentions)
        after = _conclusions(scope, name, entity_state, self._rules)
        before = concluded.beside(after)
        entity_state.concluded = Concluded.of(after)
        for mentions in changed_sections:
            mentions.collect(before, after)
        if before or after:
            publish(scope, before, after, step)
        if self._feeds_enrich:
            publish_details(scope, before, after, step)
            _resend_if_due(key, notes, after, entity_state, step)
        entity_state.feeds_enrich = self._feeds_enrich
        if entity_state.facts:
            _publish_view(key, view_record(scope, name, entity_state), entity_state, step)
        if entity_state.tidy():
            state.changes[b"h" + key] = pack(entity_state)
        elif row:
            state.changes[b"h" + key] = None


def conclude_again(key: bytes, row: bytes) -> Outgoing:
    """Return the note with which a sweep brings a key's conclusions and view under the rules in force."""
    return key, pack(Note(_CONCLUDE_AGAIN, b""))


def _conclusions(scope: str, name: str, entity_state: EntityState, rules: Rules) -> Results:
    """Return what follows from the first pages, other than what each mention yields by itself.

    This also tells what a row of format 1 has emitted. A release that concludes otherwise must keep this for those.
    """
    results = disputed_status(scope, name, entity_state, rules)
    if entity_state.readings:
        results |= disputed_values(scope, name, entity_state.readings.values(), rules)
    if entity_state.findings:
        for finding in entity_state.listed("votes"):
            results |= announce(scope, finding)
        if "reverts" in entity_state.findings:
            results |= undone_work(name, entity_state)
        if entity_state.listed("lost"):
            results |= false_status(scope, name, entity_state, rules)
    return results


def _store_all_but_mentions(
    key: bytes, notes: list[Note], entity_state: EntityState, state: State
) -> tuple[dict[str, list[Note]], dict[str, bytes]]:
    """Store the notes that need no resolving. Mentions have to wait until the owners are known.

    Returns the notes that wait, by section, and for each section that is to be swept, the slot to start after.
    """
    waiting: dict[str, list[Note]] = {}
    sweeps: dict[str, bytes] = {}
    for note in notes:
        if note.section in _SWEEPS:
            waiting.setdefault(note.section, []).append(note)
        elif note.section in _SWEPT:
            section = _SWEPT[note.section]
            sweeps[section] = min(note.slot, sweeps.get(section, note.slot))
        elif note.section != _CONCLUDE_AGAIN and note.section not in RESENDS:
            old = open_section(entity_state, note.section, key, state).set(note.slot, note.body)
            if note.section in _DEPENDANTS and old != note.body:
                sweeps |= {section: b"" for section in _DEPENDANTS[note.section] if getattr(entity_state, section)}
    return waiting, sweeps


def _change_mentions(
    mentions: Mentions, key: bytes, section: str, notes: list[Note], sweep_after: bytes | None, step: Step
) -> None:
    """Take one bounded step of any sweep, with a note to this stage for the next. Then store the new mentions."""
    if sweep_after is not None:
        rest = mentions.sweep(sweep_after)
        if rest:
            step.emit(NOTES, key, pack(Note(_SWEEPS[section], rest)))
    for note in notes:
        mentions.set(note.slot, note.body if isinstance(note.body, Mention) else None)


def _resend_if_due(key: bytes, notes: list[Note], results: Results, entity_state: EntityState, step: Step) -> None:
    if not entity_state.feeds_enrich:
        start_resending(key, results, entity_state, step)
    for note in notes:
        if note.section in RESENDS:
            resend(key, note, entity_state, step)


def _publish_view(key: bytes, record: bytes | None, entity_state: EntityState, step: Step) -> None:
    checksum = crc32(record) + 1 if record else 0
    if checksum != entity_state.view:
        entity_state.view = checksum
        step.emit(KNOWLEDGE, key, record)
