"""A passage as the units that can be quoted, and where each stands in the source's own text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from factmill.text.words import terms

UnitKind = Literal["title", "sentence", "item", "code", "table"]

FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+#.-]*)\s*$")
BULLET = re.compile(r"(\s*)([-*+•]|\d{1,3}[.)])\s+(?=\S)")
HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*\S)")
_RULE = re.compile(r"[\s|:=*_-]+")
_BOUNDARY = re.compile(
    r"(?:(?<![.!?])[.!?]+[\"'”’)*]*(?:(?: ?\[\d+(?:, ?\d+)*\])+\.?)?\s+(?!\[\d+[,\]])|[。！？](?: ?\[\d+\])*\s*)"
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:mrs?|ms|dr|prof|st|vs|cf|ca|no|fig|inc|ltd|co|jr|sr|mt|gen|rev|approx|al|e\.g|i\.e)|(?<![\w'-])[a-z])$",
    re.IGNORECASE,
)
_CODE_LINE = re.compile(
    r"""[;{}]\s*$|^\s*(?:at\ [\w.$<>]+\(|\[(?:INFO|WARN|ERROR|DEBUG|TRACE)\]|[VDIWE]/\w+.*:|\d+\s+\S+\s+0x[0-9a-f]+
        |//|\$\ |(?:\d\d\d\d-)?\d\d-\d\d\ \d\d:\d\d:\d\d)""",
    re.VERBOSE,
)
_CLAUSE = re.compile(r"\s*(?:[-*+•] |(?:[^\W\d]+,? ){7})[^=(){}]+;\s*")
_FULL_STOP = re.compile(r"[`*_)\"'”’]*[.!?]")
_LETTERS = re.compile(r"[^\W_]+")
# A line of such a length was wrapped by an editor; a shorter or a longer one was ended on purpose.
_WRAPPED = range(55, 131)
_MAX_GAP = 400
_LONGEST_ABBREVIATION = 8
_WHOLE_TABLE = 80
"""Words. A longer table is quoted by the row."""


@dataclass(frozen=True)
class Unit:
    """A sentence, or a list item, a code block or a table, which are quoted whole."""

    text: str
    kind: UnitKind = "sentence"
    heading: str = ""
    """The heading that it stands under."""
    mark: str = ""
    """An item's bullet or number, or a code block's language."""
    header: str = ""
    """For one row of a long table, the lines that it needs above it."""
    is_cut: bool = False

    @property
    def is_block(self) -> bool:
        return self.kind in ("code", "table")

    @property
    def is_step(self) -> bool:
        return self.kind == "item" and self.mark[0].isdigit()

    @property
    def stands_alone(self) -> bool:
        """A table's row is a point of its own, and so are whole sentences under a bullet."""
        return bool(self.header) or (self.kind == "item" and not self.is_step and self.text.endswith("."))

    @cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(terms(self.text))

    @cached_property
    def pairs(self) -> frozenset[tuple[str, str]]:
        """The terms that follow each other."""
        return frozenset(pairwise(terms(self.text)))


def leads_to(first: Unit, second: Unit) -> bool:
    """Whether the second goes on from the first, so that it need not say again what it is about."""
    is_apart = first.is_block or first.stands_alone or bool(second.header) or first.heading != second.heading
    return first.kind == "title" or not is_apart


def sentence_starts(text: str) -> list[int]:
    """Return the offset at which each sentence starts. Markers after a full stop stay with the sentence before them."""
    starts = [0]
    for boundary in _BOUNDARY.finditer(text):
        before = text[max(starts[-1], boundary.start() - _MAX_GAP) : boundary.start()]
        goes_on = text[boundary.end() : boundary.end() + 1].islower()
        is_bare_stop = boundary[0][0] == "." and "[" not in boundary[0]
        is_abbreviation = is_bare_stop and _ABBREVIATION.search(before[-_LONGEST_ABBREVIATION:])
        is_in_code = before.count("`") % 2 == 1
        if not (goes_on or is_abbreviation or is_in_code):
            starts.append(boundary.end())
    return starts


def split_sentences(text: str) -> list[str]:
    """Return a text's sentences, without the space around them."""
    sentences = (text[start:end].strip() for start, end in pairwise([*sentence_starts(text), len(text)]))
    return [sentence for sentence in sentences if sentence]


def split_units(text: str) -> list[Unit]:
    units, heading = [], ""
    for kind, mark, lines in _blocks(text.splitlines()):
        if kind == "title":
            heading = lines[0].strip(" :#")
        elif kind == "sentence":
            units += [Unit(sentence, kind, heading) for sentence in split_sentences(" ".join(" ".join(lines).split()))]
        elif kind == "table" and len(" ".join(lines).replace("|", " ").split()) > _WHOLE_TABLE:
            units += _rows(lines, heading)
        else:
            body = " ".join(" ".join(lines).split()) if kind == "item" else "\n".join(lines).strip("\n")
            units.append(Unit(body, kind, heading, mark))
    return [unit for unit in units if _LETTERS.search(unit.text)]


def _blocks(lines: list[str]) -> Iterator[tuple[UnitKind, str, list[str]]]:
    at = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        if fence := FENCE.match(line):
            end = next((n for n in range(end, len(lines)) if lines[n].strip().startswith(fence[1])), len(lines)) + 1
            yield "code", fence[2], lines[at + 1 : end - 1]
        elif _is_tracker_list(lines, at):
            yield "item", "-", [line.lstrip("#* ")]
        elif heading := HEADING.match(line):
            yield "title", "", [heading[2]]
        elif line.lstrip().startswith("|"):
            end = next((n for n in range(end, len(lines)) if not lines[n].lstrip().startswith("|")), len(lines))
            yield "table", "", _table([row.strip() for row in lines[at:end]])
        elif (end := _end_of_code(lines, at)) > at + 1:
            yield "code", "", lines[at:end]
        elif line.strip() and not _RULE.fullmatch(line):
            while end < len(lines) and _continues(lines[end - 1], lines[end]):
                end += 1
            bullet = BULLET.match(line)
            first = line[bullet.end() :] if bullet else line.lstrip("> ")
            yield "item" if bullet else "sentence", bullet[2] if bullet else "", [first, *lines[at + 1 : end]]
        at = end


def _is_tracker_list(lines: list[str], at: int) -> bool:
    """Jira numbers a list with `#`, which alone on its line would be a heading, and nests one with `**`."""
    neighbours = lines[max(at - 1, 0) : at] + lines[at + 1 : at + 2]
    return bool(re.match(r" ?(\*\*+|#\*+) ", lines[at])) or (
        lines[at].lstrip().startswith("# ") and any(line.lstrip().startswith("# ") for line in neighbours)
    )


def _table(rows: list[str]) -> list[str]:
    """Jira doubles the bars of a header, where Markdown wants a rule under it."""
    if not rows[0].startswith("||"):
        return rows
    header = rows[0].replace("||", "|")
    return [header, "|" + " --- |" * (header.count("|") - 1), *rows[1:]]


def _rows(lines: list[str], heading: str) -> list[Unit]:
    """A passage may start in the middle of a table, below its header."""
    if lines[1:] and _RULE.fullmatch(lines[1]):
        header, rows = lines[:2], lines[2:]
    else:
        columns = max(line.count("|") - 1 for line in lines)
        header, rows = ["|" + " |" * columns, "|" + " --- |" * columns], lines
    return [Unit(row, "table", heading, header="\n".join(header)) for row in rows if row.strip("|")]


def _end_of_code(lines: list[str], at: int) -> int:
    """Where a pasted log or snippet that nobody fenced ends. One such line alone counts as prose."""
    end = at + 1
    if _is_code(lines[at]):
        while end < len(lines) and (_is_code(lines[end]) or lines[end].startswith((" ", "\t"))):
            end += 1
    return end


def _is_code(line: str) -> bool:
    """A list's item or a line of prose can end in a semicolon too."""
    return bool(_CODE_LINE.search(line)) and not _CLAUSE.fullmatch(line)


def _continues(line: str, following: str) -> bool:
    start = following.lstrip()[:1]
    if not start or start in "|#>" or FENCE.match(following) or BULLET.match(following) or _is_code(following):
        return False
    return (start.islower() and not re.match(r"\s*\w+:", following)) or len(line) in _WRAPPED


def locate(text: str, original: str) -> tuple[int, int] | None:
    """The shortest stretch of the original that has the words of a cleaned text, in order, whatever the markup."""
    if (at := original.find(text)) >= 0:
        return at, at + len(text)
    wanted = _LETTERS.findall(text)
    best: tuple[int, int, int] | None = None
    start = original.find(wanted[0]) if wanted else -1
    for _ in range(200):
        if start < 0:
            break
        end, missed = start + len(wanted[0]), 0
        for word in wanted[1:]:
            at = original.find(word, end, end + _MAX_GAP + len(word))
            end, missed = (at + len(word), missed) if at >= 0 else (end, missed + 1)
        best = min(best or (missed, end - start, start), (missed, end - start, start))
        start = original.find(wanted[0], start + 1)
    if best is None:
        return locate(text[text.find(wanted[1], len(wanted[0])) :], original) if 1 < len(wanted) < 200 else None
    end = best[2] + best[1]
    return best[2], stop.end() if (stop := _FULL_STOP.match(original, end)) else end
