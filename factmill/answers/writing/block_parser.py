"""Reads the Markdown that a template or an LLM wrote as a flat list of blocks.

markdown-it-py finds headings, lists, fences and paragraphs. Its other rules are off, so quotations, HTML, link
definitions and indented lines stay text, and nothing within a line is touched.
"""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.token import Token

from factmill.answers.writing.blocks import Block

_MAX_NESTING = 100
_LANGUAGE = re.compile(r"[\w+#.-]*")
_DOT = "•"
_LOOSE_BULLET = re.compile(rf"({_DOT}|\d{{1,3}}[.)])\s+\S")


def parse_blocks(text: str) -> list[Block]:
    """Return the blocks of a text in order. A nested item keeps its indent in its mark."""
    lines = text.split("\n")
    tokens = _PARSER.parse(text)
    blocks = [_block_at(tokens, index, lines) for index in range(len(tokens))]
    return [block for block in blocks if block]


def _block_at(tokens: Sequence[Token], index: int, lines: Sequence[str]) -> Block | None:
    """Return the block that a token opens, if it opens one. The text of a heading or paragraph is in the next token."""
    token = tokens[index]
    if token.type == "fence":
        # Nothing checks what an LLM writes after the backticks, so only the name of a language is kept.
        language = token.info.strip()
        return Block("code", token.content.removesuffix("\n"), language if _LANGUAGE.fullmatch(language) else "")
    if token.type == "table_rows":
        return Block("table", token.content)
    if token.type == "heading_open" and tokens[index + 1].content:
        # The library drops hashes at the end of a heading, but they may be a user's own text.
        text = _first_line(token, lines).partition(token.markup)[2]
        return Block("heading", text.strip(), token.markup)
    if token.type == "list_item_open" and tokens[index + 1].type == "list_item_close":
        # A line such as "12." is text, and no empty item.
        return Block("paragraph", _first_line(token, lines).strip())
    if token.type == "paragraph_open":
        return _prose_at(tokens, index, lines)
    return None


def _prose_at(tokens: Sequence[Token], index: int, lines: Sequence[str]) -> Block | None:
    """Return a paragraph as one line. The first paragraph of a list item is that item."""
    wrapped_lines = tokens[index + 1].content.split("\n")
    text = " ".join(line.strip() for line in wrapped_lines).strip()
    if not text:
        return None
    if index > 0 and tokens[index - 1].type == "list_item_open":
        return Block("item", text, _item_mark(tokens[index - 1], lines))
    return Block("paragraph", text)


def _item_mark(item: Token, lines: Sequence[str]) -> str:
    line = _first_line(item, lines)
    indent = line.removesuffix(line.lstrip())
    number = item.info
    if number:
        return f"{indent}{number}{item.markup}"
    return f"{indent}-"


def _first_line(token: Token, lines: Sequence[str]) -> str:
    assert token.map is not None
    return lines[token.map[0]]


def _item_text_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read what follows a bullet as text, even if it starts as a heading, a table or another list would."""
    if not state.tokens:
        return False
    previous = state.tokens[-1]
    if previous.type != "list_item_open" or not previous.map or previous.map[0] != start:
        return False
    return paragraph(state, start, end, silent)


def _table_rows_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read lines that start with a bar as a table. The library's rule needs a header, which a quoted table may lack."""
    rows = []
    for number in range(start, end):
        line = _line_text(state, number)
        if not line.startswith("|"):
            break
        rows.append(line)
    if rows and not silent:
        state.push("table_rows", "table", 0).content = "\n".join(rows)
        state.line = start + len(rows)
    return bool(rows)


def _loose_item_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read the items that LLMs write and CommonMark does not know: "• one", and "3. three" right under a paragraph.

    For a numbered item it is enough to end the paragraph, since the library's own rule then reads the list.
    """
    if not _LOOSE_BULLET.match(_line_text(state, start)):
        return False
    if not silent:
        state.push("list_item_open", "li", 1).map = [start, start + 1]
        paragraph(state, start, end, silent)
        inline = state.tokens[-2]
        inline.content = inline.content.removeprefix(_DOT)
        state.push("list_item_close", "li", -1)
    return True


def _line_text(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()


def _build_parser() -> MarkdownIt:
    parser = MarkdownIt("zero", {"maxNesting": _MAX_NESTING})
    parser.enable(["fence", "list", "heading"])
    parser.disable(["normalize", "inline", "text_join"])
    parser.block.ruler.before("list", "item_text", _item_text_rule)
    parser.block.ruler.before("paragraph", "table_rows", _table_rows_rule, {"alt": ["paragraph"]})
    parser.block.ruler.before("paragraph", "loose_item", _loose_item_rule, {"alt": ["paragraph"]})
    # The library compiles its rules on first use, which is not safe once threads share it.
    parser.parse("text")
    return parser


_PARSER = _build_parser()
