"""What prometheus-client lacks: weighted observations, figures read on a scrape, and a cap on a label's values."""

import threading
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString


class SampledHistogram(Collector):
    """A histogram of samples, each with a weight. Unweighted, the large and slow batches would hardly count."""

    def __init__(self, name: str, description: str, bounds: Sequence[float], registry: CollectorRegistry) -> None:
        self._name = name
        self._description = description
        self._bounds = [*bounds, float("inf")]
        self._counts = [0] * len(self._bounds)
        self._sum = 0.0
        self._lock = threading.Lock()
        registry.register(self)

    def observe(self, value: float, times: int) -> None:
        """Count a value as if it had been seen so many times."""
        with self._lock:
            self._counts[bisect_left(self._bounds, value)] += times
            self._sum += value * times

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            buckets = list(zip(map(floatToGoString, self._bounds), accumulate(self._counts), strict=True))
            return [HistogramMetricFamily(self._name, self._description, buckets, self._sum)]


class CollectedMetric:
    """A metric whose values are kept elsewhere. It is a counter if its name ends in `_total`."""

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self.name = name
        self.description = description
        self.labels = labels

    def of(self, values: float | Mapping[str, float] | Mapping[tuple[str, str], float]) -> Metric:
        """Return the metric for one scrape, from a single value or from values by label."""
        kind = CounterMetricFamily if self.name.endswith("_total") else GaugeMetricFamily
        family = kind(self.name, self.description, labels=self.labels)
        if not isinstance(values, Mapping):
            family.add_metric([], values)
            return family
        for labels, value in values.items():
            family.add_metric([labels] if isinstance(labels, str) else labels, value)
        return family


class BoundedLabel:
    """Lets the first so many values of a label through, and calls the rest `other`."""

    def __init__(self, max_values: int, known: Iterable[str] = ()) -> None:
        self._max_values = max_values
        self._seen = set(known)

    def __call__(self, value: str) -> str:
        if value not in self._seen and len(self._seen) < self._max_values:
            self._seen.add(value)
        return value if value in self._seen else "other"
