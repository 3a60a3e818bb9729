"""The console's files. They hold no data, so they need no token; the page asks for one when the API does."""

import hashlib
from functools import cache
from importlib import resources

from fastapi import APIRouter, HTTPException, Request, Response

router = APIRouter(include_in_schema=False)

# The types are not left to `mimetypes`, which follows the Windows registry and may call a script text/plain.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# With Trusted Types and no policy, the browser itself refuses to turn any string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer", "Cache-Control": "no-cache"}


@router.get("/")
async def page(request: Request) -> Response:
    return await file("index.html", request)


@router.get("/console/{name}")
async def file(name: str, request: Request) -> Response:
    found = _files().get(name)
    if not found:
        raise HTTPException(404, "the console has no such file")
    body, media_type, tag = found
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=_HEADERS | {"ETag": tag})
    return Response(body, headers=_HEADERS | {"ETag": tag}, media_type=media_type)


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    """Read each file, with its media type and its ETag."""
    files = {}
    for each in resources.files("factmill.api").joinpath("console").iterdir():
        media_type = _TYPES.get(each.name.rpartition(".")[2])
        if media_type:
            body = each.read_bytes()
            files[each.name] = (body, media_type, f'"{hashlib.sha256(body).hexdigest()[:16]}"')
    return files
