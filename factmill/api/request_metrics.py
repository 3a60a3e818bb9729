"""Measures and traces every request."""

import logging
import time
from http import HTTPMethod

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from factmill.telemetry import metrics, tracing

log = logging.getLogger(__name__)

_PROBES = ("/metrics", "/healthz", "/readyz")


class RequestMetrics:
    """A request is named by its route's pattern. Its path holds the caller's own words, and has no bound."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        status = 500
        seconds_to_start = None

        async def measured_send(message: Message) -> None:
            nonlocal status, seconds_to_start
            if message["type"] == "http.response.start":
                status = message["status"]
                seconds_to_start = time.perf_counter() - began
            await send(message)

        with tracing.span("request", _parent_span(scope), "SERVER") as span:
            try:
                await self._app(scope, receive, measured_send)
            finally:
                route = getattr(scope.get("route"), "path", "other")
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
                _count(method, route, status, seconds_to_start or time.perf_counter() - began)
                if span:
                    span.update_name(f"{method} {route}")
                    span.set_attributes(
                        {"http.request.method": method, "http.route": route, "http.response.status_code": status}
                    )


def _parent_span(scope: Scope) -> tracing.Carrier | None:
    if not tracing.is_on():
        return None
    headers = Headers(scope=scope)
    return {name: headers[name] for name in tracing.HEADERS if name in headers}


def _count(method: str, route: str, status: int, seconds: float) -> None:
    metrics.HTTP_REQUESTS.labels(route, status).inc()
    metrics.HTTP_SECONDS.labels(route).observe(seconds)
    fields = {"method": method, "route": route, "status": status, "duration_ms": round(1000 * seconds, 1)}
    log.debug("%s %s %d in %.1f ms", *fields.values(), extra={"fields": fields})
