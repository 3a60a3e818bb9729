"""What a learned model sees of a candidate. Each feature runs from about 0 to 1."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime

from factmill.retrieval.request import Candidate

Features = dict[str, float]

_AGES = {"age:day": 1, "age:week": 7, "age:month": 30, "age:quarter": 91, "age:year": 365}
"""Each feature falls softly from 1 to 0 at its age in days. Together they can fit any taste for recency."""
_MANY_SUPPORTERS = 10
_SECONDS_PER_DAY = 86_400


def features_of(candidates: Sequence[Candidate], now: datetime) -> list[Features]:
    """Return each candidate's features.

    `keyword` and `vector` are the two sides of fusion, so their weights move its balance.
    """
    best_bm25 = max((candidate.scores["bm25"] for candidate in candidates), default=0.0) or 1.0
    cosines = [candidate.scores["cosine"] for candidate in candidates if "cosine" in candidate.scores]
    # A fact that waits for its vector is taken to be an ordinary one.
    usual_cosine = sum(cosines) / len(cosines) if cosines else 0.0
    return [_features(candidate, best_bm25, usual_cosine, now) for candidate in candidates]


def _features(candidate: Candidate, best_bm25: float, usual_cosine: float, now: datetime) -> Features:
    scores = candidate.scores
    fact = candidate.fact.record
    days = max(0.0, (now - candidate.time).total_seconds() / _SECONDS_PER_DAY)
    return {
        "keyword": scores["bm25"] / best_bm25,
        "vector": scores.get("cosine", usual_cosine),
        "coverage": scores["coverage"],
        "authority": scores["authority"],
        "corroboration": min(1.0, math.log(max(1, fact["supporter_count"]), _MANY_SUPPORTERS)),
        "linked": float(candidate.via is not None),
        **{name: 1 / (1 + (days / scale) ** 4) for name, scale in _AGES.items()},
        f"source:{candidate.shown['source']}": 1.0,
        f"type:{candidate.shown['artifact_type']}": 1.0,
    }


def adjustment(weights: Mapping[str, float], features: Features) -> float:
    """Return what a learned model adds to a candidate's score."""
    return sum(weights.get(name, 0.0) * value for name, value in features.items())
