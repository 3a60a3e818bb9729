"""What the linking stages look for."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from factmill.models.fields import Section

ARTIFACT_KINDS = ("issue", "merge_request", "commit")
"""The kinds of entity that an artifact can be."""
ENTITY_KINDS = (*ARTIFACT_KINDS, "person", "project", "component", "version", "path", "date", "metric")
"""The kinds of entity that are found with no setting."""
_KIND = re.compile(r"[a-z][a-z0-9_]{0,31}")


class Links(Section):
    enabled: bool = Field(
        True, description="Find entities and links. Turned on later, linking catches up with what was ingested."
    )
    patterns: dict[str, str] = Field(
        {}, description="More entities: a regular expression for each kind. Its first group, if any, is the name."
    )
    names: dict[str, list[Annotated[str, Field(pattern=r"\w", max_length=200)]]] = Field(
        {}, description='More entities: the words that name each, such as `"service:billing" = ["billing", "biller"]`.'
    )
    cosine: float = Field(0.9, ge=0.8, le=1, description="The least similarity of semantic near-duplicates.")

    @field_validator("patterns")
    @classmethod
    def _check_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        for kind, pattern in patterns.items():
            _check_kind(kind)
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"the pattern for {kind} is not a regular expression: {error}") from None
        return patterns

    @field_validator("names")
    @classmethod
    def _check_names(cls, names: dict[str, list[str]]) -> dict[str, list[str]]:
        for entity in names:
            check_entity(entity)
        return names


def check_entity(entity: str) -> None:
    """Raise ValueError unless this names an entity that a user may add."""
    kind, _, name = entity.partition(":")
    if not name.strip():
        raise ValueError(f"{entity!r} is not an entity; write <kind>:<name>, such as service:billing")
    _check_kind(kind)


def _check_kind(kind: str) -> None:
    if not _KIND.fullmatch(kind):
        raise ValueError(f"{kind!r} is not a kind of entity; use one lower-case word, such as service")
    if kind in (*ARTIFACT_KINDS, "metric"):
        raise ValueError(f"entities of the kind {kind} are named by their artifacts; choose another kind")


class LinkRules(Section):
    links: Links = Links()

    def link_shape(self) -> dict[str, object]:
        """Return those of these settings that stored state is built on, by name."""
        return {f"links.{name}": value for name, value in self.links.model_dump(exclude={"enabled"}).items()}
