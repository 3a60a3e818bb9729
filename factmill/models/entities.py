"""What `show` and `similar` give."""

from pydantic import Field

from factmill.models.records import Provenance, Relationship
from factmill.models.views import Event, View


class EntityView(View):
    """A merged view, with the artifact's own record and its links."""

    provenance: Provenance | None = None
    links: list[Relationship] = Field([], description="Up to 200 in each direction, of each type.")


class Similar(Event):
    """A likely duplicate."""

    score: float = Field(description="Orders one list, and means nothing between lists.")
    status: str | None = None
    url: str | None = None
    near_duplicate: bool = Field(description="Whether it says the same in nearly the same words.")
