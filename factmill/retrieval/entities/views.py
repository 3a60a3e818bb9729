"""Finding the thing that a user names, and a view of one that has no `knowledge` record."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from factmill.errors import UsageError
from factmill.models.fields import split_ref
from factmill.models.link_rules import ARTIFACT_KINDS
from factmill.models.records import Provenance, Relationship
from factmill.models.views import Cause, Conflict, Event, View
from factmill.processors.extract.identity import entity_of, label
from factmill.processors.extract.readings import metric_entity
from factmill.processors.link.entity_state import MAX_LISTED
from factmill.processors.link.rules import DIRECTIONS
from factmill.retrieval.filters import Filters
from factmill.retrieval.index.scope import ScopeIndex

_TYPES = ("causal_dependency", "conflicting_facts", "near_duplicate", "references", "temporal_sequence")


def find_artifact(index: ScopeIndex, name: str) -> Provenance | None:
    """By its ref, its entity, its bare id or the start of its SHA. Raises UsageError if that fits several."""
    with suppress(ValueError):
        if found := index.provenance(":".join(split_ref(name))):
            return found
    kind, colon, rest = name.partition(":")
    refs = sorted(index.named([rest if colon else name], Filters()).values())
    if colon and kind not in ARTIFACT_KINDS:
        refs = [ref for ref in refs if ref.startswith(f"{kind.lower()}:")]
    if len({ref.partition(":")[2] for ref in refs}) > 1 or (len(refs) > 1 and not colon):
        raise UsageError(f"{name} could be any of {', '.join(refs[:5])}: give one of those")
    return index.provenance(refs[0]) if refs else None


def spelt_as_stored(name: str) -> str:
    kind, colon, rest = name.partition(":")
    if not colon or kind in ARTIFACT_KINDS:
        return entity_of(rest if colon else name, kind if colon else "issue", "")
    if kind == "metric":
        plain, brace, dimensions = rest.partition("{")
        return metric_entity(plain) + brace + dimensions
    return name.lower() if kind == "person" else name


def links_of(index: ScopeIndex, names: Sequence[str]) -> list[Relationship]:
    """Read by type, so that a thousand mentions do not crowd out one conflict."""
    return [link for kind in (*_TYPES, "entity_mentions") for link in index.links(*names, types=[kind])]


def view_from_links(
    index: ScopeIndex, entity: str | None, artifact: Provenance | None, links: Sequence[Relationship]
) -> View:
    ref = artifact.ref if artifact else None
    refs, mentions = index.newest_mentions([name for name in (ref, entity) if name], MAX_LISTED)
    events = _events(index, {*refs, *(end for link in links if link.label for end in (link.from_, link.to)), ref or ""})
    lists: dict[str, list[Cause | Conflict]] = {}
    for link in links:
        if link.from_ not in events or link.to not in events:
            continue
        start, end, words = events[link.from_], events[link.to], link.evidence.words or ""
        if link.type == "conflicting_facts":
            sides = {"label": link.label, "preferred": start, "other": end, "why": link.evidence.rule, "words": words}
            lists.setdefault("conflicts", []).append(Conflict.model_validate(sides))
        elif (direction := DIRECTIONS.get((link.label or "", link.to != ref))) and (field := direction.view_field):
            other = start if link.to == ref else end
            lists.setdefault(field, []).append(Cause(**dict(other), confidence=link.confidence, words=words))
    metadata = artifact.metadata if artifact else {}
    return View.model_validate(
        {
            "entity": entity,
            "ref": ref,
            "title": events[ref].title if ref in events else None,
            "status": label(metadata.get("status")),
            "resolution": label(metadata.get("resolution")),
            "timeline": sorted((events[one] for one in refs if one in events), key=lambda event: event.timestamp),
            **{field: found[:MAX_LISTED] for field, found in lists.items()},
            "counts": {"timeline": mentions} | {field: len(found) for field, found in lists.items()},
        }
    )


def _events(index: ScopeIndex, refs: Collection[str]) -> dict[str, Event]:
    numbers, records = index.numbers(refs), index.records(refs)
    heads = index.heads(numbers.values())
    return {
        ref: Event(ref=ref, fact_id=record["fact_id"], timestamp=record["timestamp"], title=heads[numbers[ref]].title)
        for ref, record in records.items()
        if numbers.get(ref) in heads
    }
