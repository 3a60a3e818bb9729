"""Writes excerpts and conflicts as Markdown in the sources' own words, and cites them in a draft."""

import re

from factmill.answers.evidence.labels import capitalized_name, details_of, is_dated, name_of
from factmill.answers.evidence.protocol import SourcePassage
from factmill.answers.research.brief import Excerpt, SourceConflict
from factmill.answers.writing.blocks import Attribution, fenced
from factmill.answers.writing.citation_check import check, check_code
from factmill.answers.writing.draft import Draft, conflict_key
from factmill.answers.writing.markdown import cited, escape
from factmill.models.answers import Dropped
from factmill.text.sentences import Unit

_MAX_TITLE_CHARS = 70
_MAX_DETAIL_CHARS = 80
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_PROSE_KINDS = ("title", "sentence")


def write_excerpt(
    draft: Draft, excerpt: Excerpt, area: str = "", labelled: bool = False, after: SourcePassage | None = None
) -> str:
    """Return an excerpt as Markdown with its markers, or "" if none of it passes the check.

    `labelled` names the source even where it would be left bare. `after` is the passage that is written just before.
    """
    text = _write_units(draft, excerpt, area)
    needs_label = labelled or excerpt.is_disputed or excerpt.lead or is_dated(excerpt.passage)
    if not text or not needs_label:
        return text
    attribution = _attribution(excerpt, after)
    draft.attributions.append(attribution)
    if excerpt.units[0].kind in _PROSE_KINDS:
        return f"{attribution.label} {text}"
    return f"{attribution.label}\n\n{text}"


def write_conflicts(draft: Draft) -> list[str]:
    """Return a text for each conflict in the draft's briefs. A side that its blocks quote already is only named."""
    shown = " ".join(block.text for block in draft.blocks)
    conflicts = {conflict_key(conflict): conflict for brief in draft.briefs for conflict in brief.disagreements}
    texts = [_write_conflict(draft, conflict, shown) for conflict in conflicts.values()]
    return [text for text in texts if text]


def _write_conflict(draft: Draft, conflict: SourceConflict, shown: str) -> str:
    """Return "" if one of the sides cannot be quoted."""
    quoted_sides = []
    for side in (conflict.preferred, conflict.other):
        is_shown = side.passage in draft.passages and all(escape(unit.text).rstrip(".") in shown for unit in side.units)
        if not is_shown:
            quoted_sides.append(write_excerpt(draft, side, labelled=True))
    preferred = _name_with_marker(draft, conflict.preferred.passage)
    other = _name_with_marker(draft, conflict.other.passage)
    if not all(quoted_sides):
        return ""
    if conflict.is_tied:
        verdict = f"neither {preferred} nor {other} is preferred"
    else:
        verdict = f"{preferred} is preferred to {other}"
    resolution = f"Sources disagree: {verdict}, because {escape(conflict.reason)}."
    draft.resolutions[resolution] = conflict
    return " ".join([resolution, *quoted_sides])


def _name_with_marker(draft: Draft, passage: SourcePassage) -> str:
    return f"{escape(name_of(passage))} [{draft.number(passage)}]"


def _write_units(draft: Draft, excerpt: Excerpt, area: str) -> str:
    text = ""
    previous = None
    for unit in excerpt.units:
        numbers = _check_and_cite(draft, excerpt, unit, area)
        if not numbers:
            continue
        if previous:
            text += _separator(previous, unit)
        if unit.is_block:
            text += _write_block(unit, excerpt.passage, numbers, previous)
        else:
            text += _write_sentence(unit, numbers)
        previous = unit
    return text


def _check_and_cite(draft: Draft, excerpt: Excerpt, unit: Unit, area: str) -> list[int]:
    """Return the numbers of a unit's markers. A unit that fails has none, and is recorded as unsupported."""
    passage = excerpt.passage
    checker = check_code if unit.is_block or unit.is_cut else check
    verdict = checker(unit.text, [passage])
    numbers = []
    if verdict.holds:
        numbers = draft.cite(unit.text, [(passage, unit), *excerpt.repeats.get(unit, ())], area)
    if not numbers:
        detail = verdict.detail or unit.text[:_MAX_DETAIL_CHARS]
        draft.unsupported.append(Dropped(reason=verdict.reason or "unquotable", detail=detail))
    return numbers


def _write_sentence(unit: Unit, numbers: list[int]) -> str:
    text = escape(unit.text)
    if unit.is_cut:
        text += " …"
    sentence = cited(text, numbers)
    if unit.is_step:
        return f"{unit.mark} {sentence}"
    if unit.kind == "item":
        return f"- {sentence}"
    return sentence


def _write_block(unit: Unit, passage: SourcePassage, numbers: list[int], previous: Unit | None) -> str:
    """Code and tables cannot hold a marker, so a line before them cites the source, unless the text above does."""
    body = _write_code(unit) if unit.kind == "code" else _write_table(unit, previous)
    if previous and previous.kind != "code":
        return body
    introduction = cited(escape(f"From {name_of(passage)}:"), numbers)
    return f"{introduction}\n\n{body}"


def _write_code(unit: Unit) -> str:
    code = unit.text
    if unit.is_cut:
        code += "\n…"
    return fenced(code, unit.mark)


def _write_table(unit: Unit, previous: Unit | None) -> str:
    rows = unit.text.splitlines()
    continues_table = previous and _in_one_block(previous, unit)
    if not continues_table:
        rows = unit.header.splitlines() + rows
    return "\n".join(map(_escape_row, rows))


def _escape_row(row: str) -> str:
    cells = _CELL_BORDER.split(row[1:])
    return "|" + "|".join(map(_escape_cell, cells))


def _escape_cell(cell: str) -> str:
    is_blank_or_rule = not cell.strip(" :-")
    if is_blank_or_rule:
        return cell
    parts = cell.split("\\|")
    return " " + "\\|".join(map(escape, parts)) + " "


def _in_one_block(first: Unit, second: Unit) -> bool:
    in_one_list = first.kind == second.kind == "item"
    in_one_table = bool(first.header) and first.header == second.header
    return in_one_list or in_one_table


def _separator(first: Unit, second: Unit) -> str:
    if _in_one_block(first, second):
        return "\n"
    if first.kind in _PROSE_KINDS and second.kind in _PROSE_KINDS:
        return " "
    return "\n\n"


def _attribution(excerpt: Excerpt, after: SourcePassage | None) -> Attribution:
    passage = excerpt.passage
    lead = excerpt.lead
    name = _source_name(passage, after)
    if not lead:
        name = capitalized_name(name, passage)
    label = f"{escape(lead)} **{escape(name)}**".lstrip()
    details = ", ".join(details_of(passage, excerpt.in_full))
    if details:
        label += f" ({escape(details)})"
    return Attribution(f"{label}:", escape(name))


def _source_name(passage: SourcePassage, after: SourcePassage | None) -> str:
    """A comment says what it is on, unless it stands right under that."""
    if passage.parent and after and after.thread == passage.parent:
        return passage.type.replace("_", " ")
    if passage.parent and passage.about:
        return f"{name_of(passage)}, “{_shortened(passage.about)}”"
    return name_of(passage)


def _shortened(title: str) -> str:
    if len(title) <= _MAX_TITLE_CHARS:
        return title
    return title[: _MAX_TITLE_CHARS - 1] + "…"
