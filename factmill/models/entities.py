"""What is known of one thing: its view, its neighbours and its likely duplicates."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from factmill.models.fields import Frozen
from factmill.models.records import Provenance, Relationship
from factmill.models.views import Event, View


class EntityView(View):
    """A merged view, with the artifact's own record and its links."""

    provenance: Provenance | None = None
    links: list[Relationship] = Field([], description="Up to 200 in each direction, of each type.")


class LinkKind(Frozen):
    """One way to be linked."""

    kind: str = Field(description="Send it as `kind` to list only what is linked in this way.")
    type: str
    label: str | None
    direction: Literal["out", "in"] = Field(description="`out` starts at the thing asked about, and `in` ends at it.")


class LinkKindCount(LinkKind):
    count: int = Field(description="How many neighbours are linked in this way.")


class LinkedThing(Frozen):
    """An artifact or an entity that is linked to the thing asked about."""

    name: str = Field(description="A ref, or an entity that is no stored artifact.")
    artifact: Event | None
    updated: datetime | None = Field(description="The artifact's version time, by which the list is ordered.")
    links: list[LinkKind] = Field(description="The strongest first.")


class Neighbours(Frozen):
    neighbours: list[LinkedThing] = Field(
        description="By their strongest link unless a `kind` is named, then newest first."
    )
    total: int = Field(description="How many there are of the `kind` asked for, or of any.")
    kinds: list[LinkKindCount]


class Similar(Event):
    """A likely duplicate."""

    score: float = Field(description="Orders one list, and means nothing between lists.")
    status: str | None = None
    url: str | None = None
    near_duplicate: bool = Field(description="Whether it says the same in nearly the same words.")
