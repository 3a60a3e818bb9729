"""Markdown within a line: escaping, and the markers that cite.

Drafts are Markdown in which `[n]` is a marker. Text from anywhere else is escaped on its way in.
"""

import re
from collections.abc import Callable, Iterable

_CODE_SPAN = re.compile(r"((?<![\\`])`[^`\n]+`(?!`))")
_MARKER = re.compile(r"(?P<space> ?)(?<!\\)\[(?P<numbers>\d{1,6}(?:, ?\d{1,6})*)\]")
_NUMBERS = r"(\d+(?:, ?\d+)*)"
_LOOKS_LIKE_MARKER = re.compile(rf"\[{_NUMBERS}\]")
_HALF_ESCAPED_MARKER = re.compile(rf"\[{_NUMBERS}\\?\]")
_ESCAPED_MARKER = re.compile(rf"\\\[{_NUMBERS}\\\]")
_SYNTAX = re.compile(
    r"""
    [\\`*]
    | (?<![^\W_])_ | _(?![^\W_])  # An underscore inside a word is no emphasis.
    | ~(?=~)
    | \](?=[(:\[])                # This bracket would close the text of a link.
    | ^[#>|+~-]                   # These would start a block.
    """,
    re.VERBOSE,
)
_ENTITY_START = re.compile(r"&(?=#?\w+;)")
# A mail address in angle brackets is a link too. It may start with a digit or a sign, and go on into a code span.
_TAG_START = re.compile(r"<(?=[A-Za-z/!?]|[^\s<>@]*+(?:@|$))")
_LIST_NUMBER = re.compile(r"^(\d+)([.)] )")
_ESCAPED = re.compile(r"\\([\\`*_~\[\]#>|+.)-])")
_EMPHASIS = re.compile(r"(?<!\\)(\*\*|\*|(?<!\w)_)(?=\S)(.{1,500}?)(?<=[^\s\\])\1(?!\w)")
_STOPS = tuple(".!?:。！？")
_ENCLOSED_STOP = re.compile(r"[.!?][\"'”’)]$")


def escape(text: str) -> str:
    """Return text as one line that shows as it reads: never as a marker, a link, an image or HTML. Code spans stay."""
    one_line = " ".join(text.split())
    escaped = _map_prose(one_line, _escape_prose)
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def inert(text: str) -> str:
    """Space out whatever looks like a marker. This is for plain text and prompts, where no escape is understood."""
    return _LOOKS_LIKE_MARKER.sub(r"[ \1 ]", text)


def to_plain(text: str) -> str:
    """Remove emphasis, escapes and the backticks of code spans. Markers stay."""
    return _map_prose(text, _unescape_prose, change_code=lambda span: inert(span[1:-1]))


def markers(text: str) -> list[int]:
    """Return the numbers that a text cites, each once, in order."""
    prose = _CODE_SPAN.sub(" ", text)
    numbers = []
    for marker in _MARKER.finditer(prose):
        numbers += _numbers_of(marker)
    return list(dict.fromkeys(numbers))


def as_markers(numbers: Iterable[int]) -> str:
    """Write numbers as markers, such as `[1][3]`."""
    return "".join(f"[{number}]" for number in numbers)


def renumber(text: str, new_number: Callable[[int], int | None]) -> str:
    """Give each marker a new number. A marker that gets None is removed."""

    def replace(marker: re.Match[str]) -> str:
        renumbered = [new_number(old) for old in _numbers_of(marker)]
        kept = [number for number in renumbered if number]
        if not kept:
            return ""
        return marker["space"] + as_markers(kept)

    return _map_prose(text, lambda prose: _MARKER.sub(replace, prose))


def without_markers(text: str) -> str:
    return renumber(text, lambda number: None).strip()


def cited(sentence: str, numbers: list[int]) -> str:
    """Add markers to a sentence. They go before its full stop, so that whoever splits the text keeps them with it."""
    if sentence.endswith(_STOPS) and not sentence.endswith(".."):
        stop = sentence[-1]
        sentence = sentence[:-1]
    elif _ENCLOSED_STOP.search(sentence):
        stop = ""
    else:
        stop = "."
    return f"{sentence.rstrip(' ,;')} {as_markers(numbers)}{stop}"


def _map_prose(text: str, change: Callable[[str], str], change_code: Callable[[str], str] = str) -> str:
    """Apply `change` to the text between code spans, and `change_code` to the spans."""
    # Splitting at a pattern with a group gives prose and code by turns.
    parts = _CODE_SPAN.split(text)
    parts[0::2] = map(change, parts[0::2])
    parts[1::2] = map(change_code, parts[1::2])
    return "".join(parts)


def _escape_prose(prose: str) -> str:
    prose = _ENTITY_START.sub("&amp;", prose)
    prose = _SYNTAX.sub(r"\\\g<0>", prose)
    prose = _HALF_ESCAPED_MARKER.sub(r"\\[\1\\]", prose)
    return _TAG_START.sub("&lt;", prose)


def _unescape_prose(prose: str) -> str:
    prose = _EMPHASIS.sub(r"\2", prose)
    prose = _ESCAPED_MARKER.sub(r"[ \1 ]", prose)
    prose = _ESCAPED.sub(r"\1", prose)
    return prose.replace("&lt;", "<").replace("&amp;", "&")


def _numbers_of(marker: re.Match[str]) -> list[int]:
    return [int(number) for number in marker["numbers"].split(",")]
