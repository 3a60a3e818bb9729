"""Jira: webhooks, and issues, searches and comments from version 2 or 3 of its REST API."""

import hashlib
from typing import Any

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts
from factmill.processors.vendors.atlassian_document import as_markdown
from factmill.processors.vendors.drafts import ArtifactDrafts, carried, deletion, draft, known, stamp
from factmill.processors.vendors.part import Missing, PayloadPart

SOURCE = "jira"
_WHOLE = ("summary", "description", "status", "created")


def read(item: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    if item.has("webhookEvent"):
        return _event(item, admission)
    if item.has("key", "fields"):
        return _issue(item, admission)
    if item.has("issues") and any(map(item.has, ("isLast", "startAt", "total", "nextPageToken", "expand"))):
        return [found for issue in item["issues"] for found in _issue(issue, admission)]
    if item.has("comments", "startAt"):
        owner = drafts.parent_named(item)
        return [found for each in item["comments"] for found in _comment(each, owner, None, admission)]
    if item.has("id", "body", "author", "created"):
        return _comment(item, drafts.parent_named(item), None, admission)
    if item["type"].text == "doc" and item.has("version", "content") and not item.has("id"):
        return _document(item)
    return None


def _event(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    name, issue, sent = event["webhookEvent"].needed.removeprefix("jira:"), event["issue"], event["timestamp"].time
    if name == "issue_deleted":
        return [deletion(SOURCE, issue["key"].needed, sent)]
    if not name.startswith(("comment_", "issue_created", "issue_updated")):
        return []
    if name.startswith("comment_") and not issue["key"]:
        # Jira Server names no issue here, and sends the comment again with issue_updated.
        return []
    key = issue["key"].needed
    if _is_withheld(issue, admission):
        return [deletion(SOURCE, key, issue["fields"]["updated"].time)]
    if name == "comment_deleted":
        return [deletion(SOURCE, drafts.comment_id(key, event["comment"]["id"].needed), sent)]
    found = [] if name.startswith("comment_") else _issue(issue, admission)
    if event["comment"]:
        newest = _comment(event["comment"], key, _page(issue), admission)
        found = [each for each in found if not newest or each["id"] != newest[0]["id"]] + newest
    moves = (change["fromString"].text for change in event["changelog"]["items"] if change["field"].text == "Key")
    return found + [deletion(SOURCE, old, sent) for old in moves if old and old != key]


def _is_withheld(issue: PayloadPart, admission: Admission) -> bool:
    return bool(issue["fields"]["security"]) and not admission.confidential


def _person(user: PayloadPart) -> str | None:
    return user.name("displayName", "name", "accountId")


def _text(field: PayloadPart) -> str | None:
    return as_markdown(field) if field.has("type") else field.text


def _page(issue: PayloadPart) -> str | None:
    site, rest, _ = (issue["self"].text or "").partition("/rest/")
    return f"{site}/browse/{issue['key'].needed}" if rest else None


def _issue(issue: PayloadPart, admission: Admission) -> ArtifactDrafts:
    """A search returns only the fields that were asked for, so what it gives may be partial."""
    key, fields = issue["key"].needed, issue["fields"]
    changed = fields["updated"].time
    if _is_withheld(issue, admission):
        return [deletion(SOURCE, key, changed)]
    content = {"title": fields["summary"].needed} | carried(
        fields,
        description=("description", _text(fields["description"])),
        environment=("environment", _text(fields["environment"])),
    )
    made, page, partial = fields["created"].time, _page(issue), not fields.has(*_WHOLE)
    found = draft(
        SOURCE, "issue", key, content, _metadata(key, fields), made=made, changed=changed, url=page, partial=partial
    )
    return [found, *(each for item in fields["comment"]["comments"] for each in _comment(item, key, page, admission))]


def _metadata(key: str, fields: PayloadPart) -> dict[str, Any]:
    links = [link for item in fields["issuelinks"] for link in _links(item)]
    if fields["parent"]["key"]:
        links.append({"type": "subtask of", "target": fields["parent"]["key"].needed})
    return known(project=key.rpartition("-")[0], author=_person(fields["reporter"] or fields["creator"])) | carried(
        fields,
        issue_type=("issuetype", fields["issuetype"].name("name")),
        status=("status", fields["status"].name("name")),
        resolution=("resolution", fields["resolution"].name("name")),
        resolved=("resolutiondate", stamp(fields["resolutiondate"].time)),
        priority=("priority", fields["priority"].name("name")),
        assignee=("assignee", _person(fields["assignee"])),
        labels=("labels", sorted(fields["labels"].names())),
        components=("components", fields["components"].names("name")),
        fix_versions=("fixVersions", fields["fixVersions"].names("name")),
        links=("issuelinks", links),
    )


def _links(link: PayloadPart) -> list[dict[str, str]]:
    return [
        {"type": link["type"][way].text or "relates to", "target": target}
        for way in ("outward", "inward")
        if (target := link[way + "Issue"]["key"].text)
    ]


def _comment(item: PayloadPart, key: str | None, page: str | None, admission: Admission) -> ArtifactDrafts:
    number, changed = item["id"].needed, item["updated"].time
    is_internal = item["jsdPublic"].value is False or any(each["value"]["internal"] for each in item["properties"])
    if (item["visibility"] or is_internal) and not admission.confidential:
        return [deletion(SOURCE, drafts.comment_id(key, number), changed)]
    metadata = known(project=key and key.rpartition("-")[0], author=_person(item["author"]))
    made, url = item["created"].time, page and f"{page}?focusedCommentId={number}"
    return drafts.comment(SOURCE, key, number, _text(item["body"]), metadata, made=made, changed=changed, url=url)


def _document(item: PayloadPart) -> ArtifactDrafts:
    """On its own a document has no name, so its text names it."""
    if not (text := as_markdown(item)):
        raise Missing("the document has no text")
    name = hashlib.sha256(text.encode()).hexdigest()[:16]
    title = text.partition("\n")[0].lstrip("# ")[:120]
    return [draft(SOURCE, "document", f"document-{name}", {"title": title, "description": text}, {})]
