"""What waits in each partition of the stages' inputs, and for how long it has waited."""

from collections import deque
from typing import NamedTuple, Protocol, runtime_checkable

# Sightings are kept no closer together than this share of the wait, so a week's backlog keeps under a thousand.
_PRECISION = 0.01


class PartitionBacklog(NamedTuple):
    """The offsets of one partition that a stage or an input reads."""

    stage: str
    topic: str
    partition: int
    position: int
    """This is the next offset to be processed."""
    stable_end: int
    """This is Kafka's last stable offset. Nothing from here on can be read until an open transaction ends."""
    end: int


@runtime_checkable
class PartitionedEngine(Protocol):
    """An engine whose topics have partitions and transactions."""

    def backlogs(self) -> list[PartitionBacklog]:
        """Return every partition that a stage or an input reads."""


class _Sighting(NamedTuple):
    end: int
    time: float


class WaitTimer:
    """Times the oldest waiting record of one partition, from when its offset was first seen.

    It reads no record and trusts no producer's clock. The result is too low by up to the time between two calls.
    """

    def __init__(self) -> None:
        self._sightings: deque[_Sighting] = deque()

    def waited(self, position: int, end: int, now: float) -> float:
        """Note where the partition ends, and return the seconds for which the record at `position` has waited."""
        sightings = self._sightings
        if sightings and end < sightings[-1].end:
            # The topic has been created again.
            sightings.clear()
        while sightings and sightings[0].end <= position:
            sightings.popleft()
        if position >= end:
            return 0
        if self._is_worth_keeping(end, now):
            sightings.append(_Sighting(end, now))
        return now - sightings[0].time

    def _is_worth_keeping(self, end: int, now: float) -> bool:
        if not self._sightings:
            return True
        oldest = self._sightings[0]
        newest = self._sightings[-1]
        return end > newest.end and now - newest.time >= _PRECISION * (now - oldest.time)
