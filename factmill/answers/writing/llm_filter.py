"""Passes an LLM's text through the citation check, sentence by sentence. Nothing else of it is served."""

import re
from collections.abc import Collection, Sequence

from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.research.selection import says_the_same
from factmill.answers.writing import markdown
from factmill.answers.writing.block_parser import parse_blocks
from factmill.answers.writing.blocks import Block
from factmill.answers.writing.citation_check import Verdict, check, check_code, check_translation
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.markdown import escape, to_plain, without_markers
from factmill.models.answers import Dropped
from factmill.text.sentences import Unit, split_sentences
from factmill.text.words import terms, words

MARK = "(unsupported)"
_MAX_TOPIC_TERMS = 3
_MAX_GUESSED_PASSAGES = 3
_REASONS_OF_A_TRANSLATION = ("unsupported", "name")
"""A true sentence in another language fails the ordinary check for one of these reasons."""
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_SOURCES_HEADING = re.compile(r"^[#*_ ]*(sources?|references|citations|bibliography)[:*_ ]*(\[\d.*)?$", re.I | re.M)
_COMMON_HEADING_TERMS = frozenset(
    terms(
        """summary executive overview details detailed key findings background context cause root impact fix status
        timeline conclusion analysis answer evidence workaround resolution next steps problem solution changes"""
    )
)


class LlmFilter:
    """Keeps what the draft's passages bear out of one text, and cites it in that draft.

    With `mark`, what fails is kept and marked. `asked` has the words of the request, which headings may use.
    `foreign` are the passages in another language than the text.
    """

    def __init__(self, draft: Draft, mark: bool, asked: str, foreign: Collection[SourcePassage] = ()) -> None:
        self._draft = draft
        self._mark = mark
        self._foreign = foreign
        self._offered = list(draft.passages)
        self._heading_terms = _COMMON_HEADING_TERMS.union(terms(asked))
        self._accepted: list[Unit] = []
        self._area = ""

    def blocks(self, text: str) -> list[Block]:
        """Return the blocks that may be served. The model's reasoning and its own list of sources never are."""
        text = _THINKING.sub("", text.replace("\r\n", "\n"))
        sources_heading = _SOURCES_HEADING.search(text)
        if sources_heading:
            text = text[: sources_heading.start()]
        kept = []
        for block in parse_blocks(text):
            kept += self._filter_block(block)
        return kept

    def _filter_block(self, block: Block) -> list[Block]:
        if block.kind == "heading":
            return self._filter_heading(block)
        if block.kind == "code":
            return self._filter_code(block)
        if block.kind == "table":
            return self._filter_table(block)
        return self._filter_prose(block)

    def _filter_heading(self, block: Block) -> list[Block]:
        text = _bare(block.text)
        if not self._claims_nothing(text):
            return []
        is_area = any(text == brief.title for brief in self._draft.briefs)
        self._area = text if is_area else ""
        return [block._replace(text=escape(text))]

    def _claims_nothing(self, heading: str) -> bool:
        """A heading cites nothing, so it may only have the words of the request, or be the topic of a source."""
        own_terms = frozenset(terms(heading)) - self._heading_terms
        if not own_terms:
            return True
        if len(own_terms) > _MAX_TOPIC_TERMS:
            return False
        if any(word.is_exact or word.is_negation for word in words(heading)):
            return False
        return any(own_terms <= passage.terms for passage in self._offered)

    def _filter_code(self, block: Block) -> list[Block]:
        numbers = self._record(block.text, check_code(block.text, self._offered))
        if numbers:
            return [Block("paragraph", markdown.cited("From the source:", numbers)), block]
        if self._mark:
            return [Block("paragraph", f"{MARK}:"), block]
        return []

    def _filter_table(self, block: Block) -> list[Block]:
        header, *rows = map(_cells, block.text.splitlines())
        kept_rows = []
        for cells in rows:
            is_rule = not any(cell.strip(":-") for cell in cells)
            if is_rule:
                continue
            as_sentence = ", ".join(cells)
            numbers = self._record(_bare(as_sentence), self._check(as_sentence))
            if numbers or self._mark:
                note = markdown.as_markers(numbers) or MARK
                kept_rows.append(f"| {_join_cells(cells)} {note} |")
        titles = [cell if self._filter_heading(Block("heading", cell)) else "" for cell in header]
        if not kept_rows:
            return []
        rule = "|" + " --- |" * len(header)
        return [Block("table", "\n".join([f"| {_join_cells(titles)} |", rule, *kept_rows]))]

    def _filter_prose(self, block: Block) -> list[Block]:
        sentences = [self._filter_sentence(sentence) for sentence in split_sentences(block.text)]
        text = " ".join(sentence for sentence in sentences if sentence)
        if not text:
            return []
        return [block._replace(text=text)]

    def _filter_sentence(self, sentence: str) -> str:
        """Return a sentence with the markers that the check gives it, or "" if it fails or says nothing new."""
        text = _bare(sentence)
        unit = Unit(text)
        if not unit.terms or any(says_the_same(unit, earlier) for earlier in self._accepted):
            return ""
        written = escape(text)
        if "`" in sentence:
            # The plain text has lost its code spans, which are worth keeping.
            written = escape(without_markers(sentence).replace("**", ""))
        numbers = self._record(text, self._check(sentence))
        if numbers:
            self._accepted.append(unit)
            return markdown.cited(written, numbers)
        if self._mark:
            return f"{written} {MARK}"
        return ""

    def _check(self, sentence: str) -> Verdict:
        """Check a sentence of Markdown against the passages that its markers name."""
        text = _bare(sentence)
        numbers = markdown.markers(sentence)
        cited = [self._offered[number - 1] for number in numbers if 0 < number <= len(self._offered)]
        if numbers and not cited:
            return Verdict(reason="unknown_marker", detail=f"there is no source {numbers[0]}")
        verdict = check(text, cited) if cited else self._check_unmarked(text)
        foreign = [passage for passage in cited or self._offered if passage in self._foreign]
        if foreign and verdict.reason in _REASONS_OF_A_TRANSLATION:
            return check_translation(text, foreign)
        return verdict

    def _check_unmarked(self, text: str) -> Verdict:
        """Look for a passage that bears out a sentence without markers, among those that have most of its words."""
        wanted = frozenset(terms(text))
        likeliest = sorted(self._offered, key=lambda passage: -len(wanted & passage.terms))
        verdicts = [check(text, [passage]) for passage in likeliest[:_MAX_GUESSED_PASSAGES]]
        return next((verdict for verdict in verdicts if verdict.holds), verdicts[0])

    def _record(self, text: str, verdict: Verdict) -> list[int]:
        """Cite a text in the draft and return its numbers, or record it as unsupported and return none."""
        numbers = []
        if verdict.holds:
            numbers = self._draft.cite(text, verdict.quotes, self._area)
        if not numbers:
            self._draft.unsupported.append(Dropped(reason=verdict.reason or "unquotable", detail=verdict.detail))
        return numbers


def _bare(text: str) -> str:
    return to_plain(without_markers(text))


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip("|").split("|")]


def _join_cells(cells: Sequence[str]) -> str:
    return " | ".join(escape(_bare(cell)) for cell in cells)
