"""YouTrack: its REST entities, and the events of its Webhook Triggers app.

The API returns only the fields that were asked for, so an issue is partial unless it has all that we read.
Events never say who may see a thing, so all that they give is partial, and cannot bring back what was kept out.
"""

import re
from typing import Any

from factmill.models.intake_rules import Admission
from factmill.processors.unnumbered_comments import stand_in_number
from factmill.processors.vendors import drafts
from factmill.processors.vendors.drafts import ArtifactDrafts, carried, deletion, draft, field_name, known, stamp
from factmill.processors.vendors.part import Missing, PayloadPart

SOURCE = "youtrack"
_WHOLE = ("summary", "description", "customFields", "tags", "links", "reporter", "created")
_NAMES = {
    "state": "status",
    "stage": "status",
    "type": "issue_type",
    "assignees": "assignee",
    "tags": "labels",
    "fix_version": "fix_versions",
    "subsystem": "components",
    "subsystems": "components",
    "component": "components",
}
_LISTS = ("components", "fix_versions", "labels")
_NOT_CUSTOM = ("summary", "description", "project", "author", "links", "visibility", "resolved", "")
_EVENT = re.compile(r"(?:issue|comment|workItem)[A-Z]\w+")
_DATABASE_ID = re.compile(r"\d+-\d+")


def read(item: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    """Return the drafts in a payload, or None if it is not YouTrack's. Raises Missing."""
    kind = item["$type"].text
    if _EVENT.fullmatch(item["event"].text or "") and item.has("project"):
        return _event(item, admission)
    if kind == "IssueComment":
        owner = _key(item["issue"]) if item["issue"]["idReadable"] else drafts.parent_named(item)
        return _comment(item, owner, admission)
    if kind == "IssueLink":
        return [found for other in item["issues"] if other["summary"] for found in _issue(other, admission)]
    if kind in ("Issue", "Article") or item.has("idReadable"):
        return _issue(item, admission)
    return None


def _key(issue: PayloadPart) -> str:
    if issue["idReadable"]:
        return issue["idReadable"].needed
    if issue["numberInProject"] and issue["project"]["shortName"]:
        return f"{issue['project']['shortName'].needed}-{issue['numberInProject'].needed}"
    # In an event, `id` is the key. In the API, it is the database's id.
    if issue.has("event") and issue["id"] and not _DATABASE_ID.fullmatch(issue["id"].needed):
        return issue["id"].needed
    raise Missing("it has no key; ask the API for `idReadable` in `fields`")


def _is_withheld(item: PayloadPart, admission: Admission) -> bool:
    seen_by = item["visibility"]
    is_limited = seen_by["permittedGroups"] or seen_by["permittedUsers"] or seen_by["$type"].text == "LimitedVisibility"
    return bool(is_limited) and not admission.confidential


def _person(user: PayloadPart) -> str | None:
    return user.name("login", "fullName", "name")


def _issue(issue: PayloadPart, admission: Admission) -> ArtifactDrafts:
    key = _key(issue)
    changed = issue["updated"].time
    if _is_withheld(issue, admission):
        return [drafts.kept_out(SOURCE, key, changed)]
    if issue["isDraft"]:
        return []
    metadata = _metadata(issue, key)
    kind = "issue"
    text_field = "description"
    if issue["$type"].text == "Article":
        kind = "wiki"
        text_field = "content"
    content = {"title": issue["summary"].needed} | carried(issue, description=(text_field, issue[text_field].text))
    made = issue["created"].time
    page = issue["url"].text
    partial = not issue.has(*_WHOLE)
    found = [draft(SOURCE, kind, key, content, metadata, made=made, changed=changed, url=page, partial=partial)]
    for item in issue["comments"]:
        found += _comment(item, key, admission, page)
    return found


def _metadata(issue: PayloadPart, key: str) -> dict[str, Any]:
    metadata = _custom_fields(issue["customFields"] or issue["fields"] or issue["changedFields"])
    metadata |= known(project=key.rpartition("-")[0], author=_person(issue["reporter"]))
    metadata |= carried(
        issue,
        labels=("tags", sorted(issue["tags"].names("name"))),
        links=("links", [link for group in issue["links"] for link in _links(group)]),
        resolved=("resolved", stamp(issue["resolved"].time)),
    )
    if issue["resolved"] and metadata.get("status") and not metadata.get("resolution"):
        metadata["resolution"] = metadata["status"]
    return metadata


def _custom_fields(fields: PayloadPart) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for field in fields:
        name = _metadata_name(field, has_status="status" in metadata)
        if name in _NOT_CUSTOM or not field.has("value"):
            continue
        metadata[name] = _field_value(field, name)
        if name == "status":
            metadata.setdefault("resolution", metadata[name] if field["value"]["isResolved"] else None)
    return metadata


def _metadata_name(field: PayloadPart, has_status: bool) -> str:
    # Whatever a project calls its state, the field's type gives it away.
    if not has_status and (field["$type"].text or "").startswith("State"):
        return "status"
    title = field["name"] or field["projectCustomField"]["field"]["name"]
    name = field_name(title.text or "")
    return _NAMES.get(name, name)


def _field_value(field: PayloadPart, name: str) -> Any:
    """Return a custom field's values as a list, or its one value if it is not a list in our metadata."""
    items = list(field["value"]) or [field["value"]]
    values = [_value(item, field) for item in items]
    values = [value for value in values if value is not None]
    is_list = isinstance(field["value"].value, list) and name != "assignee"
    if is_list or name in _LISTS:
        return values
    return next(iter(values), None)


def _value(value: PayloadPart, field: PayloadPart) -> Any:
    kind = field["projectCustomField"]["field"]["fieldType"]["id"].text or field["$type"].text or ""
    if kind.lower().startswith("date") and isinstance(value.value, int):
        return stamp(value.time)
    if isinstance(value.value, int | float):
        return value.value
    return value.name("login", "name", "fullName", "presentation", "text")


def _links(group: PayloadPart) -> list[dict[str, str]]:
    kind = group["linkType"]
    direction = "targetToSource" if group["direction"].text == "INWARD" else "sourceToTarget"
    wording = kind[direction] or kind["name"]
    keys = group["issues"].names("idReadable")
    return [{"type": wording.text or "relates to", "target": key} for key in keys]


def _comment_number(item: PayloadPart, key: str | None) -> str:
    """Return a comment's id. Events have none, so there its issue and its time stand for it."""
    if item["id"] or not key:
        return item["id"].needed
    made = item["created"].time
    return stand_in_number(made) if made else item["id"].needed


def _comment(
    item: PayloadPart, key: str | None, admission: Admission, page: str | None = None, partial: bool = False
) -> ArtifactDrafts:
    if not (item.has("text") or item["deleted"]):
        return []
    number = _comment_number(item, key)
    made = item["created"].time
    changed = item["updated"].time
    if item["deleted"] or _is_withheld(item, admission) or _is_withheld(item["issue"], admission):
        numbers = [number]
        if key and made:
            # An event may have brought the same comment without its id.
            numbers.append(stand_in_number(made))
        return [drafts.kept_out(SOURCE, drafts.comment_id(key, each), changed or made) for each in numbers]
    metadata = known(project=key and key.rpartition("-")[0], author=_person(item["author"]))
    url = page and f"{page}#focus=Comments-{number}.0-0"
    text = item["text"].text
    return drafts.comment(SOURCE, key, number, text, metadata, made=made, changed=changed, url=url, partial=partial)


def _event(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    """Read a webhook. Its `timestamp` is a little after the change, so only deletions, which have no other, use it."""
    name = event["event"].needed
    key = _key(event)
    sent = event["timestamp"].time
    if name == "issueDeleted":
        return [deletion(SOURCE, key, sent)]
    if name == "commentDeleted":
        numbers = [_comment_number(item, key) for item in event["comments"]]
        return [deletion(SOURCE, drafts.comment_id(key, number), sent) for number in numbers]
    if name in ("commentAdded", "commentUpdated"):
        return [found for item in event["comments"] for found in _comment(item, key, admission, partial=True)]
    if name in ("issueCreated", "issueUpdated"):
        return _issue(event, admission)
    return []
