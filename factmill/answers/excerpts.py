"""Picked sentences as a finding that can be read alone: with its title, and the list or code that it leads to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from factmill.answers.briefs import Finding, headline
from factmill.answers.labels import is_dated
from factmill.answers.selection import Candidate, says_the_same
from factmill.answers.sentences import Unit
from factmill.answers.words import count_tokens

_SHARE_OF_ONE_UNIT = 2


def excerpt(picked: Sequence[Candidate], budget: int) -> Finding:
    passage = picked[0].passage
    units, places = passage.units, {candidate.place for candidate in picked}
    left = budget // 2
    for place in (place for candidate in picked for place in _belonging(units, candidate.place)):
        if place not in places and (left := left - min(count_tokens(units[place].text), budget // 3)) >= 0:
            places.add(place)
    chosen = [clipped(units[place], budget // _SHARE_OF_ONE_UNIT) for place in sorted(places)]
    if is_dated(passage) and passage.title:
        [title] = headline(passage).units
        chosen = [title, *(unit for unit in chosen if unit.kind != "title" and not says_the_same(unit, title))]
    repeats = {c.unit: [(repeat.passage, repeat.unit) for repeat in c.repeats[:2]] for c in picked}
    return Finding(passage, chosen, repeats=repeats)


def _belonging(units: Sequence[Unit], place: int) -> Iterator[int]:
    """A list is one thing with the line that introduces it, and so are code and a table."""
    start = place
    while start and units[start].kind == "item" == units[start - 1].kind:
        start -= 1
    if units[start].kind in ("item", "code", "table"):
        if start and units[start - 1].text.endswith(":"):
            yield start - 1
    elif units[start + 1 :] and (units[start].text.endswith(":") or units[start + 1].kind in ("item", "code", "table")):
        if units[start + 1].heading != units[start].heading or units[start].kind == "title":
            return
        start += 1
    yield start
    while units[start].kind == "item" and units[start + 1 :] and units[start + 1].kind == "item":
        yield (start := start + 1)


def clipped(unit: Unit, tokens: int) -> Unit:
    """Cut between lines or words."""
    tokens = max(tokens, 12)
    if count_tokens(unit.text) <= tokens:
        return unit
    head = unit.text[: len(unit.text) * tokens // count_tokens(unit.text)]
    whole = re.match(r"(?s).+(?=\n)" if "\n" in head else r".+(?= )", head)
    return replace(unit, text=whole[0] if whole else head, is_cut=True)
