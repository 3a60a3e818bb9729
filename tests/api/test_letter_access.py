"""A dead letter is as secret as what it came from."""

import base64
import json
from pathlib import Path

import pytest

from factmill.answers.responder import respond
from factmill.application.mill import services_of
from factmill.models.records import DeadLetter, Origin
from factmill.processors.dedup import stage as dedup
from factmill.processors.step import Record
from factmill.processors.topics import ARTIFACTS, DEAD_LETTERS
from factmill.streams.engine import Delivery
from factmill.testing import Harness, commit
from tests.serving import bearer, client_of, token
from tests.sources import payloads as p
from tests.sources.reading import refs

ROOT = token("root", ["*"], "admin")
AUDITOR = token("auditor", ["*"], "read")
ADMIN = token("admin", ["default"], "admin")
READER = token("reader", ["default"], "read")
SECRET = "Merger with Globex"
OF_BLUE = {
    "not a number": f'{{"scope": "blue", "id": 1, "source": "a", "content": "{SECRET}", "n": NaN}}',
    "latin-1": f'{{"scope": "blue", "id": 1, "source": "a", "content": "{SECRET} é"}}',
    "too large": f'{{"id": 1, "source": "a", "content": "{SECRET}{"." * 5000}", "scope": "blue"}}',
    "cut short": f'{{"id": 1, "source": "a", "content": "{SECRET}", "sco',
    "misspelt": f'{{"scope": "blue/", "id": 1, "source": "a", "content": "{SECRET}"}}',
}


@pytest.fixture
def guarded():
    with Harness(server={"tokens": [ROOT, AUDITOR, ADMIN, READER]}, limits={"size": 4096}) as harness:
        yield harness


def call(harness, caller, route, **request):
    return client_of(harness.mill).request(*route.split(), headers=bearer(caller), **request)


def listed(harness, caller):
    return call(harness, caller, "GET /v1/dead-letters").json()["dead_letters"]


def store(harness, topic, key, value):
    services_of(harness.mill).engine.send(Delivery(records={topic: [(key, value)]}))


def store_as_first_released(harness, payload, reason="invalid_json", **fields):
    """That release recorded neither `scope_known` nor `withheld`."""
    letter = {"id": "letter-1", "scope": "default", "reason": reason, "detail": "Refused", "origin": {"file": "in"}}
    store(harness, DEAD_LETTERS, b"in", json.dumps(letter | {"payload": payload} | fields).encode())


def assert_only_for_all_scopes(harness):
    [letter] = listed(harness, ROOT)
    assert SECRET.encode() in DeadLetter(**letter).original
    for caller in (READER, ADMIN):
        nothing = {"dead_letters": [], "total": 0, "reasons": {}, "replayable": 0, "unreplayable_ids": [], "ids": []}
        assert call(harness, caller, "GET /v1/dead-letters").json() == nothing
        assert call(harness, caller, f"GET /v1/dead-letters/{letter['id']}").status_code == 404
    for body in ({}, {"ids": [letter["id"]], "discard": True}):
        assert call(harness, ADMIN, "POST /v1/dead-letters/replay", json=body).json()["read"] == 0
    assert [each["id"] for each in listed(harness, AUDITOR)] == [letter["id"]]


def test_a_payload_needs_admin(guarded):
    guarded.send({"id": 1, "content": SECRET})

    [whole] = listed(guarded, ADMIN)
    assert SECRET in whole["payload"] and not whole["withheld"]
    for caller in (READER, AUDITOR):
        one = call(guarded, caller, f"GET /v1/dead-letters/{whole['id']}").json()
        assert listed(guarded, caller) == [one] == [whole | {"payload": "", "withheld": True}]


@pytest.mark.parametrize("fault", OF_BLUE)
@pytest.mark.parametrize("way", ["http", "topic", "earlier release"])
def test_a_letter_whose_scope_is_not_known_is_only_for_a_token_of_all_scopes(guarded, fault, way):
    data = OF_BLUE[fault].encode("latin-1")
    if way == "http":
        call(guarded, ROOT, "POST /v1/artifacts", content=data)
    elif way == "topic":
        store(guarded, ARTIFACTS, None, data)
    else:
        store_as_first_released(guarded, base64.b64encode(data[:4096]).decode(), encoding="base64")

    assert_only_for_all_scopes(guarded)


def test_a_question_whose_scope_is_not_known_is_only_for_a_token_of_all_scopes(guarded):
    question = f'{{"scope": "blue", "query": "{SECRET}", "limit": NaN}}'.encode()

    [(topic, letter)] = respond(Record(None, question), Origin(file="questions"), guarded.mill.settings, None)
    store(guarded, topic, *letter)

    assert_only_for_all_scopes(guarded)


@pytest.mark.parametrize("route", ["/v1/artifacts", "/v1/webhooks/gitlab"])
def test_what_a_sender_with_one_scope_breaks_is_its_own(guarded, route):
    call(guarded, ADMIN, f"POST {route}", content=b'{"id": "broken')

    assert [letter["payload"] for letter in listed(guarded, ADMIN)] == ['{"id": "broken']


def test_text_that_is_no_record_belongs_where_it_was_sent_but_the_topic_names_no_scope(guarded):
    guarded.send(b"Sent here", b"{scope: blue}")
    store(guarded, ARTIFACTS, None, b"Produced")

    assert [letter["payload"] for letter in listed(guarded, ADMIN)] == ["Sent here"]


def test_a_webhook_puts_no_letter_in_a_scope_that_its_payload_names(guarded):
    call(guarded, ADMIN, "POST /v1/webhooks/gitlab", json=p.gitlab_issue(scope="blue", updated_at="soon"))

    assert list(guarded.mill.dead_letters(scope="blue")) == []
    assert (len(listed(guarded, ROOT)), listed(guarded, ADMIN)) == (1, [])


@pytest.mark.parametrize(("header", "count"), [("id,title,updated,notes", 1), ("id,title,updated,scope", 0)])
def test_a_broken_row_is_in_the_scope_given_unless_its_table_has_scopes(guarded, header, count):
    Path("issues.csv").write_text(f"{header}\nA-1,{SECRET},soon,blue\n")
    guarded.mill.ingest_paths("issues.csv")

    assert (len(listed(guarded, ROOT)), len(listed(guarded, ADMIN))) == (1, count)


def test_the_message_of_a_bug_needs_admin(guarded, monkeypatch):
    def fail(value):
        raise ValueError(SECRET)

    monkeypatch.setattr(dedup, "read_support", fail)
    guarded.send(commit("a1", SECRET))

    assert SECRET in listed(guarded, ADMIN)[0]["detail"]
    [letter] = listed(guarded, READER)
    assert (letter["detail"], letter["key"]) == ("dedup raised ValueError", None)


def test_an_earlier_letters_detail_gives_a_reader_no_value(guarded):
    detail = f"does not meet the schema for text: content: '{SECRET}' is too long"
    store_as_first_released(guarded, json.dumps(commit("a1", SECRET)), "schema_mismatch", detail=detail)

    assert [letter["detail"] for letter in listed(guarded, READER)] == ["does not meet the schema for text"]


def test_an_earlier_letter_with_restricted_text_is_withheld_and_replay_narrows_it(guarded):
    secured = p.jira_issue(description=SECRET, security={"name": "Staff"}) | {"key": "PAY-1"}
    broken = p.jira_issue(updated="soon") | {"key": "PAY-2"}
    page = {"startAt": 0, "issues": [secured, broken, p.jira_issue()]}
    store_as_first_released(guarded, json.dumps(page), "invalid_payload")

    assert [(letter["payload"], letter["withheld"]) for letter in listed(guarded, ROOT)] == [("", True)]
    assert SECRET not in repr(list(guarded.mill.export("dead-letters")))

    call(guarded, ADMIN, "POST /v1/dead-letters/replay", json={})
    [letter] = listed(guarded, ADMIN)
    assert json.loads(letter["payload"])["issues"] == [broken]
    assert refs(guarded) == ["jira:PAY-12"]
