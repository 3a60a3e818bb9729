"""Drafts as one Answer: markers numbered in reading order, the Sources list, the confidence and the format."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from factmill.answers.evidence.labels import short_id, time_of
from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.question.task import Task
from factmill.answers.writing import markdown
from factmill.answers.writing.confidence import confidence_of, doubt, parts_of
from factmill.answers.writing.draft import Draft, Statement
from factmill.answers.writing.llm import Usage
from factmill.answers.writing.markdown import Block, escape
from factmill.answers.writing.template_variables import fact, prompt_variables
from factmill.answers.writing.templates import Templates
from factmill.models.answers import Answer, AnswerMetadata, Citation, ConfidenceParts, Conflict, Dropped
from factmill.settings.answers import Answers
from factmill.text.tokens import count_tokens


class NumberedText:
    """Some drafts, one after another, under one numbering. A marker that the check never saw is removed."""

    def __init__(self, task: Task, drafts: Sequence[Draft]) -> None:
        self._options = task.options
        self.cited: dict[object, SourcePassage] = {}
        blocks = [self._renumbered(block, draft) for draft in drafts for block in draft.blocks]
        if not task.citations:
            blocks = [b if b.kind == "code" else b._replace(text=markdown.without_markers(b.text)) for b in blocks]
        self.blocks = markdown.without_empty_sections(blocks)
        said = {(s.text, _place(s.quotes[0][0])): s for draft in drafts for s in draft.statements}
        self.statements = [statement for (_, place), statement in said.items() if place in self.cited]

    def number(self, passage: SourcePassage) -> int | None:
        return list(self.cited).index(_place(passage)) + 1 if _place(passage) in self.cited else None

    def numbers(self, statement: Statement) -> list[int]:
        return list(dict.fromkeys(n for passage, _ in statement.quotes if (n := self.number(passage))))

    def written(self, *after: Block) -> str:
        options = self._options
        blocks = markdown.simplified(
            [*self.blocks, *after], options.headings is not False, options.lists, options.code_blocks
        )
        return markdown.write(blocks, plain=options.format != "markdown")

    def _renumbered(self, block: Block, draft: Draft) -> Block:
        checked = {passage for statement in draft.statements for passage, _ in statement.quotes}

        def number(n: int) -> int | None:
            if not 0 < n <= len(draft.passages) or (passage := draft.passages[n - 1]) not in checked:
                return None
            self.cited.setdefault(_place(passage), passage)
            return self.number(passage)

        return block if block.kind == "code" else block._replace(text=markdown.renumber(block.text, number))


def _place(passage: SourcePassage) -> object:
    """Stretches of one section of one artifact share a citation."""
    return (passage.ref, passage.page, passage.section) if passage.fact_id else passage


@dataclass(frozen=True)
class Renderer:
    settings: Answers
    templates: Templates

    def publish(self, task: Task, drafts: Sequence[Draft], dropped: Sequence[Dropped] = ()) -> Answer:
        text = NumberedText(task, drafts)
        if not text.cited:
            return self._without_sources(task, drafts, dropped)
        conflicts = _conflicts(drafts, text)
        parts = parts_of(drafts, list(text.cited.values()), len(conflicts))
        why_low = doubt(parts, len(text.cited), self.settings)
        citations = _citations(text) if task.citations else []
        after = [Block("paragraph", f"_Low confidence: {why_low}._")] if why_low and task.citations else []
        facts = [fact(n, statement, text.numbers(statement)) for n, statement in enumerate(text.statements, 1)]
        variables = replace(prompt_variables(task, ()), query=escape(task.query), facts=facts)
        for draft in drafts[-1:]:
            after += markdown.parse(self.templates.render(draft.template or "", "appendix", variables, draft.warnings))
        if task.options.format == "json":
            statements = [{"text": s.text, "citations": text.numbers(s) * task.citations} for s in text.statements]
            sources = [{"n": c.n, "text": markdown.to_plain(_source(c, task))} for c in citations]
            answer = _as_json(text.written(*after), statements, sources)
        else:
            answer = text.written(*after, *_sources(citations, task, text))
        return Answer(
            answer=answer,
            citations=citations,
            confidence=confidence_of(parts),
            confidence_parts=parts,
            low_confidence=why_low is not None,
            refused=False,
            num_contexts_used=len(text.cited),
            format=task.options.format,
            conflicts=conflicts,
            degraded=_degraded(drafts),
            metadata=_metadata(task, drafts, text.written(), dropped),
        )

    def _without_sources(self, task: Task, drafts: Sequence[Draft], dropped: Sequence[Dropped]) -> Answer:
        """Small talk, or a refusal. One by filter says what nothing matched."""
        counted = drafts[0].briefs[0].intro if len(drafts) == 1 and drafts[0].briefs[0].total == 0 else ""
        counted = escape(counted) if task.options.format == "markdown" else markdown.inert(counted)
        text = task.small_talk or f"{self.settings.refusal} {counted}".strip()
        return Answer(
            answer=_as_json(text, [], []) if task.options.format == "json" else text,
            citations=[],
            confidence=1 if task.small_talk else 0,
            confidence_parts=ConfidenceParts(),
            low_confidence=not task.small_talk,
            refused=not task.small_talk,
            num_contexts_used=0,
            format=task.options.format,
            conflicts=[],
            degraded=_degraded(drafts),
            metadata=_metadata(task, drafts, text, dropped),
        )


def _as_json(text: str, statements: Sequence[object], sources: Sequence[object]) -> str:
    return json.dumps({"answer": text, "statements": statements, "sources": sources}, ensure_ascii=False)


def _citations(text: NumberedText) -> list[Citation]:
    quotes: dict[object, dict[str, None]] = {place: {} for place in text.cited}
    for passage, quote in (pair for statement in text.statements for pair in statement.quotes):
        quotes.get(_place(passage), {})[quote] = None
    return [
        Citation(
            n=n,
            **{
                name: getattr(passage, name)
                for name in ("fact_id", "ref", "artifact_id", "source", "url", "page", "section")
            },
            quote=(joined := _joined(list(quotes[place]), passage))[0],
            quotes=joined,
            title=passage.title or passage.about or None,
            status=passage.status,
            time=time_of(passage),
        )
        for n, (place, passage) in enumerate(text.cited.items(), 1)
    ]


def _joined(quotes: list[str], passage: SourcePassage) -> list[str]:
    """Sentences that follow each other in the source are one quote."""
    joined = quotes[:1]
    for quote in quotes[1:]:
        both = (f"{joined[-1]}{gap}{quote}" for gap in (" ", "\n", "\r\n", "\n\n", "\r\n\r\n", "  "))
        if whole := next((text for text in both if any(text in original for original in passage.originals)), None):
            joined[-1] = whole
        else:
            joined.append(quote)
    return joined


def _sources(citations: Sequence[Citation], task: Task, text: NumberedText) -> Iterator[Block]:
    if lines := [f"[{citation.n}] {line}" for citation in citations if (line := _source(citation, task))]:
        has_headings = any(block.kind == "heading" for block in text.blocks)
        yield Block("heading", "Sources", "##") if has_headings else Block("paragraph", "Sources:")
        yield from (Block("item", line, "-") for line in lines)


def _source(citation: Citation, task: Task) -> str:
    options = task.options
    name = f"{citation.source}:{short_id(citation.artifact_id)}" if citation.artifact_id else citation.source
    parts = (
        name if options.cite_source else None,
        f"page {citation.page}" if options.cite_page and citation.page is not None else None,
        f"section “{citation.section}”" if options.cite_section and citation.section else None,
        citation.url if options.cite_source else None,
    )
    return escape(", ".join(filter(None, parts)))


def _conflicts(drafts: Sequence[Draft], text: NumberedText) -> list[Conflict]:
    conflicts = {}
    for found in (found for draft in drafts for brief in draft.briefs for found in brief.disagreements):
        sides = found.preferred.passage, found.other.passage
        if len(numbers := [n for side in sides if (n := text.number(side))]) == len(sides):
            preferred, other = (side.ref or side.source for side in sides)
            conflicts[preferred, other] = Conflict(
                label=found.label, preferred=preferred, other=other, reason=found.reason, citations=numbers
            )
    return list(conflicts.values())


def _degraded(drafts: Sequence[Draft]) -> list[str]:
    searching = [name for draft in drafts for brief in draft.briefs for name in brief.degraded]
    return list(dict.fromkeys(searching + [name for draft in drafts for name in draft.degraded]))


def _metadata(task: Task, drafts: Sequence[Draft], text: str, dropped: Sequence[Dropped]) -> AnswerMetadata:
    usage = sum((draft.usage for draft in drafts), Usage())
    first = drafts[0].briefs[0] if len(drafts) == 1 else None
    return AnswerMetadata(
        intent=task.intent,
        max_tokens=task.max_tokens,
        tokens_used=usage.tokens or count_tokens(text),
        latency_ms=round((time.perf_counter() - task.began) * 1000, 3),
        language=task.language,
        template=drafts[0].template if first else None,
        model=next((draft.model for draft in drafts if draft.model), None),
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        cost=round(usage.cost, 9),
        filters=first.filters if first else {},
        total=first.total if first else None,
        dropped_contexts=list(dropped),
        unsupported=[failure for draft in drafts for failure in draft.unsupported],
        warnings=list(dict.fromkeys(warning for draft in drafts for warning in draft.warnings)),
    )
