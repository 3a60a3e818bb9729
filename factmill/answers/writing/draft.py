"""A draft: checked text, and what each of its markers stands for. Nothing is cited except through it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from factmill.answers.evidence.labels import details_of, is_dated, name_of
from factmill.answers.evidence.protocol import Quote, SourcePassage
from factmill.answers.research.brief import Brief, Excerpt, SourceConflict
from factmill.answers.writing import markdown
from factmill.answers.writing.citation_check import check, check_code
from factmill.answers.writing.llm import Usage
from factmill.answers.writing.markdown import escape
from factmill.models.answers import Dropped
from factmill.text.sentences import Unit, locate

_MAX_TITLE = 70


@dataclass(frozen=True)
class Statement:
    text: str
    quotes: Sequence[tuple[SourcePassage, str]]
    """What bears it out, in each source's own spelling."""
    area: str = ""


@dataclass
class Draft:
    briefs: Sequence[Brief]
    blocks: list[markdown.Block] = field(default_factory=list)
    passages: list[SourcePassage] = field(default_factory=list)
    """The marker `[n]` is the nth of these."""
    statements: list[Statement] = field(default_factory=list)
    unsupported: list[Dropped] = field(default_factory=list)
    support: float | None = None
    """Set if the share that passed the check is not that of `statements` and `unsupported`."""
    template: str | None = None
    model: str | None = None
    usage: Usage = field(default_factory=Usage)
    degraded: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def number(self, passage: SourcePassage) -> int:
        if passage not in self.passages:
            self.passages.append(passage)
        return self.passages.index(passage) + 1

    def cite(self, text: str, quotes: Sequence[Quote], area: str = "") -> list[int]:
        """Record a checked statement. There are no numbers if none of the quotes can be found in its source."""
        found = [(passage, quote) for passage, unit in quotes if (quote := _verbatim(unit, passage))]
        if found:
            self.statements.append(Statement(text, found, area))
        return list(dict.fromkeys(self.number(passage) for passage, _ in found))

    def write(
        self, finding: Excerpt, area: str = "", labelled: bool = False, under: SourcePassage | None = None
    ) -> str:
        """A finding as Markdown. `under` is what was written just before it."""
        text, previous = "", None
        for unit in finding.units:
            if written := self._unit(finding, unit, area, previous):
                text, previous = text + (_gap(previous, unit) if previous else "") + written, unit
        if not text or not (labelled or finding.is_disputed or finding.lead or is_dated(finding.passage)):
            return text
        starts_with_block = finding.units[0].kind in ("item", "code", "table")
        return _label(finding, under) + (":\n\n" if starts_with_block else ": ") + text

    def write_disagreement(self, found: SourceConflict, shown: str = "") -> str:
        """A side whose words are in the text that is `shown` already is only named."""
        unseen = [
            self.write(side, labelled=True)
            for side in (found.preferred, found.other)
            if side.passage not in self.passages or any(escape(u.text).rstrip(".") not in shown for u in side.units)
        ]
        first, second = (
            f"{escape(name_of(s.passage))} [{self.number(s.passage)}]" for s in (found.preferred, found.other)
        )
        verdict = f"Sources disagree: {first} is preferred to {second}, because {escape(found.reason)}."
        return " ".join([verdict, *unseen]) if all(unseen) else ""

    def _unit(self, finding: Excerpt, unit: Unit, area: str, previous: Unit | None) -> str:
        passage = finding.passage
        verdict = (check_code if unit.is_block or unit.is_cut else check)(unit.text, [passage])
        quotes = [(passage, unit), *finding.repeats.get(unit, ())]
        if not verdict.holds or not (numbers := self.cite(unit.text, quotes, area)):
            self.unsupported.append(
                Dropped(reason=verdict.reason or "unquotable", detail=verdict.detail or unit.text[:80])
            )
            return ""
        if unit.is_block:
            source = markdown.cited(escape(f"From {name_of(passage)}:"), numbers) + "\n\n"
            goes_on = previous and _in_one_block(previous, unit)
            lines = [*([] if goes_on else unit.header.splitlines()), *unit.text.splitlines()]
            rows = ("|" + "|".join(map(_cell, row[1:].split("|"))) for row in lines)
            body = (
                markdown.fenced(unit.text + "\n…" * unit.is_cut, unit.mark) if unit.kind == "code" else "\n".join(rows)
            )
            return body if previous and previous.kind != "code" else source + body
        sentence = markdown.cited(escape(unit.text) + " …" * unit.is_cut, numbers)
        return f"{unit.mark if unit.is_step else '-'} {sentence}" if unit.kind == "item" else sentence


def _in_one_block(first: Unit, second: Unit) -> bool:
    return first.kind == second.kind == "item" or (bool(first.header) and first.header == second.header)


def _gap(first: Unit, second: Unit) -> str:
    if _in_one_block(first, second):
        return "\n"
    return " " if {first.kind, second.kind} <= {"title", "sentence"} else "\n\n"


def _cell(text: str) -> str:
    return text if not text.strip(" :-") else f" {escape(text)} "


def _label(finding: Excerpt, under: SourcePassage | None) -> str:
    passage, name = finding.passage, name_of(finding.passage)
    if passage.parent and under and under.thread == passage.parent:
        name = passage.type.replace("_", " ")
    elif passage.parent and passage.about:
        name += f", “{passage.about if len(passage.about) <= _MAX_TITLE else passage.about[: _MAX_TITLE - 1] + '…'}”"
    lead, details = finding.lead, ", ".join(details_of(passage, finding.in_full))
    if lead.startswith(("commit ", "comment ")):
        lead = lead[0].upper() + lead[1:]
    elif not lead and (passage.parent or passage.type == "commit"):
        name = name[0].upper() + name[1:]
    return f"{escape(lead)} **{escape(name)}**".lstrip() + (f" ({escape(details)})" if details else "")


def _verbatim(unit: Unit, passage: SourcePassage) -> str | None:
    if any(unit.text in original for original in passage.originals):
        return unit.text
    spans = [(original, span) for original in passage.originals if (span := locate(unit.text, original))]
    return max((original[start:end] for original, (start, end) in spans), key=len, default=None)
