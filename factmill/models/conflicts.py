"""The open conflicts of a scope, as they are listed."""

from datetime import datetime

from pydantic import Field

from factmill.models.fields import Frozen
from factmill.models.records import Supporter


class Side(Supporter):
    fact_id: str
    title: str = Field(description="The start of its first line.")
    status: str | None
    time: datetime


class Disagreement(Frozen):
    id: str = Field(description="That of its `conflicting_facts` relationship.")
    label: str = Field(description="`value`, `negation` or `status`.")
    preferred: Side
    other: Side
    why: str
    words: str | None = Field(description="What each side says.")
    tied: bool = Field(False, description="Nothing speaks for either side, and `preferred` only has the lower ref.")


class Conflicts(Frozen):
    conflicts: list[Disagreement] = Field(description="Newest first.")
    total: int
