"""Who may do what. A route asks for ReadAccess, WriteAccess or AdminAccess, and gets its scope from that."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from factmill.application.mill import Mill, services_of
from factmill.application.services import Services
from factmill.models.records import DeadLetter
from factmill.settings.server import Right, Token

_ALL = "*"
_bearer = HTTPBearer(auto_error=False, description="Needed if the server has tokens.")


@dataclass(frozen=True)
class Access:
    """A caller whose token has the right that the route demands."""

    mill: Mill
    token: Token | None
    """None on a loopback server with no tokens, where everything is allowed."""

    @property
    def services(self) -> Services:
        return services_of(self.mill)

    @property
    def scopes(self) -> tuple[str, ...] | None:
        """The only scopes that the caller may use, or None for all."""
        if self.token is None or _ALL in self.token.scopes:
            return None
        return self.token.scopes

    def has_right(self, right: Right) -> bool:
        """Tell whether the caller has a right. `admin` includes the others."""
        return self.token is None or right in self.token.rights or "admin" in self.token.rights

    def may_know_of(self, letter: DeadLetter) -> bool:
        """Tell whether a dead letter in the caller's scope is theirs. One whose scope is a guess takes `*`."""
        return self.scopes is None or bool(letter.scope_known)

    def scope(self, named: str | None = None) -> str:
        """Return the scope to work in: the one named, or the token's only one, or the server's. Raises 403 or 422."""
        scopes = self.scopes
        if named is None and scopes and len(scopes) == 1:
            named = scopes[0]
        scope = self.services.scope(named)
        if scopes is not None and scope not in scopes:
            raise HTTPException(403, f"this token does not open the scope {scope!r}")
        return scope


def authorize(mill: Mill, presented: str | None, right: Right | None) -> Access:
    """Check that a token is known, and has the right if one is named. Raises 401 or 403."""
    tokens = mill.settings.server.tokens
    if not tokens:
        return Access(mill, None)
    token = find_token(tokens, presented)
    if not token:
        detail = "this token is not known" if presented else "send a token, as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    access = Access(mill, token)
    if right and not access.has_right(right):
        raise HTTPException(403, f"this token lacks the right `{right}`")
    return access


def find_token(tokens: Sequence[Token], presented: str | None) -> Token | None:
    """Find the token that was presented. Every token is compared in constant time, so timing tells nothing."""
    digest = _digest(presented or "")
    matches = [token for token in tokens if hmac.compare_digest(_digest(token.token.get_secret_value()), digest)]
    return matches[0] if matches else None


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def _mill(request: Request) -> Mill:
    mill: Mill = request.app.state.mill
    return mill


OpenMill = Annotated[Mill, Depends(_mill)]


def _demanding(right: Right | None) -> Callable[..., Awaitable[Access]]:
    async def access(mill: OpenMill, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> Access:
        return authorize(mill, given.credentials if given else None, right)

    return access


AnyAccess = Annotated[Access, Depends(_demanding(None))]
ReadAccess = Annotated[Access, Depends(_demanding("read"))]
WriteAccess = Annotated[Access, Depends(_demanding("write"))]
AdminAccess = Annotated[Access, Depends(_demanding("admin"))]
