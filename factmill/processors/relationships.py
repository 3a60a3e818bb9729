"""Writing a relationship."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

_encode = msgspec.json.Encoder().encode


class Link(NamedTuple):
    """A relationship's identity. Each has one owner, so that its upserts and its tombstone stay in order."""

    scope: str
    type: str
    start: str
    end: str
    label: str | None = None

    @property
    def id(self) -> str:
        named = "\0".join((self.scope, self.type, self.start, self.end, self.label or ""))
        return "rel-" + hashlib.md5(named.encode(), usedforsecurity=False).hexdigest()

    def withdrawn(self) -> tuple[bytes, None]:
        return f"{self.scope}/{self.id}".encode(), None

    def asserted(
        self, confidence: float, fact_ids: Sequence[str], rule: str, words: str | None = None
    ) -> tuple[bytes, bytes]:
        identity = self.id
        record = {
            "id": identity,
            "scope": self.scope,
            "type": self.type,
            "from": self.start,
            "to": self.end,
            "label": self.label,
            "confidence": confidence,
            "evidence": {"fact_ids": fact_ids, "rule": rule, "words": words},
        }
        return f"{self.scope}/{identity}".encode(), _encode(record)
