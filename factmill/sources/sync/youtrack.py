"""Following YouTrack projects.

A query's dates are in the time zone of the token's owner, so none is used: issues are read newest first, down to
the cursor. In that order an edit meanwhile only repeats an issue. A deletion could skip one, so pages overlap.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from factmill.errors import Unavailable, UsageError
from factmill.sources.sync.client import ApiPage, NotThere, TrackerClient

YouTrackItem = dict[str, Any]

_VISIBILITY = "visibility(permittedGroups(id),permittedUsers(id))"
_COMMENT = f"id,text,created,updated,deleted,author(login),{_VISIBILITY}"
_ISSUE = (
    f"idReadable,summary,description,created,updated,resolved,reporter(login),tags(name),{_VISIBILITY},"
    "customFields(name,projectCustomField(field(fieldType(id))),value(name,login,presentation,text,isResolved)),"
    "links(direction,linkType(name,sourceToTarget,targetToSource),issues(idReadable)),"
    f"commentsCount,comments({_COMMENT})"
)
_PAGE = 100
_FIRST_PAGE = 10
_MAX_STEPS_BACK = 500
_OVERLAP_MS = 120_000


class YouTrack:
    """The `TrackerSource` for YouTrack's REST API."""

    def __init__(self, client: TrackerClient, confidential: bool) -> None:
        self._client = client

    def projects(self, named: Sequence[str]) -> list[str]:
        projects = self._all("/api/admin/projects", "shortName,name")
        keys = {}
        for field in ("name", "shortName"):
            for project in projects:
                keys[str(project.get(field)).casefold()] = project["shortName"]
        if not named:
            return list(dict.fromkeys(keys.values()))
        for name in named:
            if name.casefold() not in keys:
                raise UsageError(f"{name} at {self._client.site}: the token sees no such project")
        return list(dict.fromkeys(keys[name.casefold()] for name in named))

    def changes(self, project: str, cursor: YouTrackItem) -> Iterator[ApiPage]:
        if "unfinished" in cursor:
            yield from self._sweep(project, cursor)
        yield from self._sweep(project, cursor)

    def _sweep(self, project: str, cursor: YouTrackItem) -> Iterator[ApiPage]:
        """Read the issues from the newest down to those of the last sweep.

        The cursor's `seen` has the newest issues of the last whole sweep, with the time that each was updated.
        An `unfinished` sweep has how many issues to `skip`, the `last` one's key and the time that it `reached`.
        """
        before: dict[str, int] = cursor.get("seen", {})
        floor = max(before.values(), default=0) - _OVERLAP_MS
        sweep = cursor.get("unfinished") or {"skip": 0, "last": None, "reached": None, "seen": {}}
        steps_back = 0
        while True:
            skip = max(0, sweep["skip"] - 1)
            size = _FIRST_PAGE if before and not sweep["skip"] else _PAGE
            issues = self._newest_first(project, skip, size)
            if skip and _may_have_skipped(issues, sweep):
                steps_back += 1
                if steps_back > _MAX_STEPS_BACK:
                    raise Unavailable(f"the issues of {project} keep changing places; the next sync tries again")
                sweep["skip"] = max(0, skip - _PAGE // 2)
                continue
            if skip + len(issues) <= sweep["skip"]:
                break
            wanted = [issue for issue in issues if issue["updated"] >= floor]
            fresh = self._fresh(wanted, before | sweep["seen"] | {sweep["last"]: sweep["reached"]})
            sweep["seen"] = _newest_seen(sweep["seen"], wanted)
            sweep.update(skip=skip + len(issues), last=issues[-1]["idReadable"], reached=issues[-1]["updated"])
            cursor["unfinished"] = sweep
            yield ApiPage(f"{self._client.site}/api/issues", fresh)
            if len(wanted) < len(issues):
                break
        cursor.pop("unfinished", None)
        cursor["seen"] = sweep["seen"] or before

    def _newest_first(self, project: str, skip: int, size: int) -> list[YouTrackItem]:
        query = {"query": f"project: {{{project}}} sort by: updated desc", "fields": _ISSUE}
        issues: list[YouTrackItem] = self._client.get_list("/api/issues", query | {"$skip": skip, "$top": size}).body
        return issues

    def _fresh(self, issues: list[YouTrackItem], seen: dict[str, int]) -> list[YouTrackItem]:
        """Return the issues that have been updated since they were seen, each with all its comments."""
        return [self._with_comments(issue) for issue in issues if seen.get(issue["idReadable"]) != issue["updated"]]

    def is_gone(self, project: str, artifact_id: str) -> bool:
        if not artifact_id.removeprefix(project + "-").isdigit():
            return False
        try:
            found = self._client.get(f"/api/issues/{quote(artifact_id, safe='')}", {"fields": "idReadable"}).body
        except NotThere as error:
            return error.status == 404
        return bool(found["idReadable"] != artifact_id)

    def _with_comments(self, issue: YouTrackItem) -> YouTrackItem:
        key = quote(issue["idReadable"], safe="")
        if (issue.get("commentsCount") or 0) > len(issue.get("comments") or []):
            with suppress(NotThere):
                issue = issue | {"comments": self._all(f"/api/issues/{key}/comments", _COMMENT)}
        return issue | {"url": f"{self._client.site}/issue/{key}"}

    def _all(self, path: str, fields: str) -> list[YouTrackItem]:
        """Read pages until one is empty, since a server may allow fewer in a page than we ask for."""
        found: list[YouTrackItem] = []
        while page := self._client.get_list(path, {"fields": fields, "$skip": len(found), "$top": _PAGE}).body:
            if page == found[: len(page)]:
                break
            found += page
        return found


def _may_have_skipped(issues: list[YouTrackItem], sweep: YouTrackItem) -> bool:
    """Tell whether a page fails to overlap the one before it, as when an issue was deleted meanwhile."""
    if not issues:
        return True
    return bool(issues[0]["idReadable"] != sweep["last"] and issues[0]["updated"] <= sweep["reached"])


def _newest_seen(seen: dict[str, int], issues: list[YouTrackItem]) -> dict[str, int]:
    """Add issues to those seen, and keep the ones that the next sweep will overlap."""
    seen = seen | {issue["idReadable"]: issue["updated"] for issue in issues}
    newest = max(seen.values(), default=0)
    return {key: time for key, time in seen.items() if time >= newest - _OVERLAP_MS}
