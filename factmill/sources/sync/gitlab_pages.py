"""The addresses and the pages of GitLab's REST API."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from factmill.sources.sync.client import NotThere, TrackerClient

GitLabItem = dict[str, Any]

_NEXT = re.compile(r'<([^>]*)>;\s*rel="next"')


def project_path(name_or_id: str) -> str:
    return f"/api/v4/projects/{quote(name_or_id, safe='')}"


def read_all(client: TrackerClient, path: str, query: Mapping[str, Any], optional: bool = False) -> list[GitLabItem]:
    return [item for items, _ in read_pages(client, path, query, optional) for item in items]


def read_pages(
    client: TrackerClient, path: str, query: Mapping[str, Any], optional: bool = False
) -> Iterator[tuple[list[GitLabItem], bool]]:
    """Yield each page, and whether more follow. Only the headers tell: a page may be empty for this token.

    `optional` is for a feature that a project may have turned off.
    """
    query = {"per_page": 100, **query}
    is_first = True
    while True:
        try:
            items, headers = client.get_list(path, query)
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
