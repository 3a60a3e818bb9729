"""Where the sources disagree."""

from typing import Annotated

from fastapi import APIRouter, Query

from factmill.api.access import ReadAccess
from factmill.models.conflicts import Conflicts
from factmill.models.fields import Scope

router = APIRouter(prefix="/v1", tags=["links"])


@router.get("/conflicts")
def conflicts(
    access: ReadAccess,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    scope: Scope | None = None,
) -> Conflicts:
    """The conflicts that stand, newest first, each with both sides and why one is preferred."""
    return access.services.entities.conflicts(access.scope(scope), limit, offset)
