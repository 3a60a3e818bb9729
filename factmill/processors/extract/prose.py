"""Keeps what a person wrote, without the code and logs they pasted. Those are full of numbers that name nothing."""

import re

from factmill.text.machine_output import LOG_LINE

MAX_PROSE = 200_000

# Each closer is found by the first five characters of its opener. A fence is its own closer.
_CLOSERS = {"{code": "{code}", "{nofo": "{noformat}", "<pre": "</pre>", "<!--": "-->"}
_OPENER = re.compile(r"\{code[:}]|\{noformat[:}]|`{3,}|\n~{3,4}(?!~)|<pre\b|<!--")
_TAG = re.compile(r"</?(?:p|div|br|li|ul|ol|em|b|i|strong|code|span|a|h\d|blockquote)/?>|<a (?=href)")
# These are links in Markdown, in HTML and in Jira's markup whose text has a number, such as #12.
_NUMBER = r"[^\[\]<>|\n#!]{0,80}[#!](?:&#8203;)?\d{1,9}[^\[\]<>|\n]{0,80}"
_URL = r"https?://[^\s\[\]()<>\"']{1,500}"
_NUMBERED_LINKS = (
    re.compile(rf"\[(?P<text>{_NUMBER})\]\(<?(?P<url>{_URL})[^()\n]{{0,200}}\)"),
    re.compile(
        rf"<a [^<>]{{0,200}}?href=[\"'](?P<url>{_URL})[^<>]{{0,200}}>(?:<code>)?(?P<text>{_NUMBER})(?:</code>)?</a>"
    ),
    re.compile(rf"\[(?P<text>{_NUMBER})\|(?P<url>{_URL})\]"),
)
_LINK_DEFINITION = re.compile(rf"^ {{0,3}}\[([^\[\]\n]{{1,100}})\]: +<?({_URL})", re.MULTILINE)
_NUMBERED_REFERENCE = re.compile(rf"\[(?P<text>{_NUMBER})\](?:\[(?P<label>[^\[\]\n]{{0,100}})\])?(?!:)")
_NUMBER_IN_LINK = re.compile(r"[\w./-]*[#!](?:&#8203;)?\d+")
_INLINE_CODE = re.compile(r"(?<!`)(``?)(?!`)(?P<code>.{1,500}?)(?<!`)\1(?!`)")


def prose(text: str) -> str:
    """Return a text without its code blocks, tags and log lines. The first line is never taken for a log's."""
    text = text[:MAX_PROSE]
    if "://" in text and ("#" in text or "!" in text):
        text = _with_numbers_as_urls(text)
    if "{" in text or "<" in text or "`" in text or "~~~" in text:
        text = _TAG.sub(" ", _without_blocks(text))
    return LOG_LINE.sub("\n", text) if "\n" in text else text


def inline_code(text: str) -> list[tuple[int, int]]:
    """Return where the code between each pair of backticks starts and ends."""
    return [span.span("code") for span in _INLINE_CODE.finditer(text)] if "`" in text else []


def _with_numbers_as_urls(text: str) -> str:
    """Write a link's URL in place of the number that it shows, since `#12` may be a link to another project."""
    for pattern in _NUMBERED_LINKS:
        text = pattern.sub(lambda link: _linked(link["text"], link["url"]), text)
    urls = {label.lower(): url for label, url in _LINK_DEFINITION.findall(text)} if "]: " in text else {}
    if not urls:
        return text

    def resolved(link: re.Match[str]) -> str:
        url = urls.get((link["label"] or link["text"]).lower())
        return _linked(link["text"], url) if url else link[0]

    return _NUMBERED_REFERENCE.sub(resolved, text)


def _linked(text: str, url: str) -> str:
    return _NUMBER_IN_LINK.sub(lambda number: url, text.replace("`", ""))


def _without_blocks(text: str) -> str:
    kept = []
    offset = 0
    opener = _OPENER.search(text)
    while opener:
        is_inline_code = text[opener.start() - 1 : opener.start()] == "`"
        if is_inline_code:
            opener = _OPENER.search(text, opener.end())
            continue
        closer = _CLOSERS.get(opener[0][:5], opener[0])
        end = text.find(closer, opener.end())
        if end < 0:
            break
        kept.append(text[offset : opener.start()])
        offset = end + len(closer)
        opener = _OPENER.search(text, offset)
    return "\n".join([*kept, text[offset:]])
