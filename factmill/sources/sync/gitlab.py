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
_NEXT = re.compile(r'<([^>]*)>;\s*rel="next"')
# A note moves its issue's updated_at only once a minute, and a slow transaction shows up after later ones.
_OVERLAP = timedelta(minutes=2)


class GitLab:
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
        with suppress(NotThere):
            return [self._client.get(_path(name)).body]
        query = {"include_subgroups": "true", "with_shared": "false", "simple": "true"}
        try:
            return self._all(f"/api/v4/groups/{quote(name, safe='')}/projects", query)
        except NotThere as error:
            problem = (
                "the token lacks the scope read_api"
                if error.status == 403
                else "the token sees no such project or group"
            )
            raise UsageError(f"{name} at {self._client.site}: {problem}") from None

    def changes(self, project: str, cursor: GitLabItem) -> Iterator[ApiPage]:
        for kind in ("issues", "merge_requests", "pipelines", "deployments"):
            path = f"{_path(project)}/{kind}"
            for items in self._updated(path, cursor.setdefault(kind, {})):
                yield ApiPage(
                    self._client.site + path, [each for item in items for each in self._with_notes(project, kind, item)]
                )
        yield from self._commits(project, cursor.setdefault("commits", {}))
        for kind, query in _LISTS.items():
            path = f"{_path(project)}/{kind}"
            digests = {_digest(item): item for item in self._all(path, query, optional=True)}
            before, cursor[kind] = set(cursor.get(kind, [])), list(digests)
            changed = [item | {"project": project} for digest, item in digests.items() if digest not in before]
            yield ApiPage(self._client.site + path, changed)

    def is_gone(self, project: str, artifact_id: str) -> bool:
        rest = artifact_id.removeprefix(project)
        kind = next((kind for kind, mark in _MARKS.items() if re.fullmatch(mark + r"\d+", rest)), None)
        page = re.fullmatch("/(release|tag|wiki)-(.+)", rest)
        if not kind and not page:
            return False
        kind = kind or {"release": "releases", "tag": "repository/tags", "wiki": "wikis"}[page[1] if page else ""]
        try:
            self._client.get(f"{_path(project)}/{kind}/{quote(page[2] if page else rest[1:], safe='')}")
        except NotThere as error:
            return error.status == 404
        return False

    def _updated(self, path: str, position: GitLabItem) -> Iterator[list[GitLabItem]]:
        """Each page is asked for by the last one's time: numbered pages shift when an item changes meanwhile."""
        since = position.get("since") and stamp(parse_time(position["since"]) - _OVERLAP)
        while True:
            query = {"order_by": "updated_at", "sort": "asc"} | ({"updated_after": since} if since else {})
            for items, has_more in self._pages(path, query, optional=True):
                seen = position.get("seen", {})
                marks = {str(item["id"]): [item["updated_at"], item.get("user_notes_count")] for item in items}
                fresh = [item for item in items if seen.get(str(item["id"])) != marks[str(item["id"])]]
                if fresh:
                    latest = max(parse_time(mark[0]) for mark in (seen | marks).values())
                    recent = {
                        key: mark for key, mark in (seen | marks).items() if parse_time(mark[0]) >= latest - _OVERLAP
                    }
                    position.update(since=stamp(latest), seen=recent)
                    yield fresh
                last = items and stamp(parse_time(items[-1]["updated_at"]))
                if has_more and last and (not since or parse_time(last) > parse_time(since)):
                    since = last
                    break
            else:
                return

    def _with_notes(self, project: str, kind: str, item: GitLabItem) -> list[GitLabItem]:
        """An item with its links, and its notes."""
        item = item | {"project": project}
        if kind not in _MARKS or (item.get("confidential") and not self._confidential):
            return [item]
        path = f"{_path(project)}/{kind}/{item['iid']}"
        if kind == "issues":
            links = self._all(f"{path}/links", {}, optional=True)
            item["links"] = [link for link in links if self._confidential or not link.get("confidential")]
        parent = {"project": project, "parent": f"gitlab:{project}{_MARKS[kind]}{item['iid']}"}
        notes = self._all(f"{path}/notes", {"sort": "asc", "order_by": "created_at"}, optional=True)
        return [item, *(note | parent | {"web_url": f"{item['web_url']}#note_{note['id']}"} for note in notes)]

    def _commits(self, project: str, position: GitLabItem) -> Iterator[ApiPage]:
        """By how each branch has moved, not by date: an old commit can be pushed today."""
        path, heads = f"{_path(project)}/repository/commits", position.setdefault("heads", {})
        branches = self._all(f"{_path(project)}/repository/branches", {}, optional=True)
        trunk = None
        for branch in sorted(branches, key=lambda branch: not branch.get("default")):
            name, head = branch["name"], branch["commit"]["id"]
            if heads.get(name) != head:
                # A new commit on the default branch is most often a merged one, which keeps the branch it was made on.
                context = {"project": project} | ({} if branch.get("default") else {"branch": name})
                for items in self._between(path, trunk or heads.get(name), head, position):
                    yield ApiPage(self._client.site + path, [item | context for item in items])
                heads[name] = head
            trunk = head if branch.get("default") else trunk
        position["heads"] = {branch["name"]: heads[branch["name"]] for branch in branches}

    def _between(self, path: str, old: str | None, new: str, position: GitLabItem) -> Iterator[list[GitLabItem]]:
        """A range of SHAs never changes, so a long history can be resumed by page."""
        span = f"{old}..{new}" if old else new
        if old:
            try:
                self._client.get(f"{path}/{old}")
            except NotThere:
                # Rewritten, and since collected.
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
        """Only the headers say whether there is more: a page is empty if the token may see nothing on it.

        `optional` is for a feature that a project may have turned off.
        """
        query, is_first = {"per_page": 100, **query}, True
        while True:
            try:
                items, headers = self._client.get_list(path, query)
            except NotThere as error:
                if optional and is_first and error.status != 400:
                    return
                raise
            link, number = _NEXT.search(headers.get("link", "")), headers.get("x-next-page")
            # Only a link's query is used, since behind a proxy its host is often not the one that we can reach.
            following = {
                **query,
                **({"page": number} if number else dict(parse_qsl(urlsplit(link[1]).query)) if link else {}),
            }
            yield items, following != query
            if following == query:
                return
            query, is_first = following, False


def _path(project: str) -> str:
    return f"/api/v4/projects/{quote(project, safe='')}"


def _digest(item: GitLabItem) -> str:
    return hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:12]
