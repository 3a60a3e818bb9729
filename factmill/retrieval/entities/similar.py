"""Finds likely duplicates: the same problem, usually in other words.

A report's title says what is wrong, and its body is mostly steps and versions, so the title counts for more.
Duplicates also come close together in time, since a problem is reported until it is fixed.
"""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from factmill.models.entities import Similar
from factmill.models.records import Provenance
from factmill.processors.extract.identity import label
from factmill.retrieval.candidates import CandidateFinder
from factmill.retrieval.filters import Filters
from factmill.retrieval.fusion import spread
from factmill.retrieval.index.scope import ScopeIndex
from factmill.settings.search import Search
from factmill.text.terms import terms_of

_TERMS = 40
_TITLE_REPEATS = 3
_PASSAGES = 4
_VECTOR_SHARE = 0.5
_RECENCY_SHARE = 0.15
_RECENCY_DAYS = 180
_BEST_SCORE = 1 + _RECENCY_SHARE
_UNMATCHED_SHARE = 0.8
"""A fact that only a vector found is given this share of the lowest keyword score."""
_MAX_NEAR_DUPLICATES = 200


class _Lookalike(NamedTuple):
    score: float
    fact: int
    """The number of its fact in the index."""
    record: dict[str, Any]


def find_similar(
    index: ScopeIndex, subject: Provenance, models: Sequence[str], settings: Search, limit: int
) -> list[Similar]:
    """Return the artifacts of the subject's type that are most like it, best first.

    It embeds nothing: the subject's vectors are in the index.
    """
    number = index.number(subject.fact_id)
    if number is None:
        return []
    filters = Filters.parse({"type": subject.artifact_type})
    wider = settings.model_copy(update={"candidates": max(settings.candidates, limit + 1), "parent_weight": 0.0})
    scores = _fused(_retrieve(CandidateFinder(index, filters, wider), number, models), number)
    refs = index.passing(scores, filters)
    heads = index.heads([*refs, number])
    lookalikes = _exact_copies(index, subject, number) + _with_recency(index, subject, refs, scores)
    lookalikes = [one for one in lookalikes if one.fact in heads]
    lookalikes.sort(key=lambda one: (-one.score, one.record["ref"]))
    near_duplicates = _near_duplicates(index, subject.ref)
    return [
        Similar(
            **{name: record[name] for name in ("ref", "fact_id", "timestamp", "url")},
            title=heads[fact].title,
            score=round(score / _BEST_SCORE, 4),
            status=label(record["metadata"].get("status")),
            near_duplicate=fact == number or record["ref"] in near_duplicates,
        )
        for score, fact, record in lookalikes[:limit]
    ]


def _retrieve(finder: CandidateFinder, number: int, models: Sequence[str]) -> CandidateFinder:
    """Search with a fact's own terms and vectors."""
    finder.by_keyword(_telling_terms(finder.index, number))
    for model in models:
        vector_index = finder.index.vector_index(model)
        if not vector_index:
            continue
        vectors = vector_index.vectors(number)
        if vectors is not None:
            finder.by_vector(model, vector_index, vectors[0])
    return finder


def _exact_copies(index: ScopeIndex, subject: Provenance, number: int) -> list[_Lookalike]:
    """Others that say exactly the same share the subject's fact."""
    return [
        _Lookalike(_BEST_SCORE, number, other.model_dump(mode="json"))
        for other in index.supporters(subject.fact_id)
        if other.artifact_type == subject.artifact_type and other.ref != subject.ref
    ]


def _with_recency(
    index: ScopeIndex, subject: Provenance, refs: dict[int, str], scores: dict[int, float]
) -> list[_Lookalike]:
    """Add to each fact's score for how close in time its artifact is to the subject."""
    records = index.records(refs.values())
    lookalikes = []
    for fact, ref in refs.items():
        if ref in records:
            days = abs(datetime.fromisoformat(records[ref]["timestamp"]) - subject.timestamp).days
            recency = _RECENCY_SHARE / (1 + days / _RECENCY_DAYS)
            lookalikes.append(_Lookalike(scores[fact] + recency, fact, records[ref]))
    return lookalikes


def _near_duplicates(index: ScopeIndex, ref: str) -> set[str]:
    links = index.raw_links([ref], ["near_duplicate"], _MAX_NEAR_DUPLICATES)
    return {link[end] for link in links for end in ("from", "to")}


def _telling_terms(index: ScopeIndex, number: int) -> dict[str, float]:
    """Return the terms that best tell a fact from others, with their weights."""
    counts = Counter(" ".join(index.terms([number]).get(number, [])[:_PASSAGES]).split())
    weights = {term: 1 + math.log(count) for term, count in counts.items()}
    for head in index.heads([number]).values():
        for term in set(terms_of(head.title)):
            weights[term] = weights.get(term, 0.0) + _TITLE_REPEATS
    idf = index.keywords.idf(weights)
    return {term: weights[term] for term in sorted(weights, key=lambda term: -weights[term] * idf[term])[:_TERMS]}


def _fused(finder: CandidateFinder, subject: int) -> dict[int, float]:
    """Return each fact's score. A path is scaled by its best other fact, since the subject would dwarf them all."""
    facts = {*finder.keyword, *(fact for found in finder.nearest.values() for fact in found)} - {subject}
    unmatched = finder.keyword_floor * _UNMATCHED_SHARE
    scores = spread({fact: finder.keyword.get(fact, unmatched) for fact in facts})
    paths = []
    for model, vector in finder.vectors.items():
        vector_index = finder.index.vector_index(model)
        if vector_index:
            paths.append(spread(vector_index.cosines(vector, facts)))
    for fact, by_keyword in scores.items():
        by_vector = [path[fact] for path in paths if fact in path]
        if by_vector:
            scores[fact] = (1 - _VECTOR_SHARE) * by_keyword + _VECTOR_SHARE * sum(by_vector) / len(by_vector)
    return scores
