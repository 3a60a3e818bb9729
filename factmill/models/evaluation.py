"""What `eval` reports."""

from typing import Any

from pydantic import Field

from factmill.models.fields import Frozen


class Quality(Frozen):
    """Means over the queries that have a relevant artifact."""

    queries: int
    ndcg_at_10: float = Field(description="The gain is the grade.")
    mrr_at_10: float
    recall_at_100: float
    degraded: list[str]


class Comparison(Frozen):
    """Other settings against the present ones, query by query, in nDCG@10."""

    settings: dict[str, Any]
    quality: Quality
    difference: float
    interval: tuple[float, float] = Field(description="95% of bootstrap samples of the queries fall within it.")
    better: int
    worse: int


class Evaluation(Quality):
    compared: Comparison | None = None
    tuned: Comparison | None = Field(None, description="Chosen on every other query, and scored on the rest.")
