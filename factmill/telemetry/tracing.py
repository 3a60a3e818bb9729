"""Tracing. While no exporter is running, spans are None.

OpenTelemetry is slow to load, so each function imports it only once it knows that tracing is on.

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
    """Tell whether an exporter is running."""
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
    entry = (provider.get_tracer("factmill", __version__), settings)
    _running.append(entry)
    try:
        yield
    finally:
        _running.remove(entry)
        provider.shutdown()


@contextmanager
def span(name: str, parent: Carrier | None = None, kind: str = "INTERNAL") -> Iterator["Span | None"]:
    """Open a span and make it the current one. Its parent is the one that `parent` names, or else the current one."""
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
    """Open a span in each of several traces, for one piece of work. None of them becomes the current span."""
    if not _running:
        yield []
        return
    from opentelemetry.trace import SpanKind, StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    tracer, settings = _running[-1]
    read = TraceContextTextMapPropagator().extract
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
    """Set a span's attributes, under `factmill.`. Those in `user_text` are set only if the settings allow it."""
    if not of or not _running:
        return
    _, settings = _running[-1]
    if user_text and settings.user_text:
        attributes = {**attributes, **user_text}
    of.set_attributes({f"factmill.{name}": value for name, value in attributes.items()})


def carrier(of: "Span | None" = None) -> Carrier:
    """Return the headers that continue a span, or the current one. They are empty if it is not sampled."""
    if not _running:
        return {}
    from opentelemetry.trace import get_current_span, set_span_in_context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    of = of or get_current_span()
    if of.get_span_context().trace_flags.sampled:
        TraceContextTextMapPropagator().inject(headers, set_span_in_context(of))
    return headers
