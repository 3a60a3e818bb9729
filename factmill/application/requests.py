"""Turns a caller's arguments into a request to search or to count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from factmill.application.arguments import checked_scope, checked_user, overridden
from factmill.errors import UsageError
from factmill.models.fields import MAX_QUERY, storable
from factmill.retrieval.artifact_sets import TEXT, ArtifactSet
from factmill.retrieval.filters import MAX_FILTERS, Filters
from factmill.retrieval.request import MAX_LIMIT, Scorer, SearchRequest
from factmill.settings import Settings
from factmill.text.calendar_spans import CALENDAR_UNITS
from factmill.text.terms import terms_of

_USUAL_GROUPS = 100
_MAX_NAME = 200


@dataclass(frozen=True)
class AggregateRequest:
    scope: str
    artifacts: ArtifactSet
    group_by: str | None
    limit: int


class SearchRequests:
    """Builds requests. It needs no index, so a wrong argument is refused before anyone waits for one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def build(
        self,
        query: str,
        scope: str | None = None,
        user: str | None = None,
        filters: Mapping[str, Any] | None = None,
        context: Sequence[str] = (),
        ranking: Mapping[str, Any] | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        scorers: Mapping[str, Scorer] | None = None,
        profile: str | None = None,
        total: bool = False,
        facets: Sequence[str] = (),
    ) -> SearchRequest:
        """Check the arguments, and fill in the rest from the settings. Raises UsageError."""
        _check(query, limit)
        if isinstance(context, str):
            context = [context]
        return SearchRequest(
            text=query,
            scope=checked_scope(self._settings, scope),
            limit=limit or self._settings.search.limit,
            search=self._settings.search,
            ranking=overridden(self._settings.ranking, ranking, "ranking"),
            filters=Filters.parse(filters),
            cursor=cursor,
            total=total,
            facets=_checked_facets(facets),
            context=tuple(context),
            scorers=scorers or {},
            profile=profile,
            user=checked_user(user),
        )

    def build_aggregate(
        self, query: str, filters: Mapping[str, Any] | None, group_by: str | None, limit: int | None, scope: str | None
    ) -> AggregateRequest:
        """Check the arguments of a count. Raises UsageError."""
        _check(query, limit)
        artifacts = ArtifactSet(Filters.parse(filters), any_of=_having_words(query), clock="created")
        scope = checked_scope(self._settings, scope)
        return AggregateRequest(scope, artifacts, _checked_group(group_by), limit or _USUAL_GROUPS)


def _check(query: str, limit: int | None) -> None:
    if not isinstance(query, str):
        raise UsageError(f"query: must be text, not {type(query).__name__}")
    if limit is not None and not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"limit: must be from 1 to {MAX_LIMIT:,}")


def _having_words(query: str) -> list[dict[str, list[str]]]:
    if len(query) > MAX_QUERY:
        raise UsageError(f"query: is {len(query):,} characters long, and the limit is {MAX_QUERY:,}")
    if not query.strip():
        return []
    if not terms_of(storable(query), as_query=True):
        raise UsageError("query: has no word to look for; leave it out to count all that meet the filters")
    return [{TEXT: [storable(query)]}]


def _is_a_name(name: object) -> bool:
    return isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= _MAX_NAME


def _checked_facets(facets: Sequence[str]) -> tuple[str, ...]:
    if not facets:
        return ()
    names = [facets] if isinstance(facets, str) else list(facets)
    if len(names) > MAX_FILTERS:
        raise UsageError(f"facets: there are {len(names):,}, and the limit is {MAX_FILTERS}")
    if not all(map(_is_a_name, names)):
        raise UsageError("facets: each must be a metadata name, source, type or parent")
    return tuple(dict.fromkeys(names))


def _checked_group(group_by: str | None) -> str | None:
    if group_by is None:
        return None
    if not _is_a_name(group_by):
        raise UsageError(f"group_by: must be a metadata name, source, type, or one of {', '.join(CALENDAR_UNITS)}")
    return group_by.strip().casefold()
