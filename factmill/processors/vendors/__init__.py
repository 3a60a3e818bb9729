"""Other systems' payloads, known by their shape and turned into artifacts.

A vendor's module has one function that takes a payload and gives its drafts: none if there is nothing to
keep, or None if the payload is not that vendor's. To add a vendor, add a module and a line to `_VENDORS`.
"""

from collections.abc import Callable
from typing import Any

from factmill.models.intake_rules import Admission
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.vendors import alertmanager, debezium, github_events, gitlab_events, jira, metrics, youtrack
from factmill.processors.vendors.drafts import ArtifactDraft, ArtifactDrafts, joined
from factmill.processors.vendors.part import Missing, PayloadPart

_VENDORS: dict[str, Callable[[PayloadPart, Admission], ArtifactDrafts | None]] = {
    "GitLab": gitlab_events.read,
    "Jira": jira.read,
    "YouTrack": youtrack.read,
    "GitHub": github_events.read,
    "Alertmanager": alertmanager.read,
    "Debezium": debezium.read,
    "a metrics exporter": metrics.read,
}


def translate(value: Any, admission: Admission) -> list[ArtifactDraft] | None:
    """Return the artifacts in a payload or a list of them, or None if no vendor's shape fits. Raises InvalidInput."""
    if isinstance(value, list):
        if not value:
            return None
        return joined([translate(item, admission) for item in value])
    if not isinstance(value, dict) or is_ours(value):
        return None
    for vendor, read in _VENDORS.items():
        try:
            drafts = read(PayloadPart(value), admission)
        except Missing as error:
            detail = f"this has the shape of a payload from {vendor}, but {error}"
            raise InvalidInput("invalid_payload", detail) from None
        if drafts is not None:
            return drafts
    return None


def is_ours(fields: dict[str, Any]) -> bool:
    """Tell whether an object is meant as an artifact, and not as a vendor's payload."""
    return isinstance(fields.get("source"), str) and not fields.keys().isdisjoint(("content", "deleted", "partial"))
