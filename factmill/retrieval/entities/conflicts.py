"""Lists the conflicts that stand in a scope."""

from factmill.models.conflicts import Conflicts, Disagreement, Side
from factmill.models.records import Supporter
from factmill.processors.findings import is_tie
from factmill.retrieval.entities.views import title_from
from factmill.retrieval.index.scope import ScopeIndex


def list_conflicts(index: ScopeIndex, limit: int = 50, offset: int = 0) -> Conflicts:
    """Return one page of the conflicts, and their total. One with a side that the index lacks is left off the page."""
    links, total = index.conflicts(limit, offset)
    conflicts = []
    for link in links:
        preferred = _side(index, link.from_)
        other = _side(index, link.to)
        if preferred and other:
            conflict = Disagreement(
                id=link.id,
                label=link.label or "",
                preferred=preferred,
                other=other,
                why=link.evidence.rule,
                words=link.evidence.words,
                tied=is_tie(link.evidence.rule),
            )
            conflicts.append(conflict)
    return Conflicts(conflicts=conflicts, total=total)


def _side(index: ScopeIndex, ref: str) -> Side | None:
    artifact = index.provenance(ref)
    if not artifact:
        return None
    fact = index.fact(artifact.fact_id)
    if not fact:
        return None
    status = artifact.metadata.get("status")
    return Side(
        **{name: getattr(artifact, name) for name in Supporter.model_fields},
        fact_id=fact.id,
        title=title_from(fact.content),
        status=status if isinstance(status, str) else None,
        time=artifact.updated or artifact.timestamp,
    )
