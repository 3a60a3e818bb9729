"""Standing questions, and what they send when their answer changes."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from factmill.models.answers import Answer
from factmill.models.fields import Frozen

WatchId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$")]


class Cited(Frozen):
    """An artifact that an answer cites. It has no text, since that may have been withdrawn."""

    ref: str
    fact_id: str


class Watch(Frozen):
    """A question that stays answered."""

    id: str
    scope: str
    query: str
    options: dict[str, Any] = Field({}, description="As for a question, with its `filters`.")
    revision: int = Field(0, description="How many answers it has sent.")
    updated: datetime | None = Field(None, description="When it sent the last.")
    cited: list[Cited] = Field([], description="What the last one cites.")
    error: str | None = Field(None, description="Why it cannot be answered.")


class WatchUpdate(Answer):
    """A watch's new answer."""

    id: str = Field(description="The watch's.")
    scope: str
    query: str
    revision: int = Field(description="1 for the first answer, and one more for each after it.")
    updated: datetime
    added: list[Cited] = Field(description="Cited now and not before. An edited artifact is in both lists.")
    removed: list[Cited]
