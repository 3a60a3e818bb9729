"""What names an entity or an artifact, in order of time."""

from collections.abc import Sequence

from factmill.retrieval.index.catalog import listed
from factmill.retrieval.index.lookups import Lookups

_NAMING = """FROM supporters WHERE scope = ?1 AND ref IN (
    SELECT start FROM links INDEXED BY incoming WHERE scope = ?1 AND finish IN (SELECT value FROM json_each(?2))
    AND type IN ('entity_mentions', 'references') UNION SELECT value FROM json_each(?2))"""


def newest_mentions(index: Lookups, names: Sequence[str], limit: int) -> tuple[list[str], int]:
    """The refs of the newest artifacts that have or name one of these names, and how many there are in all."""
    query = f"SELECT ref, count(*) OVER () {_NAMING} ORDER BY time DESC, ref LIMIT ?3"
    rows = index._rows(query, index.scope, listed(list(names)), limit)
    return [ref for ref, _ in rows], rows[0][1] if rows else 0
