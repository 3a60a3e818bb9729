from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.fakes.loopback import LoopbackServer, QuietHandler


class Span(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict


class Receiver(LoopbackServer):
    """An OTLP/HTTP endpoint."""

    def __init__(self):
        super().__init__(_Export)
        self.spans, self.requests, self.raw = [], [], b""

    def trace(self, trace):
        """Its spans by name."""
        return {span.name: span for span in list(self.spans) if span.trace == trace}


class _Export(QuietHandler):
    def do_POST(self):
        body = self.body()
        self.server.raw += body
        self.server.requests.append((self.path, self.headers["Authorization"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in [span for scope in resource.scope_spans for span in scope.spans]:
                attributes = {each.key: each.value.ListFields()[0][1] for each in span.attributes}
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                self.server.spans.append(Span(span.name, *ids, attributes))
        self.send_response(200)
        self.end_headers()
