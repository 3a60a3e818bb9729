"""The SQL of the knowledge dashboard, on the sink's tables in a real PostgreSQL."""

from datetime import UTC, datetime
from itertools import product

import psycopg
import pytest

from factmill import Mill, Settings
from factmill.testing import commit, issue, metric
from factmill.text.vocabulary import ABANDONED_STATUSES, DONE_STATUSES, OPEN_STATUSES, is_fixed, is_unfinished
from tests.ops.dashboards import scope_choices, sql_panels
from tests.sink.conftest import postgres  # noqa: F401
from tests.sink.databases import Database
from tests.sink.sinks import sink_once

PANELS = sql_panels()
ODD_SCOPES = ['o\'brien "x" \\', "x' OR ''='", "$__timeFilter(x)", "007"]
STATUSES = sorted({*DONE_STATUSES, *ABANDONED_STATUSES, *OPEN_STATUSES, "in progress", "in qa"})
STATES = list(product([status.upper() for status in STATUSES], [None, "Fixed", "Готово", "Unresolved"]))


def on(day):
    return {"timestamp": f"2026-03-{day:02}T10:00:00Z"}


def shop():
    return [
        issue("PAY-1", "Checkout times out", metadata={"status": "Open", "components": ["cart", "api"]}, **on(1)),
        issue("PAY-2", "Totals are rounded", metadata={"status": "In Progress", "components": ["cart"]}, **on(1)),
        issue("PAY-3", "Coupons are ignored", metadata={"status": "Done", "components": ["cart"]}, **on(1)),
        issue("PAY-4", "Receipts come twice", metadata={"status": "Open"}, **on(1)),
        commit("a1", "Read the coupon first. Fixes PAY-3", **on(2)),
        commit("a2", "Keep every cent. Fixes PAY-2", **on(8)),
        commit("a3", "Raise the pool size. Fixes PAY-1", **on(9)),
        {"id": "known", "source": "wiki", "content": "Checkout times out", "confidence": 0.1, **on(10)},
        metric("rate", "Success rate of checkout: 97%", **on(11)),
        {"id": "report", "source": "docs", "content": "Success rate of checkout: 90%", **on(11)},
        commit("a4", "Tidy the imports", **on(20)),
    ]


def issues_in_every_state():
    for number, (status, resolution) in enumerate(STATES):
        fields = {"status": status, "resolution": resolution, "components": [f"group{number % 7}"]}
        yield issue(f"ST-{number}", f"Issue {number}", scope="states", metadata=fields)


@pytest.fixture(scope="module")
def db(postgres, tmp_path_factory):  # noqa: F811
    postgres.psql("postgres", "CREATE DATABASE knowledge")
    with Mill(Settings.alone(data=tmp_path_factory.mktemp("data"), embedder="none")) as mill:
        mill.ingest([artifact | {"scope": scope} for scope in ["shop", *ODD_SCOPES] for artifact in shop()])
        mill.ingest(issues_in_every_state())
        sink_once(mill, Database(postgres.url("knowledge")))
    with psycopg.connect(postgres.url("knowledge"), autocommit=True) as db:
        yield db


def test_open_issues_are_counted_in_each_of_their_components(db):
    assert PANELS["Open issues by component, top 20"].rows(db, "shop") == [("cart", 2), ("(none)", 1), ("api", 1)]


def test_open_means_what_it_does_in_answers_for_every_known_status(db):
    expected = {}
    for number, (status, resolution) in enumerate(STATES):
        if is_unfinished(status) and not is_fixed(status, resolution):
            expected[f"group{number % 7}"] = expected.get(f"group{number % 7}", 0) + 1

    assert dict(PANELS["Open issues by component, top 20"].rows(db, "states")) == expected


def test_fixes_are_counted_by_week_within_the_time_range(db):
    first_week = (datetime(2026, 3, 2, tzinfo=UTC), 2)
    second_week = (datetime(2026, 3, 9, tzinfo=UTC), 1)

    assert PANELS["Fixes by week"].rows(db, "shop") == [first_week, second_week]
    assert PANELS["Fixes by week"].rows(db, "shop", since="2026-03-09T00:00:00Z") == [second_week]


def test_a_duplicate_counts_for_the_source_that_does_not_lead_the_fact(db):
    assert PANELS["Duplicates by source, top 20"].rows(db, "shop") == [("wiki", 1)]


def test_a_conflict_shows_what_both_sides_say(db):
    sides = [row[2:] for row in PANELS["Conflicts, newest 100"].rows(db, "shop")]

    assert ("analytics:rate", "Success rate of checkout: 97%", "docs:report", "Success rate of checkout: 90%") in sides


def test_the_newest_fact_comes_first(db):
    rows = PANELS["Facts, newest 100"].rows(db, "shop")

    assert len(rows) == 10
    assert rows[0][1:] == ("gitlab", "Tidy the imports", 1)


@pytest.mark.parametrize("scope", ODD_SCOPES)
def test_every_panel_takes_a_scope_with_quotes_or_a_macro_as_text(db, scope):
    assert scope in scope_choices(db)
    for panel in PANELS.values():
        rows = panel.rows(db, scope)
        assert rows
        assert sorted(rows) == sorted(panel.rows(db, "shop"))
