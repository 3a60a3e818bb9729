"""How far an answer can be relied on, from parts that are returned with it."""

from collections.abc import Sequence
from statistics import fmean

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.writing.draft import Draft
from factmill.models.answers import ConfidenceParts
from factmill.settings.answers import Answers

_FLOOR = 0.4
_WEIGHTS = {"support": 0.3, "source_confidence": 0.2, "corroboration": 0.1}
_PER_CONFLICT = 0.69


def parts_of(drafts: Sequence[Draft], cited: Sequence[SourcePassage], conflicts: int) -> ConfidenceParts:
    """A research area without evidence counts as of no relevance."""
    written = [draft for draft in drafts if draft.statements]
    briefs = [brief for draft in written for brief in draft.briefs if brief.findings or brief.title]
    shares = [d.support or len(d.statements) / (len(d.statements) + len(d.unsupported)) for d in written]
    artifacts = sum({passage.ref: passage.supporters for passage in cited}.values())
    return ConfidenceParts(
        relevance=round(fmean(min(b.relevance, 1) if b.findings or b.total == 0 else 0 for b in briefs), 3),
        support=round(fmean(shares), 3),
        source_confidence=round(fmean(passage.confidence for passage in cited), 3),
        corroboration=round(1 - 1 / artifacts, 3),
        open_conflicts=conflicts,
    )


def confidence_of(parts: ConfidenceParts) -> float:
    weighed: float = sum(weight * getattr(parts, name) for name, weight in _WEIGHTS.items())
    return round(parts.relevance * (_FLOOR + weighed) * _PER_CONFLICT ** min(parts.open_conflicts, 2), 3)


def doubt(parts: ConfidenceParts, contexts: int, settings: Answers) -> str | None:
    """Why the answer is low in confidence, if it is."""
    if confidence_of(parts) < settings.min_confidence:
        reasons = {
            "the sources match the question only in part": parts.relevance,
            "some of the draft was not borne out by the sources": parts.support,
            "the sources are not highly trusted": parts.source_confidence,
        }
        return "the sources disagree" if parts.open_conflicts else min(reasons, key=reasons.__getitem__)
    if contexts < settings.min_contexts:
        return "it rests on a single passage" if contexts == 1 else f"it rests on only {contexts} passages"
    return None
