"""The model that every markup is read into, and its one written form, which `plain.py` reads back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

MAX_HEADING = 200
"""A longer line is a paragraph that someone has marked as a heading."""

_LOOKS_LIKE_HEADING = re.compile(r"^ {0,3}(?=#{1,6}\s)", re.MULTILINE)
_BACKTICKS = re.compile(r"`{3,}")


class TextBlock(NamedTuple):
    """A part of a text, with no markup but the backticks around inline code.

    A `title` is one that the text states outside its body, as in front matter. A `page` is the start of a new page.
    """

    kind: Literal["title", "heading", "paragraph", "item", "code", "table", "page"]
    text: str = ""
    """For a table, a line for each row below the header."""
    level: int = 0
    """A heading's level from 1, or how deep an item is nested from 0."""
    mark: str = ""
    """An item's bullet or number, or the language of some code."""
    header: str = ""
    """A table's header row, and the rule under it."""

    @property
    def opening(self) -> str:
        """The lines that any part of a table or of code needs above it."""
        if self.kind == "code":
            return f"{self._fence}{self.mark}\n"
        return f"{self.header}\n" if self.header else ""

    @property
    def written(self) -> str:
        if self.kind == "heading":
            return f"{'#' * self.level} {self.text}"
        if self.kind == "item":
            return f"{'  ' * self.level}{self.mark} {self.text}"
        if self.kind == "code":
            return f"{self.opening}{self.text}\n{self._fence}"
        return (self.opening + self.text).rstrip("\n")

    @property
    def _fence(self) -> str:
        if "```" not in self.text:
            return "```"
        longest_run = max(map(len, _BACKTICKS.findall(self.text)))
        return "`" * (longest_run + 1)


PAGE_BREAK = TextBlock("page", "\f")


def paragraph(text: str) -> TextBlock:
    """Return a paragraph. A line that would be read back as a heading is indented."""
    return TextBlock("paragraph", _LOOKS_LIKE_HEADING.sub("    ", text) if "#" in text else text)


def heading(text: str, level: int) -> TextBlock:
    if len(text) > MAX_HEADING or "\n" in text:
        return TextBlock("paragraph", text)
    return TextBlock("heading", text, level)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> TextBlock:
    """Return a table of some cells. `header` is empty if the columns have no names."""
    header_lines = f"{row_line(header)}\n{rule_line(len(header))}" if header else ""
    return TextBlock("table", "\n".join(row_line(row) for row in rows if any(row)), header=header_lines)


def row_line(cells: Sequence[str]) -> str:
    one_line_cells = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
    return "| " + " | ".join(one_line_cells) + " |"


def rule_line(columns: int) -> str:
    return "|" + " --- |" * columns


def separated(blocks: Iterable[TextBlock]) -> Iterator[tuple[str, TextBlock]]:
    """Yield each block of the body, with the space that is written before it."""
    previous = None
    for block in blocks:
        if block.kind == "title":
            continue
        if previous is None:
            yield "", block
        elif previous.kind == block.kind == "item":
            yield "\n", block
        else:
            yield "\n\n", block
        previous = block


def written(blocks: Iterable[TextBlock]) -> str:
    return "".join(space + block.written for space, block in separated(blocks))
