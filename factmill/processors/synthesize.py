"""synthesize: knowledge by source, and a `related_source` link for each pair of sources that lead a fact.

State:
    t<scope>/<source>/<partition>  each dedup partition's latest tally
    s<scope>/<source>              the lowest fact id of a source that leads any
    p<scope>                       how many of the scope's sources were allowed links, when they were last emitted
"""

from collections.abc import Sequence
from heapq import merge
from itertools import combinations, islice

from factmill.models.records import MAX_DERIVED_FROM, Knowledge
from factmill.models.rules import Rules
from factmill.processors.messages import Tally, pack, read_tally
from factmill.processors.relationships import Link
from factmill.processors.step import Outgoing, Record, Step
from factmill.processors.topics import KNOWLEDGE, RELATIONSHIPS

_MAX_PARTITIONS = 4096


class Synthesize:
    """The processor of the synthesize stage."""

    def __init__(self, rules: Rules, first_rules: Rules) -> None:
        self._limit = rules.related_sources
        self._first_limit = first_rules.related_sources

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        by_scope: dict[str, list[Tally]] = {}
        for record in records:
            by_scope.setdefault((record.key or b"").decode(), []).append(read_tally(record.value or b""))
        for scope, tallies in by_scope.items():
            self._apply(scope, tallies, step)

    def _apply(self, scope: str, tallies: list[Tally], step: Step) -> None:
        limit_key = f"p{scope}".encode()
        stored_limit = step.state.get(limit_key)
        before = _paired_sources(scope, int(stored_limit or self._first_limit), step)
        sources = dict.fromkeys(tally.source for tally in tallies)
        known = {source: _summary(scope, source, step) for source in sources}
        for tally in tallies:
            _store(scope, tally, step)
        for source in sources:
            knowledge = _summary(scope, source, step)
            if knowledge != known[source]:
                _publish(knowledge, step)
        after = _paired_sources(scope, self._limit, step)
        if after != before:
            _relate(scope, before, after, step)
        limit = b"%d" % self._limit
        if limit != stored_limit:
            step.state.put(limit_key, limit)


def relate_again(key: bytes, tally: bytes) -> Outgoing:
    """Return a stored tally as a record. It changes nothing, but has its scope's sources paired again."""
    scope, _, _ = key.partition(b"/")
    return scope, tally


def _paired_sources(scope: str, limit: int, step: Step) -> dict[str, str]:
    """Return the sources that get links, each with its lowest fact id."""
    rows = step.state.scan(f"s{scope}/".encode(), limit)
    return {source.decode(): lowest.decode() for source, lowest in rows}


def _store(scope: str, tally: Tally, step: Step) -> None:
    """Store a tally, unless the stored one is as new."""
    key = f"t{scope}/{tally.source}/{tally.partition}".encode()
    row = step.state.get(key)
    # Only a replayed dead letter can be out of order.
    if row is None or read_tally(row).seq < tally.seq:
        step.state.put(key, pack(tally))


def _summary(scope: str, source: str, step: Step) -> Knowledge:
    """Add up a source's tallies from all partitions."""
    tallies = [read_tally(row) for _, row in step.state.scan(f"t{scope}/{source}/".encode(), _MAX_PARTITIONS)]
    count = sum(tally.count for tally in tallies)
    lowest = list(islice(merge(*(tally.lowest for tally in tallies)), MAX_DERIVED_FROM))
    return Knowledge(
        id=f"source:{source}",
        scope=scope,
        kind="source",
        subject=source,
        content=f"Aggregated {count} facts from {source}",
        count=count,
        derived_from=lowest,
    )


def _publish(knowledge: Knowledge, step: Step) -> None:
    row_key = f"s{knowledge.scope}/{knowledge.subject}".encode()
    key = f"{knowledge.scope}/{knowledge.id}".encode()
    if knowledge.count:
        step.state.put(row_key, knowledge.derived_from[0].encode())
        step.emit(KNOWLEDGE, key, knowledge.model_dump_json().encode())
    else:
        step.state.delete(row_key)
        step.emit(KNOWLEDGE, key, None)


def _pairs(sources: dict[str, str]) -> dict[tuple[str, str], list[str]]:
    """Return each pair of sources, with a fact of each as its evidence."""
    return {(one, other): [sources[one], sources[other]] for one, other in combinations(sources, 2)}


def _relate(scope: str, before: dict[str, str], after: dict[str, str], step: Step) -> None:
    old = _pairs(before)
    new = _pairs(after)
    for pair in sorted(old.keys() - new.keys()):
        step.emit(RELATIONSHIPS, *Link(scope, "related_source", *pair).withdrawn())
    for pair, fact_ids in new.items():
        if old.get(pair) != fact_ids:
            link = Link(scope, "related_source", *pair)
            step.emit(RELATIONSHIPS, *link.asserted(1.0, fact_ids, "both sources lead a fact"))
