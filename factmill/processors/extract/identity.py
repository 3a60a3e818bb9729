"""Which entity an artifact is, and how it stands."""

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


def role_of(version: Version) -> str:
    """`issue`, `merge_request`, `commit`, `metric`, `comment` or `text`."""
    kind = version.type or ""
    if role := _ROLES.get(kind) or (kind != "comment" and _ROLES.get(re.sub("[ -]", "_", kind.lower()))):
        return role
    if version.parent:
        return "comment"
    if version.type == "text":
        if FULL_SHA.fullmatch(version.id):
            return "commit"
        if "#" in version.id and _NUMBERED.fullmatch(version.id):
            return "issue"
        if version.id.isupper() and ISSUE_KEY.fullmatch(version.id):
            return "issue"
    return "text"


@lru_cache(maxsize=4096)
def entity_of(artifact_id: str, role: str, project: str) -> str:
    """The entity that an id stands for. A bare number belongs to the project."""
    if role == "commit" or FULL_SHA.fullmatch(artifact_id):
        return "commit:" + artifact_id.lower()
    if ISSUE_KEY.fullmatch(artifact_id):
        return "issue:" + artifact_id.upper()
    if found := _NUMBERED.fullmatch(artifact_id):
        mark = found["mark"] or ("!" if role == "merge_request" else "#")
        return numbered(found["project"] or project, mark, found["number"])
    return f"{'merge_request' if role == 'merge_request' else 'issue'}:{artifact_id}"


def numbered(project: str, mark: str, number: str) -> str:
    """GitHub numbers its pull requests among its issues, so they are issues here too."""
    return f"{'issue' if mark == '#' else 'merge_request'}:{project.lower()}{mark}{number}"


def project_of(version: Version) -> str:
    """The project in which the artifact's `#7` is read."""
    if "#" in version.id or "!" in version.id:
        found = _NUMBERED.match(version.id)
        if found and found["project"]:
            return found["project"]
    return label(version.metadata.get("project")) or ""


@lru_cache(maxsize=4096)
def tracker_of(entity: str | None) -> str | None:
    """PAY, for issue:PAY-12."""
    return entity[6:].rpartition("-")[0] if entity and entity[0] == "i" and ISSUE_KEY.fullmatch(entity, 6) else None


def label(value: Any) -> str | None:
    """A metadata value as a short text. Trackers often wrap one in an object."""
    if value is None:
        return None
    if isinstance(value, dict):
        value = next((value[name] for name in ("key", "login", "username", "name", "id") if value.get(name)), None)
    if isinstance(value, str):
        return value.strip()[:200] or None
    return str(value)[:200] if isinstance(value, int | float) and not isinstance(value, bool) else None
