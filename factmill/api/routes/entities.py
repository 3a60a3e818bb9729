"""Merged views, neighbours and likely duplicates."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from factmill.api.access import ReadAccess
from factmill.application.entities import MAX_SIMILAR
from factmill.models.entities import EntityView, Neighbours, Similar
from factmill.models.fields import Scope

router = APIRouter(prefix="/v1", tags=["links"])


@router.get("/entities/{entity:path}")
def entity(entity: str, access: ReadAccess, scope: Scope | None = None) -> EntityView:
    """The merged view of an entity, such as `issue:PAY-12`, or of a ref. Write a `#` as `%23`."""
    found = access.mill.show(entity, scope=access.scope(scope))
    if found:
        return found
    raise HTTPException(404, f"nothing is known about {entity!r} in this scope")


@router.get("/neighbours/{entity:path}")
def neighbours(
    entity: str,
    access: ReadAccess,
    kind: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
    scope: Scope | None = None,
) -> Neighbours:
    """All that is linked to an entity or a ref, page by page, with a count for each kind of link."""
    found = access.services.entities.neighbours(entity, access.scope(scope), kind, limit, offset)
    if found:
        return found
    raise HTTPException(404, f"nothing is known about {entity!r} in this scope")


@router.get("/similar/{ref:path}")
def similar(
    ref: str, access: ReadAccess, limit: Annotated[int, Query(ge=1, le=MAX_SIMILAR)] = 10, scope: Scope | None = None
) -> list[Similar]:
    """The likeliest duplicates of an artifact, among those of its type."""
    found = access.mill.similar(ref, limit=limit, scope=access.scope(scope))
    if found is not None:
        return found
    raise HTTPException(404, f"there is no artifact {ref!r} in this scope")
