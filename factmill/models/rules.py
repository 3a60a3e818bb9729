"""The settings that the stages read. They live here so that the stages stay free of I/O."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from factmill.models.fields import Source

_OTHER = "other"
_CONFIDENCE = {
    **dict.fromkeys(("gitlab", "youtrack", "github", "jira", "git"), 0.95),
    **dict.fromkeys(("analytics", "alertmanager"), 0.85),
    _OTHER: 0.70,
}


class Section(BaseModel):
    """A group of settings. A misspelt name is an error, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Limits(Section):
    size: int = Field(4 * 2**20, ge=1024, le=32 * 2**20, description="The largest artifact, in bytes.")
    depth: int = Field(64, ge=2, le=200, description="The deepest nesting in an artifact.")

    @property
    def record_size(self) -> int:
        """The largest record that a stage may write. Quoting an artifact inside JSON can double it."""
        return 2 * self.size + 2**19


class Dedup(Section):
    compare: Literal["full", "headline"] = Field("full", description="`headline` ignores the body.")
    keep_case: bool = Field(False, description="Texts that differ in letter case are different facts.")


class Rules(Section):
    """Everything that decides what the stages make of their input."""

    limits: Limits = Limits()
    dedup: Dedup = Dedup()
    confidence: dict[Source, Annotated[float, Field(ge=0, le=1)]] = Field(
        _CONFIDENCE, description=f"Confidence by source, laid over the defaults. `{_OTHER}` is for the rest."
    )
    related_sources: int = Field(
        50, ge=0, le=300, description="`related_source` pairs up this many sources per scope, the first by name."
    )

    @field_validator("confidence")
    @classmethod
    def _over_defaults(cls, given: dict[str, float]) -> dict[str, float]:
        return _CONFIDENCE | given

    def confidence_of(self, source: str) -> float:
        return self.confidence.get(source, self.confidence[_OTHER])

    def shape(self) -> dict[str, object]:
        """The settings that stored state was built on, by name. Changing one takes a rebuild."""
        return {
            "dedup.compare": self.dedup.compare,
            "dedup.keep_case": self.dedup.keep_case,
            "confidence": self.confidence,
            "related_sources": self.related_sources,
        }
