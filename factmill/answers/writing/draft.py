"""A draft: checked text, and what each of its markers stands for. Nothing is cited except through it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from factmill.answers.evidence.protocol import Quote, SourcePassage
from factmill.answers.research.brief import Brief, SourceConflict
from factmill.answers.writing.block_parser import parse_blocks
from factmill.answers.writing.blocks import Attribution, Block
from factmill.answers.writing.completions import Usage
from factmill.models.answers import Dropped
from factmill.text.sentences import Unit, locate

ConflictKey = tuple[str | None, str | None]


@dataclass(frozen=True)
class Statement:
    """A sentence, a table's row or a piece of code that has passed the check."""

    text: str
    quotes: Sequence[tuple[SourcePassage, str]]
    """What bears it out, in each source's own spelling."""
    area: str = ""

    @property
    def passages(self) -> list[SourcePassage]:
        return [passage for passage, _ in self.quotes]


@dataclass
class Draft:
    """The text for one question, or for one part of a report, before its markers get their final numbers."""

    briefs: Sequence[Brief]
    blocks: list[Block] = field(default_factory=list)
    passages: list[SourcePassage] = field(default_factory=list)
    """The marker `[n]` is the nth of these."""
    statements: list[Statement] = field(default_factory=list)
    unsupported: list[Dropped] = field(default_factory=list)
    support: float | None = None
    """It is set if the share that passed the check is not that of `statements` and `unsupported`."""
    template: str | None = None
    model: str | None = None
    """It is set if an LLM wrote the text."""
    llm_failure: str | None = None
    """It says why the sources are quoted although an LLM was asked to write."""
    usage: Usage = field(default_factory=Usage)
    degraded: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    attributions: list[Attribution] = field(default_factory=list)
    """The labels of the excerpts that have been written for a template."""
    resolutions: dict[str, SourceConflict] = field(default_factory=dict)
    """The sentences that have been written to settle a conflict, each with its conflict."""

    @property
    def checked_passages(self) -> set[SourcePassage]:
        """The passages that bear out at least one statement."""
        return {passage for statement in self.statements for passage in statement.passages}

    def number(self, passage: SourcePassage) -> int:
        """Return the number of a passage's marker. A passage that has none gets the next."""
        if passage not in self.passages:
            self.passages.append(passage)
        return self.passages.index(passage) + 1

    def cite(self, text: str, quotes: Sequence[Quote], area: str = "") -> list[int]:
        """Record a checked statement, and return the numbers of its markers.

        Nothing is recorded or returned if none of the quotes can be found in its source.
        """
        located = []
        for passage, unit in quotes:
            original = _original_spelling(unit, passage)
            if original:
                located.append((passage, original))
        if located:
            self.statements.append(Statement(text, located, area))
        return list(dict.fromkeys(self.number(passage) for passage, _ in located))

    def record_llm_failure(self, warning: str) -> None:
        """Mark the draft as one that has to do without the LLM."""
        self.llm_failure = warning
        self.degraded.append("llm")
        self.warnings.append(warning)

    def add_rendered(self, text: str) -> None:
        """Add a template's output as blocks.

        A template takes strings and gives a string, so the labels and resolutions that it was given are looked up
        here, and each block that opens with one gets it as a field.
        """
        for block in parse_blocks(text):
            self.blocks.append(block._replace(attribution=self._attribution(block), conflict=self._conflict(block)))

    def _attribution(self, block: Block) -> Attribution | None:
        for attribution in self.attributions:
            if block.text.startswith(attribution.label):
                return attribution
        return None

    def _conflict(self, block: Block) -> SourceConflict | None:
        for resolution, conflict in self.resolutions.items():
            if block.text.startswith(resolution):
                return conflict
        return None


def conflict_key(conflict: SourceConflict) -> ConflictKey:
    """Return what identifies a conflict, whichever brief has found it."""
    return conflict.preferred.passage.ref, conflict.other.passage.ref


def _original_spelling(unit: Unit, passage: SourcePassage) -> str | None:
    """Return a unit as its source has it, markup included."""
    if any(unit.text in original for original in passage.originals):
        return unit.text
    stretches = []
    for original in passage.originals:
        span = locate(unit.text, original)
        if span:
            start, end = span
            stretches.append(original[start:end])
    return max(stretches, key=len, default=None)
