"""Deciding whether the changes since a result was computed could have altered it."""

from functools import lru_cache

import numpy as np

from factmill.cache.deltas import Delta
from factmill.cache.footprints import Footprint, Probe, digest_of, tag
from factmill.retrieval.index.catalog import Change, Progress
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.node import Node
from factmill.streams.engine import Positions, has_reached

_MOST_CHANGES = 50_000
"""Beyond this, computing the result again is the cheaper way to find out."""
_MOST_VALUES = 5000
_MOST_DRIFT = 0.05
"""The share by which the weights of a query's terms may move before its ranking counts as changed."""
_OTHER_DRIFT = 1.01
"""Allows for what else BM25 draws from the corpus, such as the average length."""
_SCORED = 64


class Freshness:
    """Each verdict is the reason why a result is stale, or None if it is current."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._delta = lru_cache(8)(self._read_delta)
        self._values = lru_cache(64)(lambda scope, name, seq: node.scope(scope).values(name, _MOST_VALUES))

    def since_positions(self, footprint: Footprint, positions: Positions, now: Progress) -> str | None:
        """For a result from another node or an earlier run."""
        if positions == now.searchable:
            return None
        if not has_reached(now.searchable, positions):
            return "ahead"
        seq = self._node.catalog.seq_before(positions)
        return "too_old" if seq is None else self.since(footprint, min(seq, now.indexed), now)

    def since(self, footprint: Footprint, seq: int, now: Progress) -> str | None:
        if seq >= now.indexed:
            return None
        delta = self._delta(footprint.scope, seq, now.indexed)
        if isinstance(delta, Delta):
            return _by_name(footprint, delta) or self._by_lookup(footprint, delta, now)
        return None if delta else "too_old"

    def withdrawn(self, after: int, through: int) -> dict[str, int] | None:
        """The tags that were withdrawn or flushed, each with the last `seq` that did it. None if it is not known."""
        catalog = self._node.catalog
        rows = sorted(catalog.journal(after, through, "kind IN ('withdrawn', 'flush')"))
        is_whole = after <= through and catalog.reaches_back(after, through)
        return {tag(scope, key): seq for seq, scope, _, key, *_ in rows} if is_whole else None

    def _read_delta(self, scope: str, after: int, through: int) -> Delta | bool:
        """True if nothing changed in the scope, and False if too much did or the journal no longer says."""
        catalog, mine = self._node.catalog, "scope IN (?, '')"
        if through - after > _MOST_CHANGES:
            count = f"SELECT count(*) FROM journal WHERE seq > ? AND seq <= ? AND {mine}"
            if catalog.rows(count, after, through, scope)[0][0] > _MOST_CHANGES:
                return False
        rows = catalog.journal(after, through, mine, scope)
        if not catalog.reaches_back(after, through):
            return False
        return Delta(self._node.scope(scope), (Change.from_row(*row[1:]) for row in rows)) if rows else True

    def _by_lookup(self, footprint: Footprint, delta: Delta, now: Progress) -> str | None:
        index = self._node.scope(footprint.scope)
        if delta.numbers and any(not delta.numbers.isdisjoint(index.named(*lookup)) for lookup in footprint.keys):
            return "new_fact"
        for probe in footprint.probes:
            if reason := _by_score(probe, delta, index):
                return reason
        for filters, count in footprint.listings:
            # If no changed fact meets the filters, the matches can only have become fewer.
            gained = delta.numbers and index.passing(delta.numbers, filters)
            if gained or (delta.withdraws and index.count(filters) != count):
                return "listing"
        for name, words, digest in footprint.vocabularies if delta.alters_records else ():
            if digest_of(self._values(footprint.scope, name, now.indexed), words) != digest:
                return "listing"
        return None


def _by_name(footprint: Footprint, delta: Delta) -> str | None:
    if delta.is_flushed:
        return "flush"
    if footprint.is_unbounded:
        return "scope"
    if not footprint.names.isdisjoint(delta.names):
        return "edit"
    if any(not refs.isdisjoint(delta.links.get(link_type, ())) for link_type, refs in footprint.links.items()):
        return "link"
    return "link" if footprint.among and any(map(footprint.among.issuperset, delta.pairs)) else None


def _by_score(probe: Probe, delta: Delta, index: ScopeIndex) -> str | None:
    if any(map(index.dense, probe.awaited)):
        return "vector"
    if not (numbers := delta.rescored):
        return None
    idf = index.keywords.idf(probe.terms)
    if probe.bar or probe.keyword.floor:
        moved = sum(weight * abs(idf[term] - probe.idf[term]) for term, weight in probe.terms.items())
        if moved > _MOST_DRIFT * sum(weight * probe.idf[term] for term, weight in probe.terms.items()):
            return "drift"
    # The scores to beat were reached under the old weights, so a score of today is raised to the most it was worth.
    worth = _OTHER_DRIFT * max([1.0, *(probe.idf[term] / idf[term] for term in idf)])
    best = index.keywords.search(probe.terms, probe.fields, _SCORED, numbers)
    rest = min(best.values()) if len(best) == _SCORED else 0.0
    cosines = {
        model: dense.cosines(np.frombuffer(vector, "<f4"), numbers)
        for model, (vector, _) in probe.vectors.items()
        if (dense := index.dense(model))
    }
    rivals = [
        number
        for number in (numbers if cosines or rest else best)
        if _may_enter(
            probe,
            worth * best.get(number, rest),
            {model: found[number] for model, found in cosines.items() if number in found},
        )
    ]
    return "new_fact" if rivals and (not probe.filters or index.passing(rivals, probe.filters)) else None


def _may_enter(probe: Probe, bm25: float, cosines: dict[str, float]) -> bool:
    """As fusion would score it. A new best of either list rescales the others, so it always counts."""
    is_near = any(cosine >= probe.vectors[model][1].floor for model, cosine in cosines.items())
    if not is_near and not (bm25 and bm25 >= probe.keyword.floor):
        return False
    sparse = probe.keyword.scaled(bm25)
    dense = max((probe.vectors[model][1].scaled(cosine) for model, cosine in cosines.items()), default=sparse)
    return max(sparse, dense) >= 1 or probe.dense_weight * dense + (1 - probe.dense_weight) * sparse >= probe.bar
