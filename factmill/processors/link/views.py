"""The merged view of an issue, a merge request or a metric, as its `knowledge` record."""

from typing import Any

import msgspec

from factmill.processors.link.entity_state import EntityState
from factmill.processors.link.rules import DIRECTIONS, VIEW_LISTS
from factmill.processors.notes import Finding, LinkEnd

_encode = msgspec.json.Encoder().encode
_IN_CONTENT = 3


def view_record(scope: str, name: str, entity_state: EntityState) -> bytes | None:
    """None for an entity that no artifact is and too few certainly name."""
    mentions, facts = entity_state.mentions, entity_state.facts
    owner = entity_state.owners.values()[0] if entity_state.owners and entity_state.owners.count else None
    is_metric = name.startswith("metric:")
    if not (mentions and facts and mentions.count and (owner or entity_state.certain >= (1 if is_metric else 2))):
        return None
    entries = mentions.values()
    view: dict[str, Any] = {"entity": name}
    sentences = [name.partition(":")[2]]
    if owner:
        view |= {"ref": owner.party.ref, "title": owner.party.title}
        view |= {"status": owner.status, "resolution": owner.resolution}
        sentences[0] += f": {owner.party.title.rstrip('.')}"
        if standing := [word for word in (owner.status, owner.resolution) if word]:
            sentences.append("Status: " + ", ".join(dict.fromkeys(standing)))
    elif is_metric:
        sentences = ["Latest reading of " + entries[0].mention.words.rstrip(".")]
    view["timeline"] = [_event(entry.mention.party) for entry in reversed(entries)]
    view["counts"] = counts = {"timeline": mentions.count}
    if entity_state.findings:
        _add_findings(entity_state, view, counts, sentences)
    sentences.append(f"{facts.count} fact{'' if facts.count == 1 else 's'}.")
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


def _add_findings(
    entity_state: EntityState, view: dict[str, Any], counts: dict[str, int], sentences: list[str]
) -> None:
    reverted_by = {revert.end.ref: revert.start.ref for revert in entity_state.listed("lost")}
    for field, (label, is_active) in VIEW_LISTS.items():
        direction = DIRECTIONS[label, is_active]
        section, side, reads = direction.section, "end" if is_active else "start", direction.heading
        if findings := entity_state.listed(section):
            view[field] = causes = [_cause(getattr(finding, side), finding, reverted_by) for finding in findings]
            counts[field] = count = entity_state.findings[section].count
            named = [cause["ref"] + (" (reverted)" if cause["reverted_by"] else "") for cause in causes[:_IN_CONTENT]]
            more = f" and {count - len(named)} more" if count > len(named) else ""
            sentences.append(f"{reads} {', '.join(named)}{more}")
    if conflicts := entity_state.listed("conflicts"):
        view["conflicts"] = [_conflict(finding) for finding in conflicts]
        counts["conflicts"] = entity_state.findings["conflicts"].count
        sentences += [f"Conflict: {finding.words.rstrip('.')}" for finding in conflicts[:_IN_CONTENT]]


def _event(link_end: LinkEnd) -> dict[str, Any]:
    return {"ref": link_end.ref, "fact_id": link_end.fact_id, "timestamp": link_end.made, "title": link_end.title}


def _cause(link_end: LinkEnd, finding: Finding, reverted_by: dict[str, str]) -> dict[str, Any]:
    undone = reverted_by.get(link_end.ref) if finding.label == "fixes" else None
    return _event(link_end) | {"confidence": finding.confidence, "words": finding.words, "reverted_by": undone}


def _conflict(finding: Finding) -> dict[str, Any]:
    sides = {"preferred": _event(finding.start), "other": _event(finding.end)}
    return {"label": finding.label, **sides, "why": finding.rule, "words": finding.words}
