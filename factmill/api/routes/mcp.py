"""MCP over Streamable HTTP. It keeps no sessions, so any node can take any request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.types import Receive, Scope, Send

from factmill.api.access import ReadAccess

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

router = APIRouter(include_in_schema=False)

_LARGEST_REQUEST = 2**20


class _McpTransport:
    """Starts at the first request, because the SDK is slow to import and most servers never need it."""

    def __init__(self) -> None:
        self._starting = asyncio.Lock()
        self._sessions: StreamableHTTPSessionManager | None = None
        self._running: asyncio.Task[None] | None = None
        self._is_up, self._is_over = asyncio.Event(), asyncio.Event()

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._starting:
            if self._sessions is None:
                self._sessions = await asyncio.to_thread(_sessions)
                self._running = asyncio.create_task(self._run(self._sessions))
        await self._is_up.wait()
        await self._sessions.handle_request(scope, receive, send)

    async def close(self) -> None:
        self._is_over.set()
        if self._running:
            await self._running

    async def _run(self, sessions: "StreamableHTTPSessionManager") -> None:
        async with sessions.run():
            self._is_up.set()
            await self._is_over.wait()


def _sessions() -> "StreamableHTTPSessionManager":
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from factmill.api.mcp.server import build_server

    server = build_server(lambda request: request.state.access)
    return StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=_LARGEST_REQUEST
    )


class _Handover(Response):
    """Lets the SDK read the request and write the response."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"].state.mcp.handle(scope, receive, send)


@router.post("/mcp")
async def mcp(request: Request, access: ReadAccess) -> Response:
    request.state.access = access
    return _Handover()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.mcp = transport = _McpTransport()
    try:
        yield
    finally:
        await transport.close()
