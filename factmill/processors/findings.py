"""Turns what a key has worked out into records: only the difference from what it had worked out before."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self
from zlib import crc32

from factmill.models.enriched import LINK_TYPES
from factmill.models.rules import Rules
from factmill.processors.enrich.details import EntityDetail, link_details
from factmill.processors.link.rules import CAUSAL_LABELS
from factmill.processors.messages import Message, pack
from factmill.processors.notes import Address, Finding, LinkEnd, Note, newest_first
from factmill.processors.relationships import Link
from factmill.processors.step import Outgoing, Step
from factmill.processors.topics import DETAILS, NOTES, RELATIONSHIPS


class ResolvedEntity(NamedTuple):
    """An entity that an artifact names, where only link can tell that it does."""

    ref: str
    entity: str


Results = dict[Link | Address | ResolvedEntity, Any]
"""A link has the arguments of `Link.asserted`, an address has the body of its note, and an entity has True."""

_TIE = "the sources have equal confidence and neither is newer, so the lower ref comes first"
"""How a conflict's rule ends if neither side is to be preferred. Stored links have these words, so they are frozen."""

# A finding goes in one section at the entity where it starts, and in another where it ends.
_SECTIONS = {label.name: (label.active.section, label.passive.section) for label in CAUSAL_LABELS}


class Concluded(Message):
    """A checksum of each result that was emitted. Running the rules again would not tell, once they have changed."""

    links: list[tuple[Link, int]] = []
    notes: list[tuple[Address, int]] = []

    @classmethod
    def of(cls, results: Results) -> Self:
        concluded = cls()
        for target, result in results.items():
            if isinstance(target, Link):
                concluded.links.append((target, crc32(pack(result))))
            elif isinstance(target, Address):
                concluded.notes.append((target, crc32(pack(result))))
        return concluded

    def beside(self, now: Results) -> Results:
        """Return what to give `publish` as the results before. A checksum stands in for one that is no longer so."""
        before: Results = {}
        checksums: list[tuple[Link | Address, int]] = [*self.links, *self.notes]
        for target, checksum in checksums:
            is_unchanged = target in now and crc32(pack(now[target])) == checksum
            before[target] = now[target] if is_unchanged else checksum
        return before


def publish(scope: str, before: Results, after: Results, step: Step) -> None:
    """Emit the links and notes that differ. Withdrawals go first, so that a note which moves is never in two slots."""
    links = step.outputs[RELATIONSHIPS]
    notes = step.outputs[NOTES]
    for target in before:
        if target in after:
            continue
        if isinstance(target, Link):
            links.append(target.withdrawn())
            step.counts[target.type + "_removed"] += 1
        elif isinstance(target, Address):
            notes.append((f"{scope}/{target.name}".encode(), pack(Note(target.section, target.slot))))
    for target, result in after.items():
        old = before.get(target)
        if old == result:
            continue
        if isinstance(target, Link):
            links.append(target.asserted(*result))
            step.counts[target.type + "_added"] += 1 if old is None else 0
        elif isinstance(target, Address):
            notes.append((f"{scope}/{target.name}".encode(), pack(Note(target.section, target.slot, result))))


def publish_details(scope: str, before: Results, after: Results, step: Step) -> None:
    """Send enrich the links and entities that differ. Of a link's evidence, it needs only the confidence."""
    details = step.outputs[DETAILS]
    for target in before | after:
        if isinstance(target, Link):
            if target.type in LINK_TYPES:
                details += _changed_link(target, before.get(target), after.get(target))
        elif isinstance(target, ResolvedEntity) and (target in before) != (target in after):
            details.append((f"{scope}/{target.ref}".encode(), pack(EntityDetail(target.entity, target in after))))


def _changed_link(link: Link, old: Any, new: Any) -> list[Outgoing]:
    if new is None:
        return link_details(link, None)
    confidence = new[0]
    # The old result may be a checksum, which does not tell the confidence.
    if isinstance(old, tuple) and old[0] == confidence:
        return []
    return link_details(link, confidence)


def link_of(scope: str, finding: Finding, owner: str = "") -> Link:
    """Return the identity of a finding's relationship."""
    return Link(scope, finding.kind, finding.start.ref, finding.end.ref, finding.label, owner)


def announce(scope: str, finding: Finding, owner: str = "", homes: Sequence[str | None] = ()) -> Results:
    """Return a finding's link, and a copy for the view of the entity at each end, or of `homes`."""
    link = link_of(scope, finding, owner)
    results: Results = {link: (finding.confidence, finding.fact_ids, finding.rule, finding.words)}
    if finding.kind == "references":
        # No view lists references.
        return results
    slot = newest_first(finding.start.made) + link.id.encode()
    sections = _SECTIONS.get(finding.label, ("conflicts", "conflicts"))
    for home, section in zip(homes or (finding.start.home, finding.end.home), sections, strict=False):
        if home:
            results[Address(home, section, slot)] = finding
    return results


def is_tie(rule: str) -> bool:
    """Tell whether a conflict's rule says that nothing speaks for either side."""
    return rule.endswith(_TIE)


def conflict(label: str, sides: Sequence[tuple[LinkEnd, str]], what: str, confidence: float, rules: Rules) -> Finding:
    """Return the conflict between two artifacts and their words. It starts at the one to prefer."""

    def standing(side: tuple[LinkEnd, str]) -> tuple[float, bool, bytes, str]:
        link_end = side[0]
        recency = newest_first(link_end.changed) if link_end.changed else b""
        return -rules.confidence_of(link_end.source), not recency, recency, link_end.ref

    (preferred, its_words), (other, other_words) = sorted(sides, key=standing)
    trust, other_trust = rules.confidence_of(preferred.source), rules.confidence_of(other.source)
    if trust != other_trust:
        why = f"{preferred.source} is preferred, with confidence {trust:g} against {other.source}'s {other_trust:g}"
    elif preferred.changed == other.changed:
        why = _TIE
    else:
        why = "the sources have equal confidence, so the newer is preferred"
    fact_ids = [preferred.fact_id, other.fact_id]
    words = f"{its_words} ≠ {other_words}"
    return Finding("conflicting_facts", label, preferred, other, confidence, fact_ids, f"{what}; {why}", words)
