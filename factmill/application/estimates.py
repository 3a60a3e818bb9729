"""Estimates what other rules would change, by running a sample of the stored artifacts under both in memory."""

from collections.abc import Iterator
from heapq import nsmallest
from zlib import crc32

from factmill.application.stored_hook_results import with_stored_results
from factmill.models.changes import Estimate, RecordChanges
from factmill.processors.messages import Arrival, pack, read_version, thread_key
from factmill.processors.step import Outgoing
from factmill.processors.topics import (
    ARRIVALS,
    DEAD_LETTERS,
    FACTS,
    KNOWLEDGE,
    PROVENANCE,
    RELATIONSHIPS,
    VECTORS,
    VERSIONS,
    Topic,
)
from factmill.streams.engine import Engine
from factmill.streams.flow import MemoryFlow
from factmill.streams.topology import Topology

SAMPLE_SIZE = 5000


def estimate(engine: Engine, old: Topology, new: Topology) -> Estimate:
    """Compare the sample's results. Links and duplicates whose other end is outside the sample are not seen."""
    sample, artifacts = _sample(engine)
    arrivals = [(thread_key(key), pack(Arrival(version, 0, ("sample", None, None)))) for key, version in sample]
    old = with_stored_results(old, engine, {key for key, _ in sample})
    flows = [MemoryFlow(old), MemoryFlow(new)]
    for flow in flows:
        flow.push(ARRIVALS, arrivals)
        flow.drain()
    if old.rules.links.cosine != new.rules.links.cosine:
        _add_vectors(engine, flows)
    before, after = flows
    records = {
        topic.name: _compare(_live(before, topic), _live(after, topic))
        for topic in (FACTS, PROVENANCE, KNOWLEDGE, RELATIONSHIPS)
    }
    new_letters = set(after.written[DEAD_LETTERS]) - set(before.written[DEAD_LETTERS])
    if new_letters:
        records[DEAD_LETTERS.name] = RecordChanges(added=len(new_letters))
    return Estimate(artifacts=artifacts, sampled=len(sample), records=records)


def _sample(engine: Engine) -> tuple[list[tuple[bytes, bytes]], int]:
    """Return some live versions, and how many there are in all. An issue and its comments are taken together."""
    count = 0

    def live_versions() -> Iterator[tuple[bytes, bytes]]:
        nonlocal count
        for key, version in engine.current(VERSIONS):
            if not read_version(version).deleted:
                count += 1
                yield key, version

    sample = nsmallest(SAMPLE_SIZE, live_versions(), key=lambda record: crc32(thread_key(record[0])))
    return sample, count


def _add_vectors(engine: Engine, flows: list[MemoryFlow]) -> None:
    """Give each flow the stored vectors of its facts. A dry run loads no model."""
    facts = {key for flow in flows for key, _ in flow.written[FACTS]}
    vectors: list[Outgoing] = [(key, value) for key, value in engine.current(VECTORS) if key in facts]
    for flow in flows:
        flow.push(VECTORS, vectors)
        flow.drain()


def _live(flow: MemoryFlow, topic: Topic) -> dict[bytes | None, bytes]:
    return {key: value for key, value in dict(flow.written[topic]).items() if value is not None}


def _compare(before: dict[bytes | None, bytes], after: dict[bytes | None, bytes]) -> RecordChanges:
    return RecordChanges(
        added=len(after.keys() - before.keys()),
        changed=sum(before[key] != after[key] for key in before.keys() & after.keys()),
        removed=len(before.keys() - after.keys()),
    )
