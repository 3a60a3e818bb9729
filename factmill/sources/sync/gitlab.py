"""Following GitLab projects."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from urllib.parse import quote

from factmill.models.fields import parse_time
from factmill.processors.vendors.drafts import comment_id, stamp
from factmill.sources.sync.client import NotThere, TrackerClient
from factmill.sources.sync.gitlab_pages import GitLabItem, project_path, read_all, read_pages
from factmill.sources.sync.gitlab_projects import find_projects, locate_project
from factmill.sources.sync.item_retries import ItemRetries
from factmill.sources.sync.results import READ_ERRORS, ApiFailure, ApiPage, TrackerProject, detail_of

_MARKS = {"issues": "#", "merge_requests": "!"}
_RUNS = {"pipelines": "/pipeline-", "deployments": "/deployment-"}
_LISTS = {"releases": "/release-", "repository/tags": "/tag-", "wikis": "/wiki-"}
"""In all three, an endpoint has what stands between the project and the rest of an artifact's id."""
# A note moves its issue's updated_at only once a minute, and a slow transaction shows up after later ones.
_OVERLAP = timedelta(minutes=2)


class GitLab:
    """The `TrackerSource` for GitLab's REST API."""

    def __init__(self, client: TrackerClient, confidential: bool) -> None:
        self._client = client
        self._confidential = confidential

    def projects(self, name: str | None) -> list[TrackerProject]:
        return find_projects(self._client, name)

    def locate(self, project: TrackerProject) -> TrackerProject | None:
        return locate_project(self._client, project)

    def changes(self, project: str, cursor: GitLabItem) -> Iterator[ApiPage | ApiFailure]:
        for kind, mark in _MARKS.items():
            yield from self._isolated(self._tickets(project, kind, cursor.setdefault(kind, {})), project + mark)
        for kind, mark in _RUNS.items():
            yield from self._isolated(self._runs(project, kind, cursor.setdefault(kind, {})), project + mark)
        yield from self._isolated(self._commits(project, cursor.setdefault("commits", {})), None)
        for kind, mark in _LISTS.items():
            yield from self._isolated(self._changed_in_list(project, kind, cursor), project + mark)

    def comment_ids(self, payload: GitLabItem) -> list[str]:
        parent = str(payload.get("parent") or "").removeprefix("gitlab:")
        return [comment_id(parent, str(payload.get("id")))] if parent else []

    def is_gone(self, project: str, artifact_id: str) -> bool:
        path = _item_path(project, artifact_id)
        if path is None:
            return False
        try:
            self._client.get(path)
        except NotThere as error:
            return error.status == 404
        return False

    def _isolated(self, results: Iterator[ApiPage | ApiFailure], unread: str | None) -> Iterator[ApiPage | ApiFailure]:
        """Yield the results of one part of a project, and end with a failure if reading it raises."""
        try:
            yield from results
        except READ_ERRORS as error:
            yield ApiFailure(detail_of(error, self._client.site), unread)

    def _tickets(self, project: str, kind: str, position: GitLabItem) -> Iterator[ApiPage | ApiFailure]:
        path = f"{project_path(project)}/{kind}"
        retries = ItemRetries(
            position,
            origin=self._client.site + path,
            id_prefix=project + _MARKS[kind],
            complete=partial(self._with_notes, project, kind),
            fetch=lambda number: self._client.get(f"{path}/{number}").body,
        )
        yield from retries.read_again()
        for items in self._updated(path, position):
            yield from retries.read_page([(str(item.get("iid")), item) for item in items])

    def _runs(self, project: str, kind: str, position: GitLabItem) -> Iterator[ApiPage]:
        path = f"{project_path(project)}/{kind}"
        for items in self._updated(path, position):
            yield ApiPage(self._client.site + path, [item | {"project": project} for item in items])

    def _changed_in_list(self, project: str, kind: str, cursor: GitLabItem) -> Iterator[ApiPage]:
        """Read a list that has no times of change whole, and keep the items whose digests the cursor lacks."""
        path = f"{project_path(project)}/{kind}"
        query = {"with_content": 1} if kind == "wikis" else {}
        digests = {_digest(item): item for item in read_all(self._client, path, query, optional=True)}
        before = set(cursor.get(kind, []))
        cursor[kind] = list(digests)
        changed = [item | {"project": project} for digest, item in digests.items() if digest not in before]
        yield ApiPage(self._client.site + path, changed)

    def _updated(self, path: str, position: GitLabItem) -> Iterator[list[GitLabItem]]:
        """Yield the items that were updated since a position, oldest first.

        Each page is asked for by the last one's time, since numbered pages shift when an item changes meanwhile.
        Page numbers are used only to get past a whole page of items with one time.
        """
        since = None
        if position.get("since"):
            since = stamp(parse_time(position["since"]) - _OVERLAP)
        while True:
            query = {"order_by": "updated_at", "sort": "asc"}
            if since:
                query["updated_after"] = since
            for items, has_more in read_pages(self._client, path, query, optional=True):
                dated = [item for item in items if _is_dated(item)]
                # An item that the position cannot hold is passed on, and is refused alone if it is broken.
                fresh = _take_fresh(dated, position) + [item for item in items if not _is_dated(item)]
                if fresh:
                    yield fresh
                if has_more and _ends_after(dated, since):
                    since = stamp(parse_time(dated[-1]["updated_at"]))
                    break
            else:
                return

    def _with_notes(self, project: str, kind: str, item: GitLabItem) -> Iterator[GitLabItem]:
        """Yield an item with its links, and then its notes."""
        item = item | {"project": project}
        if not item.get("iid") or (item.get("confidential") and not self._confidential):
            yield item
            return
        path = f"{project_path(project)}/{kind}/{item['iid']}"
        if kind == "issues":
            links = read_all(self._client, f"{path}/links", {}, optional=True)
            item["links"] = [link for link in links if self._confidential or not link.get("confidential")]
        yield item
        parent = {"project": project, "parent": f"gitlab:{project}{_MARKS[kind]}{item['iid']}"}
        for note in read_all(self._client, f"{path}/notes", {"sort": "asc", "order_by": "created_at"}):
            yield note | parent | {"web_url": f"{item['web_url']}#note_{note.get('id')}"}

    def _commits(self, project: str, position: GitLabItem) -> Iterator[ApiPage | ApiFailure]:
        """Yield new commits by how each branch has moved, not by date: an old commit can be pushed today."""
        heads = position.setdefault("heads", {})
        branches = read_all(self._client, f"{project_path(project)}/repository/branches", {}, optional=True)
        trunk = None
        for branch in sorted(branches, key=lambda branch: not branch.get("default")):
            yield from self._isolated(self._branch_commits(project, branch, trunk, position), None)
            if branch.get("default"):
                trunk = branch["commit"]["id"]
        names = {branch.get("name") for branch in branches}
        position["heads"] = {name: head for name, head in heads.items() if name in names}

    def _branch_commits(
        self, project: str, branch: GitLabItem, trunk: str | None, position: GitLabItem
    ) -> Iterator[ApiPage]:
        path = f"{project_path(project)}/repository/commits"
        heads = position["heads"]
        name = branch["name"]
        head = branch["commit"]["id"]
        if heads.get(name) == head:
            return
        context = {"project": project}
        # A new commit on the default branch is most often a merged one, which keeps the branch it was made on.
        if not branch.get("default"):
            context["branch"] = name
        for items in self._between(path, trunk or heads.get(name), head, position):
            yield ApiPage(self._client.site + path, [item | context for item in items])
        heads[name] = head

    def _between(self, path: str, old: str | None, new: str, position: GitLabItem) -> Iterator[list[GitLabItem]]:
        """Yield the commits after `old`, up to `new`. Such a range never changes, so it can be resumed by page."""
        span = f"{old}..{new}" if old else new
        if old:
            try:
                self._client.get(f"{path}/{old}")
            except NotThere:
                # The old head was rewritten, and has since been collected.
                span = new
        done = position["pages"] if position.get("span") == span else 0
        for items, _ in read_pages(self._client, path, {"ref_name": span, "page": done + 1}):
            done += 1
            position.update(span=span, pages=done)
            yield items
        position.update(span=None, pages=0)


def _is_dated(item: GitLabItem) -> bool:
    try:
        parse_time(item.get("updated_at"))
    except ValueError:
        return False
    return "id" in item


def _take_fresh(items: list[GitLabItem], position: GitLabItem) -> list[GitLabItem]:
    """Return the items that the position has not seen as they are now, and move it past them."""
    seen = position.get("seen", {})
    marks = {str(item["id"]): [item["updated_at"], item.get("user_notes_count")] for item in items}
    fresh = [item for item in items if seen.get(str(item["id"])) != marks[str(item["id"])]]
    if fresh:
        seen = seen | marks
        latest = max(parse_time(mark[0]) for mark in seen.values())
        recent = {key: mark for key, mark in seen.items() if parse_time(mark[0]) >= latest - _OVERLAP}
        position.update(since=stamp(latest), seen=recent)
    return fresh


def _ends_after(items: list[GitLabItem], since: str | None) -> bool:
    if not items:
        return False
    return not since or parse_time(items[-1]["updated_at"]) > parse_time(since)


def _item_path(project: str, artifact_id: str) -> str | None:
    """Return where the API has an artifact, or None for a kind whose deletion is not followed."""
    rest = artifact_id.removeprefix(project)
    for kind, mark in _MARKS.items():
        if re.fullmatch(mark + r"\d+", rest):
            return f"{project_path(project)}/{kind}/{rest.removeprefix(mark)}"
    for kind, mark in _LISTS.items():
        if rest.startswith(mark):
            return f"{project_path(project)}/{kind}/{quote(rest.removeprefix(mark), safe='')}"
    return None


def _digest(item: GitLabItem) -> str:
    return hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:12]
