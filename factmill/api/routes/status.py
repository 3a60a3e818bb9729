"""The state of the pipeline, and what the caller may do."""

from fastapi import APIRouter, HTTPException
from pydantic import Field

from factmill.api.access import ReadAccess
from factmill.models.fields import Frozen
from factmill.models.reports import Status
from factmill.settings.server import Right

router = APIRouter(prefix="/v1", tags=["health"])


class Permissions(Frozen):
    scope: str = Field(description="A scope to start in: the server's own, if the token opens it.")
    scopes: list[str] | None = Field(description="Those that the token opens. Null for all.")
    rights: list[Right]


@router.get("/status")
def status(access: ReadAccess) -> Status:
    """Counts, lag and health, as `factmill status --json` prints them. Two readings give the rates."""
    if access.scopes is not None:
        raise HTTPException(403, "the pipeline's counts cover every scope, so they need a token that opens all: `*`")
    return access.mill.status()


@router.get("/access")
async def permissions(access: ReadAccess) -> Permissions:
    """The scopes and rights of the caller's token."""
    rights: list[Right] = ["read", "write", "admin"]
    if access.token and not access.has_right("admin"):
        rights = list(access.token.rights)
    own_scope = access.mill.settings.scope
    if access.scopes is None:
        return Permissions(scope=own_scope, scopes=None, rights=rights)
    first_scope = own_scope if own_scope in access.scopes else access.scopes[0]
    return Permissions(scope=first_scope, scopes=list(access.scopes), rights=rights)
