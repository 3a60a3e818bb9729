"""What is measured of a batch. The work does not grow with the batch's size."""

import math
import time
from datetime import datetime

import msgspec

from factmill.processors.step import Outgoing, Step
from factmill.processors.topics import CONTENT_UPDATES, ENRICHED, INVALIDATIONS, RELATIONSHIPS
from factmill.telemetry import metrics
from factmill.telemetry.instruments import BoundedLabel

_SAMPLES = 16
_LATENCY_BY_TOPIC = {
    RELATIONSHIPS: metrics.LINK_LATENCY,
    ENRICHED: metrics.ENRICHED_LATENCY,
    INVALIDATIONS: metrics.INVALIDATION_LATENCY,
}
_source_label = BoundedLabel(50)


class _Timestamped(msgspec.Struct):
    """The one field of a content update that is measured."""

    timestamp: datetime


_read_update = msgspec.json.Decoder(_Timestamped).decode


def observe_batch(stage: str, records: int, seconds: float, step: Step) -> None:
    """Record a batch's size, time and results in the metrics.

    On Kafka this follows the commit. Embedded it comes just before, since all the stages share one.
    """
    metrics.STAGE_RECORDS.labels(stage).inc(records)
    metrics.STAGE_SECONDS.labels(stage).observe(seconds)
    now = time.time()
    for (source, is_duplicate), count in step.supporters.items():
        source = _source_label(source)
        metrics.SUPPORTERS.labels(source).inc(count)
        # Adding zero still creates the series.
        metrics.DUPLICATES.labels(source).inc(count if is_duplicate else 0)
        metrics.LAST_ARTIFACT.labels(source).set(now)
    updates = step.outputs.get(CONTENT_UPDATES)
    if updates:
        _observe_latency(updates, now)


def observe_outputs(step: Step, arrived: int) -> None:
    """Give a committed batch's links, enriched records and invalidations the latency of its first artifact.

    `arrived` is in epoch milliseconds.
    """
    latency = max(0.0, time.time() - arrived / 1000)
    for topic, histogram in _LATENCY_BY_TOPIC.items():
        records = step.outputs.get(topic)
        if records:
            histogram.observe(latency, len(records))


def _observe_latency(updates: list[Outgoing], now: float) -> None:
    """Measure a few evenly spaced updates, each of which stands for those up to the next."""
    stride = math.ceil(len(updates) / _SAMPLES)
    for index in range(0, len(updates), stride):
        _, value = updates[index]
        arrived = _read_update(value or b"").timestamp.timestamp()
        # A producer's clock may be ahead of ours.
        latency = max(0.0, now - arrived)
        metrics.FACT_LATENCY.observe(latency, min(stride, len(updates) - index))
