"""Likely duplicates: the same problem, usually in other words.

A report's title says what is wrong, and its body is mostly steps and versions, so the title counts for more.
Duplicates also come close together in time, since a problem is reported until it is fixed.
"""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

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


def find_similar(
    index: ScopeIndex, subject: Provenance, models: Sequence[str], settings: Search, limit: int
) -> list[Similar]:
    """Among artifacts of the subject's type. It embeds nothing: the subject's vectors are in the index."""
    if (number := index.number(subject.fact_id)) is None:
        return []
    filters = Filters.parse({"type": subject.artifact_type})
    wider = {"candidates": max(settings.candidates, limit + 1), "parent_weight": 0.0}
    retrieval = CandidateFinder(index, filters, settings.model_copy(update=wider))
    retrieval.by_keyword(_telling_terms(index, number))
    for model in models:
        if (dense := index.dense(model)) and (vectors := dense.vectors(number)) is not None:
            retrieval.by_vector(model, dense, vectors[0])
    scores = _fused(retrieval, number)
    refs = index.passing(scores, filters)
    records, heads = index.records(refs.values()), index.heads([*refs, number])
    # Others that say exactly the same share its fact.
    same = [one for one in index.supporters(subject.fact_id) if one.artifact_type == subject.artifact_type]
    ranked = [(1 + _RECENCY_SHARE, number, one.model_dump(mode="json")) for one in same if one.ref != subject.ref]
    for fact, ref in refs.items():
        if (record := records.get(ref)) and fact in heads:
            days = abs(datetime.fromisoformat(record["timestamp"]) - subject.timestamp).days
            ranked.append((scores[fact] + _RECENCY_SHARE / (1 + days / _RECENCY_DAYS), fact, record))
    ranked.sort(key=lambda one: (-one[0], one[2]["ref"]))
    near = {link[end] for link in index.raw_links([subject.ref], ["near_duplicate"], 200) for end in ("from", "to")}
    return [
        Similar(
            **{name: record[name] for name in ("ref", "fact_id", "timestamp", "url")},
            title=heads[fact].title,
            score=round(score / (1 + _RECENCY_SHARE), 4),
            status=label(record["metadata"].get("status")),
            near_duplicate=fact == number or record["ref"] in near,
        )
        for score, fact, record in ranked[:limit]
        if fact in heads
    ]


def _telling_terms(index: ScopeIndex, number: int) -> dict[str, float]:
    counts = Counter(" ".join(index.terms([number]).get(number, [])[:_PASSAGES]).split())
    weights = {term: 1 + math.log(count) for term, count in counts.items()}
    for head in index.heads([number]).values():
        for term in set(terms_of(head.title)):
            weights[term] = weights.get(term, 0.0) + _TITLE_REPEATS
    idf = index.keywords.idf(weights)
    return {term: weights[term] for term in sorted(weights, key=lambda term: -weights[term] * idf[term])[:_TERMS]}


def _fused(retrieval: CandidateFinder, subject: int) -> dict[int, float]:
    """Each path scaled by its best other fact. The subject itself would dwarf them all."""
    facts = {*retrieval.keyword, *(fact for found in retrieval.nearest.values() for fact in found)} - {subject}
    keyword = spread({fact: retrieval.keyword.get(fact, retrieval.keyword_floor * 0.8) for fact in facts})
    paths = [
        spread(dense.cosines(vector, facts))
        for model, vector in retrieval.vectors.items()
        if (dense := retrieval.index.dense(model))
    ]
    scores = {}
    for fact, by_keyword in keyword.items():
        by_vector = [path[fact] for path in paths if fact in path]
        share = _VECTOR_SHARE if by_vector else 0.0
        scores[fact] = (1 - share) * by_keyword + share * sum(by_vector) / (len(by_vector) or 1)
    return scores
