"""Orders candidates. Relevance decides who is one; the other scorers only reorder them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from factmill.errors import UsageError
from factmill.retrieval.request import Candidate, Scorer, SearchRequest, overlap
from factmill.settings.search import Ranking
from factmill.text.terms import terms_of


class Formula(NamedTuple):
    """How scores are weighed, and which candidates are kept."""

    weights: dict[str, float]
    freshness_hours: float
    threshold: float
    relevant: float
    """The share of the best similarity that a candidate needs."""


_COMMON_WEIGHTS = {"named": 1.0, "context": 0.15}
PRESETS = {
    "relevance": Formula(
        weights={"similarity": 0.96, "freshness": 0.02, "authority": 0.02, "diversity": 0.0},
        freshness_hours=2160,
        threshold=0,
        relevant=0,
    ),
    "balanced": Formula(
        weights={"similarity": 0.35, "freshness": 0.15, "authority": 0.20, "diversity": 0.30},
        freshness_hours=24,
        threshold=0.5,
        relevant=0.5,
    ),
}
_NEAR_TIES = 0.1
"""Scorers that together weigh less than this share of similarity's weight only break near-ties."""
_SIGNALS = ("similarity", "diversity", "named", "coverage", "cosine")
"""These scores need no scorer: the steps before ranking, or the ranking itself, provide them."""


def formula(ranking: Ranking) -> Formula:
    """Lay the ranking's own settings over its preset."""
    preset = PRESETS[ranking.preset]
    return Formula(
        _COMMON_WEIGHTS | preset.weights | ranking.weights,
        ranking.freshness_hours or preset.freshness_hours,
        preset.threshold if ranking.threshold is None else ranking.threshold,
        preset.relevant,
    )


def reordering(request: SearchRequest) -> float | None:
    """Return how much similarity the other scorers can make up for, or None if they do more than break near-ties."""
    weights = formula(request.ranking).weights
    others = sum(weight for name, weight in weights.items() if name not in ("similarity", "named", "context"))
    if request.context or request.rerank or others >= _NEAR_TIES * weights["similarity"]:
        return None
    return others / weights["similarity"]


def needs_terms(request: SearchRequest) -> bool:
    """Tell whether the order may depend on the candidates' terms. If not, only the results' terms need be read."""
    if request.scorers or request.rerank or request.context or request.relevant is not None:
        return True
    rule = formula(request.ranking)
    return bool(rule.relevant) or any(rule.weights.get(name) for name in ("diversity", "coverage", "cosine"))


def freshness(candidate: Candidate, request: SearchRequest) -> float:
    """Score 1 for an artifact that has just changed, and exponentially less with its age."""
    hours = max(0.0, (request.now - candidate.time).total_seconds() / 3600)
    decay_hours = request.ranking.freshness_hours or PRESETS[request.ranking.preset].freshness_hours
    return math.exp(-hours / decay_hours)


def authority(candidate: Candidate, request: SearchRequest) -> float:
    """Look the artifact up in the table of authority: by its URL's host or a domain above it, or else by its source."""
    table = request.ranking.authority
    after_scheme = (candidate.shown["url"] or "").partition("://")[2]
    domain = after_scheme.partition("/")[0].partition(":")[0].lower()
    while "." in domain:
        if domain in table:
            return table[domain]
        domain = domain.partition(".")[2]
    source = candidate.shown["source"]
    return table.get(source, table["other"])


def context(candidate: Candidate, request: SearchRequest) -> float:
    """Score 1 for an artifact that the caller has open, or a comment on it.

    Any other scores the square of the greatest share that it has of one item's terms.
    """
    if not request.context:
        return 0.0
    names = [name.casefold() for name in (*candidate.refs, candidate.shown["parent"]) if name]
    best = 0.0
    for item, terms in _read_context(request.context):
        if any(name == item or name.endswith((f":{item}", f"/{item}")) for name in names):
            return 1.0
        if terms:
            best = max(best, len(terms & candidate.terms) / len(terms))
    return best**2


@lru_cache(maxsize=64)
def _read_context(items: tuple[str, ...]) -> list[tuple[str, frozenset[str]]]:
    return [(item.casefold(), frozenset(terms_of(item, as_query=True))) for item in items]


SCORERS: dict[str, Scorer] = {"freshness": freshness, "authority": authority, "context": context}


def check_weights(request: SearchRequest) -> None:
    """Raise UsageError if the ranking has a weight for a scorer that does not exist."""
    known = sorted({*_SIGNALS, *SCORERS, *request.scorers})
    unknown = sorted(request.ranking.weights.keys() - set(known))
    if unknown:
        raise UsageError(f"ranking.weights: there is no scorer {unknown[0]!r}; there are {', '.join(known)}")


def score(candidates: Sequence[Candidate], request: SearchRequest) -> list[Candidate]:
    """Return the relevant candidates, best first, with every score but diversity."""
    rule = formula(request.ranking)
    scorers = {**SCORERS, **request.scorers}
    relevant = _relevant(candidates, request, rule)
    for candidate in relevant:
        candidate.scores |= {name: float(scorer(candidate, request)) for name, scorer in scorers.items()}
        candidate.score = sum(weight * candidate.scores.get(name, 0.0) for name, weight in rule.weights.items())
    if request.rerank and relevant:
        for candidate, new_score in zip(relevant, request.rerank(relevant), strict=True):
            candidate.score = float(new_score)
    return sorted(relevant, key=lambda candidate: (-candidate.score, candidate.fact.record["id"]))


def _relevant(candidates: Sequence[Candidate], request: SearchRequest, rule: Formula) -> list[Candidate]:
    """Keep the candidates that are named or similar enough. If the request sets the share, coverage counts too."""
    if request.relevant is None:
        share = rule.relevant
        min_coverage = math.inf
    else:
        share = request.relevant
        min_coverage = request.relevant
    min_similarity = share * max((candidate.scores["similarity"] for candidate in candidates), default=0.0)
    return [
        candidate
        for candidate in candidates
        if candidate.scores["similarity"] >= min_similarity
        or candidate.scores["named"]
        or candidate.scores["coverage"] >= min_coverage
    ]


def choose(ranked: Sequence[Candidate], request: SearchRequest) -> list[Candidate]:
    """Take the best candidates one by one, up to the limit, and add each one's diversity to its score.

    Diversity is how little a candidate shares with the most like it of those already taken.
    """
    rule = formula(request.ranking)
    weight = rule.weights["diversity"]
    if not weight:
        # The order cannot change, so those beyond the limit need not be compared.
        ranked = ranked[: request.limit]
    # This holds each candidate that is left, with its greatest overlap with a chosen one.
    overlaps = dict.fromkeys(ranked, 0.0)
    chosen: list[Candidate] = []
    while overlaps and len(chosen) < request.limit:
        if weight:
            best = max(overlaps, key=lambda candidate: candidate.score - weight * overlaps[candidate])
        else:
            best = next(iter(overlaps))
        best.scores["diversity"] = 1 - overlaps.pop(best)
        best.score += weight * best.scores["diversity"]
        if rule.threshold and best.score < rule.threshold:
            break
        chosen.append(best)
        terms = best.passage_terms[best.matching_passages[0]]
        for other, so_far in overlaps.items():
            overlaps[other] = max(so_far, overlap(terms, other.passage_terms[other.matching_passages[0]]))
    return chosen
