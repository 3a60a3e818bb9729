"""Settings for learned ranking and the reranker."""

from pydantic import Field

from factmill.models.fields import Section


class Learning(Section):
    enabled: bool = Field(True, description="Rank by the learned model. Off, feedback is still kept.")
    min_feedback: int = Field(
        60, ge=20, description="Searches with feedback that a scope, or a user, needs before a model is tried."
    )
    window: int = Field(20_000, ge=100, description="How many of a scope's latest feedback records are learned from.")


class Reranker(Section):
    model: str | None = Field(
        None, description="An ONNX cross-encoder that reorders the best hits: a Hugging Face name or a folder."
    )
    depth: int = Field(20, ge=2, le=200, description="How many of the best hits it reads.")
    weight: float = Field(0.5, gt=0, le=1, description="Its share in their order, beside their own scores.")


class LearningSettings(Section):
    learning: Learning = Learning()
    reranker: Reranker = Reranker()
