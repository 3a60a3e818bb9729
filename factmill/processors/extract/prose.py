"""What a person wrote, without the code and logs that they pasted. Those are full of numbers that name nothing."""

import re

MAX_PROSE = 200_000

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
    """The first line is always kept."""
    text = text[:MAX_PROSE]
    if "{" in text or "<" in text or "`" in text:
        text = _TAG.sub(" ", _without_blocks(text))
    return _LOG_LINE.sub("\n", text) if "\n" in text else text


def _without_blocks(text: str) -> str:
    kept, at = [], 0
    while opener := _OPENER.search(text, at):
        closer = _CLOSERS[opener[0][:5]]
        if (end := text.find(closer, opener.end())) < 0:
            break
        kept.append(text[at : opener.start()])
        at = end + len(closer)
    return "\n".join([*kept, text[at:]])
