"""Cuts a fact's text into overlapping passages. The embed stage and the index must cut alike, so both use this.

Stored vectors are built on these cuts. That is why a sentence's end is found here by its mark alone, and not by
text/sentences.py.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from factmill.text.markup import Markup, parse
from factmill.text.markup.blocks import TextBlock, written
from factmill.text.outline import PATH_SEPARATOR, LinedBlock, Outline, TextSection

EDITION = 2
"""Raise this when a text gives other passages, so that they are embedded again. The index has a `FORMAT` for it too."""
MAX_TITLE = 300
_BREAKS = (("\n\n",), (". ", "? ", "! ", ".\n", "。", "！", "？"), ("\n",), (" ",))
_STUB_SHARE = 0.08


class Passage(NamedTuple):
    """A stretch of a fact's text that is indexed and embedded as one."""

    text: str
    section: str | None = None
    page: int | None = None
    overlap: int = 0
    """How many of its first characters come earlier too: the end of the passage before, a table's header or a fence."""


class Document(NamedTuple):
    """A fact's text without its markup, cut into passages."""

    headline: str
    title: str
    """The headline's first line, if that is short enough to be a title."""
    passages: list[Passage]


class Cutting(NamedTuple):
    """How texts are cut. Sizes are in characters."""

    size: int = 1000
    overlap: int = 150
    embedded: int = 32
    """How many of a fact's passages get a vector."""

    def cut(self, content: str, body: str, markup: Markup) -> Document:
        """Cut a fact's text into at least one passage. None crosses a page or a section."""
        head = _head_blocks(content, body, markup)
        headline = written(head)
        title = headline.partition("\n")[0].lstrip("# ")
        if len(title) > MAX_TITLE:
            title = ""
        blocks = head + parse(body, markup) if body else head
        outline = Outline(blocks, title, stub=int(self.size * _STUB_SHARE))
        passages = [passage for section in outline.sections for passage in self._passages(outline, section)]
        return Document(headline, title, passages or [Passage("")])

    def _passages(self, outline: Outline, section: TextSection) -> Iterator[Passage]:
        whole = outline.text[section.start : section.end]
        start = section.end - len(whole.lstrip())
        stop = section.start + len(whole.rstrip())
        # The text from `start` to `end` has been in the passage before.
        end = start
        opening = ""
        while end < stop:
            overlap = len(opening) + end - start
            end = self._end(outline, start, end, stop, room=self.size - len(opening))
            text = (opening + outline.text[start:end]).rstrip()
            if len(text) > overlap:
                yield Passage(text, section.path, section.page, overlap)
            opening, start = self._next_start(outline, start, end)

    def _end(self, outline: Outline, start: int, previous_end: int, stop: int, room: int) -> int:
        text = outline.text
        block = outline.lined_block_at(previous_end)
        if block and block.is_table and start < previous_end:
            # The rest of a row that was too long ends its passage, so that the next rows get their header.
            row_end = text.find("\n", previous_end, min(block.end, start + room))
            if row_end >= 0:
                return row_end + 1
        if stop - start <= room:
            return stop
        # The shares are even, so that the last passage is no scrap.
        left = stop - start - self.overlap
        shares = math.ceil(left / (room - self.overlap))
        length = min(room, left // shares + self.overlap + self.size // 8)
        end = last_break(text, start + max(length * 2 // 3, self.overlap + 1), start + length)
        block = outline.lined_block_at(end)
        return _between_lines(text, block, previous_end, end, min(stop, start + room)) if block else end

    def _next_start(self, outline: Outline, start: int, end: int) -> tuple[str, int]:
        """Return the lines that the next passage opens with, and the offset at which its text starts."""
        block = outline.lined_block_at(end)
        is_inside_row = block and block.is_table and outline.text[end - 1] != "\n"
        if block and not is_inside_row:
            may_repeat = end >= block.first_line and len(block.opening) <= self.size // 2
            return block.opening if may_repeat else "", end
        start = _first_break(outline.text, max(start, end - self.overlap), end)
        if not block and outline.has_lined_block_between(start, end):
            return "", end
        return "", start


def _head_blocks(content: str, body: str, markup: Markup) -> list[TextBlock]:
    """One line above a body is a title, and no tracker reads markup in a title."""
    as_written = [TextBlock("paragraph", content.strip())]
    if body and "\n" not in content and len(content) <= MAX_TITLE:
        return as_written
    blocks = parse(content, markup)
    return blocks if written(blocks) else as_written


def _between_lines(text: str, block: LinedBlock, previous_end: int, end: int, limit: int) -> int:
    """Move a cut inside a table or code to the start of a line, or to before the block. `limit` is the furthest cut."""
    first_allowed = max(previous_end, block.first_line)
    line_end = text.rfind("\n", first_allowed, end)
    if line_end < 0:
        line_end = text.find("\n", max(end, first_allowed), limit)
    if line_end >= 0:
        return line_end + 1
    if block.end <= limit:
        return block.end
    return block.start if block.start > previous_end else end


def standalone(title: str, passage: Passage, is_first: bool) -> str:
    """Return a passage with the title and the section that say what it is about. The first begins with them already."""
    if is_first:
        return passage.text
    section = passage.section or ""
    if passage.text.startswith("#"):
        section = section.rpartition(PATH_SEPARATOR)[0]
    return "\n".join(filter(None, (title, section, passage.text)))


def joined(passages: Sequence[Passage]) -> str:
    """Join the passages of one page that follow each other, without repeating what they share."""
    text = passages[0].text
    for previous, passage in pairwise(passages):
        shared = passage.text[: passage.overlap].rstrip()
        if passage.section != previous.section:
            text += "\n\n" + passage.text
        elif shared and text.endswith(shared):
            text += passage.text[len(shared) :]
        elif shared in text:
            text += "\n" + passage.text[passage.overlap :]
        else:
            # The text so far is the end of a long row, and lacks the table's header.
            text += "\n\n" + passage.text
    return text


def last_break(text: str, low: int, high: int) -> int:
    """Return the best offset to cut at between two others: after a paragraph, a sentence, a line or a word."""
    for marks in _BREAKS:
        ends = [start + len(mark) for mark in marks if (start := text.rfind(mark, low, high)) >= 0]
        if ends:
            return max(ends)
    return high


def _first_break(text: str, low: int, high: int) -> int:
    for marks in _BREAKS:
        ends = [start + len(mark) for mark in marks if (start := text.find(mark, low, high - 1)) >= 0]
        if ends:
            return min(ends)
    return low
