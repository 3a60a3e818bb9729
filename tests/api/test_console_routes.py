"""The routes that the console reads, and who may use them."""

import json

import pytest

from factmill import Mill, Settings
from factmill.testing import Harness, issue
from tests.serving import bearer, client_of, token
from tests.support import index_of, sample

ROOT = token("root", ["*"], "admin")
READER = token("reader", ["shop"], "read")
WRITER = token("writer", ["shop"], "read", "write")
ADMIN = token("admin", ["shop"], "admin")
DEEP = {"a": {"b": {"c": {"d": {"e": {"f": {"g": {"h": {"i": "Nested too deeply"}}}}}}}}}


def test_conflicts_are_listed_newest_first_until_they_are_settled(mill):
    mill.send(*sample("week.jsonl"))
    http = client_of(mill.mill)

    def listed(**query):
        index_of(mill.mill, mill.scope)
        mill.mill.wait()
        return http.get("/v1/conflicts", params={"scope": mill.scope, **query}).json()

    status, value = listed()["conflicts"]
    assert (status["label"], status["other"]["ref"], status["other"]["status"]) == ("status", "youtrack:PAY-12", "Done")
    assert value["preferred"]["title"] == "Checkout success rate: 99%"
    assert listed(limit=1, offset=1) == {"conflicts": [value], "total": 2}
    assert listed(scope="elsewhere") == {"conflicts": [], "total": 0}

    mill.send(*sample("fix.jsonl"))
    assert listed() == {"conflicts": [value], "total": 1}


def test_dead_letters_are_paged_filtered_and_previewed(embedded):
    long = b'{"id": "' + b"x" * 5000
    embedded.send(b"{broken", long, {"id": "1", "content": "No source"})
    http = client_of(embedded.mill)

    everything = http.get("/v1/dead-letters").json()
    [page] = http.get("/v1/dead-letters", params={"reason": "invalid_json", "offset": 1}).json()["dead_letters"]

    assert (everything["total"], everything["reasons"]["invalid_json"]) == (3, 2)
    assert page["cut"] and len(page["payload"]) == 2000
    assert http.get(f"/v1/dead-letters/{page['id']}").json()["payload"] == long.decode()
    assert http.get("/v1/dead-letters/unknown").status_code == 404


def test_replay_closes_only_what_it_was_given(embedded):
    embedded.send(b"{one", b"{two")
    one, two = embedded.dead_letters()
    http = client_of(embedded.mill)

    assert http.post("/v1/dead-letters/replay", json={"ids": [], "discard": True}).status_code == 422
    assert http.post("/v1/dead-letters/replay", json={}).json()["rejected"] == 2
    assert http.post("/v1/dead-letters/replay", json={"ids": [one.id], "discard": True}).json()["accepted"] == 1
    assert embedded.dead_letters() == [two]


def test_a_long_payload_that_was_kept_whole_can_still_be_replayed(embedded):
    embedded.send(b'{"id": "' + b"x" * 5000)

    listed = client_of(embedded.mill).get("/v1/dead-letters").json()

    [letter] = listed["dead_letters"]
    assert (letter["cut"], listed["unreplayable_ids"], listed["replayable"]) == (True, [], 1)
    assert listed["ids"] == [letter["id"]]


def test_neighbours_are_counted_beyond_the_links_that_a_view_holds(embedded):
    embedded.send(*(issue(f"A-{n}", f"Fault {n}", author="ada") for n in range(205)))
    http = client_of(embedded.mill)

    first, rest = (http.get("/v1/neighbours/person:ada", params={"limit": 200, "offset": at}).json() for at in (0, 200))

    assert [(kind["kind"], kind["count"]) for kind in first["kinds"]] == [("entity_mentions.in", 205)]
    assert len({each["name"] for each in first["neighbours"] + rest["neighbours"]}) == first["total"] == 205
    assert http.get("/v1/neighbours/person:nobody").status_code == 404


def test_a_scoped_token_cannot_replay_a_letter_into_another_scope():
    with Mill(Settings.alone(data="data", embedder="none", limits={"depth": 8})) as strict:
        strict.ingest([json.dumps(issue("A-1", "", content=DEEP, scope="bank")).encode()], scope="shop")
    with Mill(Settings.alone(data="data", embedder="none", server={"tokens": [ROOT, ADMIN]})) as mill:
        replay = "/v1/dead-letters/replay"

        assert client_of(mill).post(replay, json={}, headers=bearer(ADMIN)).status_code == 403
        assert list(mill.facts(scope="bank")) == []
        assert client_of(mill).post(replay, json={"scope": "shop"}, headers=bearer(ROOT)).json()["accepted"] == 1
        assert len(list(mill.facts(scope="bank"))) == 1


@pytest.fixture(scope="module")
def guarded():
    with Harness(server={"tokens": [ROOT, READER, WRITER, ADMIN]}) as harness:
        yield client_of(harness.mill)


@pytest.mark.parametrize(
    ("route", "allowed", "refused"),
    [
        ("GET /v1/status", ROOT, ADMIN),
        ("GET /v1/conflicts?scope=bank", ROOT, ADMIN),
        ("GET /v1/dead-letters?scope=bank", ROOT, ADMIN),
        ("POST /v1/dead-letters/replay", ADMIN, WRITER),
    ],
)
def test_routes_need_their_scope_and_right(guarded, route, allowed, refused):
    callers = (bearer(allowed), bearer(refused), {})

    assert [guarded.request(*route.split(), json={}, headers=each).status_code for each in callers] == [200, 403, 401]


def test_neighbours_and_facets_need_the_scope(guarded):
    facets = {"query": "pool", "facets": ["source"], "scope": "bank"}

    assert guarded.get("/v1/neighbours/person:ada?scope=bank", headers=bearer(ADMIN)).status_code == 403
    assert guarded.post("/v1/search", json=facets, headers=bearer(ADMIN)).status_code == 403
    assert guarded.get("/v1/access").status_code == 401


def test_a_token_learns_what_it_opens(guarded):
    assert guarded.get("/v1/access", headers=bearer(READER)).json() == {
        "scope": "shop",
        "scopes": ["shop"],
        "rights": ["read"],
        "command": None,
    }
    assert guarded.get("/v1/access", headers=bearer(ROOT)).json()["scopes"] is None


def test_the_page_needs_no_token_and_is_fetched_again_only_when_it_changes(guarded):
    page = guarded.get("/")

    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert guarded.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
    assert guarded.get("/console/main.js").headers["content-type"].startswith("text/javascript")
    assert guarded.get("/console/..%2Fapp.py").status_code == 404
