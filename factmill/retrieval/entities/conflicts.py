"""Listing the conflicts that stand in a scope."""

from factmill.models.conflicts import Conflicts, Disagreement, Side
from factmill.models.records import Supporter
from factmill.retrieval.index.scope import ScopeIndex

_TITLE = 200


def list_conflicts(index: ScopeIndex, limit: int = 50, offset: int = 0) -> Conflicts:
    links, total = index.conflicts(limit, offset)
    conflicts = [
        Disagreement(
            id=link.id,
            label=link.label or "",
            preferred=preferred,
            other=other,
            why=link.evidence.rule,
            words=link.evidence.words,
        )
        for link in links
        if (preferred := _side(index, link.from_)) and (other := _side(index, link.to))
    ]
    return Conflicts(conflicts=conflicts, total=total)


def _side(index: ScopeIndex, ref: str) -> Side | None:
    if not (artifact := index.provenance(ref)) or not (fact := index.fact(artifact.fact_id)):
        return None
    status = artifact.metadata.get("status")
    return Side(
        **{name: getattr(artifact, name) for name in Supporter.model_fields},
        fact_id=fact.id,
        title=fact.content.strip().partition("\n")[0][:_TITLE],
        status=status if isinstance(status, str) else None,
        time=artifact.updated or artifact.timestamp,
    )
