"""The MCP endpoint."""

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from factmill.api.access import ReadAccess

router = APIRouter(include_in_schema=False)


class _SdkResponse(Response):
    """Lets the MCP SDK read the request and write the response."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"].state.mcp.handle(scope, receive, send)


@router.post("/mcp")
async def mcp(request: Request, access: ReadAccess) -> Response:
    request.state.access = access
    return _SdkResponse()
