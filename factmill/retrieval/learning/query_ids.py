"""A query id holds the query and what was shown. So any node can take feedback on it, and a search stores nothing."""

import base64
import zlib
from collections.abc import Iterable

import msgspec

from factmill.errors import UsageError
from factmill.models.fields import storable

MAX_SHOWN = 50
_FORMAT = "q1"
_PREFIX_BYTES = 3
_CHECKSUM_BYTES = 2


class Impression(msgspec.Struct, frozen=True, array_like=True):
    """A query, and the results that it showed."""

    query: str
    marks: bytes
    """The start of each fact's id, in the order of the ranking."""

    def rank(self, fact_id: str) -> int | None:
        """Return the fact's rank from 0, or None if it was not shown."""
        wanted = _id_prefix(fact_id)
        for rank in range(len(self)):
            start = rank * _PREFIX_BYTES
            if self.marks[start : start + _PREFIX_BYTES] == wanted:
                return rank
        return None

    def __len__(self) -> int:
        return len(self.marks) // _PREFIX_BYTES


def _id_prefix(fact_id: str) -> bytes:
    return bytes.fromhex(fact_id.removeprefix("fact-")[: 2 * _PREFIX_BYTES])


def query_id(scope: str, query: str, fact_ids: Iterable[str]) -> str:
    """Make the id of a search that showed these facts, in this order."""
    shown = list(dict.fromkeys(fact_ids))[:MAX_SHOWN]
    marks = b"".join(map(_id_prefix, shown))
    packed = msgspec.msgpack.encode(Impression(storable(query), marks))
    return _FORMAT + base64.urlsafe_b64encode(_checksum(scope, packed) + packed).decode().rstrip("=")


def read_query_id(scope: str, text: str) -> Impression:
    """Return the impression in a query id. Raises UsageError if the id is damaged or belongs to another scope."""
    try:
        raw = base64.urlsafe_b64decode(text.removeprefix(_FORMAT) + "==")
        checksum, packed = raw[:_CHECKSUM_BYTES], raw[_CHECKSUM_BYTES:]
        if text.startswith(_FORMAT) and checksum == _checksum(scope, packed):
            impression = msgspec.msgpack.decode(packed, type=Impression)
            if len(impression) <= MAX_SHOWN:
                return impression
    except ValueError:
        pass
    raise UsageError(f"query_id: is not one that a result in the scope {scope!r} gave; send it whole and unchanged")


def _checksum(scope: str, packed: bytes) -> bytes:
    return zlib.crc32(f"{scope}/".encode() + packed).to_bytes(4)[:_CHECKSUM_BYTES]
