"""Joining the keyword list and each model's list into one similarity, from 0 to 1."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from factmill.settings.search import Search


class Nearest(NamedTuple):
    """One model's view of the candidates."""

    found: dict[int, float]
    """The cosines of those that it proposed, best first."""
    cosines: dict[int, float]
    """The cosines of every candidate that has a vector."""


def fuse(keyword: Mapping[int, float], dense: Sequence[Nearest], settings: Search) -> dict[int, float]:
    """Best first. Where a fact has no vector yet, its keyword value stands in, so that waiting costs it nothing."""
    if settings.fusion == "rrf":
        sparse, share = _reciprocal(keyword, settings.rrf_k), 0.5
        models = [dict.fromkeys(path.cosines, 0.0) | _reciprocal(path.found, settings.rrf_k) for path in dense]
    else:
        sparse, share = _scaled(keyword, keyword, settings.candidates), settings.dense_weight
        models = [_scaled(path.cosines, path.found, settings.candidates) for path in dense]
    by_vector = sparse | (models[0] if len(models) == 1 else _averaged(models))
    fused = {fact: share * by_vector[fact] + (1 - share) * sparse.get(fact, 0.0) for fact in sorted(by_vector)}
    return dict(sorted(fused.items(), key=itemgetter(1), reverse=True))


def spread(scores: Mapping[int, float]) -> dict[int, float]:
    """From 0 for the lowest to 1 for the highest."""
    low, high = min(scores.values(), default=0.0), max(scores.values(), default=0.0)
    return {fact: (score - low) / (high - low) if high > low else 1.0 for fact, score in scores.items()}


def _averaged(models: Sequence[Mapping[int, float]]) -> dict[int, float]:
    facts = {fact for values in models for fact in values}
    return {fact: fmean([values[fact] for values in models if fact in values]) for fact in facts}


def bounds(scores: Mapping[int, float], found: Mapping[int, float], wanted: int) -> tuple[float, float]:
    """The scores that count as 0 and 1. A list that is not full has left nothing out, so its last is no zero."""
    high = max(scores.values(), default=0.0)
    low = min(found.values()) if len(found) >= wanted else 0.0
    return low if low < high else 0.0, high


def _scaled(scores: Mapping[int, float], found: Mapping[int, float], wanted: int) -> dict[int, float]:
    low, high = bounds(scores, found, wanted)
    return {fact: (score - low) / (high - low) if score > low else 0.0 for fact, score in scores.items()}


def _reciprocal(scores: Mapping[int, float], k: int) -> dict[int, float]:
    return {fact: (k + 1) / (k + rank) for rank, fact in enumerate(scores, 1)}
