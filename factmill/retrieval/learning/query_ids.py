"""A query id holds the query and what was shown. So any node can take feedback on it, and a search stores nothing."""

import base64
import zlib
from collections.abc import Iterable

import msgspec

from factmill.errors import UsageError
from factmill.models.fields import storable

MOST_SHOWN = 50
_FORMAT = "q1"
_MARK = 3
_CHECK = 2


class Impression(msgspec.Struct, frozen=True, array_like=True):
    query: str
    marks: bytes
    """The start of each fact's id, in the order of the ranking."""

    def place(self, fact_id: str) -> int | None:
        """From 0."""
        wanted = mark_of(fact_id)
        return next((n for n in range(len(self)) if self.marks[n * _MARK : (n + 1) * _MARK] == wanted), None)

    def __len__(self) -> int:
        return len(self.marks) // _MARK


def mark_of(fact_id: str) -> bytes:
    return bytes.fromhex(fact_id.removeprefix("fact-")[: 2 * _MARK])


def query_id(scope: str, query: str, fact_ids: Iterable[str]) -> str:
    marks = b"".join(map(mark_of, list(dict.fromkeys(fact_ids))[:MOST_SHOWN]))
    packed = msgspec.msgpack.encode(Impression(storable(query), marks))
    return _FORMAT + base64.urlsafe_b64encode(_check(scope, packed) + packed).decode().rstrip("=")


def read_query_id(scope: str, text: str) -> Impression:
    try:
        raw = base64.urlsafe_b64decode(text.removeprefix(_FORMAT) + "==")
        if text.startswith(_FORMAT) and raw[:_CHECK] == _check(scope, raw[_CHECK:]):
            showing = msgspec.msgpack.decode(raw[_CHECK:], type=Impression)
            if len(showing) <= MOST_SHOWN:
                return showing
    except ValueError:
        pass
    raise UsageError(f"query_id: is not one that a result in the scope {scope!r} gave; send it whole and unchanged")


def _check(scope: str, packed: bytes) -> bytes:
    return zlib.crc32(f"{scope}/".encode() + packed).to_bytes(4)[:_CHECK]
