"""What is already stored, so that reading a folder or a tracker again can tell what changed and what is gone."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from factmill.errors import FactmillError
from factmill.processors.messages import read_version

_FORMAT = 1


class StoredVersion(NamedTuple):
    type: str | None
    """None if it is deleted."""
    time: datetime | None
    project: Any
    digest: Any


class StoredVersions:
    """`versions` gives the stored versions of one source. Each source is read once, when it is first needed."""

    def __init__(self, versions: Callable[[str], Iterable[bytes]]) -> None:
        self._versions = versions
        self._sources: dict[str, dict[str, StoredVersion]] = {}

    def of(self, source: str) -> dict[str, StoredVersion]:
        if source not in self._sources:
            self._sources[source] = {
                each.id: StoredVersion(each.type, each.time, each.metadata.get("project"), each.metadata.get("digest"))
                for each in map(read_version, self._versions(source))
            }
        return self._sources[source]


class FolderNames:
    """Which folder each name stands for. Two folders of one name would overwrite and withdraw each other's files."""

    def __init__(self, file: Path, scope: str) -> None:
        self._file = file
        self._scope = scope

    def other_owner(self, name: str, folder: Path) -> Path | None:
        """Another folder that has this name and still exists."""
        other = Path(read_saved(self._file).get("folders", {}).get(f"{self._scope}/{name}", folder))
        return other if other.is_dir() and not other.samefile(folder) else None

    def claim(self, name: str, folder: Path) -> None:
        folders, name = read_saved(self._file).get("folders", {}), f"{self._scope}/{name}"
        if folders.get(name) != str(folder.resolve()):
            save(self._file, {"folders": folders | {name: str(folder.resolve())}})


def read_saved(file: Path) -> dict[str, Any]:
    try:
        saved = json.loads(file.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
        raise FactmillError(f"{file} is damaged or from a later version of factmill; remove it to start over")
    return saved


def save(file: Path, fields: dict[str, Any]) -> None:
    """A crash leaves the old file or the new one."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=file.parent, suffix=".tmp", delete=False) as new:
        json.dump(fields | {"format": _FORMAT}, new)
        new.flush()
        os.fsync(new.fileno())
    Path(new.name).replace(file)
