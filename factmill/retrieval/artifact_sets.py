"""Describes a set of artifacts, so that the index can count, group and order it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from factmill.retrieval.filters import Filters

ValuesByField = Mapping[str, Sequence[str]]
ArtifactClock = Literal["updated", "created", "resolved", "active"]
"""Which of an artifact's times is meant.

`resolved` is the metadata of that name, or else the last update. An artifact is `active` at each of the other three.
"""
ArtifactOrder = Literal["importance", "newest", "oldest", "updated"]
"""By `importance`, work items come before commits and comments, then the most urgent, and then the newest.

`updated` is by the last update, newest first. It reads no record, so it is the quickest for a large set.
"""

TEXT = "\x01text"
"""In `any_of` and `none_of`, the field that has a value if the artifact's own text has all of the value's words."""
PLACEHOLDERS = ("", "none", "unresolved", "unassigned")
"""The values that trackers write in a field that has none."""


@dataclass(frozen=True)
class ArtifactSet:
    """The artifacts that meet all of these conditions. Values match whatever their letter case."""

    filters: Filters = field(default_factory=Filters)
    any_of: Sequence[ValuesByField] = ()
    """For each of these, an artifact has one of the values in at least one of the fields."""
    none_of: Sequence[ValuesByField] = ()
    """An artifact is left out if, for one of these, it has one of the values in every one of the fields."""
    has_field: Mapping[str, bool] = field(default_factory=dict)
    """The fields that must have some value, and those that must have none."""
    refs: Sequence[str] | None = None
    clock: ArtifactClock = "updated"
    """The time that `since` and `until` bound, and that the set is ordered and grouped by."""
    since: datetime | None = None
    until: datetime | None = None
    facts: Collection[int] | None = None
    """An artifact supports one of the facts with these numbers in the index."""


class GroupSize(NamedTuple):
    value: str
    size: int


class SetCounts(NamedTuple):
    """How many artifacts a set has. One with two labels is in two groups, and one with none is in no group."""

    total: int
    groups: Mapping[str, Sequence[GroupSize]]
    """The groups of each name that was asked for. A field's largest comes first, and periods are in order of time."""
