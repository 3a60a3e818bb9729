"""Vendors' own webhooks."""

from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from factmill.api.access import OpenMill, authorize
from factmill.api.routes.artifacts import WAIT_SECONDS
from factmill.application.mill import Mill, services_of
from factmill.models.fields import Scope
from factmill.models.reports import IngestReport
from factmill.processors.normalize.transforming import normalize_for
from factmill.sources.payload import Payload
from factmill.sources.signatures import PROOFS

router = APIRouter(prefix="/v1", tags=["artifacts"])

_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}}


@router.post("/webhooks/{service}", openapi_extra=_BODY)
async def webhook(
    service: str, request: Request, mill: OpenMill, scope: Scope | None = None, wait: bool = False
) -> IngestReport:
    """A payload from gitlab, github, jira, youtrack, alertmanager or debezium. Answers once it is durable.

    It must prove the service's `webhook_secret` in that vendor's way; with none set, the server's tokens apply.
    A payload that is refused is kept as a dead letter and still answered with 200, since sending it again cannot help.
    """
    if service not in PROOFS:
        raise HTTPException(404, f"no such service; choose from {', '.join(PROOFS)}")
    body = await request.body()
    header, is_proven = PROOFS[service]
    secret = getattr(mill.settings, service).webhook_secret
    if not secret:
        bearer = request.headers.get("authorization", "").partition(" ")[2]
        scope = authorize(mill, bearer or None, "write").scope(scope)
    elif not is_proven(secret.get_secret_value().encode(), request.headers, body):
        raise HTTPException(401, f"{header} is missing, or does not match the setting {service}.webhook_secret")
    if body.startswith(b"payload="):
        # GitHub's default content type is a form.
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    if not body.strip():
        raise HTTPException(422, "the body is empty")
    return await run_in_threadpool(_take, mill, service, body, services_of(mill).scope(scope), wait)


def _take(mill: Mill, service: str, body: bytes, scope: str, wait: bool) -> IngestReport:
    """One service's secret opens only that service's artifacts, in the scope of the address."""
    payload = Payload(body, f"POST /v1/webhooks/{service}")
    keys, _ = normalize_for(mill.settings).keys_named(body, scope)
    if not all(key.startswith(f"{scope}/{service}:".encode()) for key in keys):
        raise HTTPException(422, f"this is not a payload from {service} for the scope {scope!r}")
    report = services_of(mill).ingestion.take([payload], scope, is_only_scope=True)
    if wait:
        services_of(mill).pipeline.wait_for_input(WAIT_SECONDS)
    return report
