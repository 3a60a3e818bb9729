"""Joins the keyword list and each model's list into one similarity, from 0 to 1."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from factmill.settings.search import Search

_RRF_VECTOR_SHARE = 0.5


class Nearest(NamedTuple):
    """One model's view of the candidates."""

    found: dict[int, float]
    """The cosines of those that it proposed, best first."""
    cosines: dict[int, float]
    """The cosines of every candidate that has a vector."""


def fuse(keyword: Mapping[int, float], nearest: Sequence[Nearest], settings: Search) -> dict[int, float]:
    """Return each fact's similarity, best first.

    Where a fact has no vector yet, its keyword value stands in, so that waiting costs it nothing.
    """
    if settings.fusion == "rrf":
        vector_share = _RRF_VECTOR_SHARE
        by_keyword = _reciprocal(keyword, settings.rrf_k)
        by_model = [dict.fromkeys(model.cosines, 0.0) | _reciprocal(model.found, settings.rrf_k) for model in nearest]
    else:
        vector_share = settings.dense_weight
        by_keyword = _scaled(keyword, keyword, settings.candidates)
        by_model = [_scaled(model.cosines, model.found, settings.candidates) for model in nearest]
    by_vector = by_keyword | _averaged(by_model)
    keyword_share = 1 - vector_share
    fused = {
        fact: vector_share * by_vector[fact] + keyword_share * by_keyword.get(fact, 0.0) for fact in sorted(by_vector)
    }
    return dict(sorted(fused.items(), key=itemgetter(1), reverse=True))


def spread(scores: Mapping[int, float]) -> dict[int, float]:
    """Scale scores to run from 0 for the lowest to 1 for the highest. If all are equal, all become 1."""
    low = min(scores.values(), default=0.0)
    high = max(scores.values(), default=0.0)
    if high > low:
        return {fact: (score - low) / (high - low) for fact, score in scores.items()}
    return dict.fromkeys(scores, 1.0)


def bounds(scores: Mapping[int, float], found: Mapping[int, float], wanted: int) -> tuple[float, float]:
    """Return the scores that count as 0 and 1. A list that is not full has left nothing out, so its last is no zero."""
    high = max(scores.values(), default=0.0)
    if len(found) >= wanted:
        low = min(found.values())
        if low < high:
            return low, high
    return 0.0, high


def _averaged(by_model: Sequence[dict[int, float]]) -> dict[int, float]:
    """Return each fact's mean over the models that have a vector for it."""
    if len(by_model) == 1:
        return by_model[0]
    facts = {fact for values in by_model for fact in values}
    return {fact: fmean([values[fact] for values in by_model if fact in values]) for fact in facts}


def _scaled(scores: Mapping[int, float], found: Mapping[int, float], wanted: int) -> dict[int, float]:
    low, high = bounds(scores, found, wanted)
    return {fact: (score - low) / (high - low) if score > low else 0.0 for fact, score in scores.items()}


def _reciprocal(scores: Mapping[int, float], k: int) -> dict[int, float]:
    """Return the reciprocal ranks of a list that is ordered best first, scaled so that the first is 1."""
    return {fact: (k + 1) / (k + rank) for rank, fact in enumerate(scores, 1)}
