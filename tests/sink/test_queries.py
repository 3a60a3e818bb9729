"""The manual's queries, run as they are written."""

from datetime import UTC, datetime

from factmill.testing import commit, issue, metric
from tests.sink.databases import Database
from tests.sink.manual import sql_under
from tests.sink.sinks import sink_once


def test_the_manual_s_queries_give_what_it_says(store, on_postgres):
    store.send(
        issue("PAY-1", "Checkout times out", status="Open", components=["API"], timestamp="2026-03-02T10:00Z"),
        issue("PAY-2", "Refunds fail", status="Open", components=["API", "UI"], timestamp="2026-03-03T10:00Z"),
        issue("PAY-3", "Search is slow", status="Done", components=["UI"], timestamp="2026-03-10T10:00Z"),
        commit("a1", "Fixes PAY-1", timestamp="2026-03-11T10:00Z"),
        commit("a2", "See PAY-2", timestamp="2026-03-11T11:00Z"),
        commit("a3", "Gateway uses mTLS", timestamp="2026-03-11T12:00Z"),
        {"id": "tls", "source": "wiki", "content": "gateway uses mTLS", "timestamp": "2026-03-11T13:00Z"},
        metric("login", "Login success rate: 98%", timestamp="2026-03-12T10:00Z"),
        metric("login", "Login success rate: 91%", timestamp="2026-03-12T10:00Z", source="grafana"),
        issue("PAY-1", "Another tenant's issue", status="Open", components=["API"], scope="other"),
        commit("a1", "Fixes PAY-1", scope="other"),
    )
    sink_once(store.mill, on_postgres)
    in_utc = Database(f"{on_postgres.url}?options=-ctimezone=UTC")

    weekly, fixed, components, conflicts, repeated = map(in_utc.run, sql_under("sink.md", "Queries"))

    assert weekly == [(datetime(2026, 3, 2, tzinfo=UTC), 2), (datetime(2026, 3, 9, tzinfo=UTC), 1)]
    assert fixed == [("youtrack:PAY-1", "Checkout times out", "gitlab:a1")]
    assert components == [("component:API", 2), ("component:UI", 1)]
    assert conflicts == [("value", "Login success rate: 98%", "Login success rate: 91%")]
    assert repeated == [("Gateway uses mTLS", 2, {"gitlab": 1, "wiki": 1})]
