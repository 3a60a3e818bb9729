"""Finding a table's header, and what each column is."""

import csv
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress

from factmill.processors.dead_letters import InvalidInput
from factmill.processors.vendors.drafts import field_name

# Each field's usual headers, the best first: Jira has both "Issue key" and "Issue id".
_HEADERS = {
    "id": "issue_key key idreadable issue_id mr_iid iid id number issue_number ticket_id ticket issue sha",
    "title": "summary title subject headline",
    "description": "description content body details text message",
    "source": "source",
    "scope": "scope",
    "type": "type",
    "issue_type": "issue_type work_item_type tracker",
    "parent": "parent",
    "timestamp": "timestamp created created_at createdat created_on created_date creation_date datetime date_time "
    "date time day ts opened week month",
    "clock": "time time_of_day",
    "updated": "updated updated_at updatedat updated_on last_updated modified last_modified changed_date",
    "url": "url web_url html_url link",
    "project": "project_key project repository repo",
    "status": "status state",
    "resolution": "resolution",
    "priority": "priority severity",
    "author": "author_username reporter author created_by creator",
    "assignee": "assignee_username assignee assignees assigned_to owner",
    "labels": "labels label tags",
    "components": "component_s components component subsystem subsystems",
    "fix_versions": "fix_version_s fix_versions fix_version milestone",
    "branch": "source_branch branch",
    "confidential": "confidential security_level",
    "comments": "comment",
    "metric": "metric metric_name measure measurement kpi indicator series name",
    "value": "value metric_value reading amount",
    "unit": "unit units",
}
NOTHING = ("", "-", "n/a", "na", "#n/a", "nan", "null", "none")
_REPEATED = ("labels", "components", "fix_versions", "comments")
_DELIMITERS = (",", ";", "\t", "|")


class Columns:
    """`kind` is `records`, `readings` (a metric in each row), `series` (a metric in each column) or None."""

    def __init__(self, titles: Sequence[str], mapped: Mapping[str, str]) -> None:
        self.titles = [unicodedata.normalize("NFKC", title).strip() for title in titles]
        names = [field_name(title).removesuffix("_utc") for title in self.titles]
        self.indexes: dict[str, list[int]] = {}
        self.free = {index: name for index, name in enumerate(names) if name}
        for field, title in mapped.items():
            self._assign(field, field_name(title).removesuffix("_utc"))
        self.unmatched = [title for field, title in mapped.items() if field not in self.indexes]
        for field, headers in _HEADERS.items():
            for name in headers.split():
                self._assign(field, name)
        if "id" in self.indexes and "value" not in self.indexes and "title" not in self.indexes:
            self.indexes |= {"title": self.indexes.pop("metric")} if "metric" in self.indexes else {}
        has = self.indexes.keys()
        self.kind = None
        if has >= {"metric", "value"} and not has >= {"id", "title"}:
            self.kind = "readings"
        elif "id" in has and has & {"title", "description"}:
            self.kind = "records"
        elif "timestamp" in has and (self.free or "value" in has) and not has & {"id", "title", "description"}:
            self.kind = "series"

    def _assign(self, field: str, name: str) -> None:
        if field not in self.indexes and (indexes := [index for index, found in self.free.items() if found == name]):
            self.indexes[field] = indexes if field in _REPEATED else indexes[:1]
            for index in self.indexes[field]:
                del self.free[index]

    def cells_of(self, cells: Sequence[str], *fields: str) -> list[str]:
        """Those that are not blank."""
        indexes = (index for field in fields for index in self.indexes.get(field, []))
        return [cells[index] for index in indexes if index < len(cells) and cells[index]]

    def title_of(self, field: str) -> str:
        return self.titles[self.indexes[field][0]] if field in self.indexes else ""

    def numbers(self, cells: Sequence[str]) -> dict[int, str]:
        """The cells that may be a metric's values, by their column indexes."""
        indexes = {*self.indexes.get("value", []), *(self.free if self.kind == "series" else [])}
        return {index: cell for index, cell in enumerate(cells) if index in indexes and cell.lower() not in NOTHING}


def find_header(lines: Sequence[str], mapped: Mapping[str, str]) -> tuple[int, str, Columns]:
    """Which line it is, the delimiter and the columns. Lines above it are titles. Raises InvalidInput."""
    found = []
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                titles = next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=delimiter != "\t"), [])
                found.append((index, delimiter, Columns(titles[:2000], mapped)))
    fitting = [each for each in found if each[2].kind and not each[2].unmatched]
    # A title row such as "Date:,2026-03-01" looks like a series, but is narrower than the header or has no words.
    fitting = [each for each in fitting if each[2].kind != "series" or _has_words(each[2])]
    if named := [each for each in fitting if each[2].kind != "series"]:
        return min(named, key=lambda each: (each[0], -len(each[2].indexes)))
    if fitting:
        return max(fitting, key=lambda each: len(each[2].free))
    nearest = max((each[2] for each in found), key=lambda each: (len(each.indexes), len(each.free)), default=None)
    titles = [title.encode(errors="replace").decode() for title in nearest.titles] if nearest else []
    problem = "no header has an id and a title, or a metric and a value"
    if nearest and nearest.unmatched:
        problem = f"no header has the column {nearest.unmatched[0]!r}"
    detail = f"{problem}; the nearest has {', '.join(filter(None, titles))[:300]}"
    raise InvalidInput("invalid_table", f"{detail}. Name the columns, as with --map id=Ticket --map title=Problem")


def _has_words(columns: Columns) -> bool:
    return "value" in columns.indexes or any(name[0].isalpha() for name in columns.free.values())
