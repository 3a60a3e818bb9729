"""factmill's own processors, a record at a time, for engines that work that way.

The peers are spared the tallies and synthesize, which factmill runs as well.
"""

import os

from factmill.models.rules import Rules
from factmill.processors import topics
from factmill.processors.dedup.stage import merge_support
from factmill.processors.normalize.stage import Normalize
from factmill.processors.step import Record, Step
from factmill.processors.track.stage import Track

BROKER, PREFIX, FOLDER = (os.environ[f"FACTMILL_{name}"] for name in ("BROKER", "TOPIC_PREFIX", "DATA"))
GROUP = PREFIX + "workers"
MAX_BYTES = Rules().limits.record_size
STAGES = {
    "normalize": (topics.ARTIFACTS, Normalize(Rules())),
    "track": (topics.ARRIVALS, Track(Rules())),
    "dedup": (topics.SUPPORT, lambda records, step: merge_support(records, step, None)),
}
OUTPUTS = [topics.ARRIVALS, topics.VERSIONS, topics.PROVENANCE, topics.SUPPORT, topics.FACTS, topics.CONTENT_UPDATES]


class Rows:
    """A peer's key-value state. It has no ordered scan, which only deletions need."""

    def __init__(self, get):
        self.get = get

    def prefetch(self, keys):
        pass


def process(processor, key, value, timestamp, get):
    step = Step(Rows(get))
    processor([Record(key, value, timestamp)], step)
    return step
