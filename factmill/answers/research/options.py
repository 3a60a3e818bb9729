"""What every way of making a brief is given."""

from dataclasses import dataclass, field
from datetime import datetime

from factmill.answers.evidence.protocol import Evidence, FilterValues
from factmill.answers.question.budget import SelectionBudget


@dataclass(frozen=True)
class ResearchOptions:
    """The evidence to read, and how much of it to take."""

    evidence: Evidence
    now: datetime
    budget: SelectionBudget
    min_relevance: float
    """A question whose best evidence is less relevant than this is refused."""
    listed: int
    """How many matches a listing shows."""
    filters: FilterValues = field(default_factory=dict)
    profile: str | None = None
    reads_conditions: bool = True
    """Words of the question such as "open" or "last week" may become filters."""
    adds_links: bool = True
    """An account of an artifact has its fixes, blockers and causes, though they were not asked for."""
    for_llm: bool = False
