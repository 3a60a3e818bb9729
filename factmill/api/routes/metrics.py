"""Prometheus's scrape, and the measuring and tracing of every request."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPMethod

from fastapi import APIRouter, FastAPI, HTTPException, Response
from prometheus_client import generate_latest
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factmill.api.access import ReadAccess
from factmill.telemetry import metrics, tracing
from factmill.telemetry.exposition import metrics_port

log = logging.getLogger(__name__)

router = APIRouter(tags=["health"])

_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_PROBES = ("/metrics", "/healthz", "/readyz")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def scrape(access: ReadAccess) -> Response:
    """Metrics for Prometheus. They cover every scope, so a token must open them all."""
    if access.scopes is not None:
        raise HTTPException(403, "metrics cover every scope, so they need a token whose scopes are `*`")
    return Response(generate_latest(access.mill._registry), media_type=_TEXT)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with metrics_port(app.state.mill.settings.metrics, app.state.mill._registry):
        yield


class RequestMetrics:
    """A request is named by its route's pattern. Its path holds the caller's own words, and has no bound."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            await self._app(scope, receive, send)
            return
        began, status, seconds = time.perf_counter(), 500, None

        async def watched(message: Message) -> None:
            nonlocal status, seconds
            if message["type"] == "http.response.start":
                status, seconds = message["status"], time.perf_counter() - began
            await send(message)

        with tracing.span("request", _parent(scope), "SERVER") as span:
            try:
                await self._app(scope, receive, watched)
            finally:
                route = getattr(scope.get("route"), "path", "other")
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
                _note(method, route, status, seconds or time.perf_counter() - began)
                if span:
                    span.update_name(f"{method} {route}")
                    span.set_attributes(
                        {"http.request.method": method, "http.route": route, "http.response.status_code": status}
                    )


def _parent(scope: Scope) -> tracing.Carrier | None:
    if not tracing.is_on():
        return None
    headers = Headers(scope=scope)
    return {name: headers[name] for name in tracing.HEADERS if name in headers}


def _note(method: str, route: str, status: int, seconds: float) -> None:
    metrics.HTTP_REQUESTS.labels(route, status).inc()
    metrics.HTTP_SECONDS.labels(route).observe(seconds)
    fields = {"method": method, "route": route, "status": status, "duration_ms": round(1000 * seconds, 1)}
    log.debug("%s %s %d in %.1f ms", *fields.values(), extra={"fields": fields})


MIDDLEWARE = (RequestMetrics,)
