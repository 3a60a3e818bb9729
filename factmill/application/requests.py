"""Turns a caller's arguments into a search request."""

from collections.abc import Mapping, Sequence
from typing import Any

from factmill.application.arguments import checked_scope, checked_user, overridden
from factmill.errors import UsageError
from factmill.retrieval.filters import Filters
from factmill.retrieval.request import MAX_LIMIT, Scorer, SearchRequest
from factmill.settings import Settings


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
    ) -> SearchRequest:
        """Check the arguments, and fill in the rest from the settings. Raises UsageError."""
        if not isinstance(query, str):
            raise UsageError(f"query: must be text, not {type(query).__name__}")
        if limit is not None and not 1 <= limit <= MAX_LIMIT:
            raise UsageError(f"limit: must be from 1 to {MAX_LIMIT:,}")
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
            context=tuple(context),
            scorers=scorers or {},
            profile=profile,
            user=checked_user(user),
        )
