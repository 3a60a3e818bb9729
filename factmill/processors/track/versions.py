"""Which version of an artifact is current, once another record for it arrives."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from factmill.models.artifact import is_blank
from factmill.models.fields import EPOCH
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import Version
from factmill.processors.track.erasure import keeps_out, marker_over


def is_stale(new: Version, stored: Version) -> bool:
    """Tell whether a record is older than the stored version. On a tie the later arrival wins."""
    if stored.is_erased and keeps_out(stored, new):
        return True
    if new.partial and stored.is_kept_out:
        return True
    if _is_in_same_second(new, stored):
        return False
    return new.time is not None and stored.time is not None and new.time < stored.time


def _is_in_same_second(patch: Version, stored: Version) -> bool:
    """Tell whether a partial record's time is the stored one without its fraction, as webhooks give it."""
    if not patch.partial or stored.deleted or stored.time is None:
        return False
    return stored.time.microsecond > 0 and patch.time == stored.time.replace(microsecond=0)


def succeed(new: Version, stored: Version | None, arrived: int) -> Version:
    """Return the whole, timed version that a record which is not stale leaves behind. Raises InvalidInput."""
    if new.is_erased:
        return marker_over(new, stored)
    if new.deleted and stored and stored.is_erased:
        return replace(stored, updated=new.time)
    if new.partial:
        new = _fill_in(new, stored)
    if new.time is not None:
        return new
    if stored is not None and stored.time is not None:
        if new.deleted:
            return replace(new, updated=stored.time)
        return replace(new, timestamp=stored.timestamp, updated=stored.updated, first_arrival=None)
    if new.deleted:
        return new
    if stored is not None and stored.first_arrival:
        return replace(new, first_arrival=stored.first_arrival)
    return replace(new, first_arrival=new.first_arrival or EPOCH + timedelta(milliseconds=arrived))


def _from_patch_alone(patch: Version) -> Version:
    content = _merge({}, patch.content)
    if is_blank(content):
        detail = f"a partial record with no content needs {patch.ref} to exist; send that, then replay this"
        raise InvalidInput("nothing_to_update", detail)
    metadata = _merge({}, patch.metadata)
    return replace(patch, partial=False, type=patch.type or "text", content=content, metadata=metadata)


def _fill_in(patch: Version, stored: Version | None) -> Version:
    if stored is None or stored.deleted:
        return _from_patch_alone(patch)
    content = _merge(stored.content, patch.content)
    if is_blank(content):
        raise InvalidInput("invalid_artifact", f"this partial record would leave {patch.ref} with no content")
    made, changed = _times_after(patch, stored)
    return replace(
        stored,
        type=patch.type or stored.type,
        content=content,
        timestamp=made,
        updated=changed,
        first_arrival=None if patch.time else stored.first_arrival,
        url=patch.url or stored.url,
        parent=patch.parent or stored.parent,
        metadata=_merge(stored.metadata, patch.metadata),
    )


def _times_after(patch: Version, stored: Version) -> tuple[datetime | None, datetime | None]:
    """Return when a patched artifact was made, and when it was last changed."""
    if _is_in_same_second(patch, stored):
        return stored.timestamp or patch.timestamp, stored.updated
    if patch.updated and patch.timestamp:
        made: datetime | None = patch.timestamp
    else:
        # A lone timestamp dates the change. It does not move the time that the artifact was made.
        made = stored.timestamp or patch.timestamp
    changed = patch.time or stored.updated
    if changed == made and not stored.updated:
        return made, None
    return made, changed


def _merge(stored: Any, patch: Any) -> Any:
    """Maps merge by field, and a null field is removed. Anything else that is not blank replaces the whole."""
    if isinstance(stored, dict) and isinstance(patch, dict):
        return {name: value for name, value in (stored | patch).items() if value is not None or name not in patch}
    return stored if is_blank(patch) else patch
