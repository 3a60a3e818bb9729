"""Following GitLab projects."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from factmill.errors import UsageError
from factmill.models.fields import parse_time
from factmill.processors.vendors.drafts import stamp
from factmill.sources.sync.client import ApiPage, NotThere, TrackerClient

GitLabItem = dict[str, Any]

_MARKS = {"issues": "#", "merge_requests": "!"}
_LISTS: dict[str, GitLabItem] = {"releases": {}, "repository/tags": {}, "wikis": {"with_content": 1}}
_LIST_OF = {"release": "releases", "tag": "repository/tags", "wiki": "wikis"}
_NEXT = re.compile(r'<([^>]*)>;\s*rel="next"')
# A note moves its issue's updated_at only once a minute, and a slow transaction shows up after later ones.
_OVERLAP = timedelta(minutes=2)


class GitLab:
    """The `TrackerSource` for GitLab's REST API."""

    def __init__(self, client: TrackerClient, confidential: bool) -> None:
        self._client = client
        self._confidential = confidential

    def projects(self, named: Sequence[str]) -> list[str]:
        if not named:
            found = self._all("/api/v4/projects", {"membership": "true", "simple": "true", "order_by": "id"})
        else:
            found = [project for name in named for project in self._named(name)]
        return list(dict.fromkeys(project["path_with_namespace"] for project in found))

    def _named(self, name: str) -> list[GitLabItem]:
        """Return the project of this name, or the projects of the group of this name."""
        with suppress(NotThere):
            return [self._client.get(_path(name)).body]
        query = {"include_subgroups": "true", "with_shared": "false", "simple": "true"}
        try:
            return self._all(f"/api/v4/groups/{quote(name, safe='')}/projects", query)
        except NotThere as error:
            if error.status == 403:
                problem = "the token lacks the scope read_api"
            else:
                problem = "the token sees no such project or group"
            raise UsageError(f"{name} at {self._client.site}: {problem}") from None

    def changes(self, project: str, cursor: GitLabItem) -> Iterator[ApiPage]:
        for kind in ("issues", "merge_requests", "pipelines", "deployments"):
            path = f"{_path(project)}/{kind}"
            for items in self._updated(path, cursor.setdefault(kind, {})):
                complete = [each for item in items for each in self._with_notes(project, kind, item)]
                yield ApiPage(self._client.site + path, complete)
        yield from self._commits(project, cursor.setdefault("commits", {}))
        for kind in _LISTS:
            yield self._changed_in_list(project, kind, cursor)

    def is_gone(self, project: str, artifact_id: str) -> bool:
        path = _item_path(project, artifact_id)
        if path is None:
            return False
        try:
            self._client.get(path)
        except NotThere as error:
            return error.status == 404
        return False

    def _changed_in_list(self, project: str, kind: str, cursor: GitLabItem) -> ApiPage:
        """Read a list that has no times of change whole, and keep the items whose digests the cursor lacks."""
        path = f"{_path(project)}/{kind}"
        digests = {_digest(item): item for item in self._all(path, _LISTS[kind], optional=True)}
        before = set(cursor.get(kind, []))
        cursor[kind] = list(digests)
        changed = [item | {"project": project} for digest, item in digests.items() if digest not in before]
        return ApiPage(self._client.site + path, changed)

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
            for items, has_more in self._pages(path, query, optional=True):
                fresh = _take_fresh(items, position)
                if fresh:
                    yield fresh
                if has_more and _ends_after(items, since):
                    since = stamp(parse_time(items[-1]["updated_at"]))
                    break
            else:
                return

    def _with_notes(self, project: str, kind: str, item: GitLabItem) -> list[GitLabItem]:
        """Return an item with its links, followed by its notes."""
        item = item | {"project": project}
        if kind not in _MARKS or (item.get("confidential") and not self._confidential):
            return [item]
        path = f"{_path(project)}/{kind}/{item['iid']}"
        if kind == "issues":
            links = self._all(f"{path}/links", {}, optional=True)
            item["links"] = [link for link in links if self._confidential or not link.get("confidential")]
        parent = {"project": project, "parent": f"gitlab:{project}{_MARKS[kind]}{item['iid']}"}
        notes = self._all(f"{path}/notes", {"sort": "asc", "order_by": "created_at"}, optional=True)
        found = [item]
        for note in notes:
            found.append(note | parent | {"web_url": f"{item['web_url']}#note_{note['id']}"})
        return found

    def _commits(self, project: str, position: GitLabItem) -> Iterator[ApiPage]:
        """Yield new commits by how each branch has moved, not by date: an old commit can be pushed today."""
        path = f"{_path(project)}/repository/commits"
        heads = position.setdefault("heads", {})
        branches = self._all(f"{_path(project)}/repository/branches", {}, optional=True)
        trunk = None
        for branch in sorted(branches, key=lambda branch: not branch.get("default")):
            name = branch["name"]
            head = branch["commit"]["id"]
            if heads.get(name) != head:
                context = {"project": project}
                # A new commit on the default branch is most often a merged one, which keeps the branch it was made on.
                if not branch.get("default"):
                    context["branch"] = name
                for items in self._between(path, trunk or heads.get(name), head, position):
                    yield ApiPage(self._client.site + path, [item | context for item in items])
                heads[name] = head
            if branch.get("default"):
                trunk = head
        position["heads"] = {branch["name"]: heads[branch["name"]] for branch in branches}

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
        for items, _ in self._pages(path, {"ref_name": span, "page": done + 1}):
            done += 1
            position.update(span=span, pages=done)
            yield items
        position.update(span=None, pages=0)

    def _all(self, path: str, query: Mapping[str, Any], optional: bool = False) -> list[GitLabItem]:
        return [item for items, _ in self._pages(path, query, optional) for item in items]

    def _pages(
        self, path: str, query: Mapping[str, Any], optional: bool = False
    ) -> Iterator[tuple[list[GitLabItem], bool]]:
        """Yield each page, and whether more follow. Only the headers tell: a page may be empty for this token.

        `optional` is for a feature that a project may have turned off.
        """
        query = {"per_page": 100, **query}
        is_first = True
        while True:
            try:
                items, headers = self._client.get_list(path, query)
            except NotThere as error:
                if optional and is_first and error.status != 400:
                    return
                raise
            following = {**query, **_next_page(headers)}
            has_more = following != query
            yield items, has_more
            if not has_more:
                return
            query = following
            is_first = False


def _next_page(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the parameters that ask for the next page. There are none after the last."""
    number = headers.get("x-next-page")
    if number:
        return {"page": number}
    link = _NEXT.search(headers.get("link", ""))
    if link:
        # Only a link's query is used, since behind a proxy its host is often not the one that we can reach.
        return dict(parse_qsl(urlsplit(link[1]).query))
    return {}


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
            return f"{_path(project)}/{kind}/{quote(rest[1:], safe='')}"
    page = re.fullmatch("/(release|tag|wiki)-(.+)", rest)
    if page:
        return f"{_path(project)}/{_LIST_OF[page[1]]}/{quote(page[2], safe='')}"
    return None


def _path(project: str) -> str:
    return f"/api/v4/projects/{quote(project, safe='')}"


def _digest(item: GitLabItem) -> str:
    return hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:12]
