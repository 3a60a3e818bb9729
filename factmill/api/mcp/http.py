"""MCP over Streamable HTTP. It keeps no sessions, so any node can take any request.

This is the one file of api/ that imports late: the SDK is slow to import, and most servers never need it.
"""

import asyncio
from typing import TYPE_CHECKING

from starlette.types import Receive, Scope, Send

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

_MAX_REQUEST_BYTES = 2**20


class HttpTransport:
    """Hands requests to the SDK, which it starts at the first of them."""

    def __init__(self) -> None:
        self._starting = asyncio.Lock()
        self._manager: StreamableHTTPSessionManager | None = None
        self._running: asyncio.Task[None] | None = None
        self._started = asyncio.Event()
        self._closing = asyncio.Event()

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._starting:
            if self._manager is None:
                self._manager = await asyncio.to_thread(_build_manager)
                self._running = asyncio.create_task(self._run(self._manager))
        await self._started.wait()
        await self._manager.handle_request(scope, receive, send)

    async def close(self) -> None:
        self._closing.set()
        if self._running:
            await self._running

    async def _run(self, manager: "StreamableHTTPSessionManager") -> None:
        async with manager.run():
            self._started.set()
            await self._closing.wait()


def _build_manager() -> "StreamableHTTPSessionManager":
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from factmill.api.mcp.server import build_server

    server = build_server(lambda request: request.state.access)
    return StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=_MAX_REQUEST_BYTES
    )
