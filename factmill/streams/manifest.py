"""What a store was made by: its format version, and the settings that its state was built on."""

import json
import uuid
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from factmill.errors import FactmillError, UsageError

FORMAT = 2
"""The format version covers the SQLite schema, the rows of every stage and the internal topics.

To change any of them, raise it and add a migration under the old number to each engine's MIGRATIONS.
"""

Migration = TypeVar("Migration")


class Manifest(msgspec.Struct):
    """A store's record of itself. `instance` names its history, and `shape` holds the settings that it needs."""

    format: int
    instance: str
    shape: dict[str, object]

    @classmethod
    def new(cls, shape: dict[str, object]) -> "Manifest":
        return cls(FORMAT, uuid.uuid4().hex, shape)

    def check_shape(self, shape: Mapping[str, object], store_name: str, rebuild_target: str) -> None:
        """Refuse settings that the stored state was not built on. `rebuild_target` says where to rebuild."""
        for name, wanted in shape.items():
            stored = self.shape.get(name, wanted)
            if isinstance(stored, dict) and isinstance(wanted, dict) and stored != wanted:
                entry = min(key for key in stored | wanted if stored.get(key) != wanted.get(key))
                name = f"{name}.{entry}"
                stored = stored.get(entry)
                wanted = wanted.get(entry)
            if stored != wanted:
                raise UsageError(
                    f"{store_name} was built with {name} = {_shown(stored)}, not {_shown(wanted)}. "
                    "To change it, rebuild: "
                    f"`factmill export artifacts --all-scopes > artifacts.jsonl` with the old setting, "
                    f"then `factmill ingest artifacts.jsonl` with the new one and {rebuild_target}"
                )


def migrations_from(stored: int, migrations: Mapping[int, Migration], store_name: str) -> list[Migration]:
    """Return the steps from a stored format to ours, in order. Raises FactmillError for a newer format."""
    if stored > FORMAT:
        raise FactmillError(
            f"{store_name} has format {stored}, from a newer release; this one reads up to {FORMAT}. Upgrade factmill"
        )
    return [migrations[number] for number in range(stored, FORMAT)]


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value)
