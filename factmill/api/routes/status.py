"""The state of the pipeline, and what the caller may do."""

import shlex

from fastapi import APIRouter, HTTPException
from pydantic import Field

from factmill.api.access import AnyAccess, ReadAccess
from factmill.models.fields import Frozen
from factmill.models.reports import Status
from factmill.settings import Settings
from factmill.settings.server import Right

router = APIRouter(prefix="/v1", tags=["health"])


class Permissions(Frozen):
    scope: str = Field(description="A scope to start in: the server's own, if the token opens it.")
    scopes: list[str] | None = Field(description="Those that the token opens. Null for all.")
    rights: list[Right]
    command: str | None = Field(
        None, description="How a command on the server's machine names this store. Only for a reader of all scopes."
    )


@router.get("/status")
def status(access: ReadAccess) -> Status:
    """Counts, lag and health, as `factmill status --json` prints them. Two readings give the rates."""
    if access.scopes is not None:
        raise HTTPException(403, "the pipeline's counts cover every scope, so they need a token that opens all: `*`")
    return access.mill.status()


@router.get("/access")
async def permissions(access: AnyAccess) -> Permissions:
    """The scopes and rights of the caller's token. Any token that is known may ask."""
    rights: list[Right] = ["read", "write", "admin"]
    if access.token and not access.has_right("admin"):
        rights = list(access.token.rights)
    own_scope = access.mill.settings.scope
    if access.scopes is None:
        command = _command_for(access.mill.settings) if access.has_right("read") else None
        return Permissions(scope=own_scope, scopes=None, rights=rights, command=command)
    first_scope = own_scope if own_scope in access.scopes else access.scopes[0]
    return Permissions(scope=first_scope, scopes=list(access.scopes), rights=rights)


def _command_for(settings: Settings) -> str:
    """Return the start of a command that reaches the server's store from any folder."""
    if not settings.broker:
        return shlex.join(["factmill", "--data", str(settings.data.resolve())])
    return shlex.join(["factmill", "--broker", settings.broker, "--set", f"topic_prefix={settings.topic_prefix}"])
