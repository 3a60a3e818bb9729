"""The sink is killed, stopped and started twice, and its database goes away."""

import random

import pytest

from factmill import FactmillError
from factmill.application.mill import services_of
from factmill.processors.topics import FACTS
from factmill.sink import runner
from factmill.sink.urls import database_at
from factmill.streams.engine import Delivery
from factmill.testing import commit, issue
from ops.local_kafka import Broker
from tests.faults.workload import Workload
from tests.sink.databases import PASSWORD, assert_equal_to_exports, exported
from tests.sink.sinks import sink_once
from tests.support import Deployment, factmill, until

pytestmark = pytest.mark.slow

ISSUE = issue("PAY-1", "Checkout times out for @ada")
FIX = commit("a1", "Fixes PAY-1")
WAITS_FOR_A_LOCK = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def locking(database, table):
    """Returns a connection that keeps the sink from writing a table, and so holds it inside a transaction."""
    connection = database.engine.connect()
    connection.exec_driver_sql(f"BEGIN; LOCK TABLE {table} IN SHARE MODE")
    return connection


def test_after_kill_9s_the_tables_equal_the_exports(deployment, on_postgres, start_sink):
    """Each table has its turn at being the one that the sink is about to write when it dies."""
    deployment.start_worker()
    workload = Workload("sink")
    tables = ["factmill_artifacts", "factmill_entities", "factmill_facts", "factmill_links", "factmill_sink"]
    random.Random(1).shuffle(tables)

    for table in tables:
        sink = start_sink(on_postgres.url, env=deployment.env)
        workload.feed(deployment.mill, 150)
        until(lambda sink=sink: sink.is_in("following"))
        with locking(on_postgres, table):
            workload.feed(deployment.mill, 150)
            until(lambda: on_postgres.run(WAITS_FOR_A_LOCK))
            sink.kill()
    deployment.mill.wait(120)
    factmill("sink", on_postgres.url, "--once", env=deployment.env)

    assert_equal_to_exports(on_postgres, deployment.mill)


def test_an_outage_is_waited_out_at_the_start_and_in_the_middle(store, postgres, on_postgres, start_sink):
    store.send(ISSUE)
    postgres.crash()
    try:
        sink = start_sink(on_postgres.url)
        until(lambda: sink.is_in("outage"))
    finally:
        postgres.start()
    until(lambda: sink.is_in("following"))

    postgres.crash()
    try:
        store.send(FIX)
        until(lambda: sink.is_in("outage"))
    finally:
        postgres.start()

    until(lambda: on_postgres.contents() == exported(store.mill))
    until(lambda: sink.is_in("following"))
    assert set(sink.metric("factmill_sink_lag_records").values()) == {0}
    assert sink.stop() == 0
    assert "Connection refused" in sink.log()
    assert sink.log().count("Writing to postgresql://127.0.0.1") == 2
    assert PASSWORD not in sink.log()


@pytest.fixture
def own_broker(tmp_path):
    broker = Broker(tmp_path / "kafka")
    broker.start()
    yield broker
    broker.kill()


@pytest.mark.services
@pytest.mark.long
def test_an_outage_of_the_broker_is_waited_out(store, own_broker, on_sqlite, start_sink, tmp_path):
    store.send(ISSUE)
    facts = list(services_of(store.mill).engine.current(FACTS))
    with Deployment(own_broker.address, tmp_path / "node") as deployment:
        # The sink's short timeout is not enough for creating the topics.
        deployment.mill.status()
        deployment.mill.close()
        sink = start_sink(on_sqlite.url, env=deployment.env | {"FACTMILL_KAFKA_TIMEOUT": "3"})
        until(lambda: sink.is_in("following"))

        own_broker.kill()
        until(lambda: sink.is_in("outage"))
        own_broker.start()
        until(lambda: sink.is_in("following"))
        services_of(deployment.mill).engine.send(Delivery(records={FACTS: facts}))

    assert until(lambda: on_sqlite.run("SELECT content FROM factmill_facts")) == [("Checkout times out for @ada",)]


def test_a_second_sink_stands_by_until_the_first_is_gone(store, database, start_sink):
    store.send(ISSUE)
    first = start_sink(database.url)
    until(lambda: first.is_in("following"))
    second = start_sink(database.url)
    until(lambda: second.is_in("standby"))

    first.kill()
    store.send(FIX)

    until(lambda: database.contents() == exported(store.mill))
    assert "another sink is writing" in second.log()


def test_once_does_not_wait_for_ever(store, database, monkeypatch):
    monkeypatch.setattr(runner, "_ONCE_WAIT_SECONDS", 0)

    with database_at(database.url).connect(), pytest.raises(FactmillError, match=r"gave up.*another sink"):
        sink_once(store.mill, database)


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--once",), 1)])
def test_sigterm_stops_it_after_the_transaction_in_hand(store, on_postgres, start_sink, flags, status):
    store.send(ISSUE)
    sink_once(store.mill, on_postgres)
    store.send(FIX)

    with locking(on_postgres, "factmill_links"):
        sink = start_sink(on_postgres.url, *flags)
        until(lambda: on_postgres.run(WAITS_FOR_A_LOCK))
        sink.process.terminate()

    assert sink.process.wait(60) == status
    assert "Traceback" not in sink.log()
    assert_equal_to_exports(on_postgres, store.mill)


def test_sigterm_stops_it_while_someone_holds_a_lock(store, on_postgres, start_sink):
    sink_once(store.mill, on_postgres)
    store.send(ISSUE)

    with locking(on_postgres, "factmill_links"):
        sink = start_sink(on_postgres.url)
        until(lambda: on_postgres.run(WAITS_FOR_A_LOCK))

        assert sink.stop() == 0

    assert "lock timeout" in sink.log()
    assert on_postgres.refs() == []
