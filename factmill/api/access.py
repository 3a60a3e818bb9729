"""Who may do what. A route asks for ReadAccess, WriteAccess or AdminAccess, and gets its scope from that."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from factmill.application.mill import Mill
from factmill.settings.server import Right, Token

_ALL = "*"
_bearer = HTTPBearer(auto_error=False, description="Needed if the server has tokens.")


@dataclass(frozen=True)
class Access:
    mill: Mill
    token: Token | None
    """None on a loopback server with no tokens, where everything is allowed."""

    @property
    def scopes(self) -> tuple[str, ...] | None:
        """The only scopes that the caller may use, or None for all."""
        return None if self.token is None or _ALL in self.token.scopes else self.token.scopes

    def scope(self, named: str | None = None) -> str:
        """The scope to work in: the one named, or the token's only one, or the server's. Raises 403 or 422."""
        scopes = self.scopes
        scope = self.mill._scope(scopes[0] if named is None and scopes and len(scopes) == 1 else named)
        if scopes is not None and scope not in scopes:
            raise HTTPException(403, f"this token does not open the scope {scope!r}")
        return scope


def authorize(mill: Mill, presented: str | None, right: Right) -> Access:
    """For what is not a FastAPI route, such as a mounted app. Raises 401 or 403."""
    if not (tokens := mill.settings.server.tokens):
        return Access(mill, None)
    if not (token := find_token(tokens, presented)):
        detail = "this token is not known" if presented else "send a token, as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    if right not in token.rights and "admin" not in token.rights:
        raise HTTPException(403, f"this token lacks the right `{right}`")
    return Access(mill, token)


def find_token(tokens: Sequence[Token], presented: str | None) -> Token | None:
    digest = _digest(presented or "")
    matches = [token for token in tokens if hmac.compare_digest(_digest(token.token.get_secret_value()), digest)]
    return matches[0] if matches else None


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def _mill(request: Request) -> Mill:
    mill: Mill = request.app.state.mill
    return mill


OpenMill = Annotated[Mill, Depends(_mill)]


def _demanding(right: Right) -> Callable[..., Awaitable[Access]]:
    async def access(mill: OpenMill, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> Access:
        return authorize(mill, given.credentials if given else None, right)

    return access


ReadAccess = Annotated[Access, Depends(_demanding("read"))]
WriteAccess = Annotated[Access, Depends(_demanding("write"))]
AdminAccess = Annotated[Access, Depends(_demanding("admin"))]
