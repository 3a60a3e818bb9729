"""The artifact: what users send."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, PlainValidator, model_validator

from factmill.models.fields import DEFAULT_SCOPE, MAX_NAME, MAX_URL, Frozen, Ref, Scope, Source, Time, check_id


class Artifact(Frozen):
    """One version of an issue, commit, comment, metric or document, or its deletion.

    Unknown fields move into `metadata`, and a field that is null counts as absent.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": [
                {"required": ["content"], "properties": {"content": {"not": {"type": "null"}}}},
                {"required": ["deleted"], "properties": {"deleted": {"const": True}}},
                {"required": ["partial"], "properties": {"partial": {"const": True}}},
            ]
        }
    )

    id: Annotated[str, PlainValidator(check_id, json_schema_input_type=str | float)]
    source: Source = Field(description="The system that it came from. Lower-cased on entry.")
    type: str = Field("text", max_length=MAX_NAME)
    content: Any = Field(None, description="Any JSON but null or blank. Required unless deleted or partial.")
    scope: Scope = Field(DEFAULT_SCOPE, description="The tenant. Nothing merges or is found across scopes.")
    timestamp: Time | None = Field(None, description="When it was made.")
    updated: Time | None = Field(None, description="When it last changed. This, or else timestamp, is its version.")
    url: str | None = Field(None, max_length=MAX_URL)
    metadata: dict[str, Any] = Field(default_factory=dict)
    parent: Ref | None = Field(None, description="The ref of what a comment belongs to.")
    deleted: bool = False
    partial: bool = Field(False, description="Set only the content and metadata fields that this record names.")
    first_arrival: Time | None = Field(
        None, description="Exports carry this for an artifact with no time, so that a rebuild gives the same fact."
    )

    @property
    def ref(self) -> str:
        """The artifact's name within its scope: `<source>:<id>`."""
        return f"{self.source}:{self.id}"

    @model_validator(mode="before")
    @classmethod
    def _move_unknown_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.keys() <= FIELDS and None not in given.values():
            return given
        known = {name: value for name, value in given.items() if name in FIELDS and value is not None}
        metadata = known.get("metadata", {})
        if isinstance(metadata, dict):
            known["metadata"] = with_unknown_fields(metadata, given)
        return known

    @model_validator(mode="after")
    def _needs_content(self) -> Self:
        if not (self.deleted or self.partial) and is_blank(self.content):
            problem = "is required" if self.content is None else "must not be blank"
            raise ValueError(f"content: {problem}, unless the artifact is deleted or partial")
        return self


FIELDS = frozenset(Artifact.model_fields)


def with_unknown_fields(metadata: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Copy metadata, and add the unknown fields. A name that holds another value already gets `_` in front."""
    merged = dict(metadata)
    for name in sorted(given.keys() - FIELDS):
        value = given[name]
        free_name = name
        while merged.get(free_name, value) != value:
            free_name = "_" + free_name
        merged[free_name] = value
    return merged


def is_blank(value: object) -> bool:
    """Return whether a JSON value says nothing. Zero and false say something."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, dict | list) and not value)
