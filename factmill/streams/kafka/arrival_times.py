"""Carrying artifacts' arrival times through the stages in a header, so that the later stages can measure latency.

A batch has one arrival time: the earliest among the first headers of its fetches. Only one record in `_SPACING` is
given the header, which is enough for a fetch that begins anywhere in what a batch wrote.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from factmill.processors import topics
from factmill.processors.step import Record
from factmill.processors.topics import Topic
from factmill.streams.kafka.sending import RecordsByPartition
from factmill.streams.kafka.traces import with_headers

# The way through embed is left out, since its backlog has a metric of its own.
TIMED_TOPICS = frozenset(
    {
        topics.ARRIVALS,
        topics.SUPPORT,
        topics.CONTENT_UPDATES,
        topics.VERSIONS,
        topics.WORDINGS,
        topics.NOTES,
        topics.DETAILS,
        topics.ENRICHED,
    }
)

_HEADER = "factmill-arrived"
_SPACING = 256


def earliest_arrival(fetched: Iterable[tuple[Topic, Sequence[Record]]]) -> int | None:
    """Return a batch's arrival time in epoch milliseconds. Work that no artifact has just caused has none."""
    times = [_arrival_in(topic, records) for topic, records in fetched if records]
    return min((each for each in times if each is not None), default=None)


def with_arrival(outgoing: RecordsByPartition, arrived: int) -> RecordsByPartition:
    """Return the records, with the arrival time on the first for each partition and at intervals after it."""
    headers = [(_HEADER, str(arrived).encode())]
    result: RecordsByPartition = {}
    for tp, records in outgoing.items():
        marked = list(records)
        for index in range(0, len(marked), _SPACING):
            marked[index] = with_headers(marked[index], headers)
        result[tp] = marked
    return result


def creation_time(records: Sequence[Record]) -> int | None:
    """Return when the first of some records of the user's was produced, if it says."""
    if records and (records[0].timestamp or 0) > 0:
        return records[0].timestamp
    return None


def _arrival_in(topic: Topic, records: Sequence[Record]) -> int | None:
    if topic is topics.ARTIFACTS:
        return creation_time(records)
    if topic not in TIMED_TOPICS:
        return None
    for record in records[:_SPACING]:
        for name, value in getattr(record, "headers", ()):
            if name == _HEADER:
                with suppress(TypeError, ValueError):
                    return int(value)
    return None
