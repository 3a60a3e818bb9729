"""Following trackers through their APIs. To add one, write a `TrackerSource` and add a line to `FOLLOWERS`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from factmill.sources.sync.client import ApiPage, TrackerClient
from factmill.sources.sync.gitlab import GitLab
from factmill.sources.sync.youtrack import YouTrack


class TrackerSource(Protocol):
    """One tracker's API, as `sync` uses it."""

    def projects(self, named: Sequence[str]) -> list[str]:
        """Return the names that ids use, of these projects or else of all that the token is in."""

    def changes(self, project: str, cursor: dict[str, Any]) -> Iterator[ApiPage]:
        """Yield what has changed since the cursor, and move the cursor in place.

        Once a page is durable, the cursor may be saved as it then stands.
        """

    def is_gone(self, project: str, artifact_id: str) -> bool:
        """Tell whether something that a full pass did not meet has really been deleted or moved."""


FOLLOWERS: dict[str, Callable[[TrackerClient, bool], TrackerSource]] = {"gitlab": GitLab, "youtrack": YouTrack}
"""Each is made from a client, and whether confidential issues are let in."""
