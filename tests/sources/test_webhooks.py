import base64
import hmac
import json
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from factmill.application.mill import services_of
from factmill.errors import StorageError
from factmill.testing import Harness
from tests.serving import client_of
from tests.sources import payloads as p
from tests.sources.reading import refs

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()


def signature(secret, body):
    return "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()


def standard(secret, body, age=0):
    sent, key = str(int(time.time()) - age), base64.b64decode(secret.removeprefix("whsec_"))
    signed = base64.b64encode(hmac.digest(key, f"m1.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": "m1", "webhook-timestamp": sent, "webhook-signature": f"v1,old v1,{signed}"}


WAYS = [
    ("gitlab", p.gitlab_issue_event(), lambda secret, body: {"X-Gitlab-Token": secret}),
    ("gitlab", p.gitlab_issue_event(), standard),
    ("github", p.TWINS["github:acme/pay#7"][0], lambda secret, body: {"X-Hub-Signature-256": signature(secret, body)}),
    ("jira", p.TWINS["jira:PAY-12"][0], lambda secret, body: {"X-Hub-Signature": signature(secret, body)}),
    ("youtrack", p.TWINS["youtrack:PAY-12"][0], lambda secret, body: {"X-YouTrack-Token": secret}),
    ("alertmanager", p.alerts("firing"), lambda secret, body: {"Authorization": f"Bearer {secret}"}),
    ("debezium", p.change("c", {"id": 1}), standard),
    (
        "debezium",
        p.change("c", {"id": 1}),
        lambda secret, body: {"Authorization": b"Basic " + base64.b64encode(b"u:" + secret.encode())},
    ),
]


@contextmanager
def serving(**settings):
    with Harness(**settings) as mill:
        yield mill, client_of(mill.mill)


def test_each_vendor_proves_itself_in_its_own_way():
    with serving(**{service: {"webhook_secret": SECRET} for service, _, _ in WAYS}) as (mill, client):
        for number, (service, payload, prove) in enumerate(WAYS):
            url, body = f"/v1/webhooks/{service}?scope=s{number}", json.dumps(payload).encode()
            for headers in ({}, prove(SECRET.replace("a2tr", "b2tr"), body)):
                assert client.post(url, content=body, headers=headers).status_code == 401
            assert list(mill.mill.facts(scope=f"s{number}")) == []

            assert client.post(url, content=body, headers=prove(SECRET, body)).json()["accepted"] == 1
            assert [fact.source for fact in mill.mill.facts(scope=f"s{number}")] == [service]

        assert (
            client.post("/v1/webhooks/gitlab", content=b"{}", headers=standard(SECRET, b"{}", age=600)).status_code
            == 401
        )


@pytest.mark.parametrize("secret", [SECRET, SECRET.removeprefix("whsec_"), SECRET.rstrip("=")])
def test_debezium_signs_with_its_secret_in_any_spelling(secret):
    body = json.dumps(p.change("c", {"id": 1})).encode()
    with serving(debezium={"webhook_secret": secret}) as (_, client):
        for headers, status in [
            (standard(SECRET, body + b" "), 401),
            (standard(SECRET, body, age=600), 401),
            (standard(SECRET, body, age=-600), 401),
            (standard(SECRET, body) | {"webhook-id": "m2"}, 401),
            (standard(SECRET, body), 200),
        ]:
            assert client.post("/v1/webhooks/debezium", content=body, headers=headers).status_code == status


@pytest.mark.parametrize("service", ["gitlab", "debezium"])
@pytest.mark.parametrize("secret", ["whsec_", "whsec_!?-_", "!?-_"])
def test_secret_that_is_not_base64_is_no_empty_key(service, secret):
    with serving(**{service: {"webhook_secret": secret}}) as (_, client):
        assert client.post(f"/v1/webhooks/{service}", content=b"{}", headers=standard("", b"{}")).status_code == 401


def test_answers_say_what_became_of_the_payload(monkeypatch):
    with serving() as (mill, client):
        form = urlencode({"payload": json.dumps(p.TWINS["github:acme/pay#7"][0])})
        assert client.post("/v1/webhooks/github", content=form).json()["accepted"] == 1
        assert client.post("/v1/webhooks/github", json={"zen": "Be kind."}).json()["ignored"] == 1
        assert client.post("/v1/webhooks/github", content=b"{oops").json()["rejected"] == 1
        assert client.post("/v1/webhooks/github", json=p.gitlab_issue_event()).status_code == 422
        assert client.post("/v1/webhooks/gitlab", json=p.gitlab_issue_event() | {"scope": "other"}).status_code == 422
        assert client.post("/v1/webhooks/trello", json={}).status_code == 404
        assert (refs(mill), len(mill.dead_letters())) == (["github:acme/pay#7"], 1)

        def fail(delivery):
            raise StorageError("the disk is full")

        monkeypatch.setattr(services_of(mill.mill).engine, "send", fail)
        assert client.post("/v1/webhooks/gitlab", json=p.gitlab_issue_event()).status_code == 503


@pytest.mark.parametrize(("headers", "status"), [({}, 401), ({"Authorization": "Bearer " + "t" * 32}, 200)])
def test_without_a_secret_the_servers_tokens_apply(headers, status):
    with serving(server={"tokens": [{"token": "t" * 32, "rights": ["write"], "scopes": ["*"]}]}) as (_, client):
        assert client.post("/v1/webhooks/gitlab", json=p.gitlab_issue_event(), headers=headers).status_code == status
