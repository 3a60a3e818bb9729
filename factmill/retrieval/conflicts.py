"""Listing the conflicts that stand in a scope."""

from factmill.models.conflicts import Conflicts, Disagreement, Side
from factmill.models.records import Relationship, Supporter
from factmill.retrieval.index.scope import ScopeIndex

_TITLE = 200
# Links and supporters arrive in any order, so a conflict is listed once both of its sides are here.
_STANDING = """
    FROM links INDEXED BY outgoing
    CROSS JOIN supporters a ON a.scope = links.scope AND a.ref = links.start
    CROSS JOIN supporters b ON b.scope = links.scope AND b.ref = links.finish
    WHERE links.scope = ? AND links.type = 'conflicting_facts'
"""
_NEWEST = "max(a.time, b.time) DESC, links.id"


def list_conflicts(index: ScopeIndex, limit: int = 50, offset: int = 0) -> Conflicts:
    [(total,)] = index._rows(f"SELECT count(*) {_STANDING}", index.scope)
    rows = index._rows(
        f"SELECT links.record {_STANDING} ORDER BY {_NEWEST} LIMIT ? OFFSET ?", index.scope, limit, offset
    )
    conflicts = [
        Disagreement(
            id=link.id,
            label=link.label or "",
            preferred=preferred,
            other=other,
            why=link.evidence.rule,
            words=link.evidence.words,
        )
        for link in (Relationship.model_validate_json(record) for (record,) in rows)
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
