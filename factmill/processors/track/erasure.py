"""The marker that an erasure leaves, and what it keeps out.

The marker is a deletion whose metadata has `erased`. That holds a digest of the content, or true if there was none.
"""

import hashlib

from msgspec.structs import replace

from factmill.processors.messages import ERASED, KEPT_OUT, Version, to_json

_DIGEST_LENGTH = 16


def erasure_of(source: str, artifact_id: str, scope: str) -> Version:
    """Return the record that erases whichever version of an artifact is current."""
    return Version(artifact_id, source, scope, metadata={ERASED: True, KEPT_OUT: True}, deleted=True)


def marker_over(erasure: Version, stored: Version | None) -> Version:
    """Return the marker that an erasure leaves in place of the stored version."""
    if stored is None:
        return erasure
    mark = stored.metadata[ERASED] if stored.is_erased else erasure.metadata[ERASED]
    if not stored.deleted:
        mark = _digest_of(stored)
    return replace(
        erasure,
        # A webhook may name a comment by nothing but the time at which it was written.
        timestamp=stored.timestamp,
        updated=erasure.time or stored.time,
        metadata={ERASED: mark, KEPT_OUT: True},
    )


def keeps_out(marker: Version, new: Version) -> bool:
    """Tell whether an erasure's marker makes a record stale.

    A whole version undoes the erasure only if it has a later time and other content.
    """
    if new.is_erased:
        return False
    if new.time is None or (marker.time is not None and new.time <= marker.time):
        return True
    return has_erased_content(marker, new)


def has_erased_content(marker: Version, new: Version) -> bool:
    return not new.deleted and marker.metadata[ERASED] == _digest_of(new)


def _digest_of(version: Version) -> str:
    return hashlib.sha256(to_json([version.scope, version.content])).hexdigest()[:_DIGEST_LENGTH]
