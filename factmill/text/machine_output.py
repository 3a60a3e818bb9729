"""Tells what a program printed from what a person wrote."""

import re

# Extract's stored results are built on this pattern, so it is frozen.
LOG_LINE = re.compile(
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
"""A line of a log, a stack trace or a memory dump, with the line break before it."""

# These are encoded data, and rows of bytes or words in hexadecimal.
_DUMP = re.compile(r"[A-Za-z0-9+/=]{60,}+|(?:\b[0-9a-fA-F]{2,16}+:?[ \n]++){8,}+")
_MAX_OTHER_SHARE = 0.2


def is_machine_output(text: str) -> bool:
    """Tell whether a text is nearly all log lines and dumps. Source code is not."""
    rest = _DUMP.sub("", LOG_LINE.sub("\n", "\n" + text))
    return len(rest.strip()) < _MAX_OTHER_SHARE * len(text)
