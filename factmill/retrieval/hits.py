"""Turns fact numbers into candidates with their absolute signals, and candidates into results."""

from collections.abc import Mapping, Sequence
from typing import Any

from factmill.models.records import Supporter
from factmill.models.search import Hit, Parent
from factmill.retrieval.index.scope import ScopeIndex
from factmill.retrieval.request import Candidate
from factmill.text.passages import Passage
from factmill.text.terms import terms_of

_GOOD_PASSAGE = 0.6
"""The share of its fact's best match that another passage needs, to be worth including in a context."""
_SCORE_DIGITS = 6


def load(index: ScopeIndex, shown: Mapping[int, str | None]) -> list[Candidate]:
    """Load facts as candidates. `shown` has each fact's number, and the ref to cite if that is not its leader's."""
    return with_terms(index, load_heads(index, shown))


def load_heads(index: ScopeIndex, shown: Mapping[int, str | None]) -> list[Candidate]:
    """Do as `load` does, but leave the candidates' terms unread.

    A fact that has been withdrawn is left out. While its leader's provenance is on the way, the fact stands in.
    """
    heads = index.heads(shown)
    refs = [ref for number, ref in shown.items() if ref and number in heads]
    cited = index.records(refs) if refs else {}
    candidates = []
    for number, ref in shown.items():
        head = heads.get(number)
        if head is None:
            continue
        record = cited.get(ref) if ref else _leader(head.record)
        if record:
            candidates.append(Candidate(head, record, passage_terms=[], scores={}))
    return candidates


def with_terms(index: ScopeIndex, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Read the candidates' terms, and return those whose facts have not been withdrawn meanwhile."""
    terms = index.terms([candidate.fact.number for candidate in candidates])
    standing = [candidate for candidate in candidates if candidate.fact.number in terms]
    for candidate in standing:
        candidate.passage_terms = [frozenset(text.split()) for text in terms[candidate.fact.number]]
    return standing


def _leader(fact: dict[str, Any]) -> dict[str, Any]:
    """Build the leader's provenance record from what the fact has of it."""
    return {
        **fact["provenance"],
        "timestamp": fact["timestamp"],
        "updated": fact["updated"],
        "parent": fact["parent"],
        "metadata": fact["metadata"],
    }


def match(candidate: Candidate, idf: Mapping[str, float], cosines: Sequence[float]) -> None:
    """Set the signals that do not depend on the other candidates, and order the passages. `cosines` is by passage."""
    total_idf = sum(idf.values()) or 1.0
    missing = set(idf)
    for terms in candidate.passage_terms:
        missing = missing - terms
    if missing:
        # A term also counts as covered if it is in the artifact's id, or in its parent's key or title.
        parent_key = (candidate.shown["parent"] or "").partition(":")[2]
        names = f"{candidate.shown['artifact_id']} {parent_key} {candidate.fact.parent_title or ''}"
        missing -= set(terms_of(names))
    candidate.scores["coverage"] = sum(idf[term] for term in idf if term not in missing) / total_idf
    if cosines:
        candidate.cosines = cosines
        candidate.scores["cosine"] = min(1.0, max(cosines))
    if len(candidate.passage_terms) == 1:
        candidate.matching_passages = [0]
    else:
        candidate.matching_passages = _good_passages(candidate.passage_terms, idf, total_idf, cosines)


def _good_passages(
    passage_terms: Sequence[frozenset[str]], idf: Mapping[str, float], total_idf: float, cosines: Sequence[float]
) -> list[int]:
    """Return the indexes of the passages that fit the query nearly as well as the best one, best first."""
    query_terms = frozenset(idf)
    # A passage beyond those that were embedded is taken to be no nearer than the farthest that was.
    lowest_cosine = min(cosines, default=0.0)
    fits = []
    for passage, terms in enumerate(passage_terms):
        coverage = sum(idf[term] for term in query_terms & terms) / total_idf
        cosine = cosines[passage] if passage < len(cosines) else lowest_cosine
        fits.append(coverage + max(0.0, cosine))
    best_first = sorted(range(len(fits)), key=lambda passage: -fits[passage])
    min_fit = _GOOD_PASSAGE * fits[best_first[0]]
    return [passage for passage in best_first if fits[passage] >= min_fit]


def as_hits(index: ScopeIndex, candidates: Sequence[Candidate]) -> list[Hit]:
    """Turn candidates into results, each with its best passage. One that has been withdrawn meanwhile is left out."""
    keys = [candidate.best_passage_key for candidate in candidates]
    passages = index.passages(keys)
    return [_hit(candidate, passages[key]) for candidate, key in zip(candidates, keys, strict=True) if key in passages]


def _hit(candidate: Candidate, passage: Passage) -> Hit:
    fact = candidate.fact.record
    shown = candidate.shown
    section, page = section_and_page(candidate, passage)
    return Hit.model_validate(
        {
            "fact_id": fact["id"],
            "content": candidate.fact.headline,
            "passage": passage.text,
            "section": section,
            "page": page,
            "score": round(candidate.score, _SCORE_DIGITS),
            "scores": {name: round(value, _SCORE_DIGITS) for name, value in candidate.scores.items()},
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


def section_and_page(candidate: Candidate, passage: Passage) -> tuple[str | None, int | None]:
    """Return the passage's section and page, or the artifact's if it is itself a part of something and says so."""
    metadata = candidate.shown["metadata"]
    section = metadata.get("section")
    if not isinstance(section, str):
        section = None
    page = metadata.get("page")
    # This is not `isinstance`, since true and false are not pages.
    if type(page) is not int:
        page = None
    return passage.section or section, passage.page or page


def parent_of(candidate: Candidate) -> Parent | None:
    """Return what the cited artifact is a comment on, or None."""
    ref = candidate.shown["parent"]
    if not ref:
        return None
    return Parent(ref=ref, key=ref.partition(":")[2], title=candidate.fact.parent_title)
