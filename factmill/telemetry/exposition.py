"""Handing the metrics to Prometheus."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server

from factmill.errors import FactmillError
from factmill.settings.telemetry import Metrics

log = logging.getLogger(__name__)


@contextmanager
def metrics_port(settings: Metrics, registry: CollectorRegistry) -> Iterator[None]:
    """Serve the registry meanwhile, if a port is set."""
    if settings.port is None:
        yield
        return
    try:
        server, _ = start_http_server(settings.port, settings.host.strip("[]"), registry)
    except OSError as error:
        address = f"{settings.host}:{settings.port}"
        raise FactmillError(f"metrics.port: cannot listen on {address}: {error.strerror or error}") from None
    log.info("Metrics are at http://%s:%d/metrics", settings.host, server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
