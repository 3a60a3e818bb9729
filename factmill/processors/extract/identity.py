"""Says which entity an artifact is, and reads its metadata's values as text."""

import re
from functools import lru_cache
from typing import Any

from factmill.processors.messages import Version
from factmill.text.vocabulary import FULL_SHA, ISSUE_KEY

_ROLES = {
    **dict.fromkeys(("issue", "ticket", "bug", "task", "story", "epic", "incident", "work_item"), "issue"),
    **dict.fromkeys(("merge_request", "pull_request", "mr", "pr"), "merge_request"),
    **dict.fromkeys(("commit", "changeset"), "commit"),
    "metric": "metric",
}
_NUMBERED = re.compile(r"(?:(?P<project>[^\s#!]*)(?P<mark>[#!]))?(?P<number>\d+)")

MAX_WORDS_LENGTH = 200
"""The most characters that are kept of a metadata value, or of the words that state a link."""
CHANGE_ROLES = ("commit", "merge_request")
_NAME_FIELDS = ("key", "login", "username", "name", "id")


def role_of(version: Version) -> str:
    """Return what an artifact is: `issue`, `merge_request`, `commit`, `metric`, `comment` or `text`."""
    kind = version.type or ""
    role = _ROLES.get(kind)
    if not role and kind != "comment":
        role = _ROLES.get(re.sub("[ -]", "_", kind.lower()))
    if role:
        return role
    if version.parent:
        return "comment"
    if kind == "text":
        return _role_by_id(version.id)
    return "text"


def _role_by_id(artifact_id: str) -> str:
    if FULL_SHA.fullmatch(artifact_id):
        return "commit"
    if "#" in artifact_id and _NUMBERED.fullmatch(artifact_id):
        return "issue"
    if artifact_id.isupper() and ISSUE_KEY.fullmatch(artifact_id):
        return "issue"
    return "text"


@lru_cache(maxsize=4096)
def entity_of(artifact_id: str, role: str, project: str) -> str:
    """Return the entity that an id stands for. A bare number belongs to the project."""
    if role == "commit" or FULL_SHA.fullmatch(artifact_id):
        return "commit:" + artifact_id.lower()
    if ISSUE_KEY.fullmatch(artifact_id):
        return "issue:" + artifact_id.upper()
    kind, usual_mark = ("merge_request", "!") if role == "merge_request" else ("issue", "#")
    found = _NUMBERED.fullmatch(artifact_id)
    if found:
        return numbered(found["project"] or project, found["mark"] or usual_mark, found["number"])
    return f"{kind}:{artifact_id}"


def numbered(project: str, mark: str, number: str) -> str:
    """Return the entity for `#7` or `!7`. GitHub numbers pull requests among issues, so they are issues here too."""
    return f"{'issue' if mark == '#' else 'merge_request'}:{project.lower()}{mark}{number}"


def project_of(version: Version) -> str:
    """Return the project in which the artifact's `#7` is read."""
    if "#" in version.id or "!" in version.id:
        found = _NUMBERED.match(version.id)
        if found and found["project"]:
            return found["project"]
    return label(version.metadata.get("project")) or ""


@lru_cache(maxsize=4096)
def tracker_of(entity: str | None) -> str | None:
    """Return the prefix of an issue's key: PAY, for issue:PAY-12. Any other entity has none."""
    kind, _, name = (entity or "").partition(":")
    if kind == "issue" and ISSUE_KEY.fullmatch(name):
        return name.rpartition("-")[0]
    return None


def label(value: Any) -> str | None:
    """Return a metadata value as a short text. Trackers often wrap one in an object."""
    if value is None:
        return None
    if isinstance(value, dict):
        value = next((value[name] for name in _NAME_FIELDS if value.get(name)), None)
    if isinstance(value, str):
        return value.strip()[:MAX_WORDS_LENGTH] or None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)[:MAX_WORDS_LENGTH]
    return None
