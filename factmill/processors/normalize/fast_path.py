"""The quick way in, for an artifact that needs no correcting: most input, and all that our own clients send.

It only ever accepts. Anything else goes to the Artifact model, which has the rules and the error messages,
and a property test holds the two to one result.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from factmill.models.artifact import is_blank
from factmill.models.fields import MAX_ID, MAX_NAME, MAX_URL, check_name
from factmill.models.intake_rules import Limits
from factmill.processors.messages import Version


class _CanonicalArtifact(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: Annotated[str, msgspec.Meta(max_length=MAX_ID)]
    source: str
    content: Any
    scope: str | None = None
    type: Annotated[str, msgspec.Meta(max_length=MAX_NAME)] = "text"
    timestamp: datetime | None = None
    updated: datetime | None = None
    url: Annotated[str, msgspec.Meta(max_length=MAX_URL)] | None = None
    parent: Annotated[str, msgspec.Meta(max_length=MAX_ID)] | None = None
    metadata: dict[str, Any] = {}


_decode = msgspec.json.Decoder(_CanonicalArtifact).decode


def read_canonical(raw: bytes, scope: str, limits: Limits) -> Version | None:
    if len(raw) > limits.size or b"\\u0000" in raw or raw.count(b"{") + raw.count(b"[") > limits.depth:
        return None
    try:
        fields = _decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if fields.scope is not None:
        scope = fields.scope
    if not (fields.id.strip() and _are_names(fields.source, scope)) or is_blank(fields.content):
        return None
    if (fields.timestamp and fields.timestamp.tzinfo is not UTC) or (
        fields.updated and fields.updated.tzinfo is not UTC
    ):
        return None
    if fields.parent is not None:
        source, _, parent_id = fields.parent.partition(":")
        if source != fields.source or not parent_id.strip():
            return None
    return Version(
        fields.id,
        fields.source,
        scope,
        fields.type,
        fields.content,
        fields.timestamp,
        fields.updated,
        None,
        fields.url,
        fields.parent,
        fields.metadata,
    )


def _are_names(source: str, scope: str) -> bool:
    return len(source) + len(scope) <= MAX_NAME and _are_clean(source, scope)


@lru_cache(maxsize=1024)
def _are_clean(source: str, scope: str) -> bool:
    try:
        return check_name(source.lower()) == source and check_name(scope) == scope
    except ValueError:
        return False
