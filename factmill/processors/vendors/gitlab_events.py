"""GitLab's webhooks. They name people and milestones by number, so what they give is partial."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts, gitlab
from factmill.processors.vendors.drafts import ArtifactDrafts, deletion, known, project_named
from factmill.processors.vendors.gitlab import SOURCE
from factmill.processors.vendors.part import Missing, PayloadPart

_NOTED = {"issue": "#", "work_item": "#", "merge_request": "!"}


def read(event: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    if kind := event["object_kind"].text or (event["event_name"].text if event.has("project_id") else None):
        return _EVENTS[kind](event, admission) if kind in _EVENTS else []
    return [] if event.has("event_name", "created_at") else gitlab.read(event, admission)


def _project(event: PayloadPart) -> str:
    try:
        home = urlsplit((event["project"]["web_url"] or event["repository"]["homepage"]).text or "").path.strip("/")
    except ValueError:
        home = None
    page = gitlab.project_in(event["object_attributes"]["url"])
    return project_named(event, event["project"]["path_with_namespace"].text, home, page)


def _as_rest(event: PayloadPart, fields: PayloadPart, **more: Any) -> PayloadPart:
    if not fields.has():
        raise Missing(f"`{fields.path}` is missing or is not an object")
    return PayloadPart(fields.value | {"project": _project(event), "web_url": fields["url"].value} | more, fields.path)


def _ticket(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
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
    found = gitlab.ticket(_as_rest(event, fields, **more), admission, partial=True)
    if fields["action"].text in ("delete", "destroy"):
        return [deletion(SOURCE, found[0]["id"], drafts.just_after(found[0]["updated"]))]
    return found


def _note(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields, project = event["object_attributes"], _project(event)
    noted = next((name for name in _NOTED if event[name]), None)
    if noted:
        parent = f"{project}{_NOTED[noted]}{event[noted]['iid'].needed}"
        if event[noted]["confidential"] and not admission.confidential:
            return [deletion(SOURCE, parent, event[noted]["updated_at"].time)]
    elif event["snippet"]:
        parent = f"{project}${event['snippet']['id'].needed}"
    else:
        parent = (event["commit"]["id"] or fields["commit_id"]).needed
    more = {"parent": f"{SOURCE}:{parent}", "body": fields["note"].value, "author": event["user"].value}
    if event["event_type"].text == "confidential_note":
        more["internal"] = True
    return gitlab.note(_as_rest(event, fields, **more), admission)


def _push(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    project, branch = _project(event), event["ref"].needed.removeprefix("refs/heads/")
    return [drafts.pushed_commit(SOURCE, pushed, project, branch) for pushed in event["commits"]]


def _tag_push(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    project, name = _project(event), event["ref"].needed.removeprefix("refs/tags/")
    author = (event["user_username"] or event["user_name"]).text
    found = drafts.tag(SOURCE, project, name, event["message"].text, commit=event["checkout_sha"].text, author=author)
    return [found if event["after"].needed.strip("0") else deletion(SOURCE, found["id"])]


def _pipeline(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    # A pipeline that is retried has no time of its own to show it, but its jobs do.
    times = [job[name].time for job in event["builds"] for name in ("created_at", "started_at", "finished_at")]
    latest = drafts.stamp(max(filter(None, times), default=None))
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
    return [deletion(SOURCE, found[0]["id"])] if event["action"].text == "delete" else found


def _wiki_page(event: PayloadPart, admission: Admission) -> ArtifactDrafts:
    fields = event["object_attributes"]
    found = gitlab.wiki_page(_as_rest(event, fields, author=event["user"].value), admission)
    return [deletion(SOURCE, found[0]["id"])] if fields["action"].text == "delete" else found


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
