"""Cuts a fact's text into overlapping passages. The embed stage and the index must cut alike, so both use this.

Stored vectors are built on these cuts, so they are frozen. That is why a sentence's end is found here by its mark
alone, and not by text/sentences.py.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from factmill.text.markup import plain_text

MAX_TITLE = 300
_LANDMARK = re.compile(r"^```|\f|(?:^|(?<=\f))#{1,6} +(\S[^\n\f]{0,150})$", re.M)
_BREAKS = (("\n\n",), (". ", "? ", "! ", ".\n", "。", "！", "？"), ("\n",), (" ",))
_STUB_SHARE = 0.08


class Passage(NamedTuple):
    """A stretch of a fact's text that is indexed and embedded as one."""

    text: str
    section: str | None = None
    page: int | None = None
    overlap: int = 0
    """How many of its first characters the passage before it has too."""


class TextSection(NamedTuple):
    """A stretch of a text that is under one heading and on one page."""

    start: int
    end: int
    heading: str | None
    page: int | None


class Document(NamedTuple):
    """A fact's text without its markup, cut into passages."""

    headline: str
    title: str
    """The headline's first line, if that is short enough to be a title."""
    passages: list[Passage]

    def standalone(self, number: int) -> str:
        """Return a passage with the title and the section that say what it is about."""
        passage = self.passages[number]
        if number == 0:
            return passage.text
        lines = []
        if self.title:
            lines.append(self.title)
        if passage.section and not passage.text.startswith("#"):
            lines.append(passage.section)
        if passage.text:
            lines.append(passage.text)
        return "\n".join(lines)


class Cutting(NamedTuple):
    """How texts are cut. Sizes are in characters."""

    size: int = 1000
    overlap: int = 150
    embedded: int = 32
    """How many of a fact's passages get a vector."""

    def cut(self, content: str, body: str) -> Document:
        """Cut a fact's text into at least one passage. A form feed starts a page, and a heading starts a section."""
        headline = plain_text(content) or content.strip()
        text = f"{headline}\n\n{plain_text(body)}".rstrip() if body else headline
        title = headline.partition("\n")[0].lstrip("# ")
        if len(title) > MAX_TITLE:
            title = ""
        passages = [
            Passage(piece, section.heading, section.page, overlap)
            for section in self.sections(text)
            for piece, overlap in self._windows(text[section.start : section.end].strip())
        ]
        return Document(headline, title, passages or [Passage("")])

    def sections(self, text: str) -> Iterator[TextSection]:
        """Part a text at each form feed, and at each heading that is not in a code block."""
        page = 1 if "\f" in text else None
        if not page and "# " not in text:
            yield TextSection(0, len(text), None, None)
            return
        heading = None
        start = 0
        in_code = False
        for mark in _LANDMARK.finditer(text):
            if mark[0] == "```":
                in_code = not in_code
            elif page and mark[0] == "\f":
                yield TextSection(start, mark.start(), heading, page)
                start = mark.end()
                page += 1
            elif not in_code:
                if not self._is_stub(text[start : mark.start()], heading):
                    yield TextSection(start, mark.start(), heading, page)
                    start = mark.start()
                heading = mark[1].strip("# ")
        yield TextSection(start, len(text), heading, page)

    def _is_stub(self, section: str, heading: str | None) -> bool:
        """A title or a bare heading is no section of its own, and joins what follows it."""
        has_body = heading and "\n" in section.strip()
        return len(section) <= self.size * _STUB_SHARE and not has_body

    def _windows(self, text: str) -> Iterator[tuple[str, int]]:
        """Yield each passage of a section, and how many characters it shares with the one before."""
        start = shared = 0
        while len(text) - start > self.size:
            # The shares are even, so that the last passage is no scrap.
            left = len(text) - start - self.overlap
            shares = math.ceil(left / (self.size - self.overlap))
            length = min(self.size, left // shares + self.overlap + self.size // 8)
            end = last_break(text, start + max(length * 2 // 3, self.overlap + 1), start + length)
            yield text[start:end].rstrip(), shared
            start = _first_break(text, end - self.overlap, end)
            shared = end - start
        if text[start:]:
            yield text[start:], shared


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
