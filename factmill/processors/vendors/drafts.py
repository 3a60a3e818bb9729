"""The fields of an artifact, put together the same way for every vendor."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from factmill.models.artifact import is_blank
from factmill.processors.messages import COMMENT_MARK, KEPT_OUT
from factmill.processors.vendors.part import Missing, PayloadPart

ArtifactDraft = dict[str, Any]
ArtifactDrafts = list[ArtifactDraft]

TICK = timedelta(milliseconds=1)
_MAX_PATHS = 100
_OUTCOMES = {
    **dict.fromkeys(("success", "passed"), "succeeded"),
    **dict.fromkeys(("failed", "failure", "error", "startup_failure"), "failed"),
    **dict.fromkeys(("canceled", "cancelled"), "was cancelled"),
    **dict.fromkeys(("running", "in_progress"), "is running"),
    "skipped": "was skipped",
    "timed_out": "timed out",
}


def draft(
    source: str,
    kind: str,
    artifact_id: str,
    content: Any,
    metadata: Mapping[str, Any],
    *,
    made: datetime | None = None,
    changed: datetime | None = None,
    url: str | None = None,
    partial: bool = False,
) -> ArtifactDraft:
    """Return an artifact's fields.

    An empty field is left out of a whole artifact. In a partial one it is null, which removes what was stored.
    """
    if isinstance(content, dict):
        content = _without_blanks(content, partial)
    return {
        "id": artifact_id,
        "source": source,
        "type": kind,
        "content": content,
        "timestamp": made,
        "updated": changed,
        "url": url,
        "metadata": _without_blanks(metadata, partial),
        "partial": partial,
    }


def _without_blanks(fields: Mapping[str, Any], partial: bool) -> dict[str, Any]:
    kept = {name: value for name, value in fields.items() if not is_blank(value)}
    if partial:
        return dict.fromkeys(fields) | kept
    return kept


def joined(parts: list[ArtifactDrafts | None]) -> ArtifactDrafts | None:
    """Return the drafts of all the items of a list, or None if some item's shape was not known."""
    drafts: ArtifactDrafts = []
    for part in parts:
        if part is None:
            return None
        drafts += part
    return drafts


def as_list(text: str | None) -> list[str]:
    """Return a field that has one value or none, as a list."""
    return [text] if text else []


def known(**fields: Any) -> dict[str, Any]:
    """Return the fields that have a value. It is for fields whose absence from a payload says nothing."""
    return {name: value for name, value in fields.items() if not is_blank(value)}


def carried(part: PayloadPart, **fields: tuple[str, Any]) -> dict[str, Any]:
    """Return the fields that a payload carries, even if empty. Each is given as the vendor's name and our value."""
    return {name: value for name, (theirs, value) in fields.items() if part.has(theirs)}


def deletion(source: str, artifact_id: str, time: datetime | None = None) -> ArtifactDraft:
    """Return the draft that deletes an artifact. With no time, it deletes whichever version is current."""
    return {"id": artifact_id, "source": source, "deleted": True, "updated": time}


def kept_out(source: str, artifact_id: str, time: datetime | None) -> ArtifactDraft:
    """Return the deletion of a restricted artifact, for a vendor whose partial payloads do not say who may see it."""
    return deletion(source, artifact_id, time) | {"metadata": {KEPT_OUT: True}}


def just_after(time: datetime | None) -> datetime | None:
    """Return a time for a change that has none of its own, so that it beats the version before it in any order."""
    try:
        return time and time + TICK
    except OverflowError:
        return time


def latest(times: Iterable[datetime | None]) -> datetime | None:
    """Return the latest of the times that are known."""
    return max((time for time in times if time), default=None)


def comment_id(parent_id: str | None, number: str) -> str:
    return f"{parent_id}{COMMENT_MARK}{number}" if parent_id else f"comment-{number}"


def comment(
    source: str, parent_id: str | None, number: str, text: str | None, metadata: Mapping[str, Any], **rest: Any
) -> ArtifactDrafts:
    """Return a comment's draft, or none if it has no text, as with a bare attachment."""
    if not text:
        return []
    fields = draft(source, "comment", comment_id(parent_id, number), text, metadata, **rest)
    return [fields | {"parent": parent_id and f"{source}:{parent_id}"}]


def commit(
    source: str, sha: str, message: str | None, made: datetime | None, url: str | None, **metadata: Any
) -> ArtifactDraft:
    """Return a commit's draft. It is partial, since only a push knows the branch and only the API knows the parents."""
    content = {"message": message or "(no message)"}
    return draft(source, "commit", sha, content, known(**metadata), made=made, url=url, partial=True)


def pushed_commit(source: str, pushed: PayloadPart, project: str, branch: str | None) -> ArtifactDraft:
    """Return the draft of a commit in a push. GitLab and GitHub list these alike."""
    touched = {path for change in ("added", "modified", "removed") for path in pushed[change].names()}
    paths = sorted(touched)[:_MAX_PATHS]
    metadata = {"project": project, "author": pushed["author"]["name"].text, "branch": branch, "paths": paths}
    made = pushed["timestamp"].time
    url = pushed["url"].text
    return commit(source, pushed["id"].needed, pushed["message"].text, made, url, **metadata)


def run(source: str, kind: str, number: str, subject: str, metadata: Mapping[str, Any], **rest: Any) -> ArtifactDraft:
    """Return a pipeline, job or deployment as a sentence. `metadata` must have its project and status."""
    project = metadata["project"]
    status = metadata["status"]
    outcome = _OUTCOMES.get(status, "is " + status.replace("_", " "))
    title = f"{subject} of {project} {outcome}"
    if metadata.get("branch"):
        title += f" on {metadata['branch']}"
    return draft(source, kind, f"{project}/{kind}-{number}", {"title": title}, known(**metadata), partial=True, **rest)


def tag(source: str, project: str, name: str, message: str | None, **metadata: Any) -> ArtifactDraft:
    """Return a tag's draft. Tags have no time in webhooks, so they have none here, and the later arrival wins."""
    content = {"title": f"Tag {name} of {project}", **known(description=message)}
    return draft(source, "tag", f"{project}/tag-{name}", content, known(project=project, **metadata), partial=True)


def release_text(project: str, tag_name: str, name: str | None, notes: str | None) -> dict[str, str | None]:
    title = f"Release {tag_name} of {project}"
    if name and name != tag_name:
        title += f": {name}"
    return {"title": title, "description": notes}


def parent_named(payload: PayloadPart) -> str | None:
    """Return the id in `"parent": "<source>:<id>"`, which sync and --parent add to a comment that names no issue."""
    ref = payload["parent"].text or ""
    return ref.partition(":")[2] or None


def project_named(payload: PayloadPart, *found: str | None) -> str:
    """Return the first project that was found, or else `"project": "<path>"`, which sync and --project add."""
    for project in (*found, payload["project"].text):
        if project:
            return project
    raise Missing("it does not name its project; give that with --project")


def field_name(title: str) -> str:
    """Return a column's or a custom field's title as a metadata name."""
    return "_".join(re.findall(r"[^\W_]+", title.casefold()))


def stamp(time: datetime | None) -> str | None:
    """Return a time in ISO 8601, with Z for UTC."""
    return time.isoformat().replace("+00:00", "Z") if time else None
