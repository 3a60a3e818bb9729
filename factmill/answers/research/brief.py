"""What research hands to whoever writes: the excerpts for one question, in reading order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from factmill.answers.evidence.protocol import Quote, SourcePassage
from factmill.models.answers import ChartSeries, QuestionReading
from factmill.text.sentences import Unit


@dataclass(frozen=True)
class Excerpt:
    """Some of one passage's own words."""

    passage: SourcePassage
    units: Sequence[Unit]
    lead: str = ""
    """Our words for the link that led here, such as "PAY-12 is fixed by"."""
    in_full: bool = False
    """The label gives priority, people and versions too."""
    is_disputed: bool = False
    repeats: Mapping[Unit, Sequence[Quote]] = field(default_factory=dict)
    """Other passages that say the same."""


@dataclass(frozen=True)
class SourceConflict:
    label: str
    preferred: Excerpt
    other: Excerpt
    reason: str
    is_tied: bool
    """Nothing speaks for either side, and `preferred` only comes first."""


@dataclass
class Brief:
    """The evidence that was chosen for one question. With no excerpts, the question is refused."""

    title: str = ""
    intro: str = ""
    """Our words, for what no one source says: a count, or that a link is missing."""
    intro_source: SourcePassage | None = None
    """The artifact whose fields the intro tells of, if it is one. It is cited there, and must be among the excerpts."""
    excerpts: list[Excerpt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Our words for the end of the answer, on how the question was read."""
    disagreements: list[SourceConflict] = field(default_factory=list)
    more: list[SourcePassage] = field(default_factory=list)
    """Further relevant passages, for an LLM to read."""
    relevance: float = 0
    total: int | None = None
    """It is set if the excerpts are a listing."""
    filters: dict[str, Any] = field(default_factory=dict)
    series: list[ChartSeries] = field(default_factory=list)
    degraded: list[str] = field(default_factory=list)
    reading: QuestionReading = field(default_factory=lambda: QuestionReading(kind="search"))

    @property
    def passages(self) -> list[SourcePassage]:
        sides = [side for found in self.disagreements for side in (found.preferred, found.other)]
        return list(dict.fromkeys([*(excerpt.passage for excerpt in self.excerpts + sides), *self.more]))


def headline(passage: SourcePassage, lead: str = "", in_full: bool = False) -> Excerpt:
    """A merge commit's first line names a branch, and its next one the change."""
    units = [unit for unit in passage.units if unit.kind != "code"] or passage.units
    is_merge = passage.type == "commit" and passage.title.startswith("Merge ")
    return Excerpt(passage, units[1:2] if is_merge and units[1:] else units[:1], lead, in_full)
