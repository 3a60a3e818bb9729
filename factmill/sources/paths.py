"""What `ingest` makes of a path."""

import sys
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from factmill.errors import UsageError
from factmill.processors.dead_letters import Refusal
from factmill.sources.git import is_repository, read_commits
from factmill.sources.json_values import json_values
from factmill.sources.payload import Payload, Reading
from factmill.sources.streams import read_chunks

STDIN = "-"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


class Paths:
    """Files, folders of JSON files, git repositories and `-`. A missing path is refused before anything is read."""

    def __init__(self, paths: Sequence[str | Path], size_limit: int) -> None:
        self._size_limit = size_limit
        self._paths = [found for path in paths for found in _expand(Path(path))]
        self.bytes_read = 0
        is_known = all(path.is_file() and str(path) != STDIN for path in self._paths)
        self.bytes_in_all = sum(path.stat().st_size for path in self._paths) if is_known else None

    def __iter__(self) -> Iterator[Reading]:
        for path in self._paths:
            name = str(path).encode(errors="replace").decode()
            try:
                if name == STDIN:
                    name = "<stdin>"
                    yield from read_json(cast(BufferedIOBase, sys.stdin.buffer), name, self._size_limit, self._count)
                elif path.is_dir():
                    yield from read_commits(path)
                else:
                    with path.open("rb") as stream:
                        yield from read_json(stream, name, self._size_limit, self._count)
            except OSError as error:
                yield Payload(b"", name, None, Refusal("unreadable", f"cannot be read: {error.strerror}"))

    def _count(self, size: int) -> None:
        self.bytes_read += size


def read_json(
    stream: BufferedIOBase, name: str, size_limit: int, on_read: Callable[[int], None] = lambda size: None
) -> Iterator[Reading]:
    try:
        yield from json_values(read_chunks(stream, on_read), name, size_limit)
    except Refusal as refusal:
        yield Payload(b"", name, None, refusal)


def _expand(path: Path) -> list[Path]:
    if str(path) == STDIN:
        return [path]
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    if not path.is_dir() or is_repository(path):
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES)
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise UsageError(f"{path}: not a git repository, and it holds no JSON files")
    return files
