"""Keeping a database's rows apart when their changes name the same ref.

A change carries a claim, which says which row it is for. A ref stays with the row that is stored under it. Another
row goes on to a longer id if the claim gives one, and is refused if not.
"""

from typing import Any

from msgspec.structs import replace

from factmill.models.artifact import is_blank
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import RowClaim, Version
from factmill.processors.track.versions import is_stale
from factmill.processors.vendors.debezium import SOURCE

_ADVICE = "name the table's key in the setting intake.row_keys, and send the change again"


def moved(new: Version, claim: RowClaim, stored: Version | None) -> Version | None:
    """Return a change under the id that its row has instead, or None if it belongs where it is."""
    owner = _server_of(stored)
    is_of_another_server = bool(owner and claim.server and owner != claim.server)
    if claim.full_id:
        is_stored_here = stored is not None and not stored.deleted and _has_key(stored, claim)
        if is_of_another_server or not is_stored_here:
            return replace(new, id=claim.full_id, row_claim=replace(claim, full_id=None))
    elif is_of_another_server:
        return replace(new, id=f"{claim.server}/{new.id}")
    return None


def check_same_row(new: Version, claim: RowClaim, stored: Version | None) -> None:
    """Raise InvalidInput if a change would overwrite or delete another row."""
    if stored is None or stored.deleted:
        return
    if not _has_key(stored, claim):
        detail = f"{new.ref} is a row with another {' or '.join(claim.key)}; {_ADVICE}"
        raise InvalidInput("row_clash", detail)
    if claim.must_be_new and not is_stale(new, stored) and new.content != stored.content:
        detail = f"this inserts {new.ref}, which exists; {_ADVICE}. If the stored row is gone, delete it and replay"
        raise InvalidInput("row_clash", detail)


def with_owner(current: Version, stored: Version | None) -> Version:
    """Keep a deleted row's server, or the row of another server would move into its ref and be stored twice."""
    if current.deleted and current.source == SOURCE and _server_of(stored):
        return replace(current, metadata=current.metadata | {"server": _server_of(stored)})
    return current


def _server_of(stored: Version | None) -> Any:
    return stored.metadata.get("server") if stored else None


def _has_key(stored: Version, claim: RowClaim) -> bool:
    row = stored.content if isinstance(stored.content, dict) else {}
    return all(_comparable(row.get(column)) == _comparable(value) for column, value in claim.key.items())


def _comparable(value: Any) -> str:
    """Blank columns are not stored, and a column's type may be changed from a number to text."""
    return "" if is_blank(value) else str(value)
