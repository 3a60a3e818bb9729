"""What users say of results, and what has been learned from it."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from factmill.models.answers import Name
from factmill.models.fields import Frozen, Scope, Section

MAX_QUERY_ID = 16_384


class Feedback(Section):
    """One signal about one search, context or answer."""

    query_id: str = Field(min_length=1, max_length=MAX_QUERY_ID, description="Exactly as the result gave it.")
    kind: Literal["click", "dwell", "rating", "correction"] = Field(
        description="click: it was opened or used. dwell: it was read for `seconds`. rating: it deserves `rating`. "
        "correction: it is what should have come first, whether or not it was shown."
    )
    fact_id: str | None = Field(
        None, pattern=r"^fact-[0-9a-f]{32}$", description="The fact meant. A rating without one is of the whole."
    )
    seconds: float | None = Field(None, ge=0, le=86_400, description="For dwell.")
    rating: int | None = Field(None, ge=1, le=5, description="From 1, useless, to 5, just right.")
    user: Name | None = Field(None, description="Who gives it. With enough, they get a ranking of their own.")
    scope: Scope | None = None

    @model_validator(mode="after")
    def _check_fields_of_kind(self) -> Self:
        if self.fact_id is None and self.kind != "rating":
            raise ValueError(f"a {self.kind} needs a fact_id")
        for kind, name in (("dwell", "seconds"), ("rating", "rating")):
            is_needed = self.kind == kind
            is_given = getattr(self, name) is not None
            if is_needed != is_given:
                raise ValueError(f"`{name}` goes with the kind {kind}, which needs it")
        return self


class FeedbackReceipt(Frozen):
    accepted: int


class Trial(Frozen):
    """A model that was tried against the one in force."""

    time: datetime
    promoted: bool
    reason: str
    held_out: int = Field(description="Queries that it was judged on, and not trained on.")
    certainty: float = Field(description="How far their feedback bore its changes out, in standard errors.")
    gain: float = Field(description="The relative change in their DCG, corrected for position bias.")


class LearningStatus(Frozen):
    scope: str
    user: str | None
    version: int = Field(description="0 while there is no model.")
    weights: dict[str, float] = Field(description="What each feature adds to a score.")
    earlier_versions: list[int] = Field(description="What rolling back returns to, the next first.")
    last_trial: Trial | None
    promotions: int
    rejections: int
    rollbacks: int
    users: int = Field(description="How many in the scope have a model of their own.")
    feedback: int = Field(description="Records that are learned from.")
    queries: int
    reciprocal_rank: float | None = Field(description="Of the first result that was chosen, in recent feedback.")
    rating: float | None = Field(description="The mean of recent ratings.")
    drift: float | None = Field(description="How far recent choices are from earlier ones, in standard deviations.")
    drifted_feature: str | None
