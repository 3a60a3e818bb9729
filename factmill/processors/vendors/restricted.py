"""Telling whether a refused input may hold text that a tracker restricts.

A vendor's reader keeps such text out of artifacts. It cannot do that for a payload that it fails on or never sees,
so this looks for the trackers' marks anywhere in the input, and needs no valid shape.
"""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from factmill.models.artifact import FIELDS
from factmill.processors.normalize.lenient import parse_leniently, top_level_names

_TEXT_FIELD = re.compile(rb"""["'](?:title|summary|description|body|note|text)["']\s*:""")
_TIME_FIELDS = ("created", "created_at", "timestamp", "updated", "updated_at")


def _limits_visibility(visibility: Any) -> bool:
    """Jira names a role or a group as `value`. YouTrack lists who is permitted."""
    if not isinstance(visibility, dict):
        return False
    names_someone = any(visibility.get(name) for name in ("value", "identifier", "permittedGroups", "permittedUsers"))
    return names_someone or visibility.get("$type") == "LimitedVisibility"


# Each row has a field's name, and a test for the values that mark its object as restricted.
_MARKS: dict[str, Callable[[Any], bool]] = {
    "confidential": bool,
    "internal": bool,
    "event_type": lambda kind: kind in ("confidential_issue", "confidential_note"),
    "security": bool,
    "jsdPublic": lambda is_public: is_public is False,
    "visibility": _limits_visibility,
}


def may_be_restricted(raw: bytes) -> bool:
    """Tell whether an input has a tracker's mark, or has a tracker's text and breaks off where a mark could follow."""
    value = parse_leniently(raw)
    if value is None:
        return bool(_TEXT_FIELD.search(raw)) and not _is_from_no_tracker(top_level_names(raw))
    if isinstance(value, dict) and _is_from_no_tracker(value.keys()):
        return False
    return any(name in _MARKS and _MARKS[name](field) for name, field in _fields_in(value))


def without_times(fields: dict[str, Any]) -> dict[str, Any]:
    """Empty an object's times, which are all that a restricted item needs besides its id to be withdrawn."""
    return fields | {name: None for name in _TIME_FIELDS if name in fields}


def _is_from_no_tracker(names: Collection[str]) -> bool:
    """An artifact or a changed row names its `source`. An artifact may also be cut short before that."""
    return "source" in names or (bool(names) and FIELDS.issuperset(names))


def _fields_in(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the fields of every object in a value, at any depth."""
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield from node.items()
            pending += node.values()
        elif isinstance(node, list):
            pending += node
