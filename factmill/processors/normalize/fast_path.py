"""The fast path reads an artifact that needs no correcting, as is true of most input and all that our clients send.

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
    """The fields that the fast path knows. Any other field sends a record to the slow path."""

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
    """Return the version that this JSON spells out, or None if it must take the slow path."""
    if len(raw) > limits.size or b"\\u0000" in raw or raw.count(b"{") + raw.count(b"[") > limits.depth:
        return None
    try:
        fields = _decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if fields.scope is not None:
        scope = fields.scope
    if not _needs_no_correcting(fields, scope):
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


def _needs_no_correcting(fields: _CanonicalArtifact, scope: str) -> bool:
    if not fields.id.strip() or is_blank(fields.content):
        return False
    # The lengths are checked first, so that long names stay out of the cache.
    if len(fields.source) + len(scope) > MAX_NAME or not _are_clean(fields.source, scope):
        return False
    if fields.timestamp and fields.timestamp.tzinfo is not UTC:
        return False
    if fields.updated and fields.updated.tzinfo is not UTC:
        return False
    if fields.parent is None:
        return True
    source, _, parent_id = fields.parent.partition(":")
    return source == fields.source and bool(parent_id.strip())


@lru_cache(maxsize=1024)
def _are_clean(source: str, scope: str) -> bool:
    try:
        return check_name(source.lower()) == source and check_name(scope) == scope
    except ValueError:
        return False
