"""Chooses the few figures that a chart of a grouped count or of a metric shows."""

import math
from collections.abc import Sequence

from factmill.answers.research.metric_series import MetricPoint
from factmill.models.answers import ChartPoint, ChartSeries
from factmill.retrieval.artifact_sets import GroupSize

_MAX_GROUPS = 24
_STRETCHES = 30


def chart_of_groups(name: str, groups: Sequence[GroupSize], is_in_order_of_time: bool) -> ChartSeries:
    """Keep the first groups, or the latest periods."""
    kept = groups[-_MAX_GROUPS:] if is_in_order_of_time else groups[:_MAX_GROUPS]
    points = [ChartPoint(label=value, value=size, text=f"{size:,}") for value, size in kept]
    return ChartSeries(name=name, points=points, total_points=len(groups))


def chart_of_readings(name: str, readings: Sequence[MetricPoint]) -> ChartSeries:
    """Keep both ends, and the lowest and highest of each stretch, so that no peak is lost. The oldest comes first."""
    finite = [reading for reading in readings if math.isfinite(reading.amount.value)]
    length = max(1, math.ceil(len(finite) / _STRETCHES))
    kept = {*finite[:1], *finite[-1:]}
    for start in range(0, len(finite), length):
        stretch = sorted(finite[start : start + length], key=lambda reading: reading.amount.value)
        kept |= {stretch[0], stretch[-1]}
    points = [
        ChartPoint(label=reading.time.isoformat(), value=reading.amount.value, text=reading.written)
        for reading in finite
        if reading in kept
    ]
    return ChartSeries(name=name, points=points, total_points=len(readings))
