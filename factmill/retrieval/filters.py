"""Filters, and the attributes of a supporter that they are matched against."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from factmill.errors import UsageError
from factmill.models.fields import parse_time, storable

MAX_FILTERS = 20
MAX_VALUES = 1000
KEY = "\x01key"
"""The attribute under which an artifact is found by name."""
_MAX_VALUE_LENGTH = 256
_OWN_FIELDS = ("source", "type", "parent")
"""These attributes come from the artifact itself, and hide metadata of the same name."""
_SHORT_NAME = re.compile(r"[#!]\d+$|(?<=/)[^/]+\.\w+$")
"""An id can also be named by its end: `#12`, `!34` or the name of a file."""


@dataclass(frozen=True)
class Filters:
    """What a supporter must meet: one allowed value for each name, and a version time in `since <= time < until`."""

    allowed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.allowed or self.since or self.until)

    @property
    def has_period(self) -> bool:
        return bool(self.since or self.until)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> Self:
        """Read a caller's filters. Raises UsageError, naming the filter, if one is wrong."""
        given = dict(given or {})
        if len(given) > MAX_FILTERS:
            raise UsageError(f"filters: there are {len(given):,}, and the limit is {MAX_FILTERS}")
        since = _bound("since", given.pop("since", None))
        until = _bound("until", given.pop("until", None))
        allowed = {storable(str(name)).casefold(): _allowed(name, values) for name, values in given.items()}
        return cls(allowed, since, until)

    def within(self, since: datetime | None, until: datetime | None) -> Self:
        """Add the period that a phrase in the query names, unless the caller gave bounds of their own."""
        if self.has_period:
            return self
        return replace(self, since=since, until=until)


def folded(value: object) -> str:
    """Return the form in which values are compared. They match whatever their letter case, and 7 matches "7"."""
    return spelt(value).casefold()


def spelt(value: object) -> str:
    """Return a value as text, cut to the length that the index keeps."""
    if isinstance(value, str):
        return value[:_MAX_VALUE_LENGTH]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value)


def attributes(provenance: Mapping[str, Any]) -> dict[tuple[str, str], str]:
    """Return a supporter's attributes: each name and folded value, with the value as it was spelt.

    Nested metadata is named with dots.
    """
    pairs = [(name, value) for name, value in _leaves("", provenance["metadata"]) if name not in _OWN_FIELDS]
    pairs += [("source", provenance["source"]), ("type", provenance["artifact_type"]), ("parent", provenance["parent"])]
    artifact_id = provenance["artifact_id"]
    for key in (provenance["ref"], artifact_id, *_SHORT_NAME.findall(artifact_id)):
        pairs.append((KEY, key))
    found = {}
    for name, value in pairs:
        if value is not None:
            spelling = spelt(value)
            found[name, spelling.casefold()] = spelling
    return found


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{name}.{key.casefold()}" if name else key.casefold(), item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    else:
        yield name, value


def _bound(name: str, value: object) -> datetime | None:
    if value is None:
        return None
    try:
        return parse_time(value)
    except ValueError as error:
        raise UsageError(f"filters.{name}: {error}") from None


def _allowed(name: str, given: object) -> tuple[str, ...]:
    values = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    if len(values) > MAX_VALUES:
        raise UsageError(f"filters.{name}: has {len(values):,} values, and the limit is {MAX_VALUES:,}")
    if not all(isinstance(value, str | int | float) for value in values):
        raise UsageError(f"filters.{name}: must be text, a number, true, false or a list of those")
    return tuple(sorted({storable(folded(value)) for value in values}))
