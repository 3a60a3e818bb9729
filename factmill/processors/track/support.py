"""What one version of an artifact contributes: its fact, its rank among that fact's supporters, its provenance."""

import struct
from collections.abc import Callable
from datetime import datetime

import msgspec

from factmill.models.fields import EPOCH, micros
from factmill.models.rules import Rules
from factmill.processors.fact_text import fact_id, fact_text
from factmill.processors.messages import SupporterRow, Version

_pack_rank = struct.Struct(">dQ").pack
# Users' values come from sorted JSON, so these need no sorting of their own.
_encode = msgspec.json.Encoder().encode

Rank = Callable[[Version, float], bytes]
"""Turns a version and its confidence into bytes that sort the leader first, and that no other artifact has."""


def leader_order(version: Version, confidence: float) -> bytes:
    """Rank by the highest confidence, then the earliest time, then the lowest ref."""
    return _pack_rank(1 - confidence, micros(version.made or EPOCH) + 2**63) + version.ref.encode()


# These are the records of models/records.py, in a form that is quicker to write.
class _SupporterJson(msgspec.Struct, gc=False):
    ref: str
    artifact_id: str
    artifact_type: str | None
    source: str
    url: str | None


class _FactJson(msgspec.Struct, gc=False):
    id: str
    scope: str
    content: str
    body: str
    source: str
    timestamp: datetime | None
    updated: datetime | None
    confidence: float
    provenance: _SupporterJson
    metadata: object
    parent: str | None


class _ProvenanceJson(msgspec.Struct, gc=False):
    scope: str
    ref: str
    fact_id: str
    artifact_id: str
    artifact_type: str | None
    source: str
    timestamp: datetime | None
    updated: datetime | None
    parent: str | None
    url: str | None
    metadata: object


def describe(version: Version, ref: str, rules: Rules, rank: Rank) -> tuple[str, SupporterRow, bytes]:
    """Return a version's fact id, its row as that fact's supporter, and its provenance record."""
    scope = version.scope
    source = version.source
    made = version.made
    updated = version.updated
    parent = version.parent
    metadata = version.metadata
    text = fact_text(version.content)
    content, body = text
    identity = fact_id(scope, parent, version.content, text, rules.dedup)
    confidence = rules.confidence_of(source)
    cited = _SupporterJson(ref, version.id, version.type, source, version.url)
    fact = _FactJson(identity, scope, content, body, source, made, updated, confidence, cited, metadata, parent)
    provenance = _ProvenanceJson(
        scope, ref, identity, version.id, version.type, source, made, updated, parent, version.url, metadata
    )
    supporter = SupporterRow(rank(version, confidence), source, _encode(cited), _encode(fact))
    return identity, supporter, _encode(provenance)
