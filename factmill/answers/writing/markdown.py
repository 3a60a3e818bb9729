"""Drafts are Markdown in which `[n]` is a marker. Text from anywhere else is escaped on its way in."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from factmill.text.sentences import BULLET, FENCE, HEADING

_CODE_SPAN = re.compile(r"((?<![\\`])`[^`\n]+`(?!`))")
_MARKER = re.compile(r"( ?)(?<!\\)\[(\d{1,6}(?:, ?\d{1,6})*)\]")
_LOOKS_LIKE_MARKER = re.compile(r"\[(\d+(?:, ?\d+)*)\]")
_ACTIVE = re.compile(r"[\\`*]|(?<![^\W_])_|_(?![^\W_])|~(?=~)|\](?=[(:\[])|^[#>|+-]|^~")
_ESCAPED = re.compile(r"\\([\\`*_~\[\]#>|+.)-])")
_EMPHASIS = re.compile(r"(?<!\\)(\*\*|\*|(?<!\w)_)(?=\S)(.{1,500}?)(?<=[^\s\\])\1(?!\w)")


class Block(NamedTuple):
    kind: Literal["heading", "paragraph", "item", "code", "table"]
    text: str
    mark: str = ""
    """A heading's hashes, an item's indent and bullet, or a code block's language."""


def outside_code(text: str, change: Callable[[str], str], in_code: Callable[[str], str] = str) -> str:
    return "".join(in_code(part) if odd % 2 else change(part) for odd, part in enumerate(_CODE_SPAN.split(text)))


def escape(text: str) -> str:
    """One line that shows as it reads: never a marker, a link, an image or HTML. Code spans stay."""

    def escaped(part: str) -> str:
        part = _ACTIVE.sub(r"\\\g<0>", re.sub(r"&(?=#?\w+;)", "&amp;", part))
        part = re.sub(r"\[(\d+(?:, ?\d+)*)\\?\]", r"\\[\1\\]", part)
        return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", part)

    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", outside_code(" ".join(text.split()), escaped))


def inert(text: str) -> str:
    """For where no escape is understood: plain text, and prompts."""
    return _LOOKS_LIKE_MARKER.sub(r"[ \1 ]", text)


def to_plain(text: str) -> str:
    def plain(part: str) -> str:
        part = re.sub(r"\\\[(\d+(?:, ?\d+)*)\\\]", r"[ \1 ]", _EMPHASIS.sub(r"\2", part))
        return _ESCAPED.sub(r"\1", part).replace("&lt;", "<").replace("&amp;", "&")

    return outside_code(text, plain, lambda span: inert(span[1:-1]))


def markers(text: str) -> list[int]:
    prose = _CODE_SPAN.sub(" ", text)
    return list(dict.fromkeys(int(n) for match in _MARKER.finditer(prose) for n in match[2].split(",")))


def renumber(text: str, number: Callable[[int], int | None]) -> str:
    """A marker that gets no number is removed."""

    def replace(match: re.Match[str]) -> str:
        kept = "".join(f"[{new}]" for old in match[2].split(",") if (new := number(int(old))))
        return match[1] + kept if kept else ""

    return outside_code(text, lambda part: _MARKER.sub(replace, part))


def without_markers(text: str) -> str:
    return renumber(text, lambda n: None).strip()


def cited(sentence: str, numbers: list[int]) -> str:
    """The markers go inside the sentence, so that whoever splits the text keeps them with it."""
    stop = sentence[-1:] if sentence.endswith(tuple(".!?:。！？")) and not sentence.endswith("..") else ""
    marks = "".join(f"[{n}]" for n in numbers)
    is_closed = re.search(r"[.!?][\"'”’)]$", sentence)
    return f"{sentence.removesuffix(stop).rstrip(' ,;')} {marks}{stop or ('' if is_closed else '.')}"


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code}\n{fence}"


def parse(text: str) -> list[Block]:
    blocks: list[Block] = []
    lines, is_open = iter(text.split("\n")), False
    for line in lines:
        last = blocks[-1] if is_open else None
        is_open = bool(line.strip())
        if fence := FENCE.match(line):
            code = []
            while (inner := next(lines, fence[1])).strip() != fence[1]:
                code.append(inner)
            blocks.append(Block("code", "\n".join(code), fence[2]))
        elif heading := HEADING.match(line):
            blocks.append(Block("heading", heading[2], heading[1]))
        elif bullet := BULLET.match(line):
            mark = bullet[1] + (bullet[2] if bullet[2][0].isdigit() else "-")
            blocks.append(Block("item", line[bullet.end() :].strip(), mark))
        elif line.lstrip().startswith("|"):
            rows = blocks.pop().text + "\n" if last and last.kind == "table" else ""
            blocks.append(Block("table", rows + line.strip()))
        elif is_open and last and last.kind in ("paragraph", "item"):
            blocks[-1] = last._replace(text=f"{last.text} {line.strip()}")
        elif is_open:
            blocks.append(Block("paragraph", line.strip()))
    return blocks


def without_empty_sections(blocks: list[Block]) -> list[Block]:
    kept: list[Block] = []
    for block in reversed(blocks):
        is_closed = not kept or (kept[-1].kind == "heading" and len(kept[-1].mark) <= len(block.mark))
        if block.kind != "heading" or not is_closed:
            kept.append(block)
    return kept[::-1]


def simplified(blocks: list[Block], headings: bool, lists: bool, code_blocks: bool) -> list[Block]:
    """What is switched off becomes a paragraph, so that no text is lost."""
    simple = []
    for block in blocks:
        if block.kind == "heading" and not headings:
            block = Block("paragraph", block.text + ("" if block.text.endswith(("?", ":")) else ":"))
        elif block.kind == "item" and not lists:
            block = Block("paragraph", block.text)
        elif block.kind == "code" and not code_blocks:
            block = Block("paragraph", "`" + " ".join(block.text.replace("`", "'").split()) + "`")
        simple.append(block)
    return simple


def write(blocks: list[Block], plain: bool = False) -> str:
    text, previous = "", None
    for block in blocks:
        body = to_plain(block.text) if plain and block.kind != "code" else block.text
        if block.kind == "code":
            body = re.sub(r"(?m)^(?=.)", "    ", inert(body)) if plain else fenced(body, block.mark)
        elif block.kind == "item" or (block.kind == "heading" and not plain):
            body = f"{block.mark} {body}"
        text += ("" if previous is None else "\n" if block.kind == previous == "item" else "\n\n") + body
        previous = block.kind
    return text
