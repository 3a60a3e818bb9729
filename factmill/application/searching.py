"""The part of the application object that searches."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from factmill.application.store import Store
from factmill.errors import FactmillError, UsageError
from factmill.models.fields import Section, explain
from factmill.models.search import ArtifactView, Context, FactView, SearchResults

if TYPE_CHECKING:
    from factmill.retrieval.context.assembly import Budget
    from factmill.retrieval.context.profiles import Profiles
    from factmill.retrieval.index.scope import ScopeIndex
    from factmill.retrieval.request import Scorer, SearchRequest
    from factmill.retrieval.searcher import Searcher, SearchRun

log = logging.getLogger(__name__)

Overridden = TypeVar("Overridden", bound=Section)
_QUIET_SECONDS = 2
_TOKENS_PER_HIT = 40
_HITS_FOR_A_PROFILE = 60
_LONGEST_USER = 200


class Searching(Store):
    """The index is opened on first use, and from then on follows the topics until the Mill is closed."""

    _opened_searcher: "Searcher | None" = None
    _is_caught_up = False

    def search(
        self,
        query: str = "",
        *,
        limit: int | None = None,
        filters: Mapping[str, Any] | None = None,
        cursor: str | None = None,
        context: Sequence[str] = (),
        ranking: Mapping[str, Any] | None = None,
        scorers: Mapping[str, "Scorer"] | None = None,
        user: str | None = None,
        scope: str | None = None,
    ) -> SearchResults:
        """The facts that match best. With filters and no query, all that meet them, newest first, page by page.

        `context` is what the caller is working on: open files, tickets and earlier queries. `ranking` is laid over
        the settings of that name, and its `weights` may name `scorers` of the caller's own. A `user` gets the ranking
        that was learned for them, if there is one.
        """
        request = self._request(query, limit, filters, cursor, context, ranking, scorers, scope, user)
        return self._search(request)

    def context(
        self,
        query: str = "",
        *,
        profile: str | None = None,
        max_tokens: int | None = None,
        filters: Mapping[str, Any] | None = None,
        context: Sequence[str] = (),
        ranking: Mapping[str, Any] | None = None,
        count_tokens: Callable[[str], int] | None = None,
        user: str | None = None,
        scope: str | None = None,
    ) -> Context:
        """The best passages that fit in `max_tokens`, in reading order. Tokens are estimated unless you count them.

        The `profile` is chosen from the query unless it is named, and gives the budget unless `max_tokens` does.
        """
        request = self._request(query, None, filters, None, context, ranking, None, scope, user, profile)
        return self._context(request, max_tokens, count_tokens)

    def _search(self, request: "SearchRequest") -> SearchResults:
        return _identified(request, self._find(request).results)

    def _context(self, request: "SearchRequest", max_tokens: int | None, count: Callable[[str], int] | None) -> Context:
        from factmill.retrieval.context.assembly import assemble
        from factmill.retrieval.context.packing import pack
        from factmill.retrieval.context.profiles import window
        from factmill.retrieval.learning.query_ids import query_id

        def find(words: str) -> "SearchRun":
            return self._find(replace(request, text=words, profile=None))

        read = self._searcher.analyse(request)
        name = self._profiles.choose(request.text) if request.profile is None else request.profile
        if (profile := self._profiles.get(name)) and max_tokens is None:
            max_tokens = window(profile, read.analysis.complexity)
        budget = self._budget(max_tokens, count)
        limit = min(200, max(_HITS_FOR_A_PROFILE if profile else request.limit, budget.max_tokens // _TOKENS_PER_HIT))
        found = self._find(replace(request, limit=limit, profile=name))
        package = pack(found, profile, budget, find) if profile else assemble(found, budget)
        shown = (chunk.fact_id for chunk in package.chunks)
        identity = None if read.is_listing else query_id(request.scope, request.text, shown)
        return package.model_copy(update={"profile": name, "query_id": identity})

    def wait(self, timeout: float | None = None) -> None:
        """Return once everything sent before the call is processed, and searchable if this Mill has searched."""
        began = time.monotonic()
        super().wait(timeout)
        if self._opened_searcher:
            try:
                self._opened_searcher.node.catch_up(None if timeout is None else began + timeout - time.monotonic())
            except TimeoutError:
                raise FactmillError(f"the input is stored, but was not searchable within {timeout:g} s") from None

    def _request(
        self,
        query: str,
        limit: int | None = None,
        filters: Mapping[str, Any] | None = None,
        cursor: str | None = None,
        context: Sequence[str] = (),
        ranking: Mapping[str, Any] | None = None,
        scorers: Mapping[str, "Scorer"] | None = None,
        scope: str | None = None,
        user: str | None = None,
        profile: str | None = None,
    ) -> "SearchRequest":
        from factmill.retrieval.filters import Filters
        from factmill.retrieval.request import MAX_LIMIT, SearchRequest

        if not isinstance(query, str):
            raise UsageError(f"query: must be text, not {type(query).__name__}")
        if limit is not None and not 1 <= limit <= MAX_LIMIT:
            raise UsageError(f"limit: must be from 1 to {MAX_LIMIT:,}")
        return SearchRequest(
            text=query,
            scope=self._scope(scope),
            limit=limit or self.settings.search.limit,
            search=self.settings.search,
            ranking=overridden(self.settings.ranking, ranking, "ranking"),
            filters=Filters.parse(filters),
            cursor=cursor,
            context=(context,) if isinstance(context, str) else tuple(context),
            scorers=scorers or {},
            profile=profile,
            user=self._user(user),
        )

    def _user(self, user: str | None) -> str | None:
        if user is not None and not (isinstance(user, str) and 0 < len(user.strip()) <= _LONGEST_USER):
            raise UsageError(f"user: must be text of 1 to {_LONGEST_USER} characters")
        return user and user.strip().encode(errors="replace").decode()

    def _budget(self, max_tokens: int | None, count: Callable[[str], int] | None = None) -> "Budget":
        from factmill.retrieval.context.assembly import Budget, estimate_tokens

        if max_tokens is not None and max_tokens < 1:
            raise UsageError("max_tokens: must be at least 1")
        defaults = self.settings.search
        return Budget(max_tokens or defaults.max_tokens, defaults.per_artifact, count=count or estimate_tokens)

    def _find(self, request: "SearchRequest") -> "SearchRun":
        """Every search that is not streamed comes through here."""
        return self._searcher.find(self._prepared(request))

    def _prepared(self, request: "SearchRequest") -> "SearchRequest":
        """With the ranking that its profile, and later its user, stand for."""
        return self._profiles.applied(request, self.settings.ranking) if request.profile else request

    @cached_property
    def _profiles(self) -> "Profiles":
        from factmill.retrieval.context.profiles import Profiles

        return Profiles(self.settings.profiles)

    def _search_in_stages(self, request: "SearchRequest") -> Iterator[SearchResults]:
        return (_identified(request, found.results) for found in self._searcher.stages(self._prepared(request)))

    def _index(self, scope: str | None = None) -> "ScopeIndex":
        return self._searcher.node.scope(self._scope(scope))

    def _fact_view(self, fact_id: str, scope: str | None = None) -> FactView | None:
        index = self._index(scope)
        if not (fact := index.fact(fact_id)):
            return None
        links = index.links(*(supporter.ref for supporter in fact.supporters))
        return FactView(**dict(fact), provenance_records=index.supporters(fact_id), links=links)

    def _artifact_view(self, ref: str, scope: str | None = None) -> ArtifactView | None:
        index = self._index(scope)
        if not (provenance := index.provenance(ref)) or not (fact := index.fact(provenance.fact_id)):
            return None
        return ArtifactView(**dict(provenance), fact=fact, links=index.links(ref))

    @property
    def _searcher(self) -> "Searcher":
        """The first use waits until the index has caught up."""
        searcher = self._open_searcher()
        if not self._is_caught_up:
            try:
                searcher.node.catch_up(_QUIET_SECONDS)
            except TimeoutError:
                log.info("Bringing the search index up to date. It is saved, so this is not done twice.")
                searcher.node.catch_up()
            self._is_caught_up = True
        return searcher

    def _open_searcher(self) -> "Searcher":
        if searcher := self._opened_searcher:
            return searcher
        from factmill.retrieval.follower import IndexFollower
        from factmill.retrieval.searcher import Searcher
        from factmill.retrieval.synonyms import Synonyms

        synonyms, engine, models = Synonyms(self.settings.search.synonyms), self._engine, self._models
        with self._opening:
            if self._opened_searcher is None:
                self._opened_searcher = Searcher(IndexFollower(self.settings, engine), models, synonyms)
                self._owned.callback(self._close_searcher, self._opened_searcher)
            return self._opened_searcher

    def _warm_up(self, stop: threading.Event) -> None:
        """Catch up, and have the vectors and the model in memory before the first caller needs them."""
        searcher = self._open_searcher()
        while not stop.is_set() and not self._is_caught_up:
            with suppress(TimeoutError):
                searcher.node.catch_up(0.5)
                self._is_caught_up = True
        for scope in self.settings.index.scopes or [self.settings.scope]:
            for _ in range(0 if stop.is_set() else 2):
                searcher.find(self._request("warm up", scope=scope))

    def _close_searcher(self, searcher: "Searcher") -> None:
        self._opened_searcher, self._is_caught_up = None, False
        searcher.close()
        searcher.node.close()


def _identified(request: "SearchRequest", found: SearchResults) -> SearchResults:
    from factmill.retrieval.learning.query_ids import query_id

    if found.total is not None:
        return found
    shown = (hit.fact_id for hit in found.results)
    return found.model_copy(update={"query_id": query_id(request.scope, request.text, shown)})


def overridden(section: Overridden, changes: Mapping[str, Any] | None, name: str) -> Overridden:
    """A section of the settings with some entries changed. A table is laid over the one that is there."""
    if not changes:
        return section
    current = dict(section)
    tables = {
        key: current[key] | value for key, value in changes.items() if type(current.get(key)) is type(value) is dict
    }
    try:
        return section.model_validate({**current, **changes, **tables})
    except ValidationError as error:
        raise UsageError(f"{name}.{explain(error)}") from None
