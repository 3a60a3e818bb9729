import socket
import subprocess
import threading
from collections import Counter
from contextlib import closing

import httpx
import pytest
from prometheus_client import generate_latest

import factmill
from factmill import Mill, Settings
from factmill.application import metrics as store_metrics
from factmill.application.mill import services_of
from factmill.errors import FactmillError, StorageError
from factmill.settings.telemetry import Metrics
from factmill.streams.embedded.engine import EmbeddedEngine
from factmill.streams.topology import build_topology
from factmill.telemetry import batches, metrics
from factmill.telemetry.exposition import metrics_port
from factmill.telemetry.instruments import BoundedLabel
from factmill.testing import commit, issue
from ops.local_kafka import free_port
from tests.ops.node import samples, serving


@pytest.fixture
def node():
    with serving() as client:
        yield client


@pytest.fixture
def since(node):
    """What the metrics have gained since the test began. Those of the process outlive a test."""
    before = samples(node.get("/metrics").text)
    return lambda: Counter(
        {name: now - before.get(name, 0) for name, now in samples(node.get("/metrics").text).items()}
    )


def test_the_pipeline_is_counted_by_stage_source_and_reason(node, since):
    node.post("/v1/artifacts", json=[commit("a1", "Gateway uses mTLS"), commit("a2", "Fixes OPS-2")])
    node.post("/v1/artifacts?wait=true", json=[issue("OPS-2", "gateway uses mTLS"), {"id": "x", "source": "wiki"}])

    gained = since()
    assert gained["factmill_stage_records_total", "track"] == 3
    assert gained["factmill_stage_outcomes_total", "applied", "track"] == 3
    assert (gained["factmill_artifacts"], gained["factmill_facts"]) == (3, 2)
    assert [gained["factmill_supporters_total", source] for source in ("gitlab", "youtrack")] == [2, 1]
    assert [gained["factmill_duplicates_total", source] for source in ("gitlab", "youtrack")] == [0, 1]
    assert gained["factmill_links", "causal_dependency"] == 1
    assert gained["factmill_dead_letters_total", "invalid_artifact"] == 1
    assert since()["factmill_dead_letters_total", "invalid_artifact"] == 1


def test_a_sampled_latency_counts_for_its_whole_batch_and_enrich_for_nothing(node, since):
    artifacts = [commit(f"c{n}", f"Change {n}") for n in range(101)]
    node.mill.ingest(artifacts)
    factmill.enrich(artifacts)

    gained = since()
    assert (
        gained["factmill_fact_latency_seconds_count"] == gained["factmill_fact_latency_seconds_bucket", "60.0"] == 101
    )


def test_apply_shows_which_stages_it_derives_again_and_how_far_they_are():
    with Mill(Settings.alone(data="data", embedder="none")) as mill:
        mill.ingest([commit(f"c{n}", f"Change {n}") for n in range(2100)])
        services = services_of(mill)
        changed = build_topology(Settings.alone(confidence={"gitlab": 0.5}))
        with closing(EmbeddedEngine(mill.settings.data, changed, any_rules=True)) as engine:
            engine.apply()
        services.engine.advance(services.topology.stage("track"))
        during = samples(generate_latest(services.metrics).decode())
        services.engine.finish_sweeps()
        after = samples(generate_latest(services.metrics).decode())

    assert [during["factmill_stage_sweeping", stage] for stage in ("normalize", "track")] == [0, 1]
    assert 0 < during["factmill_stage_swept_rows", "track"] < 2100
    assert after["factmill_stage_sweeping", "track"] == after["factmill_stage_swept_rows", "track"] == 0


def test_requests_are_counted_by_pattern_and_answers_by_outcome(node, since):
    node.mill.ingest([commit("a1", "The gateway uses mTLS")])
    node.post("/v1/ask", json={"query": "What does the gateway use?"})
    node.post("/v1/ask", json={"query": "How long do giraffes sleep?"})
    node.get("/v1/facts/walrus")
    node.get("/walrus")

    gained = since()
    assert gained["factmill_answers_total", "refused"] == 1
    assert gained["factmill_answer_confidence_ratio_count"] == 1
    assert gained["factmill_query_step_seconds_count", "keyword"] >= 2
    assert gained["factmill_http_requests_total", "/v1/ask", "200"] == 2
    assert gained["factmill_http_requests_total", "/v1/facts/{id}", "404"] == 1
    assert "walrus" not in node.get("/metrics").text


def test_a_streamed_search_is_counted_like_any_other(node, since):
    node.mill.ingest([commit("a1", "The gateway uses mTLS")])
    node.post("/v1/search", json={"query": "gateway", "stream": True})
    node.post("/v1/search", json={"query": "giraffe", "stream": True})

    gained = since()
    assert (gained["factmill_searches_total", "found"], gained["factmill_searches_total", "empty"]) == (1, 1)
    assert gained["factmill_query_step_seconds_count", "total"] == 2
    assert gained["factmill_degraded_total", "vectors"] == 2


def test_sources_beyond_the_cap_share_one_label(node, since, monkeypatch):
    monkeypatch.setattr(batches, "_source_label", BoundedLabel(2))
    node.mill.ingest([{"id": 1, "source": f"source{n}", "content": f"Text {n}"} for n in range(5)])

    assert since()["factmill_supporters_total", "other"] == 3


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_a_store_that_is_down_leaves_the_scrape_up(node, monkeypatch, fault):
    release = threading.Event()

    def stages():
        release.wait(30 if fault == "hangs" else 0)
        raise StorageError("the disk failed")

    monkeypatch.setattr(store_metrics, "_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(services_of(node.mill).engine, "stages", stages)
    scraped = samples(node.get("/metrics").text)
    release.set()

    assert scraped["factmill_store_up"] == 0
    assert "factmill_facts" not in scraped
    assert ("factmill_build_info", factmill.__version__) in scraped


def test_metrics_need_a_token_for_every_scope_but_on_their_own_port():
    tokens = [{"token": "a" * 16, "scopes": ["*"]}, {"token": "b" * 16, "scopes": ["acme"]}]
    port = free_port()
    with serving(server={"tokens": tokens}, metrics={"port": port}) as node:
        statuses = [node.get("/metrics", headers={"Authorization": f"Bearer {t * 16}"}).status_code for t in "abc"]

        assert statuses == [200, 403, 401]
        assert samples(httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text)["factmill_store_up"] == 1


def test_a_metrics_port_that_is_taken_is_a_plain_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = Metrics(port=taken.getsockname()[1])
        with pytest.raises(FactmillError, match=r"metrics\.port: cannot"), metrics_port(settings, metrics.REGISTRY):
            pass


def test_names_follow_prometheus_conventions(node, prometheus):
    node.post("/v1/artifacts", json=[commit("a1", "The gateway uses mTLS")])
    node.post("/v1/ask", json={"query": "What does the gateway use?"})

    subprocess.run(["promtool", "check", "metrics"], input=node.get("/metrics").content, check=True)
