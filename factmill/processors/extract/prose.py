"""Keeps what a person wrote, without the code and logs they pasted. Those are full of numbers that name nothing."""

import re

MAX_PROSE = 200_000

# Each closer is found by the first five characters of its opener.
_CLOSERS = {"{code": "{code}", "{nofo": "{noformat}", "```": "```", "<pre": "</pre>", "<!--": "-->"}
_OPENER = re.compile(r"\{code[:}]|\{noformat[:}]|```|<pre\b|<!--")
_LOG_LINE = re.compile(
    r"""\n[ \t]{0,16}(?:
        \[(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\]
      | (?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL)[ :]
      | [VDIWEF]/\w
      | at\ [\w$.<>]+\ ?\(
      | File\ "
      | \#?\d+[ \t]+(?:\S+[ \t]+)?0x
      | 0x[0-9a-f]
      | \[?(?:\d{4}-)?\d\d-\d\d[ T]\d\d:\d\d:\d\d
    )[^\n]*""",
    re.VERBOSE,
)
_TAG = re.compile(r"</?(?:p|div|br|li|ul|ol|em|b|i|strong|code|span|a|h\d|blockquote)/?>|<a (?=href)")


def prose(text: str) -> str:
    """Return a text without its code blocks, tags and log lines. The first line is never taken for a log's."""
    text = text[:MAX_PROSE]
    if "{" in text or "<" in text or "`" in text:
        text = _TAG.sub(" ", _without_blocks(text))
    return _LOG_LINE.sub("\n", text) if "\n" in text else text


def _without_blocks(text: str) -> str:
    kept = []
    offset = 0
    while opener := _OPENER.search(text, offset):
        closer = _CLOSERS[opener[0][:5]]
        end = text.find(closer, opener.end())
        if end < 0:
            break
        kept.append(text[offset : opener.start()])
        offset = end + len(closer)
    return "\n".join([*kept, text[offset:]])
