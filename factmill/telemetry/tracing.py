"""Spans. While no exporter is running they are None, and OpenTelemetry is not even imported.

The tracer is ours alone, not OpenTelemetry's global one, so a program that embeds factmill keeps its own set-up.
The current span is shared, so ours nest inside that program's.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from factmill import __version__
from factmill.settings.telemetry import Traces

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

Attributes = Mapping[str, str | int | float | bool]
Carrier = Mapping[str, str]
"""W3C Trace Context headers."""

HEADERS = ("traceparent", "tracestate")
_EXPORT_SECONDS = 3

_running: list[tuple["Tracer", Traces]] = []


def is_on() -> bool:
    return bool(_running)


@contextmanager
def exporting(settings: Traces) -> Iterator[None]:
    """Trace the whole process meanwhile, if an endpoint is set. A receiver that is down costs spans, and no more."""
    if not settings.endpoint:
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

    url = settings.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    resource = Resource.create({"service.name": settings.service, "service.version": __version__})
    provider = TracerProvider(ParentBasedTraceIdRatio(settings.sample), resource)
    exporter = OTLPSpanExporter(url, headers=headers, timeout=_EXPORT_SECONDS)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
    _running.append(entry := (provider.get_tracer("factmill", __version__), settings))
    try:
        yield
    finally:
        _running.remove(entry)
        provider.shutdown()


@contextmanager
def span(name: str, parent: Carrier | None = None, kind: str = "INTERNAL") -> Iterator["Span | None"]:
    """The current span meanwhile: a child of the one that `parent` names, or else of the current one."""
    if not _running:
        yield None
        return
    from opentelemetry.trace import use_span

    with (
        spans(name, [parent], kind) as [started],
        # OpenTelemetry would record an error's message, which may quote a user.
        use_span(started, record_exception=False, set_status_on_exception=False),
    ):
        yield started


@contextmanager
def spans(name: str, parents: Sequence[Carrier | None], kind: str = "INTERNAL") -> Iterator[list["Span"]]:
    """One piece of work as a span in each of several traces. None of them becomes the current span."""
    if not _running:
        yield []
        return
    from opentelemetry.trace import SpanKind, StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    (tracer, settings), read = _running[-1], TraceContextTextMapPropagator().extract
    started = [tracer.start_span(name, read(parent) if parent else None, SpanKind[kind]) for parent in parents]
    try:
        yield started
    except Exception as error:
        for each in started:
            each.set_attribute("error.type", type(error).__name__)
            each.set_status(StatusCode.ERROR, str(error) if settings.user_text else None)
        raise
    finally:
        for each in started:
            each.end()


def describe(of: "Span | None", attributes: Attributes, user_text: Attributes | None = None) -> None:
    """Set attributes, under `factmill.`. Those in `user_text` only if the settings allow it."""
    if of and _running:
        allowed = {**attributes, **(user_text or {})} if _running[-1][1].user_text else attributes
        of.set_attributes({f"factmill.{name}": value for name, value in allowed.items()})


def carrier(of: "Span | None" = None) -> Carrier:
    """The headers that continue a span, or the current one. Empty if it is not being kept."""
    if not _running:
        return {}
    from opentelemetry.trace import get_current_span, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    if (of := of or get_current_span()).get_span_context().trace_flags.sampled:
        TraceContextTextMapPropagator().inject(headers, set_span_in_context(of))
    return headers
