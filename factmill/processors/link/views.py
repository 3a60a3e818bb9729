"""The merged view of an issue, a merge request or a metric, as its `knowledge` record."""

from typing import Any

import msgspec

from factmill.processors.link.entity_state import EntityState
from factmill.processors.link.rules import DIRECTIONS, VIEW_LISTS
from factmill.processors.notes import Finding, LinkEnd

_encode = msgspec.json.Encoder().encode
_IN_CONTENT = 3


def view_record(scope: str, name: str, dossier: EntityState) -> bytes | None:
    """None for an entity that no artifact is and too few certainly name."""
    mentions, facts = dossier.mentions, dossier.facts
    owner = dossier.owners.values()[0] if dossier.owners and dossier.owners.count else None
    is_metric = name.startswith("metric:")
    if not (mentions and facts and mentions.count and (owner or dossier.certain >= (1 if is_metric else 2))):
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
    if dossier.findings:
        _add_findings(dossier, view, counts, sentences)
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


def _add_findings(dossier: EntityState, view: dict[str, Any], counts: dict[str, int], sentences: list[str]) -> None:
    reverted_by = {revert.end.ref: revert.start.ref for revert in dossier.listed("lost")}
    for field, (label, is_active) in VIEW_LISTS.items():
        direction = DIRECTIONS[label, is_active]
        section, side, reads = direction.section, "end" if is_active else "start", direction.heading
        if findings := dossier.listed(section):
            view[field] = causes = [_cause(getattr(finding, side), finding, reverted_by) for finding in findings]
            counts[field] = count = dossier.findings[section].count
            named = [cause["ref"] + (" (reverted)" if cause["reverted_by"] else "") for cause in causes[:_IN_CONTENT]]
            more = f" and {count - len(named)} more" if count > len(named) else ""
            sentences.append(f"{reads} {', '.join(named)}{more}")
    if conflicts := dossier.listed("conflicts"):
        view["conflicts"] = [_conflict(finding) for finding in conflicts]
        counts["conflicts"] = dossier.findings["conflicts"].count
        sentences += [f"Conflict: {finding.words.rstrip('.')}" for finding in conflicts[:_IN_CONTENT]]


def _event(party: LinkEnd) -> dict[str, Any]:
    return {"ref": party.ref, "fact_id": party.fact_id, "timestamp": party.made, "title": party.title}


def _cause(party: LinkEnd, finding: Finding, reverted_by: dict[str, str]) -> dict[str, Any]:
    undone = reverted_by.get(party.ref) if finding.label == "fixes" else None
    return _event(party) | {"confidence": finding.confidence, "words": finding.words, "reverted_by": undone}


def _conflict(finding: Finding) -> dict[str, Any]:
    sides = {"preferred": _event(finding.start), "other": _event(finding.end)}
    return {"label": finding.label, **sides, "why": finding.rule, "words": finding.words}
