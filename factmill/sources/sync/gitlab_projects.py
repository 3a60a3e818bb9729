"""Finding GitLab's projects, wherever they have been moved."""

import re
from contextlib import suppress
from urllib.parse import quote

from factmill.errors import UsageError
from factmill.processors.vendors.gitlab import is_scheduled_for_deletion
from factmill.sources.sync.client import NotThere, Redirected, TrackerClient
from factmill.sources.sync.gitlab_pages import GitLabItem, project_path, read_all
from factmill.sources.sync.results import TrackerProject

_ID_IN_ADDRESS = re.compile(r"/api/v4/projects/(\d+)$")


def find_projects(client: TrackerClient, name: str | None) -> list[TrackerProject]:
    """Return the project of this name, the projects of the group of this name, or with no name all of the token's."""
    if name is None:
        query = {"membership": "true", "simple": "true", "order_by": "id"}
        return [_project(item) for item in read_all(client, "/api/v4/projects", query)]
    with suppress(NotThere):
        return [_fetch(client, name)]
    query = {"include_subgroups": "true", "with_shared": "false", "simple": "true"}
    try:
        return [_project(item) for item in read_all(client, f"/api/v4/groups/{quote(name, safe='')}/projects", query)]
    except NotThere as error:
        if error.status == 403:
            problem = "the token lacks the scope read_api"
        else:
            problem = "the token sees no such project or group"
        raise UsageError(f"{name} at {client.site}: {problem}") from None


def locate_project(client: TrackerClient, project: TrackerProject) -> TrackerProject | None:
    """Return a project as it is now, or None if GitLab says that there is no such project."""
    try:
        return _fetch(client, project.id or project.name)
    except NotThere as error:
        return None if error.status == 404 else project


def _fetch(client: TrackerClient, name_or_id: str) -> TrackerProject:
    try:
        return _project(client.get(project_path(name_or_id)).body)
    except Redirected as redirect:
        # A former path redirects to the project's id. Only that is used, so the token goes to no other site.
        moved = _ID_IN_ADDRESS.search(redirect.location)
        if not moved:
            raise
        return _project(client.get(project_path(moved[1])).body)


def _project(item: GitLabItem) -> TrackerProject:
    name = item["path_with_namespace"]
    project_id = str(item["id"]) if "id" in item else None
    return TrackerProject(name, project_id, is_scheduled_for_deletion(name, project_id))
