"""Turns HTML and tracker markup into plain text. Headings come out as Markdown's, and code is left as it was written.

Every pattern is bounded, so that the cost stays linear in a hostile text. Stored vectors are built on what this
gives, so it is frozen, and its patterns are its own.
"""

import html
import re
from collections.abc import Iterator

_BLOCKS = "p|div|ul|ol|dl|table|blockquote|section|article|header|footer|details|hr|body|html|head"
_LINES = "br|li|tr|dt|dd|summary|title"
_INLINE = "a|b|i|u|s|em|strong|span|font|tt|code|kbd|sub|sup|small|big|del|ins|img|thead|tbody|center|cite|abbr|meta"
_ATTRIBUTES = r"(?:\s[^<>]{0,2000})?/?>"
# Prose that names one tag, as in "the <div> is empty" or `List<b>`, is not HTML.
_IS_HTML = re.compile(rf"\{{html\}}|</(?:{_BLOCKS}|{_LINES}|{_INLINE}|pre|h[1-6])>|<br ?/?>", re.I)
_IS_MARKED = re.compile(r"[<{\[!*|]|^(?:h[1-6]|bq)\. ", re.M)
_OPENS_CODE = re.compile(
    r"\{(?P<macro>code|noformat)(?::[^{}\n]{0,200})?\}|^```[^`\n]{0,80}$|<(?P<pre>pre)(?:\s[^<>]{0,200})?>", re.M
)
_OPENS_HIDDEN = re.compile(r"<(script|style)\b[^<>]{0,500}>|<!--", re.I)
_CODE_TAGS = re.compile(rf"</?(?:code|span|br|a){_ATTRIBUTES}")

_HTML = [
    (re.compile(r"(?<=[^\n>])\n(?=[^\n<])(?![-*#\d])"), " "),
    (re.compile(rf"<h([1-6]){_ATTRIBUTES}\s*", re.I), lambda found: "\n\n" + "#" * int(found[1]) + " "),
    (re.compile(rf"</?(?:{_BLOCKS}|h[1-6]){_ATTRIBUTES}", re.I), "\n\n"),
    (re.compile(r"</li>", re.I), ""),
    (re.compile(rf"\n?<li{_ATTRIBUTES}\s*", re.I), "\n- "),
    (re.compile(rf"</?(?:{_LINES}){_ATTRIBUTES}\n?", re.I), "\n"),
    (re.compile(rf"</?t[dh]{_ATTRIBUTES}", re.I), " "),
    (re.compile(rf"</?(?:{_INLINE}){_ATTRIBUTES}|<!doctype[^<>]{{0,200}}>", re.I), ""),
]
_TRACKER = [
    (re.compile(r"\{(?:html|quote|color|panel|code|noformat)(?::[^{}\n]{0,200})?\}"), ""),
    (re.compile(r"^h([1-6])\. ?", re.M), lambda found: "#" * int(found[1]) + " "),
    (re.compile(r"^bq\. ", re.M), ""),
    (re.compile(r"\{\{(?=\S)([^{}\n]{1,200})(?<=\S)\}\}"), r"\1"),
    (re.compile(r"\[~([\w.@:-]{1,100})\]"), r"@\1"),
    (re.compile(r"\[([^\[\]|\n]{1,200})\|(https?://[^\s\[\]]{1,1000})\]"), r"\1 (\2)"),
    (re.compile(r"!?\[([^\[\]\n]{1,200})\]\((https?://[^\s()]{1,1000})\)"), r"\1 (\2)"),
    # This is a link within a repository or a page, whereas `handlers[name](event)` is code.
    (re.compile(r"(?<![\w\])])!?\[([^\[\]\n]{1,200})\]\((?=[^\s()]{0,300}[./#])[\w./#%-]{1,300}\)"), r"\1"),
    (re.compile(r"!([\w .-]{1,200}\.(?:png|jpe?g|gif))(?:\|[^!\n]{0,100})?!", re.I), r"\1"),
    (re.compile(r"(?<![^\s(])(\*\*?)(?=\w)([^*\n]{1,200})(?<=\S)\1(?![^\s.,:;!?)])"), r"\2"),
]
_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n){2,}")


def plain_text(text: str) -> str:
    """Return a text without its markup. Every kind of code block becomes a fenced one."""
    text = text.replace("\r\n", "\n")
    if not _IS_MARKED.search(text):
        return text.strip(" \t\n")
    is_html = bool(_IS_HTML.search(text))
    pieces = []
    offset = 0
    for start, end, code in _code_blocks(text):
        pieces.append(_prose(text[offset:start], is_html).rstrip(" \n"))
        pieces.append(f"\n\n```\n{code}\n```\n\n")
        offset = end
    pieces.append(_prose(text[offset:], is_html))
    return _BLANK_LINES.sub("\n\n", "".join(pieces)).strip(" \t\n")


def _code_blocks(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield where each code block starts and ends, and the code in it."""
    end = 0
    # A closer that was not found is not looked for again, which keeps the cost linear.
    missing = set()
    for opening in _OPENS_CODE.finditer(text):
        closer = _closer_of(opening)
        if opening.start() < end or closer in missing:
            continue
        code_end = text.find(closer, opening.end())
        if code_end < 0:
            missing.add(closer)
            continue
        code = text[opening.end() : code_end]
        if opening["pre"]:
            code = html.unescape(_CODE_TAGS.sub("", code))
        end = code_end + len(closer)
        yield opening.start(), end, code.strip("\n")


def _closer_of(opening: re.Match[str]) -> str:
    if opening["macro"]:
        return "{" + opening["macro"] + "}"
    if opening["pre"]:
        return "</pre>"
    return "\n```"


def _prose(text: str, is_html: bool) -> str:
    if is_html:
        text = _without_hidden(text)
        for pattern, replacement in _HTML:
            text = pattern.sub(replacement, text)  # type: ignore[call-overload]
        text = html.unescape(text).replace("\xa0", " ")
    for pattern, replacement in _TRACKER:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return text


def _without_hidden(text: str) -> str:
    """Drop scripts, styles and comments."""
    pieces = []
    offset = 0
    while opening := _OPENS_HIDDEN.search(text, offset):
        closer = f"</{opening[1]}>" if opening[1] else "-->"
        end = text.find(closer, opening.end())
        if end < 0:
            break
        pieces.append(text[offset : opening.start()])
        offset = end + len(closer)
    return "".join(pieces) + text[offset:]
