"""How an answer names what it cites: key, status and date."""

from contextlib import suppress
from datetime import datetime

from factmill.answers.evidence.protocol import SourcePassage
from factmill.models.fields import parse_time
from factmill.text.vocabulary import FULL_SHA

_TIMELESS = frozenset({"text", "document", "page", "file", "doc", "article"})
_NO_VALUE = frozenset({"", "none", "unresolved", "unassigned"})
_DESCRIBED = ("status", "resolution", "priority", "author", "assignee", "fix_versions", "components", "issue_type")


def values_of(passage: SourcePassage, name: str) -> list[str]:
    found = passage.metadata.get(name)
    listed = found if isinstance(found, list) else [found]
    return [
        str(value) for value in listed if isinstance(value, str | int | float) and str(value).lower() not in _NO_VALUE
    ]


def short_id(artifact_id: str) -> str:
    return artifact_id[:8] if FULL_SHA.fullmatch(artifact_id) else artifact_id


def name_of(passage: SourcePassage) -> str:
    own = short_id(passage.artifact_id or passage.source)
    if passage.parent:
        return f"{passage.type.replace('_', ' ')} on {short_id(passage.parent.partition(':')[2])}"
    return f"commit {own}" if passage.type == "commit" else own


def is_dated(passage: SourcePassage) -> bool:
    """Whether it matters who said it and when. A manual's sentences read better bare."""
    return bool(passage.status or passage.parent) or passage.type not in _TIMELESS


def time_of(passage: SourcePassage) -> datetime | None:
    """Trackers touch old issues in bulk, so the day of resolution says more than the last update."""
    with suppress(ValueError):
        return parse_time(passage.metadata.get("resolved"))
    return passage.updated or passage.created


def details_of(passage: SourcePassage, in_full: bool = False) -> list[str]:
    status, resolution = values_of(passage, "status"), values_of(passage, "resolution")
    details = ["/".join(dict.fromkeys(status + resolution))] if status else []
    if in_full:
        details += [f"{value} priority" for value in values_of(passage, "priority")]
        details += [f"reported by {value}" for value in values_of(passage, "author") if status]
        details += [f"assigned to {value}" for value in values_of(passage, "assignee")]
        details += [f"for {' + '.join(versions)}" for versions in [values_of(passage, "fix_versions")] if versions]
    if not status:
        details += values_of(passage, "author") or ([passage.source] if passage.artifact_id else [])
    time = time_of(passage)
    return details + ([f"{time:%Y-%m-%d}"] if time else [])


def label_of(passage: SourcePassage, in_full: bool = False) -> str:
    details = ", ".join(details_of(passage, in_full))
    return f"{name_of(passage)} ({details})" if details else name_of(passage)


def known_about(passage: SourcePassage) -> str:
    """What a sentence may say of a passage although its text does not."""
    described = [value for name in _DESCRIBED for value in values_of(passage, name)]
    own = passage.artifact_id or ""
    return " ; ".join([name_of(passage), own, short_id(own)[:7], passage.type, passage.source, *described])
