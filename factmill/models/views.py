"""The merged view: what the partial facts about one thing add up to."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from factmill.models.fields import Frozen


class Event(Frozen):
    """An artifact, as a view lists it."""

    ref: str
    fact_id: str
    timestamp: datetime
    title: str = Field(description="The start of its first line.")


class Cause(Event):
    """An artifact at the other end of a causal link."""

    confidence: float
    words: str = Field(description="What stated the link.")
    reverted_by: str | None = Field(None, description="For a fix that no longer stands, the ref of its revert.")


class Conflict(Frozen):
    label: Literal["value", "negation", "status"]
    preferred: Event
    other: Event
    why: str
    words: str


class View(Frozen):
    """Each list holds the newest 20."""

    entity: str | None = Field(description="Null for an artifact that is no entity, such as a document.")
    ref: str | None = Field(None, description="The artifact that is the entity, if it has been ingested.")
    title: str | None = None
    status: str | None = None
    resolution: str | None = None
    attributes: dict[str, Any] = Field({}, description="What extract hooks say of an issue or a merge request.")
    timeline: list[Event] = Field([], description="What names the entity, oldest first.")
    fixes: list[Cause] = Field([], description="What fixes it.")
    blockers: list[Cause] = []
    blocks: list[Cause] = []
    causes: list[Cause] = Field([], description="What caused it.")
    conflicts: list[Conflict] = []
    counts: dict[str, int] = Field({}, description="The whole length of each list that is not empty.")
