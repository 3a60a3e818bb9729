"""MCP over Streamable HTTP. It keeps no sessions, so any node can take any request."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.types import Receive, Scope, Send

from factmill.api.access import Reader

router = APIRouter(include_in_schema=False)

_LARGEST_REQUEST = 2**20


class _Handover(Response):
    """Lets the SDK read the request and write the response."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"].state.mcp.handle_request(scope, receive, send)


@router.post("/mcp")
async def mcp(request: Request, access: Reader) -> Response:
    request.state.access = access
    return _Handover()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from factmill.api.mcp.server import build_server

    server = build_server(lambda request: request.state.access)
    app.state.mcp = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=_LARGEST_REQUEST
    )
    async with app.state.mcp.run():
        yield
