import json
from contextlib import closing
from functools import partial

import pytest

from factmill.application.jobs import answer_questions
from factmill.application.mill import services_of
from factmill.processors.topics import ANSWERS, QUESTIONS
from factmill.streams.engine import Delivery
from factmill.testing import Harness, issue
from tests.serving import client_of
from tests.support import factmill, json_lines, published, running, until


@pytest.fixture(scope="module")
def client(shop):
    return client_of(shop)


def test_the_routes_give_the_same_documents(client, shop):
    asked = client.post("/v1/ask", json={"query": "What fixed PAY-12?", "options": {"format": "plain"}}).json()
    report = client.post("/v1/report", json={"query": "4.2", "workflow": "release_notes"}).json()
    own = client.post("/v1/synthesize", json={"query": "pool", "contexts": [{"text": "The pool is full."}]}).json()

    assert (asked["answer"], asked["cache"]) == (shop.ask("What fixed PAY-12?", format="plain").answer, "miss")
    assert report["nodes"][0]["status"] == "done"
    assert own["citations"][0]["quote"] == "The pool is full."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wrong", [{"query": " "}, {"synthesis_template": "x"}, {"filters": {"until": "x"}}])
def test_a_bad_request_is_a_problem_document(client, wrong, stream):
    reply = client.post("/v1/ask", json={"query": "pool", "stream": stream} | wrong)

    assert (reply.status_code, reply.headers["content-type"]) == (422, "application/problem+json")


@pytest.mark.parametrize("route", ["ask", "report", "synthesize"])
def test_text_that_cannot_be_stored_is_no_server_error(client, route):
    odd = "pool \ud800\x00"
    own = {"contexts": [{"text": odd, "metadata": {"source": odd, "page": odd}}]}
    for body in ({"query": odd}, {"query": "pool", "research_areas": [odd]}, {"query": "pool", "filters": {odd: odd}}):
        body = {"query": "pool"} | own if route == "synthesize" else body | {"session": "odd\x00"}
        reply = client.post(f"/v1/{route}", content=json.dumps(body), headers={"Content-Type": "application/json"})

        assert reply.status_code in (200, 422)


def test_streams_events_and_keeps_a_session(client):
    reply = client.post("/v1/ask", json={"query": "What fixed PAY-12?", "stream": True, "session": "web"})

    events = [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: ")]
    assert (events[0]["type"], events[-1]["type"]) == ("started", "completed") and events[-1]["data"]["citations"]
    assert [turn["query"] for turn in client.get("/v1/sessions/web").json()] == ["What fixed PAY-12?"]
    assert client.delete("/v1/sessions/web").status_code == 204 and client.get("/v1/sessions/web").json() == []


def test_the_agent_answers_each_question_once(mill):
    engine, scope = services_of(mill.mill).engine, mill.scope
    mill.send(issue("OPS-1", "The gateway uses mTLS"))

    def send(key, value):
        value = value if isinstance(value, bytes) else json.dumps({"scope": scope} | value).encode()
        engine.send(Delivery(records={QUESTIONS: [(key, value)]}))

    def answers():
        return [(record.key.decode(), json.loads(record.value)) for record in published(mill.mill, ANSWERS)]

    send(b"a", {"id": 1, "query": "What does the gateway use?"})
    send(b"torn", b"{oops")
    send(b"b", {"id": "wrong", "query": "gateway", "format": "pdf"})
    with running(partial(answer_questions, services_of(mill.mill))):
        until(lambda: len(answers()) >= 3)
    send(b"keyed", {"query": "Who painted the Mona Lisa?"})
    with running(partial(answer_questions, services_of(mill.mill))):
        until(lambda: "keyed" in dict(answers()))

    assert sorted(key for key, _ in answers()) == ["1", "keyed", "torn", "wrong"]
    got = dict(answers())
    assert (got["1"]["id"], got["1"]["citations"][0]["ref"], got["keyed"]["refused"]) == ("1", "youtrack:OPS-1", True)
    assert got["torn"]["error"]["reason"] == "invalid_json" and "format" in got["wrong"]["error"]["detail"]
    assert "invalid_question" in [letter.reason for letter in mill.dead_letters()]


def test_a_server_runs_the_agent():
    with Harness() as harness, client_of(harness.mill):
        engine = services_of(harness.mill).engine
        engine.send(Delivery(records={QUESTIONS: [(b"q", b'{"query": "Thanks!"}')]}))
        with closing(engine.reader([ANSWERS])) as reader:
            [run] = until(lambda: reader.poll(0.05))

    assert json.loads(run.records[0].value)["answer"] == "You're welcome."


@pytest.mark.slow
def test_the_commands(shop_artifacts, tmp_path):
    factmill("ingest", "-", stdin=json_lines(shop_artifacts))
    (tmp_path / "bad.yaml").write_text("name: bad\nversion: 1\nnodes: {a: {type: guess}}")

    answer = json.loads(
        factmill("ask", "What", "fixed PAY-12?", "--json", "--session", "s", "-o", "lists=false").stdout
    )

    assert answer["citations"][0]["source"] == "gitlab" and "\n- " not in answer["answer"]
    assert "What fixed PAY-12?" in factmill("history", "pool").stdout
    assert factmill("report", "4.2", "--workflow", "release_notes").stdout.startswith("# Release notes: 4.2")
    assert "research_concise" in factmill("report", "pool", "--template", "x", status=2).stderr
    assert "bad.yaml:3: nodes.a.type" in factmill("templates", "--set", "answers.templates=.", status=1).stderr
