"""What is measured of a batch. The work does not grow with the batch's size."""

import time
from datetime import datetime

import msgspec

from factmill.processors.step import Step
from factmill.processors.topics import CONTENT_UPDATES
from factmill.telemetry import metrics
from factmill.telemetry.instruments import BoundedLabel

_SAMPLES = 16
_source_label = BoundedLabel(50)


class _Timestamped(msgspec.Struct):
    timestamp: datetime


_read_update = msgspec.json.Decoder(_Timestamped).decode


def observe_batch(stage: str, records: int, seconds: float, step: Step) -> None:
    """On Kafka this follows the commit. Embedded it comes just before, since all the stages share one."""
    metrics.STAGE_RECORDS.labels(stage).inc(records)
    metrics.STAGE_SECONDS.labels(stage).observe(seconds)
    now = time.time()
    for (source, is_duplicate), count in step.supporters.items():
        source = _source_label(source)
        metrics.SUPPORTERS.labels(source).inc(count)
        metrics.DUPLICATES.labels(source).inc(count * is_duplicate)
        metrics.LAST_ARTIFACT.labels(source).set(now)
    if updates := step.outputs.get(CONTENT_UPDATES):
        stride = -(-len(updates) // _SAMPLES)
        for at in range(0, len(updates), stride):
            arrived = _read_update(updates[at][1] or b"").timestamp.timestamp()
            # A producer's clock may be ahead of ours.
            metrics.FACT_LATENCY.observe(max(0.0, now - arrived), min(stride, len(updates) - at))
