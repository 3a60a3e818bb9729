"""What `erase` reports back."""

from typing import Literal

from pydantic import Field

from factmill.models.fields import Frozen


class Remainder(Frozen):
    """A place that may still hold erased text."""

    place: str = Field(description="A topic's name on the broker, a folder, or `redis`.")
    reason: Literal["compaction", "retention", "in_use", "unreachable"] = Field(
        description="A topic waits for compaction or retention. A folder is in use, and Redis is unreachable."
    )
    seconds: int | None = Field(None, description="For how long at most. Null if no limit is set or known.")


class EraseReport(Frozen):
    """What an erasure has removed, and what it could not."""

    scope: str
    erased: int = Field(description="Artifacts, with their comments, and with those that had been deleted before.")
    dead_letters: int = Field(description="Open dead letters that were removed.")
    unknown: list[str] = Field([], description="The refs under which nothing is stored.")
    still_supported: dict[str, str] = Field(
        {}, description="For an erased ref whose text stays, another artifact that has the same text."
    )
    remainders: list[Remainder] = []
