"""Ordering candidates. Relevance decides who is one; the other scorers only reorder them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from factmill.errors import UsageError
from factmill.retrieval.request import Candidate, Scorer, SearchRequest, overlap
from factmill.settings.search import Ranking
from factmill.text.terms import terms_of


class Formula(NamedTuple):
    weights: dict[str, float]
    freshness_hours: float
    threshold: float
    relevant: float
    """The share of the best similarity that a candidate needs."""


_ALWAYS = {"named": 1.0, "context": 0.15}
PRESETS = {
    "relevance": Formula({"similarity": 0.96, "freshness": 0.02, "authority": 0.02, "diversity": 0.0}, 2160, 0, 0),
    "balanced": Formula({"similarity": 0.35, "freshness": 0.15, "authority": 0.20, "diversity": 0.30}, 24, 0.5, 0.5),
}
_NEAR_TIES = 0.1
_SIGNALS = ("similarity", "diversity", "named", "coverage", "cosine")
"""Scores that the steps before ranking, or the ranking itself, provide."""


def formula(ranking: Ranking) -> Formula:
    preset = PRESETS[ranking.preset]
    return Formula(
        _ALWAYS | preset.weights | ranking.weights,
        ranking.freshness_hours or preset.freshness_hours,
        preset.threshold if ranking.threshold is None else ranking.threshold,
        preset.relevant,
    )


def reordering(request: SearchRequest) -> float | None:
    """How much similarity the other scorers can make up for. None if they can do more than break near-ties."""
    weights = formula(request.ranking).weights
    others = sum(weight for name, weight in weights.items() if name not in ("similarity", "named", "context"))
    if request.context or request.rerank or others >= _NEAR_TIES * weights["similarity"]:
        return None
    return others / weights["similarity"]


def freshness(candidate: Candidate, request: SearchRequest) -> float:
    hours = max(0.0, (request.now - candidate.time).total_seconds() / 3600)
    return math.exp(-hours / (request.ranking.freshness_hours or PRESETS[request.ranking.preset].freshness_hours))


def authority(candidate: Candidate, request: SearchRequest) -> float:
    """By the URL's host or a domain above it, else by source."""
    table = request.ranking.authority
    labels = (candidate.shown["url"] or "").partition("://")[2].partition("/")[0].partition(":")[0].lower().split(".")
    names = [*(".".join(labels[at:]) for at in range(len(labels) - 1)), candidate.shown["source"], "other"]
    return next(table[name] for name in names if name in table)


def context(candidate: Candidate, request: SearchRequest) -> float:
    """1 for an artifact that the caller has open, or a comment on it; else the most that it has of an item's terms."""
    if not request.context:
        return 0.0
    names = [name.casefold() for name in (*candidate.refs, candidate.shown["parent"]) if name]
    best = 0.0
    for item, terms in _items(request.context):
        if any(name == item or name.endswith((f":{item}", f"/{item}")) for name in names):
            return 1.0
        best = max(best, len(terms & candidate.terms) / len(terms) if terms else 0.0)
    return best**2


@lru_cache(maxsize=64)
def _items(items: tuple[str, ...]) -> list[tuple[str, frozenset[str]]]:
    return [(item.casefold(), frozenset(terms_of(item, as_query=True))) for item in items]


SCORERS: dict[str, Scorer] = {"freshness": freshness, "authority": authority, "context": context}


def check_weights(request: SearchRequest) -> None:
    known = sorted({*_SIGNALS, *SCORERS, *request.scorers})
    if unknown := sorted(request.ranking.weights.keys() - set(known)):
        raise UsageError(f"ranking.weights: there is no scorer {unknown[0]!r}; there are {', '.join(known)}")


def score(candidates: Sequence[Candidate], request: SearchRequest) -> list[Candidate]:
    """The relevant candidates, best first, with every score but diversity."""
    rule, scorers = formula(request.ranking), {**SCORERS, **request.scorers}
    share = rule.relevant if request.relevant is None else request.relevant
    needed = share * max((candidate.scores["similarity"] for candidate in candidates), default=0.0)
    covering = math.inf if request.relevant is None else request.relevant
    relevant = [
        found
        for found in candidates
        if found.scores["similarity"] >= needed or found.scores["named"] or found.scores["coverage"] >= covering
    ]
    for candidate in relevant:
        candidate.scores |= {name: float(scorer(candidate, request)) for name, scorer in scorers.items()}
        candidate.score = sum(weight * candidate.scores.get(name, 0.0) for name, weight in rule.weights.items())
    if request.rerank and relevant:
        for candidate, learned in zip(relevant, request.rerank(relevant), strict=True):
            candidate.score = float(learned)
    return sorted(relevant, key=lambda found: (-found.score, found.head.record["id"]))


def choose(ranked: Sequence[Candidate], request: SearchRequest) -> list[Candidate]:
    """Take the best in turn. Diversity is how little a candidate shares with the most like it of those taken."""
    rule = formula(request.ranking)
    weight = rule.weights["diversity"]
    likeness = dict.fromkeys(ranked if weight else ranked[: request.limit], 0.0)
    chosen: list[Candidate] = []
    while likeness and len(chosen) < request.limit:
        best = max(likeness, key=lambda one: one.score - weight * likeness[one]) if weight else next(iter(likeness))
        best.scores["diversity"] = 1 - likeness.pop(best)
        best.score += weight * best.scores["diversity"]
        if rule.threshold and best.score < rule.threshold:
            break
        chosen.append(best)
        terms = best.passage_terms[best.places[0]]
        for other, nearest in likeness.items():
            likeness[other] = max(nearest, overlap(terms, other.passage_terms[other.places[0]]))
    return chosen
