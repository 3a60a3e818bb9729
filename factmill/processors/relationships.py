"""The ids and the JSON of the records on the relationships topic."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import md5
from typing import NamedTuple

import msgspec

ID_PREFIX = "rel-"

_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=2**14)
def _half(names: str) -> str:
    return md5(names.encode(), usedforsecurity=False).hexdigest()[:16]


def id_start(scope: str, start: str) -> str:
    """Return the digits that follow the prefix in the id of each link that starts at a ref."""
    return _half(f"{scope}\0{start}")


class Link(NamedTuple):
    """A relationship's identity. Each has one owner, so that its upserts and its tombstone stay in order."""

    scope: str
    type: str
    start: str
    end: str
    label: str | None = None
    owner: str = ""
    """It tells apart links that two keys could both arrive at, such as a pair of commits in two issues' timelines."""

    @property
    def id(self) -> str:
        """The relationship's id. All with one start begin alike, so an artifact's links share a page of an index."""
        scope, kind, start, end, label, owner = self
        return ID_PREFIX + id_start(scope, start) + _half(f"{kind}\0{end}\0{label or ''}\0{owner}")

    def withdrawn(self) -> tuple[bytes, None]:
        """Return the tombstone that withdraws the relationship."""
        return f"{self.scope}/{self.id}".encode(), None

    def asserted(
        self, confidence: float, fact_ids: Sequence[str], rule: str, words: str | None = None
    ) -> tuple[bytes, bytes]:
        """Return the key and the JSON that assert the relationship, with its evidence."""
        identity = self.id
        scope, kind, start, end, label, _ = self
        evidence = _EvidenceJson(fact_ids, rule, words)
        record = _RelationshipJson(identity, scope, kind, start, end, label, confidence, evidence)
        return f"{scope}/{identity}".encode(), _encode(record)


class _EvidenceJson(msgspec.Struct, gc=False):
    fact_ids: Sequence[str]
    rule: str
    words: str | None


class _RelationshipJson(msgspec.Struct, gc=False, rename={"start": "from", "end": "to"}):
    id: str
    scope: str
    type: str
    start: str
    end: str
    label: str | None
    confidence: float
    evidence: _EvidenceJson


read_relationship = msgspec.json.Decoder(_RelationshipJson).decode
