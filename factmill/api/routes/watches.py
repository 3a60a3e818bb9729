"""Standing questions."""

from fastapi import APIRouter, HTTPException
from pydantic import Field

from factmill.api.access import ReadAccess, WriteAccess
from factmill.models.answers import Question
from factmill.models.fields import Scope
from factmill.models.watches import Watch, WatchId

router = APIRouter(prefix="/v1", tags=["watches"])


class WatchBody(Question):
    id: WatchId | None = Field(None, description="Replaces the watch that has it. Unset: made from the question.")


@router.post("/watches", status_code=201)
def add_watch(body: WatchBody, access: WriteAccess) -> Watch:
    """Keep a question answered. Its first answer, and each change, go to `/v1/events` and the `answers` topic."""
    return access.mill.add_watch(**body.model_dump(exclude_unset=True) | {"scope": access.scope(body.scope)})


@router.get("/watches")
def watches(access: ReadAccess, scope: Scope | None = None) -> list[Watch]:
    """The scope's watches, in order of their ids."""
    return access.mill.watches(scope=access.scope(scope))


@router.delete("/watches/{id}", status_code=204)
def remove_watch(id: str, access: WriteAccess, scope: Scope | None = None) -> None:
    """End a watch."""
    if not access.mill.remove_watch(id, scope=access.scope(scope)):
        raise HTTPException(404, f"there is no watch {id!r} in this scope")
