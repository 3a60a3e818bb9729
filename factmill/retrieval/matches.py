"""Every match of a search with words, page by page, and how many of them have each value of a field.

A match is a fact that meets the filters, and whose own text has every word of the query, or which the query names.
If the scope has no such fact, one word is enough. That does not depend on the filters, so a facet's count is the total
that its filter gives.

Scores move with the clock and with every write, so pages that were cut by score would repeat and skip facts. The first
page therefore fixes which matches are the best, and their order, and the cursor carries them. The other matches follow
newest first, as in a listing.
"""

import base64
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from factmill.errors import UsageError
from factmill.models.search import AggregateGroup, Facet, Hit, QueryAnalysis, SearchResults
from factmill.retrieval import hits
from factmill.retrieval.artifact_sets import ArtifactSet
from factmill.retrieval.filters import Filters
from factmill.retrieval.index.queries import END_OF_TIME
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import MAX_LIMIT, SearchRequest

RANKED = 100
"""The matches among so many of a search's best results are ordered by rank."""
_CURSOR_PREFIX = "m."
"""A listing's cursor never has a dot."""
_FACT_PREFIX = "fact-"


class _Cursor(msgspec.Struct, array_like=True):
    best: Annotated[list[bytes], msgspec.Meta(max_length=RANKED)]
    """The digests of the best matches' ids, in order."""
    needs_every_word: bool
    passed: Annotated[int, msgspec.Meta(ge=0, le=RANKED)] = 0
    """How many of those the earlier pages have covered."""
    after: tuple[Annotated[int, msgspec.Meta(gt=-END_OF_TIME, lt=END_OF_TIME)], str] | None = None
    """The time and id of the last of the other matches that has been shown."""

    @property
    def best_ids(self) -> list[str]:
        return [_FACT_PREFIX + digest.hex() for digest in self.best]


class _PagedMatch(NamedTuple):
    """A match, and where the page that ends with it would go on."""

    fact_id: str
    number: int
    ref: str
    cursor: _Cursor


def is_cursor_of_matches(cursor: str | None) -> bool:
    return isinstance(cursor, str) and cursor.startswith(_CURSOR_PREFIX)


def page_of_matches(index: ScopeIndex, request: SearchRequest, words: str, ranked: SearchResults) -> SearchResults:
    """Return the page that a request asks for. `ranked` has its best results, and `words` is its query with no date."""
    query = ranked.query
    filters = request.filters.within(query.since, query.until)
    given = _read_cursor(request.cursor) if request.cursor else None
    facts = index.keywords.having(query.terms) | index.named([*query.keys, words], Filters()).keys()
    needs_every_word = given.needs_every_word if given else bool(facts)
    if not needs_every_word:
        facts = facts.union(*(index.keywords.having([term]) for term in set(query.terms)))
    cursor = given or _Cursor(_best_of(index, facts, ranked.results), needs_every_word)

    # One more is read than is shown, to learn whether there is another page.
    others, total = _other_matches(index, filters, facts, cursor, request.limit + 1)
    entries = _best_matches(index, filters, facts, cursor) + others
    page = entries[: request.limit]
    has_more = len(entries) > request.limit
    return SearchResults(
        results=_hits_of(index, page, query, ranked.results),
        query=query,
        total=total,
        matched="every_word" if needs_every_word else "any_word",
        cursor=_written(page[-1].cursor) if has_more else None,
        facets=count_facets(index, filters, request.facets, facts),
        positions=ranked.positions,
        degraded=ranked.degraded,
    )


def count_facets(
    index: ScopeIndex, filters: Filters, names: Sequence[str], among: Collection[int] | None = None
) -> dict[str, Facet]:
    """Count, for each value of each field, the facts that would be left if it were added to the filters."""
    if not names:
        return {}
    facets = {}
    for name, groups in index.sets.count_facts(ArtifactSet(filters, facts=among), names).items():
        largest = [AggregateGroup(value=value, count=size) for value, size in groups[:MAX_LIMIT]]
        facets[name] = Facet(groups=largest, total_groups=len(groups))
    return facets


def _best_of(index: ScopeIndex, facts: Collection[int], ranked: Sequence[Hit]) -> list[bytes]:
    numbers = index.numbers_by_id([hit.fact_id for hit in ranked])
    best = [hit.fact_id for hit in ranked if numbers.get(hit.fact_id) in facts]
    return [bytes.fromhex(fact_id.removeprefix(_FACT_PREFIX)) for fact_id in best]


def _best_matches(index: ScopeIndex, filters: Filters, facts: Collection[int], cursor: _Cursor) -> list[_PagedMatch]:
    """Return the best matches that are still to be shown. One that no longer matches is left out."""
    remaining = cursor.best_ids[cursor.passed :]
    numbers = index.numbers_by_id(remaining)
    refs = index.passing([number for number in numbers.values() if number in facts], filters)
    entries = []
    for passed, fact_id in enumerate(remaining, cursor.passed + 1):
        number = numbers.get(fact_id)
        if number in refs:
            entries.append(_PagedMatch(fact_id, number, refs[number], replace(cursor, passed=passed)))
    return entries


def _other_matches(
    index: ScopeIndex, filters: Filters, facts: Collection[int], cursor: _Cursor, limit: int
) -> tuple[list[_PagedMatch], int]:
    """Return the next matches that are not among the best, and the number of all matches."""
    best = set(cursor.best_ids)
    listed, total = index.listing(filters, limit + len(best), cursor.after, among=facts)
    entries = [
        _PagedMatch(one.fact_id, one.number, one.ref, replace(cursor, passed=len(best), after=(one.time, one.fact_id)))
        for one in listed
        if one.fact_id not in best
    ]
    return entries, total


def _hits_of(index: ScopeIndex, page: Sequence[_PagedMatch], query: QueryAnalysis, ranked: Sequence[Hit]) -> list[Hit]:
    """A match that was not ranked has the score 0. Near-duplicates are matches of their own, so none is folded."""
    by_id = {hit.fact_id: hit.model_copy(update={"duplicates": []}) for hit in ranked}
    unranked = hits.load(index, {entry.number: entry.ref for entry in page if entry.fact_id not in by_id})
    idf = index.keywords.idf(query.terms)
    for candidate in unranked:
        hits.match(candidate, idf, cosines=())
    by_id |= {hit.fact_id: hit for hit in hits.as_hits(index, unranked)}
    return [by_id[entry.fact_id] for entry in page if entry.fact_id in by_id]


def _written(cursor: _Cursor) -> str:
    return _CURSOR_PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(cursor)).decode()


def _read_cursor(text: str) -> _Cursor:
    try:
        return msgspec.msgpack.decode(base64.urlsafe_b64decode(text.removeprefix(_CURSOR_PREFIX)), type=_Cursor)
    except ValueError:
        raise UsageError("cursor: is not one that a search with words gave") from None
