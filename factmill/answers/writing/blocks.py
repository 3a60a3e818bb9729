"""The blocks that a draft is made of, and how they are written out as Markdown or as plain text."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from factmill.answers.research.brief import SourceConflict
from factmill.answers.writing import markdown

_MIN_FENCE = 3
_LINE_START = re.compile(r"(?m)^(?=.)")


class Attribution(NamedTuple):
    """The label that introduces an excerpt."""

    label: str
    """The whole label as it is written, such as `**PAY-12** (Done, 2026-03-03):`."""
    name: str
    """The source's name in it, such as `PAY-12`."""


class Block(NamedTuple):
    """One block of Markdown. Its text is escaped and may hold markers, unless it is code."""

    kind: Literal["heading", "paragraph", "item", "code", "table"]
    text: str
    mark: str = ""
    """A heading's hashes, an item's indent and bullet, or a code block's language."""
    attribution: Attribution | None = None
    """It is set if the block opens with the label of an excerpt."""
    conflict: SourceConflict | None = None
    """It is set if the block says which side of a conflict is preferred."""

    def without_markers(self) -> "Block":
        if self.kind == "code":
            return self
        return self._replace(text=markdown.without_markers(self.text))


def without_empty_sections(blocks: Sequence[Block]) -> list[Block]:
    """Remove each heading that has nothing under it."""
    kept: list[Block] = []
    for block in reversed(blocks):
        if block.kind == "heading" and (not kept or _ends_section(kept[-1], block)):
            continue
        kept.append(block)
    return kept[::-1]


def _ends_section(following: Block, heading: Block) -> bool:
    return following.kind == "heading" and len(following.mark) <= len(heading.mark)


def simplified(blocks: Sequence[Block], headings: bool, lists: bool, code_blocks: bool) -> list[Block]:
    """Turn each kind of block that is switched off into a paragraph, so that no text is lost."""
    simple = []
    for block in blocks:
        if block.kind == "heading" and not headings:
            colon = "" if block.text.endswith(("?", ":")) else ":"
            simple.append(Block("paragraph", block.text + colon))
        elif block.kind == "item" and not lists:
            simple.append(Block("paragraph", block.text))
        elif block.kind == "code" and not code_blocks:
            one_line = " ".join(block.text.replace("`", "'").split())
            simple.append(Block("paragraph", f"`{one_line}`"))
        else:
            simple.append(block)
    return simple


def write_blocks(blocks: Sequence[Block], plain: bool = False) -> str:
    """Return the blocks as one text, in Markdown unless `plain` is set."""
    write = _as_plain if plain else _as_markdown
    parts = []
    previous = None
    for block in blocks:
        if previous and previous.kind == block.kind == "item":
            parts.append("\n")
        elif previous:
            parts.append("\n\n")
        parts.append(write(block))
        previous = block
    return "".join(parts)


def fenced(code: str, language: str = "") -> str:
    """Put code in a fence that is longer than any run of backticks in it."""
    longest_run = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(_MIN_FENCE, longest_run + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def indented(text: str, spaces: int) -> str:
    """Indent each line that is not empty."""
    return _LINE_START.sub(" " * spaces, text)


def _as_markdown(block: Block) -> str:
    if block.kind == "code":
        return fenced(block.text, block.mark)
    if block.kind in ("item", "heading"):
        return f"{block.mark} {block.text}"
    return block.text


def _as_plain(block: Block) -> str:
    if block.kind == "code":
        return indented(markdown.inert(block.text), spaces=4)
    if block.kind == "item":
        return f"{block.mark} {markdown.to_plain(block.text)}"
    return markdown.to_plain(block.text)
