"""Jira's wiki markup, for which there is no parser to be had. Every pattern is bounded, so the cost stays linear."""

import re
from collections.abc import Iterator

from factmill.text.markup.blocks import TextBlock, row_line, rule_line
from factmill.text.markup.html import read_html
from factmill.text.markup.numbering import ListNumbers
from factmill.text.markup.plain import read_plain

# Jira shows Markdown's fences as they are, but what people put between them is code all the same.
_OPENS_MACRO = re.compile(
    r"\{(?P<macro>code|noformat|html)(?::(?P<options>[^{}\n]{0,200}))?\}|`(?<![^\n]`)``(?P<language>\w{0,20})$", re.M
)
_LANGUAGE = re.compile(r"(?:^|\|)(?:lang(?:uage)?=)?([\w+#.-]+)(?:\||$)")
_IS_MARKED = re.compile(r"[{\[!*|#\\]|^\s?(?:h[1-6]|bq)\.|^\s?--", re.M | re.I)
_HEADING = re.compile(r"\s*h([1-6])\.\s*(?=\S)", re.I)
_ITEM = re.compile(r"\s*([*#]{1,8}|-{1,3})\s+(?=\S)")
_CELL_BORDER = re.compile(r"(?<!\\)\|\|?")
# Each pattern is tried only on a text that has the characters before it, which is far quicker to learn.
_INLINE = (
    ("{panel:", r"\{panel:[^{}\n]{0,200}?\btitle=([^{}|\n]{1,200})[^{}\n]{0,200}\}", r"\n\1\n"),
    ("{", r"\n?\{(?:quote|panel)(?::[^{}\n]{0,200})?\}\n?", "\n\n"),
    ("----", r"(?m)^-{4,}$", ""),
    ("{", r"\{(?:html|color|code|noformat|anchor)(?::[^{}\n]{0,200})?\}", ""),
    ("bq. ", r"(?m)^bq\. ", ""),
    ("{{", r"\{\{(?=\S)([^{}\n]{1,200})(?<=\S)\}\}", r"\1"),
    ("{", r"\{([*_])\}", r"\1"),
    ("[~", r"\[~([\w.@:-]{1,100})\]", r"@\1"),
    ("[http", r"\[(https?://[^\s\[\]|]{1,1000})(?:\|\1)?(?:\|smart-\w{1,20})?\]", r"\1"),
    ("|http", r"\[([^\[\]|\n]{1,200})\|(https?://[^\s\[\]|]{1,1000})(?:\|[^\[\]\n]{0,200})?\]", r"\1 (\2)"),
    ("|", r"\[([^\[\]|\n]{1,200})\|((?:mailto:|[#^~])[^\s\[\]|]{1,200}|[A-Z]\w{1,20}-\d{1,9})\]", r"\1 (\2)"),
    ("](http", r"!?\[([^\[\]\n]{1,200})\]\((https?://[^\s()]{1,1000})\)", r"\1 (\2)"),
    ("!", r"(?i)!([\w .-]{1,200}\.(?:png|jpe?g|gif))(?:\|[^!\n]{0,100})?!", r"\1"),
    ("*", r"(?<![^\s(|])(\*\*?)(?=\w)([^*\n]{1,200})(?<=\S)\1(?![^\s.,:;!?)|])", r"\2"),
    ("\\\\", r"(?<!\S)\\\\(?!\S)", " "),
)
_MAX_ROW_LINES = 20


def read_jira(text: str) -> list[TextBlock]:
    if "```" not in text and not _IS_MARKED.search(text):
        return read_plain(text)
    blocks: list[TextBlock] = []
    numbers = ListNumbers()
    prose: list[str] = []
    offset = 0
    is_in_row = False
    for opening, content, end in _macros(text):
        before = text[offset : opening.start()]
        prose.append(before)
        if "\n" in before or not offset:
            is_in_row = before.rpartition("\n")[2].lstrip().startswith("|")
        offset = end
        if is_in_row and opening["macro"] != "html":
            prose.append("`" + " ".join(content.split()).replace("|", "\\|") + "`")
            continue
        blocks += _prose("".join(prose), numbers)
        prose.clear()
        if opening["macro"] == "html":
            blocks += read_html(content)
        elif content.strip():
            blocks.append(TextBlock("code", content.strip("\n").rstrip(), mark=_language(opening)))
    return blocks + _prose("".join(prose) + text[offset:], numbers)


def _macros(text: str) -> Iterator[tuple[re.Match[str], str, int]]:
    """Yield the opening of each macro whose content is not Jira's markup, that content, and where the macro ends."""
    end = 0
    # A closer that was not found is not looked for again.
    missing = set()
    for opening in _OPENS_MACRO.finditer(text):
        closer = f"{{{opening['macro']}}}" if opening["macro"] else "\n```"
        if opening.start() < end or closer in missing:
            continue
        content_end = text.find(closer, opening.end())
        if content_end < 0:
            missing.add(closer)
            continue
        end = content_end + len(closer)
        yield opening, text[opening.end() : content_end], end


def _language(opening: re.Match[str]) -> str:
    named = _LANGUAGE.search(opening["options"] or opening["language"] or "")
    return named[1] if named else ""


def _prose(text: str, numbers: ListNumbers) -> list[TextBlock]:
    """Write Jira's headings, lists and tables as plain text has them, and read that."""
    if not text.strip():
        return []
    for needed, pattern, replacement in _INLINE:
        if needed in text:
            text = re.sub(pattern, replacement, text)
    plain_lines = []
    previous = ""
    for line in _with_whole_rows(text.lstrip(" ").split("\n")):
        if line.lstrip().startswith("|"):
            plain_lines += _row(line.strip(), is_first=not previous.lstrip().startswith("|"))
        else:
            plain_lines.append(_line(line, previous, numbers))
        previous = line
    return read_plain("\n".join(plain_lines))


def _line(line: str, previous: str, numbers: ListNumbers) -> str:
    heading = _HEADING.match(line)
    if heading:
        numbers.restart()
        return f"{'#' * int(heading[1])} {line[heading.end() :]}"
    item = _ITEM.match(line)
    # No list begins at its second level, so this is a heading that was typed as in Markdown.
    is_markdown_heading = item and item[1].startswith("##") and not numbers.is_open
    if item and not is_markdown_heading:
        return numbers.start_of_item(len(item[1]) - 1, is_ordered=item[1].endswith("#")) + line[item.end() :]
    if line.strip() and not previous.strip():
        numbers.restart()
    return line


def _with_whole_rows(lines: list[str]) -> Iterator[str]:
    """Yield the lines. A row whose cells have several lines comes as one."""
    start = 0
    while start < len(lines):
        end = _end_of_row(lines, start) if lines[start].lstrip().startswith("|") else start + 1
        yield " ".join(lines[start:end])
        start = end


def _end_of_row(lines: list[str], start: int) -> int:
    for number in range(start, min(len(lines), start + _MAX_ROW_LINES)):
        line = lines[number].strip()
        if number > start and (not line or line.startswith("|")):
            break
        if line.endswith("|"):
            return number + 1
    return start + 1


def _row(line: str, is_first: bool) -> list[str]:
    """A header's cells stand between doubled bars. A row that only begins with one is named by that cell."""
    cells = [cell.replace("\\|", "|") for cell in _CELL_BORDER.split(line.strip("|"))]
    is_header = is_first and line.startswith("||") and "|" not in line.strip("|").replace("||", "")
    return [row_line(cells), rule_line(len(cells))] if is_header else [row_line(cells)]
