"""Settings for context profiles."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from factmill.models.fields import Section
from factmill.settings.search import Weight

Tokens = Annotated[int, Field(ge=1, le=1_000_000)]
Keyword = Annotated[str, Field(min_length=1, max_length=100)]
Chunking = Literal["passage", "function", "section", "error", "overview", "vulnerability"]
Preference = Literal[
    "syntax",
    "dependencies",
    "structure",
    "completeness",
    "traces",
    "logs",
    "system",
    "breadth",
    "cves",
    "authentication",
]


class Profile(Section):
    """docs/contexts.md describes each entry."""

    cues: tuple[Keyword, ...] = ()
    tokens: tuple[Tokens, Tokens, Tokens] = (2000, 4000, 8000)
    chunking: Chunking = "passage"
    chunk_tokens: int = Field(400, ge=16, le=100_000)
    overlap: int = Field(0, ge=0)
    per_artifact: int = Field(3, ge=1)
    prefers: tuple[Preference, ...] = ()
    types: tuple[Keyword, ...] = ()
    weights: dict[Literal["similarity", "freshness", "authority", "diversity"], Weight] = {}
    freshness_hours: float = Field(2160, gt=0)

    @model_validator(mode="after")
    def _check_token_order(self) -> Self:
        if list(self.tokens) != sorted(self.tokens):
            raise ValueError("tokens are the least, the optimal and the most, in that order")
        return self


class ProfileSettings(Section):
    profiles: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,63}$")], Profile] = Field(
        {}, description="Context profiles by name. One with a built-in's name is laid over it."
    )
