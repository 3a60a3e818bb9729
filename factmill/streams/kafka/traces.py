"""Carrying traces through Kafka, in W3C headers.

A batch is one piece of work for many records, so it is a span in each trace that its records carry. It passes those
on in the first record that it sends to each partition. Nothing here runs while tracing is off.
"""

from collections.abc import Iterable, Sequence

from factmill.processors.step import Outgoing, Record
from factmill.telemetry.tracing import Carrier

RecordHeaders = list[tuple[str, bytes]]

_MAX_TRACES = 32


class Stamped(tuple[bytes | None, bytes | None]):
    headers: RecordHeaders


def stamped(records: Sequence[Outgoing], carriers: Iterable[Carrier]) -> Sequence[Outgoing]:
    first = Stamped(records[0])
    first.headers = [(name, value.encode()) for carrier in carriers for name, value in carrier.items()]
    return [first, *records[1:]]


def parents_of(records: Iterable[Record]) -> list[Carrier]:
    """One parent for each trace that is being kept, as many as a batch may join."""
    found: dict[str, dict[str, str]] = {}
    for record in records:
        parent: dict[str, str] = {}
        for name, value in getattr(record, "headers", ()):
            text = (value or b"")[:512].decode("latin-1")
            if name == "tracestate":
                parent[name] = text
            elif name == "traceparent" and _is_sampled(text):
                found.setdefault(text[3:35], parent := {name: text})
                if len(found) == _MAX_TRACES:
                    return list(found.values())
    return list(found.values())


def _is_sampled(traceparent: str) -> bool:
    return len(traceparent) >= 55 and traceparent[54] in "13579bdf"
