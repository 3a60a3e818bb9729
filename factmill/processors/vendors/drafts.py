"""The fields of an artifact, put together the same way for every vendor."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from factmill.models.artifact import is_blank
from factmill.processors.messages import COMMENT_MARK
from factmill.processors.vendors.part import Missing, PayloadPart

ArtifactDraft = dict[str, Any]
ArtifactDrafts = list[ArtifactDraft]

TICK = timedelta(milliseconds=1)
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
    """An empty field is left out of a whole artifact. In a partial one it is null, which removes what was stored."""

    def tidy(fields: Mapping[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in fields.items() if not is_blank(value)}
        return dict.fromkeys(fields) | kept if partial else kept

    return {
        "id": artifact_id,
        "source": source,
        "type": kind,
        "content": tidy(content) if isinstance(content, dict) else content,
        "timestamp": made,
        "updated": changed,
        "url": url,
        "metadata": tidy(metadata),
        "partial": partial,
    }


def known(**fields: Any) -> dict[str, Any]:
    """The fields that have a value: for those whose absence from a payload says nothing."""
    return {name: value for name, value in fields.items() if not is_blank(value)}


def carried(part: PayloadPart, **fields: tuple[str, Any]) -> dict[str, Any]:
    """Of our fields, each given as the vendor's name for it and its value, those that the payload carries."""
    return {name: value for name, (theirs, value) in fields.items() if part.has(theirs)}


def deletion(source: str, artifact_id: str, time: datetime | None = None) -> ArtifactDraft:
    """With no time, it deletes whichever version is current."""
    return {"id": artifact_id, "source": source, "deleted": True, "updated": time}


def just_after(time: datetime | None) -> datetime | None:
    """For a change that has no time of its own, so that it beats the version before it in any order."""
    try:
        return time and time + TICK
    except OverflowError:
        return time


def comment_id(parent_id: str | None, number: str) -> str:
    return f"{parent_id}{COMMENT_MARK}{number}" if parent_id else f"comment-{number}"


def comment(
    source: str, parent_id: str | None, number: str, text: str | None, metadata: Mapping[str, Any], **rest: Any
) -> ArtifactDrafts:
    """One with no text, such as a bare attachment, has nothing to keep."""
    if not text:
        return []
    fields = draft(source, "comment", comment_id(parent_id, number), text, metadata, **rest)
    return [fields | {"parent": parent_id and f"{source}:{parent_id}"}]


def commit(
    source: str, sha: str, message: str | None, made: datetime | None, url: str | None, **metadata: Any
) -> ArtifactDraft:
    """Partial, since only a push knows the branch and only the API knows the parents."""
    content = {"message": message or "(no message)"}
    return draft(source, "commit", sha, content, known(**metadata), made=made, url=url, partial=True)


def pushed_commit(source: str, pushed: PayloadPart, project: str, branch: str | None) -> ArtifactDraft:
    """GitLab's and GitHub's pushes list their commits alike."""
    paths = sorted({path for change in ("added", "modified", "removed") for path in pushed[change].names()})[:100]
    metadata = {"project": project, "author": pushed["author"]["name"].text, "branch": branch, "paths": paths}
    made, url = pushed["timestamp"].time, pushed["url"].text
    return commit(source, pushed["id"].needed, pushed["message"].text, made, url, **metadata)


def run(source: str, kind: str, number: str, subject: str, metadata: Mapping[str, Any], **rest: Any) -> ArtifactDraft:
    """A pipeline, job or deployment, as a sentence. `metadata` has its project and status."""
    project, status, branch = metadata["project"], metadata["status"], metadata.get("branch")
    outcome = _OUTCOMES.get(status, "is " + status.replace("_", " "))
    title = f"{subject} of {project} {outcome}" + (f" on {branch}" if branch else "")
    return draft(source, kind, f"{project}/{kind}-{number}", {"title": title}, known(**metadata), partial=True, **rest)


def tag(source: str, project: str, name: str, message: str | None, **metadata: Any) -> ArtifactDraft:
    """Tags have no time in webhooks, so they have none here, and the later arrival wins."""
    content = {"title": f"Tag {name} of {project}", **known(description=message)}
    return draft(source, "tag", f"{project}/tag-{name}", content, known(project=project, **metadata), partial=True)


def release_text(project: str, tag_name: str, name: str | None, notes: str | None) -> dict[str, str | None]:
    title = f"Release {tag_name} of {project}"
    return {"title": f"{title}: {name}" if name and name != tag_name else title, "description": notes}


def parent_named(payload: PayloadPart) -> str | None:
    """The id in `"parent": "<source>:<id>"`, which sync and --parent add to a comment that names no issue."""
    ref = payload["parent"].text or ""
    return ref.partition(":")[2] or None


def project_named(payload: PayloadPart, *found: str | None) -> str:
    """The first that was found, or else `"project": "<path>"`, which sync and --project add."""
    if project := next(filter(None, found), payload["project"].text):
        return project
    raise Missing("it does not name its project; give that with --project")


def field_name(title: str) -> str:
    """A column's or a custom field's title as a metadata name."""
    return "_".join(re.findall(r"[^\W_]+", title.casefold()))


def stamp(time: datetime | None) -> str | None:
    return time.isoformat().replace("+00:00", "Z") if time else None
