"""The row that track stores for an artifact."""

import msgspec

from factmill.processors.messages import Message, Version, read_version
from factmill.processors.state import Rows


class CurrentVersion(Message):
    """An artifact's version, and the support that it gives. A hidden or deleted one gives none."""

    version: bytes
    fact_id: str | None = None
    rank: bytes | None = None
    deleted_type: str | None = None
    """A deletion has no type, so its row remembers the type of what was deleted."""
    ages_from: int | None = None
    """If this is set, retention counts from these epoch milliseconds and not from the version's time."""


read_current = msgspec.msgpack.Decoder(CurrentVersion).decode


def stored_version(rows: Rows, key: bytes) -> Version | None:
    row = rows.get(b"a" + key)
    return read_version(read_current(row).version) if row else None
