"""Carrying traces through Kafka, in W3C headers.

A batch is one piece of work for many records, so it is a span in each trace that its records carry. It passes those
on in the first record that it sends to each partition. Nothing here runs while tracing is off.
"""

from collections.abc import Iterable, Sequence

from factmill.processors.step import Outgoing, Record
from factmill.telemetry.tracing import Carrier

RecordHeaders = list[tuple[str, bytes]]

_MAX_TRACES = 32
_MAX_HEADER = 512
# A traceparent reads `00-<trace id>-<span id>-<flags>` in hex, and the lowest bit of the flags means "sampled".
_TRACE_ID = slice(3, 35)
_TRACEPARENT_LENGTH = 55
_ODD_DIGITS = "13579bdf"


class Stamped(tuple[bytes | None, bytes | None]):
    """An outgoing record that also has headers."""

    headers: RecordHeaders


def with_headers(record: Outgoing, headers: RecordHeaders) -> Outgoing:
    """Return a record with these headers after any that it has."""
    result = Stamped(record)
    result.headers = [*getattr(record, "headers", ()), *headers]
    return result


def stamped(records: Sequence[Outgoing], carriers: Iterable[Carrier]) -> Sequence[Outgoing]:
    """Return the records, with the traces' headers on the first."""
    headers = [(name, value.encode()) for carrier in carriers for name, value in carrier.items()]
    return [with_headers(records[0], headers), *records[1:]]


def parents_of(records: Iterable[Record]) -> list[Carrier]:
    """Return one parent for each sampled trace in the records, up to the number that a batch may join."""
    found: dict[str, dict[str, str]] = {}
    for record in records:
        parent: dict[str, str] = {}
        for name, value in getattr(record, "headers", ()):
            text = (value or b"")[:_MAX_HEADER].decode("latin-1")
            if name == "tracestate":
                parent[name] = text
            elif name == "traceparent" and _is_sampled(text):
                parent = {name: text}
                found.setdefault(text[_TRACE_ID], parent)
                if len(found) == _MAX_TRACES:
                    return list(found.values())
    return list(found.values())


def _is_sampled(traceparent: str) -> bool:
    return len(traceparent) >= _TRACEPARENT_LENGTH and traceparent[_TRACEPARENT_LENGTH - 1] in _ODD_DIGITS
