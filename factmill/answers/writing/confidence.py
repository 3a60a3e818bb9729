"""How far an answer can be relied on, from parts that are returned with it."""

from collections.abc import Sequence
from statistics import fmean

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.research.brief import Brief
from factmill.answers.writing.draft import Draft
from factmill.models.answers import ConfidenceParts
from factmill.settings.answers import Answers

_FLOOR = 0.4
_WEIGHTS = {"support": 0.3, "source_confidence": 0.2, "corroboration": 0.1}
_FACTOR_PER_CONFLICT = 0.69
_MAX_COUNTED_CONFLICTS = 2
_DIGITS = 3


def parts_of(drafts: Sequence[Draft], cited: Sequence[SourcePassage], conflicts: int) -> ConfidenceParts:
    """Measure the parts of the confidence of an answer that cites at least one passage."""
    written = [draft for draft in drafts if draft.statements]
    briefs = [brief for draft in written for brief in draft.briefs if brief.excerpts or brief.title]
    supporters_by_ref = {passage.ref: passage.supporters for passage in cited}
    return ConfidenceParts(
        relevance=round(fmean(map(_relevance, briefs)), _DIGITS),
        support=round(fmean(map(_support, written)), _DIGITS),
        source_confidence=round(fmean(passage.confidence for passage in cited), _DIGITS),
        corroboration=round(1 - 1 / sum(supporters_by_ref.values()), _DIGITS),
        open_conflicts=conflicts,
    )


def _relevance(brief: Brief) -> float:
    """A research area without evidence is of no relevance. An empty listing is an answer, and keeps its own."""
    if brief.excerpts or brief.total == 0:
        return min(brief.relevance, 1)
    return 0


def _support(draft: Draft) -> float:
    return draft.support or len(draft.statements) / (len(draft.statements) + len(draft.unsupported))


def confidence_of(parts: ConfidenceParts) -> float:
    """Combine the parts into one number from 0 to 1."""
    weighted: float = sum(weight * getattr(parts, name) for name, weight in _WEIGHTS.items())
    conflict_factor = _FACTOR_PER_CONFLICT ** min(parts.open_conflicts, _MAX_COUNTED_CONFLICTS)
    return round(parts.relevance * (_FLOOR + weighted) * conflict_factor, _DIGITS)


def low_confidence_reason(parts: ConfidenceParts, contexts: int, settings: Answers) -> str | None:
    """Return why an answer is low in confidence, or None if it is not."""
    if confidence_of(parts) < settings.min_confidence:
        return _weakest_part(parts)
    if contexts >= settings.min_contexts:
        return None
    if contexts == 1:
        return "it rests on a single passage"
    return f"it rests on only {contexts} passages"


def _weakest_part(parts: ConfidenceParts) -> str:
    if parts.open_conflicts:
        return "the sources disagree"
    scores = {
        "the sources match the question only in part": parts.relevance,
        "some of the draft was not borne out by the sources": parts.support,
        "the sources are not highly trusted": parts.source_confidence,
    }
    return min(scores, key=lambda reason: scores[reason])
