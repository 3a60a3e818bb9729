"""The catalog's queries on threads. A thread is an issue or a merge request, with its comments and linked changes."""

from collections.abc import Collection
from typing import NamedTuple

from factmill.retrieval.index.catalog import Catalog, listed
from factmill.retrieval.index.links import FROM_STARTS, LABEL, TYPE_CODES, starts_of
from factmill.retrieval.index.queries import FACT_OF

# A thread is read only so far, so that one with a pasted log or 20,000 comments costs no more than another.
_MAX_PASSAGES = 8
_MAX_COMMENTS = 30
_MAX_PASSAGES_OF_A_COMMENT = 2
_MAX_CHANGES = 8

_THREAD = f"""json_array(
    s.ref,
    f.title,
    (SELECT group_concat(terms, ' ') FROM passages WHERE fact = f.number AND place < {_MAX_PASSAGES}),
    (SELECT group_concat(terms, ' ') FROM passages WHERE place < {_MAX_PASSAGES_OF_A_COMMENT} AND fact IN (
        SELECT number FROM facts INDEXED BY children WHERE scope = s.scope AND parent = s.ref LIMIT {_MAX_COMMENTS})),
    (SELECT group_concat(change.title, ' ') FROM supporters cause
        CROSS JOIN facts change ON change.scope = cause.scope AND change.id = cause.fact_id
        WHERE cause.scope = s.scope AND cause.ref IN (
            SELECT start FROM links INDEXED BY incoming
            WHERE scope = s.scope AND finish = s.ref AND type = {TYPE_CODES["causal_dependency"]}
            AND {LABEL} = 'fixes' LIMIT {_MAX_CHANGES})))"""
_NAMED_BY = f"FROM {FROM_STARTS} WHERE +links.type IN ({TYPE_CODES['references']}, {TYPE_CODES['causal_dependency']})"


class StoredThread(NamedTuple):
    """What the catalog has of one thread. Terms have white space between them."""

    ref: str
    title: str
    own_terms: str | None
    """The terms of its title and then of its description."""
    comment_terms: str | None
    fix_titles: str | None
    """The first lines of the changes that fix it."""


class ThreadQueries:
    """Reads one scope's threads."""

    def __init__(self, catalog: Catalog, scope: str) -> None:
        self._gathered = catalog.gathered
        self._scope = scope

    def load(self, refs: Collection[str]) -> list[StoredThread]:
        """Return the threads of those of these artifacts that exist."""
        rest = f"FROM json_each(?) CROSS JOIN supporters s ON s.scope = ? AND s.ref = value {FACT_OF}"
        return [StoredThread(*row) for row in self._gathered(_THREAD, rest, listed(list(refs)), self._scope)]

    def named_by(self, refs: Collection[str]) -> dict[str, list[str]]:
        """Return, for each of these changes that has any, the artifacts that it names or fixes."""
        named: dict[str, list[str]] = {}
        rows = self._gathered("json_array(start, finish)", _NAMED_BY, listed(starts_of(self._scope, refs)))
        for start, finish in sorted(rows):
            named.setdefault(start, []).append(finish)
        return named
