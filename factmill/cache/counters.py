"""What the cache and the watches have done, for metrics."""

import threading
from collections import Counter
from collections.abc import Callable

from factmill.telemetry import metrics

Listener = Callable[[str, str, float], None]
"""Gets a name, a label and an amount. It must be quick, and may be called on any thread."""


def _export(name: str, label: str, amount: float) -> None:
    match name, label:
        case "hit", _:
            metrics.CACHE_LOOKUPS.labels(label).inc(amount)
        case "miss", _:
            metrics.CACHE_LOOKUPS.labels(name).inc(amount)
        case "invalidation", _:
            metrics.CACHE_INVALIDATIONS.inc(amount)
        case "invalidation_delay", _:
            metrics.CACHE_DELAY.observe(amount)
        case "error", "l2":
            metrics.CACHE_REDIS_ERRORS.inc(amount)


class Counters:
    """name                 label                                      amount

    hit                  the tier: l1, l2 or l3                     1
    miss                 the kind: search, context, answer, report  1
    invalidation         the reason                                 how many entries
    invalidation_delay                                              seconds from a record's writing to its taking effect
    error                the tier                                   1
    watch                recomputed or fired                        1
    """

    def __init__(self) -> None:
        self._totals = Counter[tuple[str, str]]()
        self._lock = threading.Lock()
        self._listeners: list[Listener] = [_export]

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def add(self, name: str, label: str, count: int = 1) -> None:
        if count:
            with self._lock:
                self._totals[name, label] += count
            self.observe(name, label, count)

    def observe(self, name: str, label: str, amount: float) -> None:
        for listener in self._listeners:
            listener(name, label, amount)

    def snapshot(self) -> dict[str, dict[str, int]]:
        """The totals by name and label. Delays go to listeners only."""
        totals: dict[str, dict[str, int]] = {}
        with self._lock:
            for (name, label), count in self._totals.items():
                totals.setdefault(name, {})[label] = count
        return totals
