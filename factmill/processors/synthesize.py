"""synthesize: knowledge by source, and a `related_source` link for each pair of sources that lead a fact.

State:
    t<scope>/<source>/<partition>  each dedup partition's latest tally
    s<scope>/<source>              the lowest fact id of a source that leads any
"""

from collections.abc import Sequence
from heapq import merge
from itertools import combinations, islice

from factmill.models.records import MAX_DERIVED_FROM, Knowledge
from factmill.models.rules import Rules
from factmill.processors.messages import Tally, pack, read_tally
from factmill.processors.relationships import Link
from factmill.processors.step import Record, Step
from factmill.processors.topics import KNOWLEDGE, RELATIONSHIPS

_MAX_PARTITIONS = 4096


class Synthesize:
    """The processor of the synthesize stage."""

    def __init__(self, rules: Rules) -> None:
        self._related_sources = rules.related_sources

    def __call__(self, records: Sequence[Record], step: Step) -> None:
        by_scope: dict[str, list[Tally]] = {}
        for record in records:
            by_scope.setdefault((record.key or b"").decode(), []).append(read_tally(record.value or b""))
        for scope, tallies in by_scope.items():
            before = self._paired_sources(scope, step)
            changed = []
            for tally in tallies:
                if _store(scope, tally, step):
                    changed.append(tally.source)
            for source in dict.fromkeys(changed):
                _summarize(scope, source, step)
            after = self._paired_sources(scope, step)
            if after != before:
                _relate(scope, before, after, step)

    def _paired_sources(self, scope: str, step: Step) -> dict[str, str]:
        """Return the sources that get links, as many as the setting allows, each with its lowest fact id."""
        rows = step.state.scan(f"s{scope}/".encode(), self._related_sources)
        return {source.decode(): lowest.decode() for source, lowest in rows}


def _store(scope: str, tally: Tally, step: Step) -> bool:
    """Store a tally, and tell whether it was newer than the stored one."""
    key = f"t{scope}/{tally.source}/{tally.partition}".encode()
    row = step.state.get(key)
    # Only a replayed dead letter can be out of order.
    is_newer = row is None or read_tally(row).seq < tally.seq
    if is_newer:
        step.state.put(key, pack(tally))
    return is_newer


def _summarize(scope: str, source: str, step: Step) -> None:
    """Add up a source's tallies from all partitions, and emit its knowledge."""
    tallies = [read_tally(row) for _, row in step.state.scan(f"t{scope}/{source}/".encode(), _MAX_PARTITIONS)]
    count = sum(tally.count for tally in tallies)
    lowest = list(islice(merge(*(tally.lowest for tally in tallies)), MAX_DERIVED_FROM))
    knowledge = Knowledge(
        id=f"source:{source}",
        scope=scope,
        kind="source",
        subject=source,
        content=f"Aggregated {count} facts from {source}",
        count=count,
        derived_from=lowest,
    )
    row_key = f"s{scope}/{source}".encode()
    key = f"{scope}/{knowledge.id}".encode()
    if count:
        step.state.put(row_key, lowest[0].encode())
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
