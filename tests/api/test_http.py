import json

import pytest

from factmill.testing import Harness, issue
from tests.search.reading import note
from tests.serving import bearer, client_of
from tests.support import json_lines, until

ADDRESS = "http://localhost:8080"
TOKENS = [
    {"token": "reader-of-scope-a", "scopes": ["a"]},
    {"token": "writer-of-scope-a", "scopes": ["a"], "rights": ["write"]},
    {"token": "admin-of-everything", "scopes": ["*"], "rights": ["admin"]},
]
READER, WRITER, ADMIN = map(bearer, TOKENS)


@pytest.fixture(scope="module")
def http():
    with Harness(server={"max_body": 100_000}) as harness, client_of(harness.mill, ADDRESS) as client:
        yield client


@pytest.fixture(scope="module")
def guarded():
    with Harness(server={"tokens": TOKENS}) as harness, client_of(harness.mill, ADDRESS) as client:
        yield client


def test_what_is_posted_is_searchable_and_can_be_looked_up(mill):
    with client_of(mill.mill) as http:
        scope = {"scope": mill.scope}
        body = json_lines([issue("g/p#7", "Checkout times out"), {"id": "no source"}])
        report = http.post("/v1/artifacts", params=scope | {"wait": True}, content=body).json()
        [hit] = http.post("/v1/search", json={"query": "checkout"} | scope).json()["results"]
        fact = http.get(f"/v1/facts/{hit['fact_id']}", params=scope).json()
        artifact = http.get("/v1/artifacts/YouTrack:g/p%237", params=scope).json()
        [chunk] = http.post("/v1/context", json={"query": "#7"} | scope).json()["chunks"]

    assert (report["accepted"], report["rejected"]) == (1, 1)
    assert fact["content"] == artifact["fact"]["content"] == chunk["text"] == "Checkout times out"
    assert fact["provenance_records"][0]["ref"] == artifact["ref"] == "youtrack:g/p#7"


def test_it_becomes_ready(http):
    assert http.get("/healthz").json() == {"status": "ok"}
    until(lambda: http.get("/readyz").status_code == 200)


def test_enrich_stores_nothing(http):
    answer = http.post("/v1/enrich", json={"retrieval": {"artifacts": [note("e", "ephemeral")]}}).json()

    assert [fact["content"] for fact in answer["enrichment"]["facts"]] == ["ephemeral"]
    assert http.post("/v1/search", json={"query": "ephemeral"}).json()["results"] == []


def test_keyword_hits_stream_first(hybrid):
    hybrid.send(note("word", "slow start"), note("meaning", "sluggish"))
    hybrid.mill.embed()

    with client_of(hybrid.mill) as http:
        lines = http.post("/v1/search", json={"query": "slow", "stream": True}).text.splitlines()

    found = [{hit["provenance"]["artifact_id"] for hit in json.loads(line)["results"]} for line in lines]
    assert found == [{"word"}, {"word", "meaning"}]


@pytest.mark.parametrize(
    ("call", "status", "named"),
    [
        ({"url": "/v1/search", "json": {"query": "x", "limt": 3}}, 422, "limt: is not known"),
        ({"url": "/v1/search", "json": {"query": "x" * 2001}}, 422, "2000"),
        ({"url": "/v1/search", "json": {"stream": True}}, 422, "a query, or at least one filter"),
        ({"url": "/v1/search", "content": "{", "headers": {"Content-Type": "application/json"}}, 422, "not JSON"),
        ({"url": "/v1/enrich", "json": {}}, 422, "retrieval.artifacts"),
        ({"url": "/v1/artifacts", "content": b""}, 422, "empty"),
        ({"url": "/v1/artifacts", "content": b" " * 100_001}, 413, "100,000"),
        ({"url": "/v1/artifacts", "content": [b" " * 60_000] * 2}, 413, "100,000"),
        ({"url": "/v1/search", "content": [b" " * 60_000] * 2}, 413, "100,000"),
        ({"url": "/v1/artifacts?scope=" + "x" * 9000}, 414, "8,192"),
        ({"url": "/v1/facts/fact-0", "method": "GET"}, 404, "fact-0"),
        ({"url": "/v1/artifacts/PAY-1", "method": "GET"}, 422, "not a ref"),
    ],
)
def test_errors_are_problem_documents(http, call, status, named):
    response = http.request(**{"method": "POST"} | call)

    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert named in response.json()["detail"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example:8080", "Origin": "http://other.example:8080"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://localhost:8080", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:8080"}, 200),
    ],
)
def test_only_its_own_pages_reach_a_server_without_tokens(http, headers, status):
    assert http.post("/v1/search", json={"query": "x"}, headers=headers).status_code == status


@pytest.mark.parametrize(
    ("headers", "route", "body", "status"),
    [
        ({}, "search", {"query": "x"}, 401),
        ({"Authorization": "Bearer reader-of-scope-b"}, "search", {"query": "x"}, 401),
        (READER, "search", {"query": "x"}, 200),
        (READER, "search", {"query": "x", "scope": "b"}, 403),
        (READER, "artifacts", note("1", "x"), 403),
        (WRITER, "search", {"query": "x"}, 403),
        (WRITER, "artifacts", note("1", "x"), 200),
        (WRITER, "artifacts?scope=b", note("1", "x"), 403),
        (WRITER, "artifacts", [note("1", "x"), note("2", "x", scope="b")], 403),
        (WRITER, "artifacts", {"scope": "b", "id": "its dead letter would be b's"}, 403),
        (ADMIN, "artifacts", note("1", "x", scope="b"), 200),
    ],
)
def test_a_token_has_its_scopes_and_rights(guarded, headers, route, body, status):
    assert guarded.post(f"/v1/{route}", json=body, headers=headers).status_code == status


def test_every_route_but_health_and_webhooks_demands_a_token(guarded):
    paths = guarded.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1/")]

    statuses = {path: guarded.request(method, path).status_code for method, path in routes if "webhooks" not in path}

    assert len(statuses) >= 6
    assert statuses == dict.fromkeys(statuses, 401)
