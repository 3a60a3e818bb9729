"""Writes the merged view of an issue, a merge request or a metric, as its `knowledge` record."""

from typing import Any

import msgspec

from factmill.processors.link.entity_state import EntityState
from factmill.processors.link.rules import DIRECTIONS, VIEW_LISTS
from factmill.processors.notes import Finding, LinkEnd, Owner

_encode = msgspec.json.Encoder().encode
_IN_CONTENT = 3
"""How many entries of each list the record's text names."""


def view_record(scope: str, name: str, entity_state: EntityState) -> bytes | None:
    """Return an entity's `knowledge` record, or None if no artifact is the entity and too few certainly name it."""
    mentions = entity_state.mentions
    facts = entity_state.facts
    if not (mentions and facts and mentions.count):
        return None
    entries = mentions.values()
    view: dict[str, Any] = {"entity": name}
    if entity_state.owners and entity_state.owners.count:
        sentences = _add_owner(name, entity_state.owners.values()[0], view)
        _add_attributes(entity_state, view)
    elif name.startswith("metric:") and entity_state.certain >= 1:
        sentences = ["Latest reading of " + entries[0].mention.words.rstrip(".")]
    elif entity_state.certain >= 2:
        sentences = [name.partition(":")[2]]
    else:
        return None
    view["timeline"] = [_event(entry.mention.party) for entry in reversed(entries)]
    view["counts"] = {"timeline": mentions.count}
    if entity_state.findings:
        sentences += _add_causes(entity_state, view)
        sentences += _add_conflicts(entity_state, view)
    sentences.append("1 fact." if facts.count == 1 else f"{facts.count} facts.")
    knowledge = {
        "id": name,
        "scope": scope,
        "kind": "entity",
        "subject": name,
        "content": ". ".join(sentences),
        "count": facts.count,
        "derived_from": b" ".join(sorted(facts.first)).decode().split(),
        "view": view,
    }
    return _encode(knowledge)


def _add_owner(name: str, owner: Owner, view: dict[str, Any]) -> list[str]:
    """Add the artifact that is the entity to its view, and return the sentences that say the same."""
    view.update(ref=owner.party.ref, title=owner.party.title, status=owner.status, resolution=owner.resolution)
    sentences = [f"{name.partition(':')[2]}: {owner.party.title.rstrip('.')}"]
    standing = [word for word in (owner.status, owner.resolution) if word]
    if standing:
        sentences.append("Status: " + ", ".join(dict.fromkeys(standing)))
    return sentences


def _add_attributes(entity_state: EntityState, view: dict[str, Any]) -> None:
    """Add what hooks say of the view's own artifact. Its slot is the lowest, as it is among the owners."""
    if entity_state.attributes:
        for attributes in entity_state.attributes.values():
            if attributes.party.ref == view["ref"]:
                view["attributes"] = msgspec.Raw(attributes.json)


def _add_causes(entity_state: EntityState, view: dict[str, Any]) -> list[str]:
    """Add each causal list that is not empty to a view, and return a sentence for each."""
    sentences = []
    reverted_by = {revert.end.ref: revert.start.ref for revert in entity_state.listed("lost")}
    for field, (label, is_active) in VIEW_LISTS.items():
        direction = DIRECTIONS[label, is_active]
        findings = entity_state.listed(direction.section)
        if not findings:
            continue
        causes = [_cause(finding.end if is_active else finding.start, finding, reverted_by) for finding in findings]
        count = entity_state.findings[direction.section].count
        view[field] = causes
        view["counts"][field] = count
        sentences.append(f"{direction.heading} {_first_few(causes, count)}")
    return sentences


def _first_few(causes: list[dict[str, Any]], count: int) -> str:
    refs = [cause["ref"] + (" (reverted)" if cause["reverted_by"] else "") for cause in causes[:_IN_CONTENT]]
    listed = ", ".join(refs)
    if count > len(refs):
        return f"{listed} and {count - len(refs)} more"
    return listed


def _add_conflicts(entity_state: EntityState, view: dict[str, Any]) -> list[str]:
    """Add the conflicts to a view, and return a sentence for each of the first few."""
    conflicts = entity_state.listed("conflicts")
    if conflicts:
        view["conflicts"] = [_conflict(finding) for finding in conflicts]
        view["counts"]["conflicts"] = entity_state.findings["conflicts"].count
    return [f"Conflict: {finding.words.rstrip('.')}" for finding in conflicts[:_IN_CONTENT]]


def _event(link_end: LinkEnd) -> dict[str, Any]:
    return {"ref": link_end.ref, "fact_id": link_end.fact_id, "timestamp": link_end.made, "title": link_end.title}


def _cause(link_end: LinkEnd, finding: Finding, reverted_by: dict[str, str]) -> dict[str, Any]:
    undone = reverted_by.get(link_end.ref) if finding.label == "fixes" else None
    return _event(link_end) | {"confidence": finding.confidence, "words": finding.words, "reverted_by": undone}


def _conflict(finding: Finding) -> dict[str, Any]:
    sides = {"preferred": _event(finding.start), "other": _event(finding.end)}
    return {"label": finding.label, **sides, "why": finding.rule, "words": finding.words}
