"""Turns the partitions' offsets into the metrics that say why a stage is late."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client import Metric

from factmill.streams.backlog import PartitionBacklog, WaitTimer
from factmill.telemetry import metrics
from factmill.telemetry.instruments import BoundedLabel

_Timers = defaultdict[tuple[str, str, int], WaitTimer]

_MAX_TOPICS = 100


class BacklogMetrics:
    """It remembers earlier scrapes, since a wait is timed from the first one that saw it."""

    def __init__(self) -> None:
        self._record_timers: _Timers = defaultdict(WaitTimer)
        self._transaction_timers: _Timers = defaultdict(WaitTimer)
        self._topic_label = BoundedLabel(_MAX_TOPICS)

    def of(self, backlogs: Sequence[PartitionBacklog], now: float) -> Iterator[Metric]:
        """Yield the metrics for one scrape."""
        self._forget_all_but(backlogs)
        yield self._lag_seconds(backlogs, now)
        yield from self._open_transactions(backlogs, now)
        yield from _by_partition(backlogs)

    def _lag_seconds(self, backlogs: Sequence[PartitionBacklog], now: float) -> Metric:
        longest: defaultdict[str, float] = defaultdict(float)
        for backlog in backlogs:
            waited = self._record_timers[_key(backlog)].waited(backlog.position, backlog.end, now)
            longest[backlog.stage] = max(longest[backlog.stage], waited)
        return metrics.STAGE_LAG_SECONDS.of(longest)

    def _open_transactions(self, backlogs: Sequence[PartitionBacklog], now: float) -> Iterator[Metric]:
        held = Counter[tuple[str, str]]()
        longest: defaultdict[tuple[str, str], float] = defaultdict(float)
        for backlog in backlogs:
            labels = (backlog.stage, self._topic_label(backlog.topic))
            waited = self._transaction_timers[_key(backlog)].waited(backlog.stable_end, backlog.end, now)
            held[labels] += max(0, backlog.end - backlog.stable_end)
            longest[labels] = max(longest[labels], waited)
        yield metrics.OPEN_TRANSACTION_RECORDS.of(held)
        yield metrics.OPEN_TRANSACTION_SECONDS.of(longest)

    def _forget_all_but(self, backlogs: Sequence[PartitionBacklog]) -> None:
        """An input's topics come and go."""
        current = set(map(_key, backlogs))
        for timers in (self._record_timers, self._transaction_timers):
            for key in timers.keys() - current:
                del timers[key]


def _key(backlog: PartitionBacklog) -> tuple[str, str, int]:
    return backlog.stage, backlog.topic, backlog.partition


def _by_partition(backlogs: Sequence[PartitionBacklog]) -> Iterator[Metric]:
    readable = Counter[tuple[str, str]]()
    written = Counter[tuple[str, str]]()
    for backlog in backlogs:
        labels = (backlog.stage, str(backlog.partition))
        readable[labels] += max(0, backlog.stable_end - backlog.position)
        written[labels] += backlog.end
    yield metrics.PARTITION_LAG.of(readable)
    yield metrics.PARTITION_RECORDS.of(written)
