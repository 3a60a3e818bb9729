"""What normalize lets in."""

from pydantic import Field

from factmill.models.fields import Section


class Limits(Section):
    size: int = Field(4 * 2**20, ge=1024, le=32 * 2**20, description="The largest artifact, in bytes.")
    depth: int = Field(64, ge=2, le=200, description="The deepest nesting in an artifact.")

    @property
    def record_size(self) -> int:
        """The largest record that a stage may write. Quoting an artifact inside JSON can double it."""
        return 2 * self.size + 2**19


class IntakeRules(Section):
    limits: Limits = Limits()
