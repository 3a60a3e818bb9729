import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Span(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict


class Receiver(ThreadingHTTPServer):
    """An OTLP/HTTP endpoint."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Export)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.requests, self.raw = [], [], b""

    def trace(self, trace):
        """Its spans by name."""
        return {span.name: span for span in list(self.spans) if span.trace == trace}


class _Export(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.raw += body
        self.server.requests.append((self.path, self.headers["Authorization"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in [span for scope in resource.scope_spans for span in scope.spans]:
                attributes = {each.key: each.value.ListFields()[0][1] for each in span.attributes}
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                self.server.spans.append(Span(span.name, *ids, attributes))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def prometheus():
    """The programs that the stack needs."""
    needed = ("prometheus", "promtool", "redis-server", "docker-compose")
    if missing := [program for program in needed if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {', '.join(missing)}")
