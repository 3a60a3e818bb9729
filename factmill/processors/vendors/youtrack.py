"""YouTrack: its REST entities, and the events of its Webhook Triggers app.

The API returns only the fields that were asked for, so an issue is partial unless it has all that we read.
"""

import re
from typing import Any

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts
from factmill.processors.vendors.drafts import ArtifactDrafts, carried, deletion, draft, field_name, known, stamp
from factmill.processors.vendors.part import Missing, PayloadPart

SOURCE = "youtrack"
_WHOLE = ("summary", "description", "customFields", "tags", "links", "reporter", "created")
_NAMES = {"state": "status", "stage": "status", "type": "issue_type", "assignees": "assignee", "tags": "labels"}
_NAMES |= {"fix_version": "fix_versions"} | dict.fromkeys(("subsystem", "subsystems", "component"), "components")
_LISTS = ("components", "fix_versions", "labels")
_NOT_CUSTOM = ("summary", "description", "project", "author", "links", "visibility", "resolved", "")
_EVENT = re.compile(r"(?:issue|comment|workItem)[A-Z]\w+")


def read(item: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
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
    raise Missing("it has no key; ask the API for `idReadable` in `fields`")


def _is_withheld(item: PayloadPart, admission: Admission) -> bool:
    seen_by = item["visibility"]
    is_limited = seen_by["permittedGroups"] or seen_by["permittedUsers"] or seen_by["$type"].text == "LimitedVisibility"
    return bool(is_limited) and not admission.confidential


def _person(user: PayloadPart) -> str | None:
    return user.name("login", "fullName", "name")


def _issue(issue: PayloadPart, admission: Admission) -> ArtifactDrafts:
    key, changed = _key(issue), issue["updated"].time
    if _is_withheld(issue, admission):
        return [deletion(SOURCE, key, changed)]
    if issue["isDraft"]:
        return []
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
    is_article = issue["$type"].text == "Article"
    text = "content" if is_article else "description"
    content = {"title": issue["summary"].needed} | carried(issue, description=(text, issue[text].text))
    place = {"made": issue["created"].time, "changed": changed, "url": issue["url"].text}
    kind, partial = "wiki" if is_article else "issue", not issue.has(*_WHOLE)
    found = draft(SOURCE, kind, key, content, metadata, partial=partial, **place)  # type: ignore[arg-type]
    return [found, *(each for item in issue["comments"] for each in _comment(item, key, admission, issue["url"].text))]


def _custom_fields(fields: PayloadPart) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for field in fields:
        name = field_name((field["name"] or field["projectCustomField"]["field"]["name"]).text or "")
        # Whatever a project calls its state, the field's type gives it away.
        is_state = (field["$type"].text or "").startswith("State") and "status" not in metadata
        name = "status" if is_state else _NAMES.get(name, name)
        if name in _NOT_CUSTOM or not field.has("value"):
            continue
        values = [
            found for item in list(field["value"]) or [field["value"]] if (found := _value(item, field)) is not None
        ]
        is_list = name in _LISTS or (isinstance(field["value"].value, list) and name != "assignee")
        metadata[name] = values if is_list else next(iter(values), None)
        if name == "status":
            metadata.setdefault("resolution", metadata[name] if field["value"]["isResolved"] else None)
    return metadata


def _value(value: PayloadPart, field: PayloadPart) -> Any:
    kind = field["projectCustomField"]["field"]["fieldType"]["id"].text or field["$type"].text or ""
    if kind.lower().startswith("date") and isinstance(value.value, int):
        return stamp(value.time)
    if isinstance(value.value, int | float):
        return value.value
    return value.name("login", "name", "fullName", "presentation", "text")


def _links(group: PayloadPart) -> list[dict[str, str]]:
    kind = group["linkType"]
    wording = (kind["targetToSource"] if group["direction"].text == "INWARD" else kind["sourceToTarget"]) or kind[
        "name"
    ]
    keys = group["issues"].names("idReadable")
    return [{"type": wording.text or "relates to", "target": key} for key in keys]


def _comment(item: PayloadPart, key: str | None, admission: Admission, page: str | None = None) -> ArtifactDrafts:
    if not (item.has("text") or item["deleted"]):
        return []
    number, made, changed = item["id"].needed, item["created"].time, item["updated"].time
    if item["deleted"] or _is_withheld(item, admission) or _is_withheld(item["issue"], admission):
        return [deletion(SOURCE, drafts.comment_id(key, number), changed or made)]
    metadata = known(project=key and key.rpartition("-")[0], author=_person(item["author"]))
    url = page and f"{page}#focus=Comments-{number}.0-0"
    return drafts.comment(SOURCE, key, number, item["text"].text, metadata, made=made, changed=changed, url=url)


def _event(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    """`timestamp` is when the event was sent, a little after the change. Only deletions have no better time."""
    name, key, sent = event["event"].needed, _key(event), event["timestamp"].time
    if name == "issueDeleted":
        return [deletion(SOURCE, key, sent)]
    if name == "commentDeleted":
        return [deletion(SOURCE, drafts.comment_id(key, item["id"].needed), sent) for item in event["comments"]]
    if name in ("commentAdded", "commentUpdated"):
        return [found for item in event["comments"] for found in _comment(item, key, admission)]
    return _issue(event, admission) if name in ("issueCreated", "issueUpdated") else []
