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
_LONGEST_VALUE = 256
_OWN = ("source", "type", "parent")
_SHORT_NAME = re.compile(r"[#!]\d+$|(?<=/)[^/]+\.\w+$")


@dataclass(frozen=True)
class Filters:
    """A supporter passes with one allowed value for each name, and a version time in `since <= time < until`."""

    allowed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None

    def __bool__(self) -> bool:
        return bool(self.allowed or self.since or self.until)

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None) -> Self:
        given = dict(given or {})
        if len(given) > MAX_FILTERS:
            raise UsageError(f"filters: there are {len(given):,}, and the limit is {MAX_FILTERS}")
        since, until = (_bound(name, given.pop(name, None)) for name in ("since", "until"))
        return cls({storable(str(name)).casefold(): _allowed(name, given[name]) for name in given}, since, until)

    def within(self, since: datetime | None, until: datetime | None) -> Self:
        """The caller's own bounds win over a phrase in the query."""
        return self if self.since or self.until else replace(self, since=since, until=until)


def folded(value: object) -> str:
    """Values match whatever their letter case, and 7 matches "7"."""
    return spelt(value).casefold()


def spelt(value: object) -> str:
    if isinstance(value, str):
        return value[:_LONGEST_VALUE]
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def attributes(provenance: Mapping[str, Any]) -> dict[tuple[str, str], str]:
    """Each name and folded value, with the value as it was spelt. Nested metadata is named with dots."""
    metadata = [(name, value) for name, value in _leaves("", provenance["metadata"]) if name not in _OWN]
    own = zip(_OWN, (provenance["source"], provenance["artifact_type"], provenance["parent"]), strict=True)
    names = [provenance["ref"], provenance["artifact_id"], *_SHORT_NAME.findall(provenance["artifact_id"])]
    pairs = [*metadata, *own, *((KEY, name) for name in names)]
    spellings = [(name, spelt(value)) for name, value in pairs if value is not None]
    return {(name, value.casefold()): value for name, value in spellings}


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
    try:
        return None if value is None else parse_time(value)
    except ValueError as error:
        raise UsageError(f"filters.{name}: {error}") from None


def _allowed(name: str, given: object) -> tuple[str, ...]:
    values = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    if len(values) > MAX_VALUES:
        raise UsageError(f"filters.{name}: has {len(values):,} values, and the limit is {MAX_VALUES:,}")
    if not all(isinstance(value, str | int | float) for value in values):
        raise UsageError(f"filters.{name}: must be text, a number, true, false or a list of those")
    return tuple(sorted({storable(folded(value)) for value in values}))
