"""Cutting a fact's text for one job. It is done for each context, so that there is only one index."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from factmill.retrieval.context import patterns
from factmill.settings.profiles import Profile
from factmill.text.passages import Cutting, last_break

_PREAMBLE = ("@", "#", "//", "/*", "*", "[")
_LINE = re.compile(r"[^\n]*\n?")


class Span(NamedTuple):
    start: int
    end: int
    section: str | None = None
    is_whole: bool = False
    """It is not cut, however long."""
    defines: str | None = None


def cut(text: str, is_code: bool, profile: Profile, count: Callable[[str], int]) -> list[Span]:
    """In the text's order. A span never crosses a page."""
    per_token = len(text) / max(1, count(text)) if len(text) < 4000 else 4000 / max(1, count(text[:4000]))
    size = max(16, int(profile.chunk_tokens * per_token))
    units = list(_functions(text) if is_code else _sections(text))
    if profile.chunking == "error":
        units = _set_apart(units, [*_traces(text)])
    if focus := {"error": patterns.ERROR, "vulnerability": patterns.VULNERABILITY}.get(profile.chunking):
        units = [part for unit in units for part in _around(text, unit, focus, size)]
    if profile.chunking == "overview":
        units = _joined(text, units, size)
    overlap = min(int(profile.overlap * per_token), size // 3)
    spans = (span for unit in units for span in _windows(text, unit, profile.chunk_tokens, size, overlap, count))
    return [span for span in spans if text[span.start : span.end].strip("`\n\f\t ")]


def _functions(text: str) -> Iterator[Span]:
    """Each definition with the comments and decorators above it. A function inside another stays there."""
    starts: dict[int, str | None] = {0: None}
    enclosing: int | None = None
    for found in patterns.DEFINITION.finditer(text):
        start, indent = found.start(), len(found[0]) - len(found[0].lstrip())
        if enclosing is not None and indent > enclosing:
            continue
        enclosing = None if patterns.TYPE.search(found[0]) else indent
        while start and text[(above := text.rfind("\n", 0, start - 1) + 1) : start].lstrip(" \t").startswith(_PREAMBLE):
            start = above
        starts[start] = found[found.lastindex or 0]
    for start, end in pairwise([*sorted(starts), len(text)]):
        yield Span(start, end, starts[start], defines=starts[start])


def _sections(text: str) -> Iterator[Span]:
    """The sections are those of the index's passages. Each span runs up to the next, and so keeps its form feed."""
    sections = list(Cutting().sections(text))
    ends = [*(section.start for section in sections[1:]), len(text)]
    for section, end in zip(sections, ends, strict=True):
        yield Span(section.start, end, section.heading)


def _traces(text: str) -> Iterator[tuple[int, int]]:
    """Runs of frames, with the source lines between them and the messages before and after."""
    lines = [line for line in _LINE.finditer(text) if line[0]]
    at = done = 0
    while at < len(lines):
        if not patterns.FRAME.match(lines[at][0]):
            at += 1
            continue
        first = at
        while first > done and (first == at or patterns.TRACE_LINE.match(lines[first - 1][0].strip())):
            first -= 1
        while at < len(lines) and _continues(lines[at][0], lines[at + 1][0] if at + 1 < len(lines) else ""):
            at += 1
        done = at
        yield lines[first].start(), lines[at - 1].end()


def _continues(line: str, following: str) -> bool:
    if not line.strip():
        return following.startswith(("Traceback", "During handling", "The above", "Caused by", "goroutine"))
    return line[0] in " \t" or bool(patterns.FRAME.match(line) or patterns.TRACE_LINE.match(line.strip()))


def _set_apart(units: list[Span], traces: list[tuple[int, int]]) -> list[Span]:
    ends, starts = dict(traces), [unit.start for unit in units]
    outside = {start for start in starts if not any(first < start < last for first, last in traces)}
    edges = sorted({*outside, *ends, *ends.values(), units[-1].end})
    return [
        Span(start, end, units[bisect_right(starts, start) - 1].section, is_whole=start in ends)
        for start, end in pairwise(edges)
    ]


def _around(text: str, unit: Span, focus: re.Pattern[str], size: int) -> Iterator[Span]:
    """A long unit is parted so that each mark has what leads up to it, and more of what follows."""
    start = unit.start
    for found in () if unit.is_whole or unit.end - start <= size else focus.finditer(text, start, unit.end):
        if found.start() < start:
            continue
        if found.start() - start > size // 3:
            lead = last_break(text, found.start() - size // 3, found.start())
            yield unit._replace(start=start, end=lead)
            start = lead
        if unit.end - start <= size:
            break
        end = last_break(text, max(found.end(), start + size // 2), max(found.end(), start + size))
        yield unit._replace(start=start, end=end)
        start = end
    yield unit._replace(start=start)


def _joined(text: str, units: list[Span], size: int) -> list[Span]:
    joined = units[:1]
    for unit in units[1:]:
        if unit.end - joined[-1].start <= size and text[unit.start - 1] != "\f":
            joined[-1] = joined[-1]._replace(end=unit.end)
        else:
            joined.append(unit)
    return joined


def _windows(
    text: str, unit: Span, tokens: int, size: int, overlap: int, count: Callable[[str], int]
) -> Iterator[Span]:
    start = unit.start
    while not unit.is_whole:
        length = min(unit.end - start, size * 5 // 4)
        while length > 16 and (over := count(text[start : start + length]) / tokens) > 1:
            length = int(length / over * 0.97)
        if start + length >= unit.end:
            break
        line = text.rfind("\n", start + length // 2, start + length) + 1 if unit.defines else 0
        end = line or last_break(text, start + length // 2, start + length)
        yield unit._replace(start=start, end=end)
        shared = end - min(overlap, length // 3)
        start = next((at + 1 for mark in "\n " if (at := text.find(mark, shared, end - 1)) >= 0), end)
    yield unit._replace(start=start)
