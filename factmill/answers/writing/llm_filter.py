"""An LLM's text, sentence by sentence through the check. Nothing else of it is served."""

import re
from collections.abc import Collection, Sequence

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.research.selection import says_the_same
from factmill.answers.writing import markdown
from factmill.answers.writing.citation_check import Verdict, check, check_code, check_translation
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.markdown import Block, escape, to_plain, without_markers
from factmill.models.answers import Dropped
from factmill.text.sentences import Unit, split_sentences
from factmill.text.words import terms, words

MARK = "(unsupported)"
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_OWN_SOURCES = re.compile(r"^[#*_ ]*(sources?|references|citations|bibliography)[:*_ ]*(\[\d.*)?$", re.I | re.M)
_PLAIN_HEADINGS = frozenset(
    terms(
        """summary executive overview details detailed key findings background context cause root impact fix status
        timeline conclusion analysis answer evidence workaround resolution next steps problem solution changes"""
    )
)


class LlmFilter:
    """`foreign` are the passages in another language than the text."""

    def __init__(self, draft: Draft, mark: bool, asked: str, foreign: Collection[SourcePassage] = ()) -> None:
        self._draft, self._mark, self._foreign = draft, mark, foreign
        self._offered = list(draft.passages)
        self._headings = _PLAIN_HEADINGS.union(terms(asked))
        self._said: list[Unit] = []
        self._area = ""

    def blocks(self, text: str) -> list[Block]:
        text = _THINKING.sub("", text.replace("\r\n", "\n"))
        text = text[: own.start()] if (own := _OWN_SOURCES.search(text)) else text
        return [vetted for block in markdown.parse(text) for vetted in self._block(block)]

    def _block(self, block: Block) -> list[Block]:
        if block.kind == "heading":
            return self._heading(block)
        if block.kind == "code":
            verdict = check_code(block.text, self._offered)
            if numbers := self._accept(block.text, verdict):
                return [Block("paragraph", markdown.cited("From the source:", numbers)), block]
            return [Block("paragraph", f"{MARK}:"), block] if self._mark else []
        if block.kind == "table":
            return self._table(block)
        text = " ".join(filter(None, map(self._sentence, split_sentences(block.text))))
        return [block._replace(text=text)] if text else []

    def _heading(self, block: Block) -> list[Block]:
        """A heading cites nothing, so it may claim nothing: it has the words of the request, or is a source's topic."""
        text = to_plain(without_markers(block.text))
        own = frozenset(terms(text)) - self._headings
        is_topic = len(own) <= 3 and not any(word.is_exact or word.is_negation for word in words(text))
        if own and not (is_topic and any(own <= passage.terms for passage in self._offered)):
            return []
        self._area = text if any(text == brief.title for brief in self._draft.briefs) else ""
        return [block._replace(text=escape(text))]

    def _table(self, block: Block) -> list[Block]:
        header, *rows = ([cell.strip() for cell in row.strip("|").split("|")] for row in block.text.splitlines())
        kept = []
        for cells in (cells for cells in rows if any(cell.strip(":-") for cell in cells)):
            numbers = self._accept(*self._check(", ".join(cells)))
            if numbers or self._mark:
                note = "".join(f"[{n}]" for n in numbers) or MARK
                kept.append(_row(cells)[:-1] + f"{note} |")
        heading = _row([cell if self._heading(Block("heading", cell)) else "" for cell in header])
        return [Block("table", "\n".join([heading, "|" + " --- |" * len(header), *kept]))] if kept else []

    def _sentence(self, sentence: str) -> str:
        text, verdict = self._check(sentence)
        if not terms(text) or any(says_the_same(Unit(text), earlier) for earlier in self._said):
            return ""
        written = escape(text) if "`" not in sentence else escape(without_markers(sentence).replace("**", ""))
        if numbers := self._accept(text, verdict):
            self._said.append(Unit(text))
            return markdown.cited(written, numbers)
        return f"{written} {MARK}" if self._mark else ""

    def _check(self, sentence: str) -> tuple[str, Verdict]:
        text, numbers = to_plain(without_markers(sentence)), markdown.markers(sentence)
        cited = [self._offered[n - 1] for n in numbers if 0 < n <= len(self._offered)]
        if numbers and not cited:
            return text, Verdict(reason="unknown_marker", detail=f"there is no source {numbers[0]}")
        verdict = check(text, cited) if cited else self._attribute(text)
        foreign = [passage for passage in cited or self._offered if passage in self._foreign]
        return text, check_translation(text, foreign) if foreign and verdict.reason in (
            "unsupported",
            "name",
        ) else verdict

    def _attribute(self, text: str) -> Verdict:
        """A sentence without markers gets those of the passage that bears it out."""
        wanted = frozenset(terms(text))
        likeliest = sorted(self._offered, key=lambda passage: -len(wanted & passage.terms))[:3]
        verdicts = [check(text, [passage]) for passage in likeliest]
        return next((verdict for verdict in verdicts if verdict.holds), verdicts[0])

    def _accept(self, text: str, verdict: Verdict) -> list[int]:
        numbers = self._draft.cite(text, verdict.quotes, self._area) if verdict.holds else []
        if not numbers:
            self._draft.unsupported.append(Dropped(reason=verdict.reason or "unquotable", detail=verdict.detail))
        return numbers


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(escape(to_plain(without_markers(cell))) for cell in cells) + " |"
