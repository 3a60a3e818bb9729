"""Handing the metrics to Prometheus, and answering a worker's probes on the same port."""

import logging
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from factmill.errors import FactmillError
from factmill.settings.telemetry import Metrics

log = logging.getLogger(__name__)

HealthCheck = Callable[[], str | None]
"""A check returns why it fails, or None. It is called from the server's threads."""


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *arguments: object) -> None:
        """The base class prints a line for every request."""


class _Ipv6Server(ThreadingWSGIServer):
    address_family = socket.AF_INET6


@contextmanager
def metrics_port(
    settings: Metrics, registry: CollectorRegistry, probes: Mapping[str, HealthCheck] | None = None
) -> Iterator[None]:
    """Serve the registry meanwhile, if a port is set. `probes` are served under their paths."""
    if settings.port is None:
        yield
        return
    host = settings.host.strip("[]")
    server_class = _Ipv6Server if ":" in host else ThreadingWSGIServer
    try:
        server = server_class((host, settings.port), _QuietHandler)
    except OSError as error:
        address = f"{settings.host}:{settings.port}"
        raise FactmillError(f"metrics.port: cannot listen on {address}: {error.strerror or error}") from None
    server.set_app(_application(registry, probes or {}))
    threading.Thread(target=server.serve_forever, name="factmill-metrics", daemon=True).start()
    log.info("Metrics are at http://%s:%d/metrics", settings.host, server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


def _application(registry: CollectorRegistry, probes: Mapping[str, HealthCheck]) -> WSGIApplication:
    serve_metrics: WSGIApplication = make_wsgi_app(registry)

    def application(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        probe = probes.get(request["PATH_INFO"])
        if probe is None:
            return serve_metrics(request, start_response)
        failure = probe()
        status = "503 Service Unavailable" if failure else "200 OK"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{failure or 'ok'}\n".encode()]

    return application
