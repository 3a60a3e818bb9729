"""What a template is given."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from factmill.answers.evidence.labels import is_dated, label_of, time_of, values_of
from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief, Excerpt
from factmill.answers.writing.draft import Draft, Statement
from factmill.answers.writing.markdown import escape, inert
from factmill.answers.writing.templates import Area, PromptPassage, Variables
from factmill.text.words import words

_KINDS = {"issue": "Issues", "commit": "Code changes", "merge_request": "Code changes", "pull_request": "Code changes"}
_KINDS |= {"metric": "Measurements", "alert": "Alerts"}
_CATEGORIES = {
    "cause": r"\b(because|caused?|due to|began when|regress\w+)\b",
    "change": r"\b(fix(e[sd])?|revert\w*|add(s|ed)?|remove[sd]?|raise[sd]?|merged?)\b",
    "problem": r"\b(fail\w*|crash\w*|error|leak\w*|times? out|broken|wrong)\b",
}
_WORDS_PER_TOKEN = 0.7


def prompt_variables(task: Task, briefs: Sequence[Brief], results: Sequence[PromptPassage] = ()) -> Variables:
    options = task.options
    return Variables(
        query=task.query,
        query_language=task.query_language,
        language_instruction=f"Write in {task.language_name}.",
        research_areas=[brief.title for brief in briefs[1:]],
        available_citations="\n".join(f"[{result.n}] {result.label}" for result in results),
        citation_count=len(results),
        min_citations=min(len(results), 1 if task.style != "thorough" else max(3, len(briefs) - 1)),
        results=results,
        target_words=int(task.max_tokens * _WORDS_PER_TOKEN),
        is_research=task.intent == "research",
        style=task.style,
        inline_citations=options.citation_mode == "inline",
        current_date=task.now.date(),
        headings=options.headings is not False,
        lists=options.lists,
        code_blocks=options.code_blocks,
        gaps=[brief.title for brief in briefs[1:] if not brief.findings],
    )


def result(n: int, passage: SourcePassage, text: str) -> PromptPassage:
    about = f" about “{passage.about}”" if passage.about else ""
    return PromptPassage(n, inert(" ".join((label_of(passage, in_full=True) + about).split())), inert(text))


def layout_variables(task: Task, draft: Draft, with_findings: bool) -> Variables:
    """Text from anywhere else is escaped. Writing the findings is what puts their citations in the draft."""
    first, *others = draft.briefs
    main, areas = Area("", escape(first.intro), ()), []
    if with_findings:
        main = _area(draft, first, first.findings)
        areas = [_area(draft, brief, brief.findings) for brief in others] or _by_kind(draft, first)
        if not others and first.findings:
            # The summary is the first thread: an issue is not parted from its comments or its fix.
            count = len(_threads(first.findings)[0])
            opening = "\n\n".join(main.findings[:count])
            main = main if first.total else replace(main, findings=[opening, *main.findings[count:]])
    results = [result(n, passage, passage.text) for n, passage in enumerate(draft.passages, 1)]
    variables = prompt_variables(
        task, draft.briefs, [PromptPassage(r.n, escape(r.label), escape(r.text)) for r in results]
    )
    return replace(
        variables,
        query=escape(task.query),
        research_areas=list(map(escape, variables.research_areas)),
        gaps=list(map(escape, variables.gaps)),
        main=main,
        areas=areas,
        conflicts=conflicts(draft),
        limitations=list(map(escape, _limitations(draft))),
    )


def conflicts(draft: Draft) -> list[str]:
    """Without repeating what the draft's blocks say so far."""
    shown = " ".join(block.text for block in draft.blocks)
    pairs = {
        (found.preferred.passage.ref, found.other.passage.ref): found for b in draft.briefs for found in b.disagreements
    }
    return [text for found in pairs.values() if (text := draft.write_disagreement(found, shown))]


def _area(draft: Draft, brief: Brief, findings: Sequence[Excerpt], title: str | None = None) -> Area:
    before = [None, *(finding.passage for finding in findings)]
    written = (draft.write(f, brief.title, under=under) for f, under in zip(findings, before, strict=False))
    intro = escape(brief.intro) if title is None else ""
    return Area(escape(title or brief.title), intro, list(filter(None, written)), brief.total)


def _threads(findings: Sequence[Excerpt]) -> list[list[Excerpt]]:
    threads = [list(findings[:1])]
    for earlier, finding in pairwise(findings):
        if finding.lead or earlier.lead or finding.passage.thread == threads[-1][0].passage.thread:
            threads[-1].append(finding)
        else:
            threads.append([finding])
    return threads


def _by_kind(draft: Draft, brief: Brief) -> list[Area]:
    def kind(thread: list[Excerpt]) -> str:
        passage = thread[0].passage
        return _KINDS.get(passage.type, "Other records" if is_dated(passage) else "Details")

    rest = _threads(brief.findings)[1:]
    order = list(dict.fromkeys(map(kind, rest)))
    grouped = groupby(sorted(rest, key=lambda thread: order.index(kind(thread))), kind)
    return [_area(draft, brief, [f for thread in threads for f in thread], title) for title, threads in grouped]


def _limitations(draft: Draft) -> Iterator[str]:
    for brief in draft.briefs[1:]:
        if not brief.findings:
            yield f"No evidence was found for “{brief.title}”."
        elif brief.total is None and len({finding.passage.thread for finding in brief.findings}) == 1:
            yield f"“{brief.title}” rests on a single source."
    cited = [passage for statement in draft.statements for passage, _ in statement.quotes]
    if times := sorted(time for passage in cited if is_dated(passage) and (time := time_of(passage))):
        yield f"The dated sources are from {times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}; things may have changed since."
    if degraded := sorted({name for brief in draft.briefs for name in brief.degraded}):
        yield "The search was by keyword only." if degraded == ["vectors"] else f"Unavailable: {', '.join(degraded)}."
    yield "This report gives the sources that match best, not every one that bears on the question."


def fact(number: int, statement: Statement, citations: Sequence[int]) -> dict[str, Any]:
    """One entry of the appendix."""
    passages = [passage for passage, _ in statement.quotes]
    said = words(statement.text)
    is_quantitative = any(word.is_exact and word.stem[0].isdigit() and word.stem.count(".") < 2 for word in said)
    kind = next((name for name, pattern in _CATEGORIES.items() if re.search(pattern, statement.text, re.I)), None)
    names = [word.text for word in said[1:] if word.is_capitalized]
    keys = [passage.artifact_id for passage in passages if passage.status]
    time = time_of(passages[0])
    return {
        "id": f"f{number}",
        "statement": statement.text,
        "category": statement.area or kind or ("measurement" if is_quantitative else "description"),
        "confidence": max(passage.confidence for passage in passages),
        "citations": list(citations),
        "entities": list(dict.fromkeys(filter(None, [*keys, *names, *values_of(passages[0], "fix_versions")]))),
        "time": time.isoformat().replace("+00:00", "Z") if time else None,
        "is_quantitative": is_quantitative,
    }
