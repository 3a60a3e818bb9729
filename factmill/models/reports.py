"""What commands report back."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field

from factmill.models.fields import Frozen
from factmill.models.records import Origin

MAX_PROBLEMS = 20


class Problem(Frozen):
    """A dead letter, without its payload."""

    reason: str
    detail: str
    origin: Origin


class IngestReport(Frozen):
    """What became of some input. Accepted records may still turn out stale or unchanged."""

    read: int = 0
    accepted: int = 0
    rejected: int = 0
    ignored: int = Field(0, description="Read, but with nothing to keep, such as a ping.")
    unchanged: int = Field(0, description="Files and commits that were not read, since they are already stored.")
    masked: int = Field(0, description="Secrets that were masked.")
    dropped: int = Field(0, description="Artifacts that a transform dropped. A record left with none is `ignored`.")
    problems: list[Problem] = Field([], description=f"The first {MAX_PROBLEMS} of the rejected.")
    reasons: dict[str, int] | None = Field(
        None,
        exclude_if=lambda counts: counts is None,
        description="Only for a replay: the rejected, counted by reason.",
    )


class SyncFailure(Frozen):
    """A project, an endpoint or an item that could not be read."""

    project: str
    detail: str


class SyncReport(IngestReport):
    """What became of a round of `sync`."""

    withdrawn: int = Field(0, description="The deletions among what was read, of artifacts that are gone or moved.")
    failed: int = 0
    failures: list[SyncFailure] = Field([], description=f"The first {MAX_PROBLEMS} of the failed.")


class StageStatus(Frozen):
    name: str
    lag: int = Field(description="Input not yet processed. On Kafka it is in offsets, so commit markers count too.")
    counts: dict[str, int] = Field(description="What the stage has done with its input, ever.")
    swept: int | None = Field(
        None, description="While the stage derives its results again under new rules, how many rows it has done."
    )


FaultKind = Literal[
    "topic_missing",
    "topic_recreated",
    "topic_resized",
    "topic_misconfigured",
    "table_mismatch",
    "repair_unfinished",
    "index_ahead",
    "stalled",
]
StoreHealth = Literal["ok", "catching up", "no workers", "stalled", "damaged"]


class Fault(Frozen):
    """Something that is wrong with a store, or that has been done to it."""

    kind: FaultKind
    topic: str | None = Field(None, description="The topic's name on the broker, if it is about one.")
    detail: str = Field(description="What was found, and what to do.")


class Status(Frozen):
    """Counts, lag and health, over all scopes."""

    engine: Literal["embedded", "kafka"]
    location: str
    health: StoreHealth = Field(description="It is `ok` only when nothing waits and nothing is being skipped.")
    workers: int | None = Field(description="Null when embedded.")
    artifacts: int
    facts: int
    dead_letters: int
    lag: int
    stages: list[StageStatus]
    faults: list[Fault] = Field([], description="Why the health is `damaged` or `stalled`.")
    warnings: list[Fault] = Field([], description="What is worth knowing, although work goes on.")


OnProgress = Callable[[IngestReport, float | None], None]
"""The callback gets the counts so far, and the share of the input that has been read if its size is known."""
