"""What an extract hook may return. The bounds keep every row and record small."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, JsonValue, field_validator

from factmill.models.fields import Ref, Section
from factmill.models.intake_rules import Limits
from factmill.models.link_rules import check_entity
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.extract.identity import MAX_WORDS_LENGTH
from factmill.processors.normalize.decode import decode

MAX_ENTITIES = 100
MAX_LINKS = 100
MAX_ATTRIBUTE_BYTES = 4096

_LABEL = re.compile(r"[a-z][a-z0-9_ -]{0,63}")
_ATTRIBUTE_LIMITS = Limits(depth=8)


def _as_entity(entity: str) -> str:
    check_entity(entity)
    kind, _, name = entity.partition(":")
    name = name.strip()
    if len(name) > MAX_WORDS_LENGTH or not name.isprintable():
        raise ValueError(f"an entity's name must be one line of at most {MAX_WORDS_LENGTH} characters")
    if kind == "person":
        name = name.lower()
    return f"{kind}:{name}"


class HookLink(Section):
    """A link from the artifact that the hook was given."""

    label: str
    to: Ref

    @field_validator("label")
    @classmethod
    def _check_label(cls, label: str) -> str:
        if not _LABEL.fullmatch(label):
            raise ValueError("must be at most 64 lower-case letters, digits, spaces, _ and -, such as supersedes")
        return label

    @field_validator("to")
    @classmethod
    def _check_printable(cls, ref: str) -> str:
        if not ref.isprintable():
            raise ValueError("must not contain control characters")
        return ref


class HookResult(Section):
    """What one hook says of one artifact."""

    entities: list[Annotated[str, AfterValidator(_as_entity)]] = Field([], max_length=MAX_ENTITIES)
    links: list[HookLink] = Field([], max_length=MAX_LINKS)
    attributes: dict[str, JsonValue] = {}

    @field_validator("attributes")
    @classmethod
    def _as_stored(cls, attributes: dict[str, Any]) -> Any:
        encoded = json.dumps(attributes, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
        if len(encoded) > MAX_ATTRIBUTE_BYTES:
            raise ValueError(f"take {len(encoded):,} bytes as JSON, and the limit is {MAX_ATTRIBUTE_BYTES:,}")
        try:
            return decode(encoded, _ATTRIBUTE_LIMITS)
        except InvalidInput as error:
            if error.reason == "too_deep":
                raise ValueError(f"are nested more than {_ATTRIBUTE_LIMITS.depth} levels deep") from None
            raise ValueError(error.detail) from None
