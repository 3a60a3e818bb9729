"""GitHub's webhooks. The event's name is only in a header, so each is known by the object that it carries."""

from collections.abc import Callable

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts, github
from factmill.processors.vendors.drafts import ArtifactDrafts, deletion, draft, just_after, known
from factmill.processors.vendors.github import SOURCE
from factmill.processors.vendors.part import Missing, PayloadPart


def read(event: PayloadPart, admission: Admission) -> ArtifactDrafts | None:
    """Return the drafts in a payload, or None if it is not GitHub's. Raises Missing."""
    if not _is_event(event):
        return github.read(event)
    for name, reader in _EVENTS.items():
        if event.has(name):
            return reader(event, name)
    return []


def _is_event(payload: PayloadPart) -> bool:
    return (
        payload.has("zen")
        or payload["sender"].has("login")
        or payload.has("repository", "pusher")
        or (payload.has("action") and payload["repository"].has("full_name"))
    )


def _inner(event: PayloadPart, name: str, **more: object) -> PayloadPart:
    """Return the object that an event carries, with its repository and any more fields added."""
    if not event[name].is_object:
        raise Missing(f"`{name}` is not an object")
    return PayloadPart(event[name].value | {"repository": event["repository"].value} | more, name)


def _carrying(reader: Callable[[PayloadPart], ArtifactDrafts]) -> Callable[[PayloadPart, str], ArtifactDrafts]:
    """Make an event's reader from the reader of the object that it carries."""

    def read_event(event: PayloadPart, name: str) -> ArtifactDrafts:
        found = reader(_inner(event, name))
        if event["action"].text in ("deleted", "transferred"):
            return [deletion(SOURCE, gone["id"], just_after(gone["updated"])) for gone in found]
        return found

    return read_event


def _release(event: PayloadPart, name: str) -> ArtifactDrafts:
    action = event["action"].text
    if action == "unpublished" or (action == "deleted" and not event[name]["draft"]):
        [published] = github.release(_inner(event, name, draft=False))
        return [deletion(SOURCE, published["id"])]
    return github.release(_inner(event, name))


def _comment(event: PayloadPart, name: str) -> ArtifactDrafts:
    ticket = event["issue"] or event["pull_request"] or event["discussion"]
    item = _inner(event, name, number=ticket["number"].value)
    if event["action"].text == "deleted":
        comment_id = drafts.comment_id(*github.comment_parent_and_number(item))
        return [deletion(SOURCE, comment_id, just_after(item["updated_at"].time))]
    return github.comment(item)


def _deployment_status(event: PayloadPart, name: str) -> ArtifactDrafts:
    outcome = event[name]
    changed = (outcome["updated_at"] or outcome["created_at"]).value
    return github.deployment(_inner(event, "deployment", status=outcome["state"].needed, updated_at=changed))


def _push(event: PayloadPart, name: str) -> ArtifactDrafts:
    project = event["repository"]["full_name"].needed
    ref = event["ref"].needed
    if ref.startswith("refs/tags/"):
        metadata = {"commit": event["head_commit"]["id"].text, "author": event["sender"]["login"].text}
        found = drafts.tag(SOURCE, project, ref.removeprefix("refs/tags/"), None, **metadata)
        if event["deleted"]:
            return [deletion(SOURCE, found["id"])]
        return [found]
    branch = ref.removeprefix("refs/heads/")
    commits = []
    for pushed in event["commits"]:
        # A commit that has been pushed before keeps the branch that it was made on.
        was_pushed_before = pushed["distinct"].value is False
        commits.append(drafts.pushed_commit(SOURCE, pushed, project, None if was_pushed_before else branch))
    return commits


def _ref(event: PayloadPart, name: str) -> ArtifactDrafts:
    if event["ref_type"].text != "tag":
        return []
    project = event["repository"]["full_name"].needed
    author = event["sender"]["login"].text
    found = drafts.tag(SOURCE, project, event["ref"].needed, None, author=author)
    # Of `create` and `delete`, only the first names the default branch.
    if event.has("master_branch"):
        return [found]
    return [deletion(SOURCE, found["id"])]


def _wiki_pages(event: PayloadPart, name: str) -> ArtifactDrafts:
    """Read a wiki event. It has each page's title and the summary of its edit, but not its text."""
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
