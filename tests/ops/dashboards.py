"""The shipped dashboards' queries, with variables and macros filled in as Grafana does."""

import json
import re
from typing import NamedTuple

from ops.grafana.generate import FOLDER


def _dashboard(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def metric_queries():
    """Each Prometheus panel's queries, by its title."""
    queries = {}
    for name in ("pipeline", "retrieval", "answers"):
        for panel in _dashboard(name)["panels"]:
            queries.setdefault(panel["title"], []).extend(target["expr"] for target in panel.get("targets", []))
    return queries


def scope_choices(db):
    """The value of the variable `scope` for each text in its list."""
    [variable] = [each for each in _dashboard("knowledge")["templating"]["list"] if each["name"] == "scope"]
    return dict(db.execute(f"SELECT __text, __value FROM ({variable['query']}) choices").fetchall())


class SqlPanel(NamedTuple):
    sql: str

    def rows(self, db, scope, since="2000-01-01T00:00:00Z"):
        """The browser fills in the variable first, and the server then expands macros wherever they stand."""
        value = scope_choices(db)[scope].replace("'", "''").replace('"', '\\"')
        sql = self.sql.replace("${scope:sqlstring}", f"'{value}'")
        sql = re.sub(r"\$__timeFilter\(([^)]*)\)", rf"\1 BETWEEN '{since}' AND '2100-01-01T00:00:00Z'", sql)
        return db.execute(sql).fetchall()


def sql_panels():
    """By their titles."""
    return {panel["title"]: SqlPanel(panel["targets"][0]["rawSql"]) for panel in _dashboard("knowledge")["panels"]}
