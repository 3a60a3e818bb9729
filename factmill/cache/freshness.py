"""Deciding whether the changes since a result was computed could have altered it."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from math import inf

import numpy as np

from factmill.cache.changes import ScopeChanges
from factmill.cache.footprints import ChangedFact, Footprint, Probe, digest_of, tag
from factmill.retrieval.filters import Filters
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.index.catalog import Change, IndexProgress
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.link_expansion import FOLLOWED_LINKS
from factmill.streams.engine import Positions, has_reached

_MOST_CHANGES = 10_000
"""Reading so many takes as long as an answer does, so beyond this the result is computed again."""
_MOST_CHANGES_IF_COSTLY = 50_000
_PAGE = 2000
"""Journal entries that are read at a time. A row takes several times the memory that a ScopeChanges keeps of it."""
_MOST_DRIFT = 0.05
"""The share by which the weights of a query's terms may move before its ranking counts as changed."""
_OTHER_DRIFT = 1.01
"""Allows for what else BM25 draws from the corpus, such as the average length."""
_FEW_FACTS = 100
_SCORED = 64
_BEARING = "scope IN (?, '') AND kind != 'link entity_mentions'"
"""A scope's changes, without the commonest kind, on which no cached result depends."""
_MOST_WEIGHED = 24

WouldUse = Callable[[ScopeIndex, Probe, Mapping[int, ChangedFact]], bool]
"""For a probe that has stakes: whether any of the facts with these numbers could alter what was made of it."""


class Freshness:
    """Each verdict is the reason why a result is stale, or None if it is current."""

    def __init__(self, node: IndexFollower, would_use: WouldUse) -> None:
        self._node, self._would_use = node, would_use
        self._delta = lru_cache(8)(self._read_delta)

    def since_positions(self, footprint: Footprint, positions: Positions, now: IndexProgress) -> str | None:
        """For a result from another node or an earlier run."""
        if positions == now.searchable:
            return None
        if not has_reached(now.searchable, positions):
            return "ahead"
        seq = self._node.catalog.seq_before(positions)
        return "too_old" if seq is None else self.since(footprint, min(seq, now.indexed), now)

    def since(self, footprint: Footprint, seq: int, now: IndexProgress) -> str | None:
        if seq >= now.indexed:
            return None
        most = _MOST_CHANGES_IF_COSTLY if footprint.is_costly else _MOST_CHANGES
        with self._node.turns.querying():
            delta = self._delta(footprint.scope, seq, now.indexed, most)
            if isinstance(delta, ScopeChanges):
                return _by_name(footprint, delta) or self._by_lookup(footprint, delta)
        return None if delta else "too_old"

    def withdrawn(self, after: int, through: int) -> dict[str, int] | None:
        """The tags that were withdrawn or flushed, each with the last `seq` that did it. None if it is not known."""
        catalog = self._node.catalog
        rows = sorted(catalog.journal(after, through, "kind IN ('withdrawn', 'flush')"))
        is_whole = after <= through and catalog.reaches_back(after, through)
        return {tag(scope, key): seq for seq, scope, _, key, *_ in rows} if is_whole else None

    def _read_delta(self, scope: str, after: int, through: int, most: int) -> ScopeChanges | bool:
        """True if nothing changed in the scope, and False if too much did or the journal no longer says."""
        catalog = self._node.catalog
        if through - after > most:
            count = f"SELECT count(*) FROM journal WHERE seq > ? AND seq <= ? AND {_BEARING}"
            if catalog.rows(count, after, through, scope)[0][0] > most:
                return False
        delta = ScopeChanges(self._node.scope(scope), self._changes(scope, after, through))
        return catalog.reaches_back(after, through) and (delta.is_empty or delta)

    def _changes(self, scope: str, after: int, through: int) -> Iterator[Change]:
        for start in range(after, through, _PAGE):
            for row in self._node.catalog.journal(start, min(start + _PAGE, through), _BEARING, scope):
                yield Change.from_row(*row[1:])

    def _by_lookup(self, footprint: Footprint, delta: ScopeChanges) -> str | None:
        index = self._node.scope(footprint.scope)
        if delta.numbers and any(not delta.numbers.isdisjoint(index.named(*lookup)) for lookup in footprint.keys):
            return "new_fact"
        for probe in footprint.probes:
            if reason := _by_score(probe, delta, index, self._would_use):
                return reason
        if any(_is_relisted(*listing, delta, index) for listing in footprint.listings):
            return "listing"
        for name, text, digest in footprint.vocabularies if delta.alters_records else ():
            if digest_of(index.vocabulary(name).named_in(text)) != digest:
                return "listing"
        return None


def _by_name(footprint: Footprint, delta: ScopeChanges) -> str | None:
    if delta.is_flushed:
        return "flush"
    if footprint.is_unbounded:
        return "scope"
    if not footprint.names.isdisjoint(delta.names):
        return "edit"
    if any(not refs.isdisjoint(delta.links.get(link_type, ())) for link_type, refs in footprint.links.items()):
        return "link"
    return "link" if footprint.among and any(map(footprint.among.issuperset, delta.pairs)) else None


def _is_relisted(filters: Filters, terms: list[str], count: int, delta: ScopeChanges, index: ScopeIndex) -> bool:
    changed = index.keywords.having(terms, delta.numbers)
    if changed and index.all_passing(filters, changed):
        return True
    # No changed fact is a match, so the matches can only have become fewer.
    return delta.withdraws and index.count(filters, index.keywords.having(terms) if terms else None) != count


def _by_score(probe: Probe, delta: ScopeChanges, index: ScopeIndex, would_use: WouldUse) -> str | None:
    if any(map(index.dense, probe.awaited)):
        return "vector"
    # A fact that was weighed and passed over may since have gained a link.
    only_linked = delta.linked if probe.stakes else set()
    if not (numbers := [*delta.rescored, *only_linked]):
        return None
    idf = index.keywords.idf(probe.terms)
    # Whether an answer is refused depends on the weights too. They say little while there are only a few facts.
    if probe.bar or probe.keyword.floor or (probe.stakes and index.keywords.size > _FEW_FACTS):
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
    near = [n for model, found in cosines.items() for n in found if found[n] >= probe.vectors[model][1].floor]
    rivals = {
        number: similarity
        for number in (numbers if rest and worth * rest >= probe.keyword.floor else [*best, *near])
        if (similarity := _similarity(probe, worth * best.get(number, rest), number, cosines))
        >= (probe.followed_from if number in only_linked else probe.bar)
    }
    if late := [number for number, similarity in rivals.items() if similarity < probe.filled_at]:
        for number, passages in index.terms(late).items():
            # A text has at most two terms for each token.
            if min(len(terms.rpartition("\n")[2].split()) for terms in passages) > 2 * probe.room:
                del rivals[number]
    refs = index.passing(rivals, probe.filters) if rivals and probe.filters else dict.fromkeys(rivals)
    if not refs:
        return None
    weighed = {number: ChangedFact(ref, probe.standing(rivals[number])) for number, ref in refs.items()}
    if probe.stakes is None or len(refs) > _MOST_WEIGHED or any(rival.standing == 1 for rival in weighed.values()):
        return "new_fact"
    if leading := [number for number in refs if rivals[number] >= probe.followed_from]:
        supporters = index.refs([head.record["id"] for head in index.heads(leading).values()])
        if index.raw_links(supporters, FOLLOWED_LINKS, 1):
            return "link"
    return "new_fact" if would_use(index, probe, weighed) else None


def _similarity(probe: Probe, bm25: float, number: int, by_model: Mapping[str, Mapping[int, float]]) -> float:
    """As fusion would score it, and -inf if it is on no list. A new best of a list rescales the rest, so it is inf."""
    cosines = [(probe.vectors[model][1], found[number]) for model, found in by_model.items() if number in found]
    if not (bm25 and bm25 >= probe.keyword.floor) and not any(cosine >= scale.floor for scale, cosine in cosines):
        return -inf
    sparse = probe.keyword.scaled(bm25)
    dense = max((scale.scaled(cosine) for scale, cosine in cosines), default=sparse)
    return inf if max(sparse, dense) >= 1 else probe.dense_weight * dense + (1 - probe.dense_weight) * sparse
