"""The dashboard that reads the sink's PostgreSQL tables."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import barchart, common, dashboard, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.common import GraphDrawStyle, VizOrientation
from grafana_foundation_sdk.models.dashboard import DataSourceRef, VariableRefresh

from factmill.text.vocabulary import ABANDONED_STATUSES, DONE_STATUSES, FIXED_RESOLUTIONS, OPEN_STATUSES

_PLUGIN = "grafana-postgresql-datasource"
_SOURCE = DataSourceRef(type_val=_PLUGIN, uid="${database}")

# Grafana's `sqlstring` changes a double quote, and Grafana expands macros even inside a quoted value.
# A scope may hold either, so the variable's value is the scope in hex.
_SCOPES = """\
SELECT scope AS __text, encode(convert_to(scope, 'UTF8'), 'hex') AS __value
FROM factmill_facts GROUP BY scope ORDER BY scope"""
_SCOPE = "convert_from(decode(${scope:sqlstring}, 'hex'), 'UTF8')"

_FINISHED = DONE_STATUSES | ABANDONED_STATUSES


def _listed(words: Iterable[str]) -> str:
    quoted = ["'" + word.replace("'", "''") + "'" for word in sorted(words)]
    return f"({', '.join(quoted)})"


def _lowered(field: str) -> str:
    """Return a field of an issue in lower case. Under the C locale, PostgreSQL's `lower` knows only ASCII."""
    letters = "".join(sorted({letter for word in _FINISHED for letter in word if not letter.isascii()}))
    return f"lower(translate(issue.metadata->>'{field}', '{letters.upper()}', '{letters}'))"


# This is what `is_unfinished` accepts and `is_fixed` does not, in factmill/text/vocabulary.py.
_IS_OPEN = f"""\
{_lowered("status")} NOT IN {_listed(_FINISHED)}
  AND ({_lowered("status")} IN {_listed(OPEN_STATUSES)}
    OR coalesce({_lowered("resolution")}, '') NOT IN {_listed(FIXED_RESOLUTIONS)})"""

_OPEN_ISSUES = f"""\
SELECT coalesce(substr(named.entity, length('component:') + 1), '(none)') AS component, count(*) AS issues
FROM factmill_artifacts issue
LEFT JOIN factmill_entities named
  ON named.scope = issue.scope AND named.ref_digest = issue.ref_digest AND named.kind = 'component'
WHERE issue.scope = {_SCOPE} AND issue.type = 'issue'
  AND {_IS_OPEN}
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20"""

_FIXES = f"""\
SELECT date_trunc('week', fix.timestamp, 'UTC') AS time, count(DISTINCT fix.ref) AS fixes
FROM factmill_links link
JOIN factmill_artifacts fix ON fix.scope = link.scope AND fix.ref = link.from_ref
WHERE link.scope = {_SCOPE} AND link.label = 'fixes' AND $__timeFilter(fix.timestamp)
GROUP BY 1 ORDER BY 1"""

_DUPLICATES = f"""\
SELECT artifact.source, count(*) AS duplicates
FROM factmill_artifacts artifact
JOIN factmill_facts fact ON fact.scope = artifact.scope AND fact.id = artifact.fact_id
WHERE artifact.scope = {_SCOPE}
  AND artifact.ref <> fact.source || ':' || (fact.provenance->>'artifact_id')
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20"""

_CONFLICTS = f"""\
SELECT greatest(preferred.timestamp, other.timestamp) AS since, link.label AS kind,
  preferred.ref AS preferred, preferred.content AS says, other.ref AS other, other.content AS "other says"
FROM factmill_links link
JOIN factmill_artifacts preferred ON preferred.scope = link.scope AND preferred.ref = link.from_ref
JOIN factmill_artifacts other ON other.scope = link.scope AND other.ref = link.to_ref
WHERE link.scope = {_SCOPE} AND link.type = 'conflicting_facts'
ORDER BY 1 DESC, link.id LIMIT 100"""

_NEWEST_FACTS = f"""\
SELECT timestamp, source, content, supporter_count AS supporters
FROM factmill_facts
WHERE scope = {_SCOPE}
ORDER BY timestamp DESC, id LIMIT 100"""


class _SqlTarget(Dataquery, Builder[Dataquery]):
    """A query of Grafana's PostgreSQL data source, for which the SDK has no builder."""

    def __init__(self, sql: str, result_format: str) -> None:
        self._sql = sql
        self._format = result_format

    def build(self) -> Dataquery:
        return self

    def to_json(self) -> dict[str, Any]:
        return {"refId": "A", "editorMode": "code", "rawQuery": True, "rawSql": self._sql, "format": self._format}


class _SqlPanel(NamedTuple):
    blank: barchart.Panel | table.Panel | timeseries.Panel
    title: str
    meaning: str
    sql: str


def _bars() -> barchart.Panel:
    no_legend = common.VizLegendOptions().show_legend(False)
    return barchart.Panel().span(8).orientation(VizOrientation.HORIZONTAL).legend(no_legend).min(0)


def _panels() -> list[_SqlPanel]:
    weekly_bars = timeseries.Panel().span(8).draw_style(GraphDrawStyle.BARS).fill_opacity(80).min(0)
    # fmt: off
    return [
        _SqlPanel(_bars(), "Open issues by component, top 20",
                  "Issues that are neither done nor given up. One with two components counts in both.", _OPEN_ISSUES),
        _SqlPanel(weekly_bars, "Fixes by week",
                  "Commits, merge requests and other artifacts that fix something. Weeks start on Monday, in UTC.",
                  _FIXES),
        _SqlPanel(_bars(), "Duplicates by source, top 20",
                  "Artifacts that have the text of a fact which another artifact leads.", _DUPLICATES),
        _SqlPanel(table.Panel().span(24), "Conflicts, newest 100", "Pairs of artifacts that disagree.", _CONFLICTS),
        _SqlPanel(table.Panel().span(24), "Facts, newest 100", "By their own timestamps.", _NEWEST_FACTS),
    ]
    # fmt: on


def add_knowledge(board: dashboard.Dashboard) -> None:
    """Give a dashboard its variables and panels. The time range applies only to the fixes."""
    scope = dashboard.QueryVariable("scope").label("Scope").datasource(_SOURCE).query(_SCOPES)
    board.time("now-1y", "now").refresh("5m")
    board.with_variable(dashboard.DatasourceVariable("database").label("Database").type(_PLUGIN))
    board.with_variable(scope.refresh(VariableRefresh.ON_DASHBOARD_LOAD))
    for panel, title, meaning, sql in _panels():
        target = _SqlTarget(sql, "time_series" if isinstance(panel, timeseries.Panel) else "table")
        board.with_panel(panel.title(title).description(meaning).height(10).datasource(_SOURCE).with_target(target))
