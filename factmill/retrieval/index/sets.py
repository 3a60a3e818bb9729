"""Counts, groups and orders sets of artifacts in SQL. In the queries, `s` is a supporter."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from factmill.models.fields import micros, storable
from factmill.retrieval.artifact_sets import (
    PLACEHOLDERS,
    TEXT,
    ArtifactClock,
    ArtifactOrder,
    ArtifactSet,
    GroupSize,
    SetCounts,
    ValuesByField,
)
from factmill.retrieval.filters import folded
from factmill.retrieval.index.catalog import Catalog, listed
from factmill.retrieval.index.keywords import Keywords
from factmill.retrieval.index.queries import EACH
from factmill.text.calendar_spans import CALENDAR_UNITS, span_around
from factmill.text.terms import terms_of
from factmill.text.vocabulary import ORDINARY_URGENCY, URGENCY

_MAX_PROBED = 5000
_MAX_SOUGHT = 2

# 2440587.5 is the Julian day of the epoch.
_MICROS = "CAST(round((julianday({}) - 2440587.5) * 86400000) AS INTEGER) * 1000"
_CREATED = _MICROS.format("json_extract(s.record, '$.timestamp')")
_GIVEN = "json_extract(s.record, '$.metadata.resolved')"
# SQLite reads the usual form of a time itself, which is several times quicker than `micros_of`.
_RESOLVED = f"""coalesce(CASE WHEN {_GIVEN} GLOB '????-??-??T*Z' THEN {_MICROS.format(_GIVEN)}
    WHEN {_GIVEN} NOT NULL THEN micros_of({_GIVEN}) END, s.time)"""
_TIME_BY_CLOCK = {"updated": "s.time", "created": _CREATED, "resolved": _RESOLVED, "active": _RESOLVED}
_KIND = """CASE WHEN json_extract(s.record, '$.parent') NOT NULL THEN 3
    WHEN json_type(s.record, '$.metadata.merge') = 'true' THEN 2
    WHEN json_type(s.record, '$.metadata.status') = 'text' THEN 0 ELSE 1 END"""
_URGENCY = "CASE lower(json_extract(s.record, '$.metadata.priority')) {} ELSE {} END".format(
    " ".join(f"WHEN '{name}' THEN {level}" for name, level in URGENCY.items()), ORDINARY_URGENCY
)
_ORDERS = {
    "importance": f"{_KIND}, {_URGENCY}, {{time}} DESC",
    "newest": "{time} DESC",
    "oldest": "{time}",
    "updated": "s.time DESC",
}
_SUPPORTERS_OF_FACTS = (
    "SELECT own.number FROM facts f CROSS JOIN supporters own INDEXED BY support"
    f" ON own.scope = f.scope AND own.fact_id = f.id WHERE f.number IN {EACH}"
)
_OF_FIELD = "FROM attributes WHERE scope = ? AND name = ?"
_FIELD_GROUPS = f"SELECT max(spelt) AS value, count(*) AS size {_OF_FIELD} AND +supporter IN (SELECT number FROM found)"
_FACTS_BY_VALUE = """SELECT max(spelt) AS value, count(DISTINCT s.fact_id) AS size
    FROM attributes CROSS JOIN supporters s ON s.number = supporter
    WHERE attributes.scope = ? AND name = ? AND +supporter IN (SELECT number FROM found) GROUP BY attributes.value"""
_AS_JSON = "(SELECT json_group_array(json_array(value, size)) FROM ({}))"
_DAY_GROUPS = "SELECT date(time / 1000000, 'unixepoch') AS value, count(*) AS size FROM found GROUP BY 1"


class _Sql(NamedTuple):
    text: str
    arguments: Sequence[object] = ()


def _joined(word: str, parts: Sequence[_Sql]) -> _Sql:
    return _Sql(f" {word} ".join(part.text for part in parts), [one for part in parts for one in part.arguments])


def _wrapped(template: str, inner: _Sql) -> _Sql:
    return _Sql(template.format(inner.text), inner.arguments)


class SetQueries:
    """Reads sets of one scope's artifacts. Only counts, and the refs that were asked for, leave SQLite."""

    def __init__(self, catalog: Catalog, scope: str, keywords: Keywords) -> None:
        self._catalog = catalog
        self._scope = scope
        self._keywords = keywords

    def count(self, artifacts: ArtifactSet, group_by: Sequence[str] = ()) -> SetCounts:
        """Count a set, and its groups by each of some fields or calendar units, all as of one moment."""
        source = self._source(artifacts)
        needs_time = any(name in CALENDAR_UNITS for name in group_by)
        time = _TIME_BY_CLOCK[artifacts.clock] if needs_time else "NULL"
        columns = _joined(",", [_Sql("(SELECT count(*) FROM found)"), *map(self._groups, group_by)])
        query = f"WITH found AS MATERIALIZED (SELECT s.number, {time} AS time {source.text}) SELECT {columns.text}"
        [(total, *encoded)] = self._catalog.rows(query, *source.arguments, *columns.arguments)
        groups = {name: _ordered(name, rows) for name, rows in zip(group_by, encoded, strict=True)}
        return SetCounts(total, groups)

    def count_facts(self, artifacts: ArtifactSet, names: Sequence[str]) -> dict[str, list[GroupSize]]:
        """Count the facts that a set supports, by each value of each of some fields. The largest comes first."""
        source = self._source(artifacts)
        columns = _joined(",", [_wrapped(_AS_JSON, _Sql(_FACTS_BY_VALUE, self._field(name))) for name in names])
        query = f"WITH found AS MATERIALIZED (SELECT s.number {source.text}) SELECT {columns.text}"
        [encoded] = self._catalog.rows(query, *source.arguments, *columns.arguments)
        return {name: _largest_first(rows) for name, rows in zip(names, encoded, strict=True)}

    def refs(self, artifacts: ArtifactSet, order: ArtifactOrder, limit: int) -> list[str]:
        """Return the refs of a set's first artifacts."""
        source = self._source(artifacts)
        # Trackers touch old issues in bulk, so the day of resolution orders them better than the last update.
        clock: ArtifactClock = "resolved" if artifacts.clock == "updated" else artifacts.clock
        keys = _ORDERS[order].format(time=_TIME_BY_CLOCK[clock])
        query = f"SELECT s.ref {source.text} ORDER BY {keys}, s.ref LIMIT ?"
        return [ref for (ref,) in self._catalog.rows(query, *source.arguments, limit)]

    def _groups(self, name: str) -> _Sql:
        groups = _Sql(_DAY_GROUPS)
        if name not in CALENDAR_UNITS:
            groups = _Sql(f"{_FIELD_GROUPS} GROUP BY attributes.value", self._field(name))
        return _wrapped(_AS_JSON, groups)

    def _source(self, artifacts: ArtifactSet) -> _Sql:
        """Return FROM and WHERE. The query starts from the refs or facts, or else from the words or rarest values."""
        required = [{name: values} for name, values in artifacts.filters.allowed.items()] + list(artifacts.any_of)
        starts = []
        if artifacts.refs is not None:
            by_ref = f"SELECT number FROM supporters WHERE scope = ? AND ref IN {EACH}"
            starts.append(_Sql(by_ref, [self._scope, listed(list(artifacts.refs))]))
        if artifacts.facts is not None:
            starts.append(_Sql(_SUPPORTERS_OF_FACTS, [listed(list(artifacts.facts))]))
        if required and not starts:
            required.sort(key=self._probe)
            starts.append(self._supporters_with(required.pop(0)))
        conditions = [_wrapped("s.number IN ({})", start) for start in starts] or [_Sql("s.scope = ?", [self._scope])]
        conditions += _between("s.time", artifacts.filters.since, artifacts.filters.until)
        conditions += [_wrapped("({})", self._has(fields, "OR")) for fields in required]
        conditions += [_wrapped("NOT ({})", self._has(fields, "AND")) for fields in artifacts.none_of]
        for name, has_value in artifacts.has_field.items():
            conditions.append(self._has_field(name, has_value))
        conditions += self._in_period(artifacts)
        table = "supporters s NOT INDEXED" if starts else "supporters s INDEXED BY newest"
        return _wrapped(f"FROM {table} WHERE {{}}", _joined("AND", conditions))

    def _field(self, name: str) -> list[object]:
        return [self._scope, storable(name).casefold()]

    def _rows_with(self, name: str, values: Sequence[str]) -> _Sql:
        if name == TEXT:
            facts = set[int]().union(*(self._keywords.having(terms_of(words, as_query=True)) for words in values))
            return _Sql(_SUPPORTERS_OF_FACTS, [listed(list(facts))])
        wanted = listed([storable(folded(value)) for value in values])
        return _Sql(f"SELECT supporter {_OF_FIELD} AND value IN {EACH}", [*self._field(name), wanted])

    def _supporters_with(self, fields: ValuesByField) -> _Sql:
        return _joined("UNION ALL", [self._rows_with(name, values) for name, values in fields.items()])

    def _probe(self, fields: ValuesByField) -> int:
        """Count the supporters that have some values, up to a limit. Words cost the same wherever they stand."""
        if TEXT in fields:
            return 0
        query = _wrapped(f"SELECT count(*) FROM ({{}} LIMIT {_MAX_PROBED})", self._supporters_with(fields))
        return int(self._catalog.rows(query.text, *query.arguments)[0][0])

    def _has(self, fields: ValuesByField, word: str) -> _Sql:
        tests = []
        for name, values in fields.items():
            # Each value costs a seek for each supporter, so it is quicker to read the rows of many values once.
            is_sought = name != TEXT and len(values) <= _MAX_SOUGHT
            template = "EXISTS ({} AND supporter = s.number)" if is_sought else "+s.number IN ({})"
            tests.append(_wrapped(template, self._rows_with(name, values)))
        return _joined(word, tests)

    def _has_field(self, name: str, has_value: bool) -> _Sql:
        operator = "IN" if has_value else "NOT IN"
        query = f"+s.number {operator} (SELECT supporter {_OF_FIELD} AND value NOT IN {EACH})"
        return _Sql(query, [*self._field(name), listed(PLACEHOLDERS)])

    def _in_period(self, artifacts: ArtifactSet) -> list[_Sql]:
        since, until = artifacts.since, artifacts.until
        if not since and not until:
            return []
        if artifacts.clock != "active":
            return _between(_TIME_BY_CLOCK[artifacts.clock], since, until)
        updated, created, resolved = (
            _joined("AND", _between(time, since, until)) for time in ("s.time", _CREATED, _RESOLVED)
        )
        # Only work items are read for their other times, since most artifacts are comments and commits.
        earlier = _wrapped("({})", _joined("OR", [created, resolved]))
        as_work_item = _joined("AND", [self._has_field("status", True), earlier])
        return [_wrapped("({})", _joined("OR", [updated, as_work_item]))]


def _between(time: str, since: datetime | None, until: datetime | None) -> list[_Sql]:
    if since and until:
        return [_Sql(f"{time} BETWEEN ? AND ?", [micros(since), micros(until) - 1])]
    if since:
        return [_Sql(f"{time} >= ?", [micros(since)])]
    if until:
        return [_Sql(f"{time} < ?", [micros(until)])]
    return []


def _largest_first(encoded: str) -> list[GroupSize]:
    groups = msgspec.json.decode(encoded, type=list[GroupSize])
    return sorted(groups, key=lambda group: (-group.size, group.value))


def _ordered(name: str, encoded: str) -> list[GroupSize]:
    """Sort a field's groups by size. For a calendar unit the rows are days, which are summed into its periods."""
    if name not in CALENDAR_UNITS:
        return _largest_first(encoded)
    rows = msgspec.json.decode(encoded, type=list[GroupSize])
    sizes = Counter[str]()
    for day, size in sorted(rows):
        sizes[span_around(datetime.fromisoformat(day), name).name] += size
    return [GroupSize(*group) for group in sizes.items()]
