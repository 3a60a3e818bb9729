"""GitLab's webhooks. They name people and milestones by number, so what they give is partial."""

from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts, gitlab
from factmill.processors.vendors.drafts import ArtifactDrafts, deletion, known, project_named
from factmill.processors.vendors.gitlab import SOURCE
from factmill.processors.vendors.part import Missing, PayloadPart

_NOTED = {"issue": "#", "work_item": "#", "merge_request": "!"}


def read(event: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    """Return the drafts in a payload, or None if it is not GitLab's. Raises Missing."""
    kind = event["object_kind"].text
    if not kind and event.has("project_id"):
        kind = event["event_name"].text
    project = event["project"]
    if kind and gitlab.is_scheduled_for_deletion(project["path_with_namespace"].text or "", project["id"].text):
        return []
    if kind in _EVENTS:
        return _EVENTS[kind](event, admission)
    if kind or event.has("event_name", "created_at"):
        return []
    return gitlab.read(event, admission)


def _project(event: PayloadPart) -> str:
    try:
        home = urlsplit((event["project"]["web_url"] or event["repository"]["homepage"]).text or "").path.strip("/")
    except ValueError:
        home = None
    page = gitlab.project_in(event["object_attributes"]["url"])
    return project_named(event, event["project"]["path_with_namespace"].text, home, page)


def _as_rest(event: PayloadPart, fields: PayloadPart, **more: Any) -> PayloadPart:
    """Return an event's fields in the shape that the REST API gives them."""
    if not fields.is_object:
        raise Missing(f"`{fields.path}` is missing or is not an object")
    return PayloadPart(fields.value | {"project": _project(event), "web_url": fields["url"].value} | more, fields.path)


def _ticket(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields = event["object_attributes"]
    [found] = gitlab.ticket(_as_rest(event, fields, **_more_ticket_fields(event)), admission, partial=True)
    if fields["action"].text in ("delete", "destroy"):
        found = deletion(SOURCE, found["id"], drafts.just_after(_latest_meant(found["updated"])))
    elif found.get("deleted"):
        found = deletion(SOURCE, found["id"], _latest_meant(found["updated"]))
    return _replacing_issue_ids([found], fields)


def _latest_meant(time: datetime | None) -> datetime | None:
    """Return the last millisecond of a time in whole seconds, so that a deletion beats the API's exact times."""
    if time is None or time.microsecond:
        return time
    return time.replace(microsecond=999_000)


def _replacing_issue_ids(found: ArtifactDrafts, ticket: PayloadPart) -> ArtifactDrafts:
    """Add to an epic's drafts the deletion of any copies that are stored under an issue's kind of id."""
    if not gitlab.is_epic(ticket):
        return found
    issue_ids = [each["id"].replace(gitlab.MARKS["Epic"], gitlab.MARKS["Issue"]) for each in found]
    return found + [deletion(SOURCE, issue_id) for issue_id in issue_ids]


def _more_ticket_fields(event: PayloadPart) -> dict[str, Any]:
    """Return the fields that the REST API has in a ticket, and that an event has beside it or only implies."""
    fields = event["object_attributes"]
    more = {name: event[name].value for name in ("labels", "assignees", "assignee") if event.has(name)}
    if fields.has("assignee_ids") and not fields["assignee_ids"]:
        more["assignees"] = []
    if fields.has("milestone_id") and not fields["milestone_id"]:
        more["milestone"] = None
    is_author = fields["author_id"] and fields["author_id"].value == event["user"]["id"].value
    if is_author or fields["action"].text == "open":
        more["author"] = event["user"].value
    if event["event_type"].text == "confidential_issue" and not fields.has("confidential"):
        more["confidential"] = True
    return more


def _note(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields = event["object_attributes"]
    project = _project(event)
    noted = next((name for name in _NOTED if event[name]), None)
    ticket = event[noted] if noted else PayloadPart(None)
    if noted:
        mark = gitlab.MARKS["Epic"] if gitlab.is_epic(ticket) else _NOTED[noted]
        parent = f"{project}{mark}{ticket['iid'].needed}"
        if ticket["confidential"] and not admission.confidential:
            return _replacing_issue_ids([deletion(SOURCE, parent, _latest_meant(ticket["updated_at"].time))], ticket)
    elif event["snippet"]:
        parent = f"{project}${event['snippet']['id'].needed}"
    else:
        parent = (event["commit"]["id"] or fields["commit_id"]).needed
    more = {"parent": f"{SOURCE}:{parent}", "body": fields["note"].value, "author": event["user"].value}
    if event["event_type"].text == "confidential_note":
        more["internal"] = True
    return _replacing_issue_ids(gitlab.note(_as_rest(event, fields, **more), admission), ticket)


def _push(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    project = _project(event)
    branch = event["ref"].needed.removeprefix("refs/heads/")
    return [drafts.pushed_commit(SOURCE, pushed, project, branch) for pushed in event["commits"]]


def _tag_push(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    project = _project(event)
    name = event["ref"].needed.removeprefix("refs/tags/")
    author = (event["user_username"] or event["user_name"]).text
    found = drafts.tag(SOURCE, project, name, event["message"].text, commit=event["checkout_sha"].text, author=author)
    # A deleted tag points at a SHA of zeros.
    if not event["after"].needed.strip("0"):
        return [deletion(SOURCE, found["id"])]
    return [found]


def _pipeline(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    # A pipeline that is retried has no time of its own to show it, but its jobs do.
    times = [job[name].time for job in event["builds"] for name in ("created_at", "started_at", "finished_at")]
    latest = drafts.stamp(drafts.latest(times))
    fields = _as_rest(event, event["object_attributes"], user=event["user"].value, **known(updated_at=latest))
    return gitlab.pipeline(fields, admission)


def _job(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    own = {name.removeprefix("build_"): value for name, value in event.value.items() if name.startswith("build_")}
    return gitlab.job(_as_rest(event, event, **own, pipeline={"id": event["pipeline_id"].value}), admission)


def _deployment(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields = {
        "id": event["deployment_id"].needed,
        "updated_at": event["status_changed_at"].value,
        "sha": (event["commit_url"].text or "").rpartition("/")[2],
        "web_url": event["deployable_url"].value,
    }
    return gitlab.deployment(_as_rest(event, event, **fields), admission)


def _release(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields = _as_rest(event, event, tag_name=event["tag"].needed, _links={"self": event["url"].value})
    found = gitlab.release(fields, admission)
    if event["action"].text == "delete":
        return [deletion(SOURCE, found[0]["id"])]
    return found


def _wiki_page(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields = event["object_attributes"]
    found = gitlab.wiki_page(_as_rest(event, fields, author=event["user"].value), admission)
    if fields["action"].text == "delete":
        return [deletion(SOURCE, found[0]["id"])]
    return found


_EVENTS: dict[str, Callable[[PayloadPart, Admission], ArtifactDrafts]] = {
    "issue": _ticket,
    "work_item": _ticket,
    "merge_request": _ticket,
    "note": _note,
    "push": _push,
    "tag_push": _tag_push,
    "pipeline": _pipeline,
    "build": _job,
    "deployment": _deployment,
    "release": _release,
    "wiki_page": _wiki_page,
}
