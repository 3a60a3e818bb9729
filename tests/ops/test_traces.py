import json
import logging
import subprocess
import sys

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from factmill.settings.telemetry import Log, Traces
from factmill.telemetry import tracing
from factmill.telemetry.logs import LogLines
from factmill.testing import commit
from tests.ops.node import serving
from tests.support import until

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
SECRET = "walrus"


def test_a_trace_goes_on_from_http_through_the_stages_and_the_query(receiver):
    with serving(traces={"endpoint": receiver.url, "headers": {"authorization": "Bearer k"}}) as node:
        node.post("/v1/artifacts", json=commit(SECRET, f"The {SECRET} uses mTLS"), headers=PARENT)
        node.post("/v1/ask", json={"query": f"What does the {SECRET} use?"}, headers=PARENT)
        node.get(f"/v1/artifacts/gitlab:{SECRET}", headers=PARENT)

    spans = receiver.trace(TRACE)
    assert spans["POST /v1/artifacts"].parent == CALLER
    assert spans["stage dedup"].parent == spans["stage extract"].parent == spans["POST /v1/artifacts"].id
    assert (spans["search"].parent, spans["answer"].parent) == (spans["answer"].id, spans["POST /v1/ask"].id)
    assert spans["answer"].attributes["factmill.citations"] == 1
    assert SECRET.encode() not in receiver.raw
    assert set(receiver.requests) == {("/v1/traces", "Bearer k")}
    assert not tracing.is_on()


def test_a_query_is_exported_when_that_is_switched_on(receiver):
    with serving(traces={"endpoint": receiver.url, "user_text": True, "sample": 0}) as node:
        node.post("/v1/search", json={"query": SECRET}, headers=PARENT)
        assert node.post("/v1/search", json={"query": "seal"}, headers={"traceparent": "junk"}).is_success

    assert receiver.trace(TRACE)["search"].attributes["factmill.query"] == SECRET
    assert {span.trace for span in receiver.spans} == {TRACE}


def test_a_failed_span_names_the_error_and_not_its_message(receiver):
    with tracing.exporting(Traces(endpoint=receiver.url)), pytest.raises(KeyError), tracing.span("work"):
        raise KeyError(SECRET)

    assert receiver.spans[0].attributes == {"error.type": "KeyError"}
    assert SECRET.encode() not in receiver.raw


@pytest.mark.slow
def test_with_no_endpoint_opentelemetry_is_not_loaded():
    script = (
        "import sys, factmill\n"
        "factmill.Mill().ingest([{'id': 1, 'source': 'wiki', 'content': 'Up'}])\n"
        "sys.exit('opentelemetry' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_traces_go_on_from_kafka_headers_through_every_stage_and_out(deployment, broker, receiver):
    deployment.mill.status()
    other = "1" * 32
    producer = Producer({"bootstrap.servers": broker.address})
    for n, parent in enumerate([PARENT["traceparent"], f"00-{other}-{CALLER}-01", "\xff junk", None]):
        artifact = json.dumps(commit(f"a{n}", f"Fixes OPS-{n} for the {SECRET}"))
        producer.produce(deployment.prefix + "artifacts", artifact, partition=0, headers=[("traceparent", parent)])
    producer.flush()
    deployment.start_worker(FACTMILL_TRACES_ENDPOINT=receiver.url)
    wanted = {f"stage {name}" for name in ("normalize", "track", "dedup", "synthesize", "extract", "link")}
    until(lambda: all(wanted <= receiver.trace(trace).keys() for trace in (TRACE, other)))

    by_id = {span.id: span for span in receiver.spans if span.trace == TRACE}
    assert receiver.trace(TRACE)["stage normalize"].parent == CALLER
    assert {
        by_id[span.parent].name for span in by_id.values() if span.name == "stage dedup" and span.parent in by_id
    } == {"stage track"}
    assert SECRET.encode() not in receiver.raw
    deployment.mill.wait()
    assert len(list(deployment.mill.facts())) == 4
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "reader"})
    consumer.assign([TopicPartition(deployment.prefix + "facts", partition, 0) for partition in range(2)])
    headers = until(lambda: consumer.poll(0.1)).headers()
    consumer.close()
    assert any(name == "traceparent" and TRACE in value.decode() for name, value in headers)


@pytest.mark.parametrize("user_text", [False, True])
@pytest.mark.parametrize("layout", ["text", "json"])
def test_errors_that_may_quote_a_user_are_logged_by_type(layout, user_text):
    try:
        {}[SECRET]
    except KeyError as error:
        record = logging.LogRecord(
            "factmill", 40, "", 0, "%s: %r, %s", ("a\nb", error, OSError("full")), sys.exc_info()
        )
    line = LogLines(Log(format=layout, user_text=user_text)).format(record)

    assert (SECRET in line) == user_text
    assert all(part in line for part in ("KeyError", "full", "test_traces.py"))
    assert "a\nb" not in line


def test_a_json_log_line_has_its_fields_and_its_trace(receiver):
    record = logging.makeLogRecord({"name": "factmill", "levelname": "INFO", "msg": "up", "fields": {"status": 200}})
    with tracing.exporting(Traces(endpoint=receiver.url)), tracing.span("work", PARENT):
        entry = json.loads(LogLines(Log(format="json")).format(record))

    assert entry.items() >= {"level": "info", "message": "up", "status": 200, "trace_id": TRACE}.items()
    assert entry["span_id"] == receiver.spans[0].id
