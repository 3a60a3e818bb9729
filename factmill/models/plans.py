"""How a question was split, and what became of each part."""

from typing import Literal

from pydantic import Field

from factmill.models.fields import Frozen

Strategy = Literal["auto", "single", "parallel", "hierarchical"]


class PlanPart(Frozen):
    id: str
    query: str = Field(description="As it was searched, with what an earlier part found.")
    profile: str
    depends_on: list[str]
    max_tokens: int
    status: Literal["answered", "refused", "failed", "skipped", "timed_out"]
    started_ms: float = Field(description="Since the plan began to run.")
    duration_ms: float


class PlanEstimate(Frozen):
    """What the plan may cost at most, as reckoned before it ran."""

    retrievals: int
    llm_calls: int
    tokens: int
    cost: float = Field(description="In the unit of `llm.prices`.")


class AnswerPlan(Frozen):
    strategy: Literal["single", "parallel", "hierarchical"]
    reason: str
    estimate: PlanEstimate
    parts: list[PlanPart]
