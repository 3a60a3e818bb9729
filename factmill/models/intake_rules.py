"""What normalize lets in."""

from typing import Any, Literal

from pydantic import Field

from factmill.models.fields import Section

DateOrder = Literal["dmy", "mdy"]


class Limits(Section):
    size: int = Field(4 * 2**20, ge=1024, le=32 * 2**20, description="The largest artifact, in bytes.")
    depth: int = Field(64, ge=2, le=200, description="The deepest nesting in an artifact.")

    @property
    def record_size(self) -> int:
        """The largest record that a stage may write. Quoting an artifact inside JSON can double it."""
        return 2 * self.size + 2**19


class Admission(Section):
    mask_secrets: bool = Field(True, description="Mask tokens and private keys before anything is stored.")
    confidential: bool = Field(
        False, description="Let in confidential issues, internal notes and whatever else a tracker restricts."
    )
    date_order: DateOrder | None = Field(
        None, description="Whether 03/04/2026 is in April (`dmy`) or March (`mdy`). Unset: never guessed."
    )
    row_keys: dict[str, list[str]] = Field(
        {}, description="The key columns of a table that Debezium captures. They overrule the record's key."
    )


class IntakeRules(Section):
    limits: Limits = Limits()
    intake: Admission = Admission()
    schemas: dict[str, dict[str, Any]] = Field(
        {}, description="A JSON Schema for each artifact type that must meet one: a file's path, or a table."
    )
