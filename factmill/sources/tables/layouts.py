"""A table's rows as artifacts: issues and other records, or a metric's readings."""

import hashlib
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import PurePath
from typing import Any, TypeVar

from factmill.models.intake_rules import Admission
from factmill.processors.vendors import drafts, metrics
from factmill.processors.vendors.drafts import ArtifactDrafts, known
from factmill.sources.options import FileOptions
from factmill.sources.tables.cells import CellFormats
from factmill.sources.tables.columns import NOTHING, Columns

_ValueT = TypeVar("_ValueT")
_PAGES = (
    ("gitlab", re.compile(r"\w+://[^/]+/(.+?)/-/(issues|work_items|merge_requests)/(\d+)")),
    ("github", re.compile(r"\w+://[^/]*github[^/]*/([^/]+/[^/]+)/(issues|pull)/(\d+)")),
)
_KEY = re.compile(r"([A-Za-z]\w*)-\d+")
_LINK = re.compile(r"(in|out)ward issue link \((.+)\)")
_WORDING = {
    ("in", "blocks"): "is blocked by",
    ("in", "duplicate"): "is duplicated by",
    ("out", "duplicate"): "duplicates",
}
_WORDING |= {("in", "cloners"): "is cloned by", ("out", "cloners"): "clones", ("out", "relates"): "relates to"}
_WORDING |= {("in", "problem/incident"): "is caused by", ("out", "problem/incident"): "causes"}
_UNIT_IN_TITLE = re.compile(r"(.+?) ?[(\[]([^()\[\]]+)[)\]]")
_OWN = (
    "id",
    "title",
    "description",
    "source",
    "scope",
    "timestamp",
    "clock",
    "updated",
    "url",
    "confidential",
    "comments",
)
_LISTS = ("labels", "components", "fix_versions")


class TableLayout:
    def __init__(
        self, columns: Columns, formats: CellFormats, options: FileOptions, admission: Admission, file: str
    ) -> None:
        self._columns, self._formats, self._options, self._admission = columns, formats, options, admission
        self._stem = PurePath(file).name.partition(".")[0]
        self._cells: list[str] = []
        self._named = {index: field for field, indexes in columns.indexes.items() for index in indexes} | columns.free
        self._link_columns = {
            index: _WORDING.get((found[1], found[2]), found[2] if found[1] == "out" else "relates to")
            for index, title in enumerate(columns.titles)
            if (found := _LINK.fullmatch(title.lower()))
        }

    def drafts(self, cells: list[str]) -> ArtifactDrafts:
        """Raises ValueError, naming the column."""
        titles = self._columns.titles
        if [cell.casefold() for cell in cells] == [title.casefold() for title in titles]:
            return []
        if any(cell and not (index < len(titles) and titles[index]) for index, cell in enumerate(cells) if index):
            raise ValueError("the row has a cell with no header; quote any cell that holds the delimiter")
        self._cells = cells + [""] * (len(titles) - len(cells))
        found = self._record() if self._columns.kind == "records" else self._readings()
        return [each | known(scope=self._cell("scope")) for each in found]

    @property
    def has_scopes(self) -> bool:
        return "scope" in self._columns.indexes

    def may_be_restricted(self, cells: list[str]) -> bool:
        """Tell whether a refused row is marked as restricted, or has its cells out of place so that it could be."""
        if self._admission.confidential or "confidential" not in self._columns.indexes:
            return False
        return len(cells) != len(self._columns.titles) or self._is_marked_restricted(cells)

    def _is_marked_restricted(self, cells: list[str]) -> bool:
        marks = self._columns.cells_of(cells, "confidential")
        return any(mark.lower() not in ("no", "false", "0", "none") for mark in marks)

    def _withdrawal(self, source: str, record_id: str) -> ArtifactDrafts:
        """A restricted row is withdrawn even if its time cannot be read."""
        try:
            return [drafts.deletion(source, record_id, self._time("updated"))]
        except ValueError:
            return [drafts.deletion(source, record_id)]

    def _cell(self, field: str) -> str | None:
        return next(iter(self._columns.cells_of(self._cells, field)), None)

    def _needed(self, field: str) -> str:
        if not (text := self._cell(field)):
            raise ValueError(f"{self._columns.title_of(field)}: is empty")
        return text

    def _time(self, field: str) -> datetime | None:
        text, clock = self._cell(field), self._cell("clock") or ""
        if text and field == "timestamp" and ":" in clock and ":" not in text:
            text += " " + clock
        return _in_column(self._columns.title_of(field), self._formats.time, text) if text else None

    def _others(self, *own: str) -> Iterator[tuple[int, str]]:
        return ((index, name) for index, name in sorted(self._named.items()) if name not in own)

    def _identity(self) -> tuple[str, str, str | None]:
        """The source, id and project, as the tracker's API would give them."""
        given, source = self._needed("id"), self._cell("source") or self._options.source
        project = self._options.project or self._cell("project")
        for vendor, pattern in _PAGES:
            if (page := pattern.match(self._cell("url") or "")) and given.isdigit():
                return source or vendor, f"{page[1]}{'!' if page[2] == 'merge_requests' else '#'}{page[3]}", page[1]
        if key := _KEY.fullmatch(given):
            header = drafts.field_name(self._columns.title_of("id"))
            return source or {"issue_key": "jira", "issue_id": "youtrack"}.get(header, "csv"), given, key[1]
        if given.lstrip("#").isdigit() and not self._cell("source") and (project or not source):
            # Every export counts from 1, so a bare number would overwrite another file's row.
            given = f"{project or self._stem}#{given.lstrip('#')}"
        return source or "csv", given, project

    def _record(self) -> ArtifactDrafts:
        """Partial, since an export has only the columns that were chosen."""
        source, record_id, project = self._identity()
        if self._is_marked_restricted(self._cells) and not self._admission.confidential:
            return self._withdrawal(source, record_id)
        made, changed = self._time("timestamp"), self._time("updated")
        content = {field: self._cell(field) for field in ("title", "description") if field in self._columns.indexes}
        self._cell("description") or self._needed(next(iter(content)))
        metadata, kind = self._metadata() | known(project=project), "issue" if "title" in content else "text"
        if "source" in self._columns.indexes:
            kind = metadata.pop("type", None) or kind
        elif "type" in metadata:
            metadata.setdefault("issue_type", metadata.pop("type"))
        kind = "merge_request" if source == "gitlab" and "!" in record_id else kind
        url, parent = self._cell("url"), self._cell("parent") or ""
        found = drafts.draft(
            source, kind, record_id, content, metadata, made=made, changed=changed, url=url, partial=True
        )
        return [found | {"parent": parent if ":" in parent else None}, *self._comments(source, record_id, project)]

    def _metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {}
        for index, name in self._others(*_OWN):
            cell = self._cells[index]
            if index in self._link_columns:
                metadata.setdefault("links", []).extend(
                    [{"type": self._link_columns[index], "target": cell}] * bool(cell)
                )
            elif name in _LISTS:
                metadata[name] = sorted({*metadata.get(name, []), *map(str.strip, re.split("[,;\n]", cell))} - {""})
            elif cell and name != "links":
                metadata[name] = f"{metadata[name]}, {cell}" if metadata.get(name) else cell
            elif index not in self._columns.free and name != "project":
                metadata.setdefault(name, None)
        return metadata

    def _comments(self, source: str, parent: str, project: str | None) -> ArtifactDrafts:
        """Jira writes each as `time;author;text`. It gives no id, so one is made from the rest."""
        found = []
        for cell in self._columns.cells_of(self._cells, "comments"):
            try:
                when, author, text = cell.split(";", 2)
                made, mark = self._formats.time(when), f"{when};{author};{text[:20]}"
            except ValueError:
                made, author, text, mark = None, "", cell, cell
            number = hashlib.sha256(mark.encode()).hexdigest()[:10]
            found += drafts.comment(
                source, parent, number, text.strip(), known(project=project, author=author), made=made
            )
        return found

    def _readings(self) -> ArtifactDrafts:
        columns, cells = self._columns, self._cells
        if "timestamp" in columns.indexes:
            self._needed("timestamp")
        if columns.kind == "readings":
            measured = {columns.indexes["value"][0]: self._needed("metric")}
            self._needed("value")
        else:
            given = columns.numbers(cells)
            numeric = [index for index in given if index not in columns.free or self._formats.is_numeric(index)]
            measured = {index: columns.titles[index] if index in columns.free else self._stem for index in numeric}
            if given and not any(map(self._formats.is_numeric, [*columns.free, *columns.indexes.get("value", [])])):
                raise ValueError("no column has numbers; if the table holds no metrics, name its columns with --map")
        others = self._others(*_OWN, "metric", "unit", "type")
        dimensions = {
            name: cells[index]
            for index, name in others
            if index not in measured and cells[index].lower() not in NOTHING
        }
        taken, source, found = self._time("timestamp"), self._cell("source") or self._options.source, []
        for index, name in measured.items():
            value, unit = _in_column(columns.titles[index], self._formats.quantity, cells[index])
            if titled := _UNIT_IN_TITLE.fullmatch(columns.titles[index]):
                name, unit = titled[1] if name == columns.titles[index] else name, unit or titled[2]
            found.append(metrics.reading(source, name, value, unit or self._cell("unit"), taken, dimensions))
        return found


def _in_column(title: str, read: Callable[[str], _ValueT], text: str) -> _ValueT:
    try:
        return read(text)
    except ValueError as error:
        error.args = (f"{title}: {error}",)
        raise
