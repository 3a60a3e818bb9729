"""Tells whether a new or changed fact would enter the results of a search that was made before it."""

from collections.abc import Callable, Mapping, Sequence
from math import inf

import numpy as np

from factmill.cache.changes import ScopeChanges
from factmill.cache.footprints import ChangedFact, Probe
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.link_expansion import FOLLOWED_LINKS

_MAX_DRIFT = 0.05
"""The weights of a query's terms may move by this share before its ranking counts as changed."""
_OTHER_DRIFT = 1.01
"""This factor allows for what else BM25 draws from the corpus, such as the average length."""
_FEW_FACTS = 100
_MAX_SCORED = 64
_MAX_WEIGHED = 24
_TERMS_PER_TOKEN = 2
"""A text has at most this many terms for each token."""

WouldUse = Callable[[ScopeIndex, Probe, Mapping[int, ChangedFact]], bool]
"""Tells whether an answer that used only some of a search's results could use any of the facts with these numbers."""

_CosinesByModel = Mapping[str, Mapping[int, float]]


def stale_by_score(probe: Probe, changes: ScopeChanges, index: ScopeIndex, would_use: WouldUse) -> str | None:
    """Return the reason why the changes could alter a search's results, or None if they cannot."""
    if any(map(index.vector_index, probe.awaited)):
        return "vector"
    # A fact that an answer weighed and passed over may since have gained a link.
    only_linked = changes.linked if probe.is_for_an_answer else set()
    numbers = [*changes.rescored, *only_linked]
    if not numbers:
        return None
    idf = index.keywords.idf(probe.terms)
    if _has_drifted(probe, idf, index):
        return "drift"

    entering = {}
    for number, similarity in _similarities(probe, numbers, idf, index).items():
        bar = probe.followed_from if number in only_linked else probe.bar
        if similarity >= bar:
            entering[number] = similarity
    for number in _too_large_to_fit(probe, entering, index):
        del entering[number]
    return _stale_by_entering(probe, entering, index, would_use)


def _has_drifted(probe: Probe, idf: Mapping[str, float], index: ScopeIndex) -> bool:
    # An answer orders its sources by these weights too. They say little while there are only a few facts.
    may_reorder = probe.is_for_an_answer and index.keywords.size > _FEW_FACTS
    if not (probe.bar or probe.keyword.floor or may_reorder):
        return False
    moved = sum(weight * abs(idf[term] - probe.idf[term]) for term, weight in probe.terms.items())
    total = sum(weight * probe.idf[term] for term, weight in probe.terms.items())
    return moved > _MAX_DRIFT * total


def _similarities(
    probe: Probe, numbers: Sequence[int], idf: Mapping[str, float], index: ScopeIndex
) -> dict[int, float]:
    """Return the most that each fact could score. A fact that is on none of the search's lists may be left out."""
    # The scores to beat were reached under the old weights, so a score of today is raised to the most it was worth.
    factor = _OTHER_DRIFT * max([1.0, *(probe.idf[term] / idf[term] for term in idf)])
    best = index.keywords.search(probe.terms, probe.fields, _MAX_SCORED, numbers)
    # Any fact that was not among the best is given the lowest of their scores.
    rest = min(best.values()) if len(best) == _MAX_SCORED else 0.0
    cosines = _cosines(probe, numbers, index)
    may_all_be_listed = rest and factor * rest >= probe.keyword.floor
    listed = numbers if may_all_be_listed else [*best, *_near_enough(probe, cosines)]
    similarities = {number: _similarity(probe, factor * best.get(number, rest), number, cosines) for number in listed}
    for number, bm25 in best.items():
        if factor * bm25 >= probe.embedded_from and _changes_what_is_embedded(probe, number, cosines):
            similarities[number] = inf
    return similarities


def _changes_what_is_embedded(probe: Probe, number: int, cosines: _CosinesByModel) -> bool:
    """Tell whether a fact that is among the best by keyword would be embedded, or push out one that was."""
    lacks_vectors = any(number not in cosines.get(model, ()) for model in probe.vectors)
    return lacks_vectors or (probe.has_embedded and probe.embedded_from > 0)


def _cosines(probe: Probe, numbers: Sequence[int], index: ScopeIndex) -> _CosinesByModel:
    cosines = {}
    for model, (query_vector, _) in probe.vectors.items():
        vectors = index.vector_index(model)
        if vectors:
            cosines[model] = vectors.cosines(np.frombuffer(query_vector, "<f4"), numbers)
    return cosines


def _near_enough(probe: Probe, cosines: _CosinesByModel) -> list[int]:
    near = []
    for model, by_number in cosines.items():
        _, scale = probe.vectors[model]
        near += [number for number, cosine in by_number.items() if cosine >= scale.floor]
    return near


def _similarity(probe: Probe, bm25: float, number: int, by_model: _CosinesByModel) -> float:
    """Score a fact as fusion would, or as -inf if it is on no list."""
    cosines = [(probe.vectors[model][1], found[number]) for model, found in by_model.items() if number in found]
    is_on_keyword_list = bm25 and bm25 >= probe.keyword.floor
    is_on_vector_list = any(cosine >= scale.floor for scale, cosine in cosines)
    if not is_on_keyword_list and not is_on_vector_list:
        return -inf
    sparse = probe.keyword.scaled(bm25)
    dense = max((scale.scaled(cosine) for scale, cosine in cosines), default=sparse)
    if max(sparse, dense) >= 1:
        # The new best of a list rescales all the others.
        return inf
    return probe.dense_weight * dense + (1 - probe.dense_weight) * sparse


def _too_large_to_fit(probe: Probe, entering: Mapping[int, float], index: ScopeIndex) -> list[int]:
    """List the facts that rank below where a context became full, and have no passage that fits the room left."""
    late = [number for number, similarity in entering.items() if similarity < probe.filled_at]
    if not late:
        return []
    too_large = []
    for number, passages in index.terms(late).items():
        fewest_terms = min(len(terms.rpartition("\n")[2].split()) for terms in passages)
        if fewest_terms > _TERMS_PER_TOKEN * probe.room:
            too_large.append(number)
    return too_large


def _stale_by_entering(
    probe: Probe, entering: Mapping[int, float], index: ScopeIndex, would_use: WouldUse
) -> str | None:
    """These facts score enough to be results. Unless an answer would pass them all over, the result is stale."""
    refs: Mapping[int, str | None] = dict.fromkeys(entering)
    if entering and probe.filters:
        refs = index.passing(entering, probe.filters)
    if not refs:
        return None
    if not probe.is_for_an_answer or len(refs) > _MAX_WEIGHED:
        return "new_fact"
    facts = {number: ChangedFact(ref, probe.max_share_of_best(entering[number])) for number, ref in refs.items()}
    if any(fact.max_share_of_best == 1 for fact in facts.values()):
        return "new_fact"
    if _brings_neighbours([number for number in refs if entering[number] >= probe.followed_from], index):
        return "link"
    return "new_fact" if would_use(index, probe, facts) else None


def _brings_neighbours(numbers: Sequence[int], index: ScopeIndex) -> bool:
    """Tell whether any of these facts has a link that a search follows."""
    if not numbers:
        return False
    supporters = index.refs([head.record["id"] for head in index.heads(numbers).values()])
    return bool(index.raw_links(supporters, FOLLOWED_LINKS, 1))
