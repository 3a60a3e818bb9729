"""Routes that take artifacts in, for good or for one request."""

import io
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from factmill.api.access import Access, ReadAccess, WriteAccess
from factmill.application import enrichment
from factmill.application.intake import scopes_of
from factmill.models.artifact import Artifact
from factmill.models.fields import Scope
from factmill.models.reports import IngestReport
from factmill.processors.normalize.transforming import normalize_for
from factmill.sources.paths import read_json
from factmill.sources.payload import Payload

router = APIRouter(prefix="/v1", tags=["artifacts"])

_ORIGIN = "POST /v1/artifacts"
WAIT_SECONDS = 60
_ONE = Artifact.model_json_schema()
_MANY = {"type": "array", "items": _ONE}
_ENVELOPE = {"type": "object", "properties": {"retrieval": {"type": "object", "properties": {"artifacts": _MANY}}}}


def _body(*schemas: dict[str, Any]) -> dict[str, Any]:
    content = {
        "application/json": {"schema": {"anyOf": schemas}},
        "application/x-ndjson": {"schema": {"type": "string"}},
    }
    return {"requestBody": {"required": True, "content": content}}


@router.post("/artifacts", openapi_extra=_body(_ONE, _MANY))
async def ingest(request: Request, access: WriteAccess, scope: Scope | None = None, wait: bool = False) -> IngestReport:
    """An artifact, an array or JSON Lines. Answers once they are durable; with `wait`, once they are searchable.

    What is refused is counted in `rejected` and kept as a dead letter.
    """
    scope = access.scope(scope)
    return await run_in_threadpool(_ingest, await request.body(), access, scope, wait)


@router.post("/enrich", openapi_extra=_body(_ENVELOPE, _MANY))
async def enrich(request: Request, access: ReadAccess, links: bool = False) -> dict[str, Any]:
    """Artifacts to facts, knowledge and relationships in one shot; with `links`, every type. Nothing is stored."""
    return await run_in_threadpool(enrichment.enrich, await request.body(), access.mill.settings, links=links)


def _ingest(body: bytes, access: Access, scope: str, wait: bool) -> IngestReport:
    mill = access.mill
    if not body.strip():
        raise HTTPException(422, "the body is empty: send an artifact, an array or JSON Lines")

    def payloads() -> Iterator[Payload]:
        items = read_json(io.BytesIO(body), _ORIGIN, mill.settings.limits.size)
        return (item for item in items if isinstance(item, Payload))

    if body.startswith(b"\x1f\x8b"):
        raise HTTPException(415, "a compressed body is not accepted: the size limit could not be held")
    if access.scopes is not None:
        # An artifact may name a scope of its own, which the token must open too.
        normalize = normalize_for(mill.settings)
        for payload in payloads():
            for named in scopes_of(payload.data, normalize, scope):
                access.scope(named)
    report = access.services.ingestion.take(payloads(), scope, is_only_scope=access.scopes == (scope,))
    if wait:
        access.services.pipeline.wait_for_input(WAIT_SECONDS)
    return report
