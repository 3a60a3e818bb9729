"""Search, context, counts, and single records."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from factmill.api.access import ReadAccess
from factmill.api.streaming import items_sent_by
from factmill.models.answers import Name
from factmill.models.fields import MAX_QUERY, Scope, Section, split_ref
from factmill.models.search import Aggregate, ArtifactView, Context, FactView, SearchResults
from factmill.retrieval.filters import MAX_FILTERS
from factmill.retrieval.matches import is_cursor_of_matches
from factmill.retrieval.request import MAX_LIMIT
from factmill.settings.search import Weight

router = APIRouter(prefix="/v1", tags=["search"])

_LINES = "application/x-ndjson"
_FILTERS = "`source`, `type`, `parent` or a metadata name to a value or a list; `since` and `until`."


class RankingChanges(Section):
    """Laid over the server's `ranking` settings."""

    preset: Literal["relevance", "balanced"] | None = None
    weights: dict[str, Weight] | None = None
    freshness_hours: float | None = Field(None, gt=0)
    threshold: float | None = Field(None, ge=0)


class QueryBody(Section):
    query: str = Field("", max_length=MAX_QUERY, description="Plain text. May be empty if there are filters.")
    scope: Scope | None = None
    filters: dict[str, Any] | None = Field(None, description=_FILTERS)
    context: list[Annotated[str, Field(max_length=MAX_QUERY)]] = Field(
        [], max_length=50, description="What the caller is working on: open files, tickets, earlier queries."
    )
    ranking: RankingChanges | None = None
    user: Name | None = Field(None, description="Who asks, so that the ranking learned for them is used.")

    def options(self) -> dict[str, Any]:
        ranking = self.ranking.model_dump(exclude_none=True) if self.ranking else None
        return {"filters": self.filters, "context": self.context, "ranking": ranking, "user": self.user}


class SearchBody(QueryBody):
    limit: int | None = Field(None, ge=1, le=MAX_LIMIT)
    cursor: str | None = Field(None, max_length=4000, description="From the page before of the same search.")
    total: bool = Field(False, description="Count and page the facts that have every word, or that the query names.")
    facets: list[Name] = Field(
        [], max_length=MAX_FILTERS, description="As `total`, with counts for each value of these fields."
    )
    stream: bool = Field(False, description="Answer in JSON Lines: keyword hits first, and the whole result last.")


class ContextBody(QueryBody):
    profile: Name | None = Field(
        None,
        description="code_analyzer, documentation, debugging, architecture, security, default or one from the "
        "settings. Unset: chosen from the query.",
    )
    max_tokens: int | None = Field(None, ge=1, le=1_000_000, description="Unset: the profile's window.")


class AggregateBody(Section):
    query: str = Field("", max_length=MAX_QUERY, description="Words that an artifact's own text must all have.")
    scope: Scope | None = None
    filters: dict[str, Any] | None = Field(None, description=_FILTERS)
    group_by: Name | None = Field(
        None, description="A metadata name, `source`, `type`, or the `year`, `quarter`, `month` or `week` of creation."
    )
    limit: int | None = Field(
        None,
        ge=1,
        le=MAX_LIMIT,
        description="Keep so many of the largest groups, or of the latest periods. Unset: 100.",
    )


@router.post("/search", response_model=SearchResults, responses={200: {"content": {_LINES: {}}}})
def search(body: SearchBody, access: ReadAccess) -> Response | SearchResults:
    """The facts that match best. With filters and no query, all that meet them, newest first."""
    options = {"limit": body.limit, "cursor": body.cursor, "scope": access.scope(body.scope), **body.options()}
    if not body.stream:
        return access.mill.search(body.query, total=body.total, facets=body.facets, **options)
    if body.total or body.facets or is_cursor_of_matches(body.cursor):
        raise HTTPException(
            422, "stream: gives only the best results, so it cannot go with `total`, `facets` or their cursor"
        )
    request = access.services.requests.build(body.query, **options)
    sent: Iterator[SearchResults] = items_sent_by(partial(access.services.search.stream, request))
    return StreamingResponse((results.model_dump_json() + "\n" for results in sent), media_type=_LINES)


@router.post("/context")
def context(body: ContextBody, access: ReadAccess) -> Context:
    """The best passages that fit a token budget, in reading order."""
    options = {"profile": body.profile, "max_tokens": body.max_tokens, **body.options()}
    return access.mill.context(body.query, scope=access.scope(body.scope), **options)


@router.post("/aggregate")
def aggregate(body: AggregateBody, access: ReadAccess) -> Aggregate:
    """How many artifacts match, and how many of them have each value of a field."""
    scope = access.scope(body.scope)
    return access.mill.aggregate(
        body.query, filters=body.filters, group_by=body.group_by, limit=body.limit, scope=scope
    )


@router.get("/facts/{id}")
def fact(
    id: str, access: ReadAccess, scope: Scope | None = None, offset: Annotated[int, Query(ge=0, le=10**9)] = 0
) -> FactView:
    """A fact with its provenance and links. `offset` skips so many of its `provenance_records`."""
    found = access.services.entities.fact(id, access.scope(scope), offset)
    if found:
        return found
    raise HTTPException(404, f"there is no fact {id!r} in this scope")


@router.get("/artifacts/{ref:path}")
def artifact(ref: str, access: ReadAccess, scope: Scope | None = None) -> ArtifactView:
    """An artifact's provenance, fact and links. Write a `#` in the ref as `%23`."""
    scope = access.scope(scope)
    try:
        ref = ":".join(split_ref(ref))
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    found = access.services.entities.artifact(ref, scope)
    if found:
        return found
    raise HTTPException(404, f"there is no artifact {ref!r} in this scope")
