"""Lists all that is linked to one thing, page by page. An artifact and the entity that it is count as one."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from factmill.errors import UsageError
from factmill.models.entities import LinkedThing, LinkKind, LinkKindCount, Neighbours
from factmill.models.fields import EPOCH, micros
from factmill.models.link_rules import ARTIFACT_KINDS
from factmill.retrieval.entities.views import events_of, find_artifact
from factmill.retrieval.index.queries import FarEnd
from factmill.retrieval.index.scope import ScopeIndex

_STRONGEST_FIRST = (
    "conflicting_facts",
    "causal_dependency",
    "near_duplicate",
    "references",
    "entity_mentions",
    "temporal_sequence",
)

_Kind = tuple[int, str, str]
"""A type's place in `_STRONGEST_FIRST`, a label that may be empty, and a direction."""


def list_neighbours(index: ScopeIndex, names: Sequence[str], kind: str | None, limit: int, offset: int) -> Neighbours:
    """Return one page of what is linked to any of the names, with the strongest link first, and then the newest."""
    kinds_by_name: dict[str, set[_Kind]] = {}
    times: dict[str, int] = {}
    for far_end in index.far_ends(names, _STRONGEST_FIRST):
        end = _resolved(index, far_end)
        if end.name not in names:
            own_kind = (_STRONGEST_FIRST.index(end.type), end.label or "", end.direction)
            kinds_by_name.setdefault(end.name, set()).add(own_kind)
            times[end.name] = end.time or 0

    counts = Counter(own_kind for own_kinds in kinds_by_name.values() for own_kind in own_kinds)
    described = {own_kind: _described(own_kind) for own_kind in sorted(counts)}
    if kind is None:
        chosen = sorted(kinds_by_name, key=lambda name: (min(kinds_by_name[name]), -times[name], name))
    else:
        wanted = {own_kind for own_kind, link in described.items() if link.kind == kind}
        chosen = [name for name, own_kinds in kinds_by_name.items() if own_kinds & wanted]
        chosen.sort(key=lambda name: (-times[name], name))

    page = chosen[offset : offset + limit]
    events = events_of(index, page)
    neighbours = [
        LinkedThing(
            name=name,
            artifact=events.get(name),
            updated=EPOCH + timedelta(microseconds=times[name]) if name in events else None,
            links=[described[own_kind] for own_kind in sorted(kinds_by_name[name])],
        )
        for name in page
    ]
    return Neighbours(
        neighbours=neighbours,
        total=len(chosen),
        kinds=[LinkKindCount(**dict(link), count=counts[own_kind]) for own_kind, link in described.items()],
    )


def _resolved(index: ScopeIndex, end: FarEnd) -> FarEnd:
    """Replace an entity such as `issue:PAY-12` by the artifact that it is, if that is stored."""
    if end.time is None and end.name.partition(":")[0] in ARTIFACT_KINDS:
        # A name that fits several artifacts stays an entity.
        with suppress(UsageError):
            artifact = find_artifact(index, end.name)
            if artifact:
                return end._replace(name=artifact.ref, time=micros(artifact.updated or artifact.timestamp))
    return end


def _described(kind: _Kind) -> LinkKind:
    strength, label, direction = kind
    link_type = _STRONGEST_FIRST[strength]
    name = ".".join(part for part in (link_type, label, direction) if part)
    return LinkKind.model_validate({"kind": name, "type": link_type, "label": label or None, "direction": direction})
