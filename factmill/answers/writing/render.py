"""Turns drafts into one Answer, with its citations, its confidence and its metadata, in the format asked for."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from factmill.answers.question.task import Task
from factmill.answers.writing import markdown
from factmill.answers.writing.block_parser import parse_blocks
from factmill.answers.writing.blocks import Block
from factmill.answers.writing.citations import citations_of, describe_source, sources_list
from factmill.answers.writing.completions import Usage
from factmill.answers.writing.confidence import confidence_of, low_confidence_reason, parts_of
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.numbering import NumberedText
from factmill.answers.writing.template_variables import appendix_variables
from factmill.answers.writing.templates import Templates
from factmill.models.answers import (
    Answer,
    AnswerMetadata,
    Citation,
    ConfidenceParts,
    Conflict,
    Dropped,
    QuestionReading,
)
from factmill.settings.answers import Answers
from factmill.text.tokens import count_tokens

COST_DIGITS = 9


@dataclass(frozen=True)
class Renderer:
    """Makes the Answer that a caller gets."""

    settings: Answers
    templates: Templates

    def render(self, task: Task, drafts: Sequence[Draft], dropped: Sequence[Dropped] = ()) -> Answer:
        """Return the drafts as one answer, which is a refusal if they cite nothing.

        `dropped` are the caller's contexts that were left out.
        """
        text = NumberedText(task, drafts)
        if not text.cited:
            return self._without_sources(task, drafts, dropped)
        conflicts = _cited_conflicts(drafts, text)
        parts = parts_of(drafts, list(text.cited.values()), len(conflicts))
        low_confidence = low_confidence_reason(parts, self._contexts(drafts, text), self.settings)
        citations = citations_of(text) if task.citations else []

        notes = dict.fromkeys(note for draft in drafts for note in draft.briefs[0].notes)
        endnotes = [Block("paragraph", f"_{markdown.escape(' '.join(notes))}_")] if notes else []
        if low_confidence and task.citations:
            endnotes.append(Block("paragraph", f"_Low confidence: {low_confidence}._"))
        endnotes += self._appendix(task, drafts[-1], text)

        return Answer(
            answer=_formatted(task, text, endnotes, citations),
            citations=citations,
            confidence=confidence_of(parts),
            confidence_parts=parts,
            low_confidence=low_confidence is not None,
            refused=False,
            num_contexts_used=len(text.cited),
            format=task.options.format,
            conflicts=conflicts,
            degraded=_degraded(drafts),
            metadata=_metadata(task, drafts, text.written(), dropped),
        )

    def _contexts(self, drafts: Sequence[Draft], text: NumberedText) -> int:
        """Count the passages that an answer rests on. An issue's own fields, or a count, need no second one."""
        briefs = [draft.briefs[0] for draft in drafts]
        if all(brief.total is not None or (brief.intro_source and len(brief.excerpts) == 1) for brief in briefs):
            return max(len(text.cited), self.settings.min_contexts)
        return len(text.cited)

    def _appendix(self, task: Task, draft: Draft, text: NumberedText) -> list[Block]:
        variables = appendix_variables(task, text)
        return parse_blocks(self.templates.render(draft.template or "", "appendix", variables, draft.warnings))

    def _without_sources(self, task: Task, drafts: Sequence[Draft], dropped: Sequence[Dropped]) -> Answer:
        """Return the reply to small talk, or a refusal."""
        is_refused = not task.small_talk
        text = task.small_talk or self._refusal(task, drafts)
        return Answer(
            answer=_as_json(text, [], []) if task.options.format == "json" else text,
            citations=[],
            confidence=0 if is_refused else 1,
            confidence_parts=ConfidenceParts(),
            low_confidence=is_refused,
            refused=is_refused,
            num_contexts_used=0,
            format=task.options.format,
            conflicts=[],
            degraded=_degraded(drafts),
            metadata=_metadata(task, drafts, text, dropped),
        )

    def _refusal(self, task: Task, drafts: Sequence[Draft]) -> str:
        """A refusal first says what nothing mentions, or what filters nothing matched."""
        brief = drafts[0].briefs[0]
        if len(drafts) != 1 or brief.excerpts:
            return self.settings.refusal.strip()
        protect = markdown.escape if task.options.format == "markdown" else markdown.inert
        return f"{protect(brief.intro)} {self.settings.refusal}".strip()


def _formatted(task: Task, text: NumberedText, endnotes: Sequence[Block], citations: Sequence[Citation]) -> str:
    if task.options.format != "json":
        return text.written(*endnotes, *sources_list(citations, task.options, text))
    statements = [
        {"text": statement.text, "citations": text.numbers(statement) if task.citations else []}
        for statement in text.statements
    ]
    sources = [
        {"n": citation.n, "text": markdown.to_plain(describe_source(citation, task.options))} for citation in citations
    ]
    return _as_json(text.written(*endnotes), statements, sources)


def _as_json(text: str, statements: Sequence[object], sources: Sequence[object]) -> str:
    return json.dumps({"answer": text, "statements": statements, "sources": sources}, ensure_ascii=False)


def _cited_conflicts(drafts: Sequence[Draft], text: NumberedText) -> list[Conflict]:
    """Return each conflict of which the text cites both sides, once."""
    found = [conflict for draft in drafts for brief in draft.briefs for conflict in brief.disagreements]
    conflicts = {}
    for conflict in found:
        preferred = conflict.preferred.passage
        other = conflict.other.passage
        preferred_number = text.number(preferred)
        other_number = text.number(other)
        if preferred_number is None or other_number is None:
            continue
        reported = Conflict(
            label=conflict.label,
            preferred=preferred.ref or preferred.source,
            other=other.ref or other.source,
            reason=conflict.reason,
            citations=[preferred_number, other_number],
        )
        conflicts[reported.preferred, reported.other] = reported
    return list(conflicts.values())


def _degraded(drafts: Sequence[Draft]) -> list[str]:
    in_research = [name for draft in drafts for brief in draft.briefs for name in brief.degraded]
    in_writing = [name for draft in drafts for name in draft.degraded]
    return list(dict.fromkeys(in_research + in_writing))


def _reading(task: Task, drafts: Sequence[Draft]) -> QuestionReading:
    if task.small_talk:
        return QuestionReading(kind="chat")
    readings = [draft.briefs[0].reading for draft in drafts]
    if len(readings) == 1:
        return readings[0]
    return QuestionReading(
        kind="compound",
        unused=list(dict.fromkeys(word for reading in readings for word in reading.unused)),
        corrected={word: meant for reading in readings for word, meant in reading.corrected.items()},
    )


def _metadata(task: Task, drafts: Sequence[Draft], text: str, dropped: Sequence[Dropped]) -> AnswerMetadata:
    usage = sum((draft.usage for draft in drafts), Usage())
    metadata = AnswerMetadata(
        intent=task.intent,
        max_tokens=task.max_tokens,
        tokens_used=usage.tokens or count_tokens(text),
        latency_ms=round((time.perf_counter() - task.began) * 1000, 3),
        language=task.language,
        model=next((draft.model for draft in drafts if draft.model), None),
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cost=round(usage.cost, COST_DIGITS),
        reading=_reading(task, drafts),
        dropped_contexts=list(dropped),
        unsupported=[failure for draft in drafts for failure in draft.unsupported],
        warnings=list(dict.fromkeys(warning for draft in drafts for warning in draft.warnings)),
    )
    if len(drafts) != 1:
        # Each part has its own template, filters and total.
        return metadata
    [draft] = drafts
    brief = draft.briefs[0]
    return metadata.model_copy(
        update={
            "template": draft.template,
            "filters": dict(brief.filters),
            "total": brief.total,
            "series": brief.series,
        }
    )
