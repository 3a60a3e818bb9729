"""What `ingest` makes of a path."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, cast

from factmill.errors import UsageError
from factmill.models.rules import Rules
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.messages import to_json
from factmill.processors.vendors.drafts import deletion
from factmill.sources import files
from factmill.sources.chunks import Chunks, read_chunks
from factmill.sources.decoding import as_utf8
from factmill.sources.documents import kind_of
from factmill.sources.folders import list_files
from factmill.sources.git import is_repository, read_commits
from factmill.sources.json_values import json_values
from factmill.sources.options import FileOptions
from factmill.sources.payload import Payload, SourceItem
from factmill.sources.stored import FolderNames, StoredVersions

STDIN = "-"

log = logging.getLogger(__name__)


class _Root(NamedTuple):
    """A path that was given. For a lone file, `folder` is the one that it is in."""

    folder: Path
    name: str
    wanted: list[Path]
    present: set[str] | None = None
    """The ids of all the files that are there, if the whole folder was given."""
    has_commits: bool = False


class Paths:
    """Files, folders, git repositories and `-`. A missing path is refused before anything is read."""

    def __init__(
        self,
        paths: Sequence[str | Path],
        rules: Rules,
        options: FileOptions,
        stored: StoredVersions,
        names: FolderNames,
    ) -> None:
        self._rules, self._options, self._stored, self._names = rules, options, stored, names
        self._skipped: list[Path] = []
        self._roots = [self._expand(Path(path)) for path in paths]
        if options.name and len({root.folder.resolve() for root in self._roots}) > 1:
            raise UsageError("--name is for one folder at a time")
        self.bytes_read = self.unchanged = 0
        every = [root.folder / file for root in self._roots for file in root.wanted]
        is_known = all(path.is_file() for path in every) and not any(root.has_commits for root in self._roots)
        self.bytes_in_all = sum(path.stat().st_size for path in every) if is_known else None

    def _expand(self, path: Path) -> _Root:
        if str(path) != STDIN and not path.exists():
            raise UsageError(f"{path}: no such file or folder")
        if str(path) == STDIN or not path.is_dir():
            return _Root(path.parent, self._name(path.parent), [Path(path.name)])
        name, has_commits = self._name(path), is_repository(path)
        listed = [] if has_commits and not (path / ".git").exists() else list_files(path)
        if has_commits:
            # A repository's JSON and CSV files are fixtures and settings, not records.
            wanted = [file for file in listed if kind_of(file) == "document" or (self._options.code and kind_of(file))]
            if code := sum(kind_of(file) == "code" for file in listed) * (not self._options.code):
                log.info("Left out %s source files of %r; --code takes them too.", f"{code:,}", name)
        else:
            wanted = [file for file in listed if files.format_of(file)]
            self._skipped += [path / file for file in listed if not files.format_of(file)]
            if not wanted and not self._stored_under(name):
                raise UsageError(f"{path}: not a git repository, and it holds no JSON, CSV, text or source files")
        return _Root(path, name, wanted, {_file_id(name, file) for file in listed}, has_commits)

    def _name(self, folder: Path) -> str:
        return _printable(self._options.name or folder.resolve().name or "root")

    def _stored_under(self, name: str) -> list[str]:
        return [
            key for key, stored in self._stored.of(files.SOURCE).items() if stored.type and key.startswith(name + "/")
        ]

    def __iter__(self) -> Iterator[SourceItem]:
        for root in self._roots:
            for commit in read_commits(root.folder, self._stored.of("git")) if root.has_commits else ():
                self.unchanged += commit is None
                yield from [commit] if commit else []
            for file in root.wanted:
                yield from self._read(root, file)
            if root.present is not None and (self._options.name or not self._names.other_owner(root.name, root.folder)):
                for gone in sorted(set(self._stored_under(root.name)) - root.present):
                    yield Payload(to_json(deletion(files.SOURCE, gone)), gone)
        if self._skipped:
            shown = ", ".join(repr(_printable(path)) for path in self._skipped[:3]) + ", ..." * (len(self._skipped) > 3)
            log.info("Skipped %s of no known kind: %s. Ingest one by name to see why.", len(self._skipped), shown)

    def _read(self, root: _Root, file: Path) -> Iterator[SourceItem]:
        path = root.folder / file
        is_stdin = root.present is None and str(path) == STDIN
        name = "<stdin>" if is_stdin else _printable(path)
        try:
            with nullcontext(cast(BufferedIOBase, sys.stdin.buffer)) if is_stdin else path.open("rb") as stream:
                chunks = as_utf8(read_chunks(stream, self._count), name, self._options.encoding)
                form = files.format_of(file)
                if root.present is None:
                    is_unsure = form is None or files.plain_name(file).suffix.lower() == ".txt"
                    form = self._options.format or (form if path.is_file() else "json")
                    if is_unsure and path.is_file() and not self._options.format:
                        form, chunks = files.sniff(chunks)
                if form == "text":
                    yield from self._document(root, file, chunks, name)
                else:
                    items = files.read_records(chunks, name, form or "json", self._rules, self._options)
                    yield from items if root.present is None else self._if_ours(items, path)
        except OSError as error:
            yield Payload(b"", name, None, InvalidInput("unreadable", f"cannot be read: {error.strerror}"))
        except InvalidInput as error:
            if root.present is not None and error.reason in ("invalid_table", "unsupported_file"):
                self._skipped.append(path)
            else:
                yield Payload(b"", name, None, error)

    def _if_ours(self, items: Iterator[SourceItem], path: Path) -> Iterator[SourceItem]:
        first = list(islice(items, 1))
        is_json = files.plain_name(path).suffix.lower() == ".json"
        if is_json and first and isinstance(first[0], Payload) and not files.is_record(first[0], self._rules):
            raise InvalidInput("unsupported_file", "holds no artifacts")
        return chain(first, items)

    def _document(self, root: _Root, file: Path, chunks: Chunks, name: str) -> Iterator[Payload]:
        if not self._options.name and (other_owner := self._names.other_owner(root.name, root.folder)):
            raise UsageError(
                f"{root.folder}: the name {root.name!r} is taken by {other_owner}. Give this folder its own with --name, "
                f"or say that it is the same with --name {root.name}"
            )
        self._names.claim(root.name, root.folder)
        file_id, path = _file_id(root.name, file), root.folder / file
        stored = self._stored.of(files.SOURCE).get(file_id)
        # A file that is put back from a backup has an old time, but is the newer version.
        times = [
            datetime.fromtimestamp(int(path.stat().st_mtime), UTC) if path.is_file() else None,
            stored and stored.time,
        ]
        found = files.read_document(chunks, file_id, max(filter(None, times), default=None), self._rules, self._options)
        if found and stored and stored.digest == found["metadata"]["digest"]:
            self.unchanged += 1
        elif found or (stored and stored.type):
            yield Payload(to_json(found or deletion(files.SOURCE, file_id)), name)

    def _count(self, size: int) -> None:
        self.bytes_read += size


def read_json(
    stream: BufferedIOBase, name: str, size_limit: int, on_read: Callable[[int], None] = lambda size: None
) -> Iterator[SourceItem]:
    try:
        yield from json_values(as_utf8(read_chunks(stream, on_read), name, guess=False), name, size_limit)
    except InvalidInput as error:
        yield Payload(b"", name, None, error)


def _file_id(name: str, file: Path) -> str:
    return _printable(f"{name}/{file.as_posix()}")


def _printable(path: Path | str) -> str:
    return str(path).encode(errors="replace").decode()
