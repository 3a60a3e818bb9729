"""Refuses requests from other sites' pages, and those over the size limits, before any route sees them."""

import ipaddress
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factmill.api.problems import problem
from factmill.settings.server import Server

MAX_QUERY_STRING = 8192
MAX_QUESTION_BODY = 2**20
_SAFETY = [(b"x-content-type-options", b"nosniff"), (b"cross-origin-resource-policy", b"same-origin")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """The routes in `small_bodies` take a question, so their limit is lower than `server.max_body`."""

    def __init__(self, app: ASGIApp, settings: Server, small_bodies: Collection[str]) -> None:
        self._app = app
        self._settings = settings
        self._small_bodies = small_bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        received = 0
        limit = self._settings.max_body
        if scope["path"] in self._small_bodies:
            limit = min(limit, MAX_QUESTION_BODY)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, _too_large(limit), {"Connection": "close"})
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_SAFETY]
            await send(message)

        error = self._foreign(scope, headers) or _over_limits(scope, headers, limit)
        if error:
            await error(scope, counted, marked)
        else:
            await self._app(scope, counted, marked)

    def _foreign(self, scope: Scope, headers: Headers) -> Response | None:
        """A browser never adds a bearer token by itself, so a server that demands one needs none of this."""
        if self._settings.tokens:
            return None
        host = headers.get("host", "")
        name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]
        # A page whose own name has been pointed at 127.0.0.1 is same-origin, and only this header gives it away.
        if not is_loopback(name):
            return problem(403, "this server has no tokens, so it answers only as localhost; see server.tokens")
        is_visit = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document" and scope["path"] == "/"
        is_foreign = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        if is_foreign or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_visit):
            return problem(403, "requests from other sites' pages are refused")
        return None


def _over_limits(scope: Scope, headers: Headers, limit: int) -> Response | None:
    if len(scope["query_string"]) > MAX_QUERY_STRING:
        return problem(414, f"the query string is over {MAX_QUERY_STRING:,} bytes")
    length = headers.get("content-length", "")
    if length.isdecimal() and (len(length) > 18 or int(length) > limit):
        return problem(413, _too_large(limit), {"Connection": "close"})
    return None


def _too_large(limit: int) -> str:
    return f"the body is over this route's limit of {limit:,} bytes"
