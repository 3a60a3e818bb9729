"""Prometheus's scrape."""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import generate_latest

from factmill.api.access import ReadAccess

router = APIRouter(tags=["health"])

_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def scrape(access: ReadAccess) -> Response:
    """Metrics for Prometheus. They cover every scope, so a token must open them all."""
    if access.scopes is not None:
        raise HTTPException(403, "metrics cover every scope, so they need a token whose scopes are `*`")
    return Response(generate_latest(access.services.metrics), media_type=_TEXT)
