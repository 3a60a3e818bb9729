"""What a store was made by: its format version, and the rules that are in force in it."""

import uuid
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from factmill.errors import FactmillError, UsageError
from factmill.models.changes import SettingChange
from factmill.models.rules import Rules, Shape

FORMAT = 3
"""The format version covers the SQLite schema, the rows of every stage and the internal topics.

To change any of them, raise it and add a migration under the old number to each engine's MIGRATIONS.
"""

PARTITIONS = "kafka.partitions"
"""This is the one entry of a shape that `apply` cannot change."""

_FORMAT_1_DEFAULTS: Shape = {
    "dedup.compare": "full",
    "dedup.keep_case": False,
    "confidence": {
        "gitlab": 0.95,
        "youtrack": 0.95,
        "github": 0.95,
        "jira": 0.95,
        "git": 0.95,
        "analytics": 0.85,
        "alertmanager": 0.85,
        "other": 0.70,
    },
    "related_sources": 50,
    "links.patterns": {},
    "links.names": {},
    "links.cosine": 0.9,
}
"""A manifest of format 1 does not hold the defaults that it was written with. These are frozen."""

Migration = TypeVar("Migration")


class Manifest(msgspec.Struct):
    """A store's record of itself."""

    format: int
    instance: str
    """It names the store's history."""
    shape: Shape
    """The rules in force."""
    number: int = 0
    """It goes up by one whenever the rules change."""
    defaults: Shape = {}
    """The defaults of the release that wrote this. A value that equals its default counts as unset."""
    first_shape: Shape = {}
    """The rules of a store that began in format 1. Its rows do not say what they were derived under."""

    @classmethod
    def new(cls, shape: Shape) -> "Manifest":
        return cls(FORMAT, uuid.uuid4().hex, shape, defaults=Rules().shape())

    def upgraded(self, wanted: Shape) -> "Manifest":
        """Return the manifest with this release's edition, and its defaults for what neither side has set.

        If that changes nothing, it returns the manifest itself.
        """
        old_defaults = self.defaults or _FORMAT_1_DEFAULTS
        new_defaults = Rules().shape()
        shape = _with_new_defaults(self.shape, old_defaults, wanted, new_defaults)
        if shape == self.shape and new_defaults == self.defaults:
            return self
        first_shape = self.first_shape if self.defaults else self.shape
        return replace(self, shape=shape, number=self.number + 1, defaults=new_defaults, first_shape=first_shape)

    def applied(self, wanted: Shape) -> "Manifest":
        """Return the manifest with the wanted rules in force. If they are already, it returns the manifest itself."""
        upgraded = self.upgraded(wanted)
        if not self.changes(wanted):
            return upgraded
        return replace(upgraded, shape=wanted, number=self.number + 1)

    def changes(self, wanted: Shape) -> list[SettingChange]:
        """List what the user's settings would change. An edition or a default that a release has changed is not."""
        old = _entries(self.upgraded(wanted).shape)
        new = _entries(wanted)
        changed = sorted(name for name in old | new if old.get(name) != new.get(name))
        return [SettingChange(setting=name, old=old.get(name), new=new.get(name)) for name in changed]

    def why_too_new(self, wanted: Shape) -> str | None:
        """Say so if the rules are from a newer release, whose results this one would undo."""
        stored = self.shape.get("edition", 1)
        if stored <= wanted["edition"]:
            return None
        return (
            f"the rules in force are of edition {stored}, from a newer release; "
            f"this one has edition {wanted['edition']}. Upgrade factmill"
        )

    def check_edition(self, wanted: Shape, store_name: str) -> None:
        reason = self.why_too_new(wanted)
        if reason:
            raise FactmillError(f"{store_name}: {reason}")

    def check_partitions(self, wanted: Shape, store_name: str) -> None:
        """Refuse another partition count than the state is tied to."""
        stored = self.shape.get(PARTITIONS)
        if stored != wanted.get(PARTITIONS):
            raise UsageError(
                f"{store_name} was built with {PARTITIONS} = {stored}, not {wanted[PARTITIONS]}. "
                "To change it, rebuild under another topic prefix: "
                "`factmill export artifacts --all-scopes --wait` with the old setting, "
                "and `factmill ingest --no-transform` of that with the new. docs/rules.md has every step"
            )

    def check_shape(self, wanted: Shape, store_name: str) -> None:
        """Refuse settings that are not in force."""
        for change in self.changes(wanted):
            raise UsageError(
                f"{change.as_refusal(store_name)}. "
                "To change it in place, run `factmill apply` with the new settings. "
                "For a copy, run `factmill export artifacts --all-scopes` with the old ones"
            )


def migrations_from(stored: int, migrations: Mapping[int, Migration], store_name: str) -> list[Migration]:
    """Return the steps from a stored format to ours, in order. Raises FactmillError for a newer format."""
    if stored > FORMAT:
        raise FactmillError(
            f"{store_name} has format {stored}, from a newer release; this one reads up to {FORMAT}. Upgrade factmill"
        )
    return [migrations[number] for number in range(stored, FORMAT)]


def _with_new_defaults(stored: Shape, old_defaults: Shape, wanted: Shape, new_defaults: Shape) -> Shape:
    """Go through the settings, and through the entries of those that are tables."""
    shape = {}
    for name in stored | wanted:
        values = [side.get(name) for side in (stored, old_defaults, wanted, new_defaults)]
        value, old_default, wanted_value, new_default = values
        is_optional_and_absent = value is None and new_default is None
        if isinstance(wanted_value, dict) and not is_optional_and_absent:
            value = _with_new_defaults(*(table or {} for table in values))
        elif value == old_default and wanted_value == new_default:
            value = new_default
        if value is not None:
            shape[name] = value
    return shape


def _entries(shape: Shape) -> dict[str, Any]:
    """Give each entry of a table a name of its own, such as `confidence.wiki`."""
    entries: dict[str, Any] = {}
    for name, value in shape.items():
        if isinstance(value, dict):
            entries |= {f"{name}.{key}": entry for key, entry in value.items()}
        else:
            entries[name] = value
    return entries
