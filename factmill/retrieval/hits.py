"""From fact numbers to candidates with their absolute signals, and from candidates to results."""

from collections.abc import Mapping, Sequence
from typing import Any

from factmill.models.records import Supporter
from factmill.models.search import Hit, Parent
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate
from factmill.text.passages import Passage
from factmill.text.terms import terms_of

_GOOD_PASSAGE = 0.6
"""The share of its fact's best match that another passage needs, to be worth a place in a context."""


def load(index: ScopeIndex, shown: Mapping[int, str | None]) -> list[Candidate]:
    """Takes each fact's number, and the ref to cite if not its leader's.

    A fact that has been withdrawn is left out. While its leader's provenance is on the way, the fact stands in.
    """
    heads, terms = index.heads(shown), index.terms(shown)
    others = index.records([ref for number, ref in shown.items() if ref and number in heads])
    candidates = []
    for number, ref in shown.items():
        if (
            (head := heads.get(number))
            and number in terms
            and (record := others.get(ref) if ref else _leader(head.record))
        ):
            candidates.append(Candidate(head, record, [frozenset(text.split()) for text in terms[number]], {}))
    return candidates


def _leader(fact: dict[str, Any]) -> dict[str, Any]:
    return {**fact["provenance"], **{name: fact[name] for name in ("timestamp", "updated", "parent", "metadata")}}


def match(candidate: Candidate, idf: Mapping[str, float], cosines: Sequence[float]) -> None:
    """Set the signals that do not depend on the other candidates, and order the passages. `cosines` is by passage."""
    whole = sum(idf.values()) or 1.0
    missing = idf.keys() - candidate.terms
    if missing:
        parent = (candidate.shown["parent"] or "").partition(":")[2]
        missing -= set(terms_of(f"{candidate.shown['artifact_id']} {parent} {candidate.head.parent_title or ''}"))
    candidate.scores["coverage"] = sum(idf[term] for term in idf if term not in missing) / whole
    if cosines:
        candidate.cosines = cosines
        candidate.scores["cosine"] = min(1.0, max(cosines))
    if len(candidate.passage_terms) == 1:
        candidate.places = [0]
        return
    # A passage beyond those that were embedded is taken to be no nearer than the farthest that was.
    floor, asked = min(cosines, default=0.0), frozenset(idf)
    fits = [
        sum(idf[term] for term in asked & terms) / whole + max(0.0, cosines[place] if place < len(cosines) else floor)
        for place, terms in enumerate(candidate.passage_terms)
    ]
    order = sorted(range(len(fits)), key=lambda place: -fits[place])
    candidate.places = [place for place in order if fits[place] >= _GOOD_PASSAGE * fits[order[0]]]


def as_hits(index: ScopeIndex, candidates: Sequence[Candidate]) -> list[Hit]:
    passages = index.passages([(candidate.head.number, candidate.places[0]) for candidate in candidates])
    return [
        _hit(candidate, passage)
        for candidate in candidates
        if (passage := passages.get((candidate.head.number, candidate.places[0])))
    ]


def _hit(candidate: Candidate, passage: Passage) -> Hit:
    fact, shown = candidate.head.record, candidate.shown
    section, page = place_of(candidate, passage)
    return Hit.model_validate(
        {
            "fact_id": fact["id"],
            "content": candidate.head.headline,
            "passage": passage.text,
            "section": section,
            "page": page,
            "score": round(candidate.score, 6),
            "scores": {name: round(value, 6) for name, value in candidate.scores.items()},
            "provenance": shown,
            "supporters": fact["supporters"],
            "supporter_count": fact["supporter_count"],
            "confidence": fact["confidence"],
            "timestamp": shown["timestamp"],
            "updated": shown["updated"],
            "metadata": shown["metadata"],
            "parent": parent_of(candidate),
            "duplicates": [Supporter.model_validate(other.shown) for other in candidate.duplicates],
            "via": candidate.via,
        }
    )


def place_of(candidate: Candidate, passage: Passage) -> tuple[str | None, int | None]:
    """The passage's section and page; or the artifact's, if it is itself a part of something and says so."""
    metadata = candidate.shown["metadata"]
    section, page = metadata.get("section"), metadata.get("page")
    return (
        passage.section or (section if isinstance(section, str) else None),
        passage.page or (page if type(page) is int else None),
    )


def parent_of(candidate: Candidate) -> Parent | None:
    ref = candidate.shown["parent"]
    return Parent(ref=ref, key=ref.partition(":")[2], title=candidate.head.parent_title) if ref else None
