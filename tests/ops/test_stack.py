"""The Compose file's own commands and settings, from a producer on Kafka to every panel of the dashboards."""

import itertools
import json
import math
import time

import httpx
import psycopg
import pytest
import yaml
from confluent_kafka import Producer

from factmill import Mill, Settings
from factmill.testing import issue
from ops.local_stack import Stack
from tests.fakes.llm import ScriptedLlm
from tests.fakes.trackers import TOKEN, Trackers
from tests.ops.dashboards import metric_queries, sql_panels
from tests.ops.monitoring import INPUT_TOPIC, Prometheus, create_input_topic, project_with_input
from tests.ops.node import samples
from tests.sources import payloads
from tests.support import ROOT, until

# These must have a series. In a healthy stack with no embedder, it may stand at zero.
MAY_BE_ZERO = (
    "lag_records",
    "stage_lag_seconds",
    "open_transaction",
    "restore_remaining",
    "stage_swe",
    "backlog",
    "recoveries",
    "rebalances",
    "stalls",
    "faults",
    "errors_total",
    "degraded",
    "unsupported",
    "llm_cost",
    "ranking_models",
    "dead_letters",
    "watch_runs",
    'outcome="empty"',
)


@pytest.fixture(scope="module")
def stack(prometheus, tmp_path_factory):
    with ScriptedLlm() as llm:
        llm.replies.append("The service times out under load because its connection pool is too small [1].")
        variables = {"FACTMILL_EMBEDDER": "none", "FACTMILL_LLM_URL": llm.url, "FACTMILL_LLM_MODEL": "small"}
        project = project_with_input(tmp_path_factory.mktemp("project"))
        with Stack(tmp_path_factory.mktemp("stack"), variables, project=project) as stack:
            create_input_topic(stack)
            yield stack


def client(stack, service):
    headers = {"Authorization": f"Bearer {stack.token}"}
    return httpx.Client(base_url=stack.url(service), headers=headers, timeout=60, trust_env=False)


def test_an_artifact_from_a_stock_producer_is_cited_by_the_node(stack):
    producer = Producer({"bootstrap.servers": stack.broker.address})
    producer.produce("factmill.artifacts", json.dumps({"id": "g", "source": "wiki", "content": "Gateway uses mTLS"}))
    producer.flush()
    question = {"query": "What does the gateway use?", "llm": False}

    with client(stack, "node") as node:
        [citation] = until(lambda: node.post("/v1/ask", json=question).raise_for_status().json()["citations"])
        assert citation["ref"] == "wiki:g"
        assert node.post("/v1/ask", json=question, headers={"Authorization": ""}).status_code == 401


def test_grafana_s_data_source_has_rows_for_every_panel_and_cannot_write(stack):
    [source] = yaml.safe_load((ROOT / "ops/grafana/provisioning/datasources/postgres.yml").read_text())["datasources"]
    login = {"user": source["user"], "password": stack.token, "dbname": source["jsonData"]["database"]}

    with psycopg.connect(host="127.0.0.1", port=stack.postgres.port, autocommit=True, **login) as db:
        until(lambda: db.execute("SELECT to_regclass('factmill_artifacts')").fetchone()[0])
        until(lambda: db.execute("SELECT 1 FROM factmill_artifacts WHERE scope = 'demo'").fetchone())
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute("DELETE FROM factmill_artifacts")
        until(lambda: all(panel.rows(db, "demo") for panel in sql_panels().values()))


def test_every_panel_has_data(stack):
    with Trackers() as site:
        site.youtrack["PAY-1"] = payloads.youtrack_issue(1)
        settings = {"broker": stack.broker.address, "data": stack.folder / "node", "embedder": "none"}
        with Mill(Settings.alone(**settings, youtrack={"url": site.url, "token": TOKEN})) as mill:
            mill.sync("youtrack")
    queries = {query for each in metric_queries().values() for query in each}
    empty = set(queries)
    assert len(empty) > 70
    producer = Producer({"bootstrap.servers": stack.broker.address})

    with Prometheus(stack, rate_interval="1m") as prometheus:

        def values(query, deployment="factmill"):
            return [value for _, value in prometheus.series(query, deployment)]

        def has_data(query):
            may_be_zero = any(name in query for name in MAY_BE_ZERO)
            return any(math.isfinite(value) and (value > 0 or may_be_zero) for value in values(query))

        def is_complete():
            producer.produce(INPUT_TOPIC, json.dumps({"id": "t", "source": "support", "content": "Cannot sign in"}))
            producer.flush()
            empty.difference_update([query for query in empty if has_data(query)])
            return not empty

        try:
            until(lambda: values("count(count_over_time(factmill_build_info[1m]) > 1)") == [4], 60)
            until(is_complete, 90)
        finally:
            print(*empty, sep="\n")
        assert values("up") == [1, 1, 1, 1]
        assert [query for query in queries if values(query, "another")] == []


def very_late(stack):
    """How many links, enriched records and invalidations have taken the workers over five minutes."""
    urls = [f"http://127.0.0.1:{worker.ports[9464]}/metrics" for worker in stack.of("worker")]
    scrapes = [samples(httpx.get(url, trust_env=False, verify=False).text) for url in urls]
    names = [f"factmill_{output}_latency_seconds" for output in ("link", "enriched", "invalidation")]
    return [sum(each[f"{name}_count"] - each[f"{name}_bucket", "300.0"] for each in scrapes) for name in names]


@pytest.mark.parametrize(("topic", "project"), [("factmill.artifacts", "OLD"), (INPUT_TOPIC, "AGED")])
def test_the_later_stages_latency_starts_when_the_artifact_was_produced(stack, topic, project):
    producer = Producer({"bootstrap.servers": stack.broker.address})
    keys = (f"{project}-{number}" for number in itertools.count(1))
    inputs = [{"name": "support", "topics": [INPUT_TOPIC]}]
    with Mill(Settings.alone(broker=stack.broker.address, embedder="none", inputs=inputs)) as mill:

        def is_measured():
            """Latency is sampled, so an artifact that shares a batch with the demo's may be passed over."""
            key = next(keys)
            mill.depend(key, {f"youtrack:{key}": None}, wait=True)
            artifact = issue(key, f"Cart {key} is empty", metadata={"components": ["cart"]})
            producer.produce(topic, json.dumps(artifact), timestamp=int(time.time() - 1000) * 1000)
            producer.flush()
            mill.wait(60)
            return all(now > earlier for now, earlier in zip(very_late(stack), before, strict=True))

        before = very_late(stack)
        until(is_measured, 60)


def test_the_logs_are_json_with_no_error_and_nothing_restarted(stack):
    ours = [*stack.of("worker"), *stack.of("node"), *stack.of("sink")]
    entries = [json.loads(line) for replica in ours for line in replica.log.read_text().splitlines()]

    assert entries
    assert [entry for entry in entries if entry["level"] == "error"] == []
    assert stack.of("demo")[0].log.read_text() == ""
    assert not any(replica.restarts for replica in stack.replicas)
