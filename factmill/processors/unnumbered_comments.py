"""Comments that arrive without their ids, as in YouTrack's webhooks.

Such a comment gets a stand-in id, made of the time at which it was written. Track applies it to the stored comment
of that time if there is one. If not, it is stored under the stand-in until the comment arrives with its own id.
"""

import re
from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec.structs import replace

from factmill.models.fields import micros
from factmill.processors.messages import COMMENT_MARK, KEPT_OUT, Version

_STAND_IN = re.compile(rf"{COMMENT_MARK}at-\d+$")


def stand_in_number(made: datetime) -> str:
    """Return what takes the place of a comment's number in its id."""
    return f"at-{micros(made) // 1000}"


def stand_in_key(comment: Version) -> bytes | None:
    """Return the key that a comment would be stored under if it had come without its id."""
    stand_in_id = _stand_in_id(comment)
    return Version(stand_in_id, comment.source, comment.scope).key if stand_in_id else None


def versions_to_apply(
    new: Version, read: Callable[[bytes], Version | None], stored_comments: Iterable[Version]
) -> list[Version]:
    """Return the versions that a comment's arrival amounts to, in order.

    `read` gives the version that is stored under a key. `stored_comments` are those of the same parent, and are read
    only for a comment without its id.
    """
    if _STAND_IN.search(new.id):
        return _for_unnumbered(new, stored_comments)
    return _for_numbered(new, read)


def _for_unnumbered(new: Version, stored_comments: Iterable[Version]) -> list[Version]:
    # These deletions come from a sender that knows the ids, so they are meant for the stand-in alone.
    if new.is_kept_out or new.time is None:
        return [new]
    matches = [each.id for each in stored_comments if each.id != new.id and _stand_in_id(each) == new.id]
    if not matches:
        return [new]
    if len(matches) > 1:
        # Nothing tells which of them is meant. The next sync brings the change with its id.
        return []
    numbered = replace(new, id=matches[0])
    # A deleted comment forgets when it was written, so only the stand-in's marker can stop a late event.
    return [numbered, new] if new.deleted else [numbered]


def _for_numbered(new: Version, read: Callable[[bytes], Version | None]) -> list[Version]:
    key = stand_in_key(new)
    stand_in = read(key) if key else None
    if stand_in is None:
        return [new]
    if stand_in.is_erased and read(new.key) is None:
        # The erasure's marker is copied to the comment's own id, where it decides whether the comment may come back.
        return [replace(stand_in, id=new.id), new]
    if stand_in.is_kept_out:
        return [new]
    versions = [new]
    is_newer = stand_in.time and new.time and stand_in.time > new.time
    if is_newer and read(new.key) is None:
        versions.append(replace(stand_in, id=new.id, partial=not stand_in.deleted))
    if not stand_in.deleted:
        versions.append(Version(stand_in.id, new.source, new.scope, deleted=True, metadata={KEPT_OUT: True}))
    return versions


def _stand_in_id(comment: Version) -> str | None:
    if comment.timestamp is None:
        return None
    parent_id = comment.id.partition(COMMENT_MARK)[0]
    return parent_id + COMMENT_MARK + stand_in_number(comment.timestamp)
