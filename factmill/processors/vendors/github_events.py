"""GitHub's webhooks. The event's name is only in a header, so each is known by the object that it carries."""

from collections.abc import Callable

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts, github
from factmill.processors.vendors.drafts import ArtifactDrafts, deletion, draft, just_after, known
from factmill.processors.vendors.github import SOURCE
from factmill.processors.vendors.part import Missing, PayloadPart


def read(event: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    is_event = event.has("zen") or event["sender"].has("login") or event.has("repository", "pusher")
    if not (is_event or (event.has("action") and event["repository"].has("full_name"))):
        return github.read(event)
    name = next((name for name in _EVENTS if event.has(name)), None)
    return _EVENTS[name](event, name) if name else []


def _inner(event: PayloadPart, name: str, **more: object) -> PayloadPart:
    if not event[name].has():
        raise Missing(f"`{name}` is not an object")
    return PayloadPart(event[name].value | {"repository": event["repository"].value} | more, name)


def _carrying(reader: Callable[[PayloadPart], ArtifactDrafts]) -> Callable[[PayloadPart, str], ArtifactDrafts]:
    def read_event(event: PayloadPart, name: str) -> ArtifactDrafts:
        found = reader(_inner(event, name))
        if event["action"].text in ("deleted", "transferred"):
            return [deletion(SOURCE, gone["id"], just_after(gone["updated"])) for gone in found]
        return found

    return read_event


def _release(event: PayloadPart, name: str) -> ArtifactDrafts:
    if event["action"].text == "unpublished" or (event["action"].text == "deleted" and not event[name]["draft"]):
        return [deletion(SOURCE, github.release(_inner(event, name, draft=False))[0]["id"])]
    return github.release(_inner(event, name))


def _comment(event: PayloadPart, name: str) -> ArtifactDrafts:
    item = _inner(event, name, number=(event["issue"] or event["pull_request"] or event["discussion"])["number"].value)
    if event["action"].text == "deleted":
        return [
            deletion(
                SOURCE, drafts.comment_id(*github.comment_parent_and_number(item)), just_after(item["updated_at"].time)
            )
        ]
    return github.comment(item)


def _deployment_status(event: PayloadPart, name: str) -> ArtifactDrafts:
    outcome = event[name]
    changed = (outcome["updated_at"] or outcome["created_at"]).value
    return github.deployment(_inner(event, "deployment", status=outcome["state"].needed, updated_at=changed))


def _push(event: PayloadPart, name: str) -> ArtifactDrafts:
    project, ref = event["repository"]["full_name"].needed, event["ref"].needed
    if ref.startswith("refs/tags/"):
        metadata = {"commit": event["head_commit"]["id"].text, "author": event["sender"]["login"].text}
        found = drafts.tag(SOURCE, project, ref.removeprefix("refs/tags/"), None, **metadata)
        return [deletion(SOURCE, found["id"]) if event["deleted"] else found]
    branch = ref.removeprefix("refs/heads/")
    # A commit that has been pushed before keeps the branch that it was made on.
    return [
        drafts.pushed_commit(SOURCE, pushed, project, None if pushed["distinct"].value is False else branch)
        for pushed in event["commits"]
    ]


def _ref(event: PayloadPart, name: str) -> ArtifactDrafts:
    if event["ref_type"].text != "tag":
        return []
    project, author = event["repository"]["full_name"].needed, event["sender"]["login"].text
    found = drafts.tag(SOURCE, project, event["ref"].needed, None, author=author)
    # Of `create` and `delete`, only the first names the default branch.
    return [found if event.has("master_branch") else deletion(SOURCE, found["id"])]


def _wiki_pages(event: PayloadPart, name: str) -> ArtifactDrafts:
    """The event has each page's title and the summary of its edit, but not its text."""
    project = event["repository"]["full_name"].needed
    return [
        draft(
            SOURCE,
            "wiki",
            f"{project}/wiki-{page['page_name'].needed}",
            known(title=page["title"].needed, summary=page["summary"].text),
            known(project=project, author=event["sender"]["login"].text),
            url=page["html_url"].text,
            partial=True,
        )
        for page in event["pages"]
    ]


# The first that an event carries is what it is about; a comment's event has its issue too.
_EVENTS: dict[str, Callable[[PayloadPart, str], ArtifactDrafts]] = {
    "comment": _comment,
    "review": _comment,
    "pull_request": _carrying(github.ticket),
    "issue": _carrying(github.ticket),
    "discussion": _carrying(github.ticket),
    "release": _release,
    "deployment_status": _deployment_status,
    "workflow_job": _carrying(github.job),
    "deployment": _carrying(github.deployment),
    "workflow_run": _carrying(github.pipeline),
    "commits": _push,
    "ref_type": _ref,
    "pages": _wiki_pages,
}
