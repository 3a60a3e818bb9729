"""Finds the thing that a user names, and builds a view of one that has no `knowledge` record."""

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
from factmill.retrieval.index.queries import FactHead
from factmill.retrieval.index.scope import ScopeIndex

_TYPES = ("causal_dependency", "conflicting_facts", "near_duplicate", "references", "temporal_sequence")
_MAX_SUGGESTED = 5
_MAX_TITLE = 200


def find_artifact(index: ScopeIndex, name: str) -> Provenance | None:
    """Find an artifact by its ref, its entity, its bare id or the start of its SHA.

    Returns None if the name fits none, and raises UsageError if it fits several.
    """
    with suppress(ValueError):
        found = index.provenance(":".join(split_ref(name)))
        if found:
            return found
    refs = _refs_named(index, name)
    if not refs:
        return None
    # An entity such as issue:PAY-12 is one thing, even if two sources have it.
    ids = {ref.partition(":")[2] for ref in refs}
    if len(ids) > 1 or (len(refs) > 1 and ":" not in name):
        raise UsageError(f"{name} could be any of {', '.join(refs[:_MAX_SUGGESTED])}: give one of those")
    return index.provenance(refs[0])


def _refs_named(index: ScopeIndex, name: str) -> list[str]:
    """What stands before a colon is a kind of artifact, or else a source."""
    prefix, colon, rest = name.partition(":")
    refs = sorted(index.named([rest if colon else name], Filters()).values())
    if colon and prefix not in ARTIFACT_KINDS:
        return [ref for ref in refs if ref.startswith(f"{prefix.lower()}:")]
    return refs


def spelt_as_stored(name: str) -> str:
    """Return an entity's name as the link stage spells it. A bare id is taken for an issue's."""
    kind, colon, rest = name.partition(":")
    if not colon:
        return entity_of(name, "issue", "")
    if kind in ARTIFACT_KINDS:
        return entity_of(rest, kind, "")
    if kind == "metric":
        plain, brace, dimensions = rest.partition("{")
        return metric_entity(plain) + brace + dimensions
    return name.lower() if kind == "person" else name


def links_of(index: ScopeIndex, names: Sequence[str]) -> list[Relationship]:
    """Return the names' links. Each type is read apart, so that mentions cannot crowd out a conflict."""
    return [link for kind in (*_TYPES, "entity_mentions") for link in index.links(*names, types=[kind])]


def view_from_links(
    index: ScopeIndex, entity: str | None, artifact: Provenance | None, links: Sequence[Relationship]
) -> View:
    """Build the view of an entity, an artifact or both from their links in the index."""
    ref = artifact.ref if artifact else None
    metadata = artifact.metadata if artifact else {}
    mentioning, mention_count = index.newest_mentions([name for name in (ref, entity) if name], MAX_LISTED)
    linked = (end for link in links if link.label for end in (link.from_, link.to))
    events = events_of(index, {*mentioning, *linked, ref or ""})
    timeline = sorted((events[one] for one in mentioning if one in events), key=lambda event: event.timestamp)
    view: dict[str, object] = {
        "entity": entity,
        "ref": ref,
        "title": events[ref].title if ref in events else None,
        "status": label(metadata.get("status")),
        "resolution": label(metadata.get("resolution")),
        "timeline": timeline,
    }
    counts = {"timeline": mention_count}
    for field, entries in _lists(ref, links, events).items():
        view[field] = entries[:MAX_LISTED]
        counts[field] = len(entries)
    return View.model_validate({**view, "counts": counts})


def _lists(
    ref: str | None, links: Sequence[Relationship], events: dict[str, Event]
) -> dict[str, list[Cause | Conflict]]:
    """Sort the conflicts and the causal links into the view's fields."""
    lists: dict[str, list[Cause | Conflict]] = {}
    for link in links:
        if link.from_ not in events or link.to not in events:
            continue
        start, end = events[link.from_], events[link.to]
        words = link.evidence.words or ""
        is_active = link.to != ref
        direction = DIRECTIONS.get((link.label or "", is_active))
        if link.type == "conflicting_facts":
            sides = {"label": link.label, "preferred": start, "other": end, "why": link.evidence.rule, "words": words}
            lists.setdefault("conflicts", []).append(Conflict.model_validate(sides))
        elif link.type == "causal_dependency" and direction and direction.view_field:
            other = end if is_active else start
            cause = Cause(**dict(other), confidence=link.confidence, words=words)
            lists.setdefault(direction.view_field, []).append(cause)
    return lists


def events_of(index: ScopeIndex, refs: Collection[str]) -> dict[str, Event]:
    """Describe those of the refs that are stored artifacts."""
    numbers = index.numbers(refs)
    records = index.records(refs)
    heads = index.heads(numbers.values())
    return {
        ref: Event(ref=ref, fact_id=record["fact_id"], timestamp=record["timestamp"], title=_title(heads[numbers[ref]]))
        for ref, record in records.items()
        if numbers.get(ref) in heads
    }


def _title(head: FactHead) -> str:
    """A fact whose first line is long has no title in the index, so the start of that line stands in."""
    return head.title or title_from(head.headline)


def title_from(text: str) -> str:
    """Return the start of a text's first line."""
    return text.strip().partition("\n")[0][:_MAX_TITLE]
