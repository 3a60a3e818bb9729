"""A transform runs exactly once, and before anything is stored, on every path into either engine."""

import json
import uuid
from pathlib import Path

import pytest

from factmill import Mill, Settings
from factmill.application.backups import back_up, restore
from factmill.application.mill import services_of
from factmill.processors.topics import ARTIFACTS, DEAD_LETTERS
from factmill.streams.engine import Delivery
from factmill.telemetry import tracing
from factmill.testing import Harness, issue
from tests.fakes.trackers import TOKEN, Trackers
from tests.rules.example_hooks import CARD, name_of, screen, stamp
from tests.rules.store import Store
from tests.serving import client_of
from tests.sources import payloads as p
from tests.support import Deployment, exports, factmill, json_lines, published

HOOKS = {"transform": [name_of(screen), name_of(stamp)]}


@pytest.fixture(scope="module", params=["embedded", pytest.param("kafka", marks=pytest.mark.services)])
def shared(request, tmp_path_factory):
    """A store whose clients and whose worker all have the transforms."""
    folder = tmp_path_factory.mktemp("transforms")
    if request.param == "embedded":
        yield {"data": str(folder / "data"), "embedder": "none", "hooks": HOOKS}, None
        return
    with Deployment(request.getfixturevalue("broker").address, folder, hooks=HOOKS) as deployment:
        deployment.start_worker()
        yield deployment.settings, deployment


@pytest.fixture
def store(shared):
    """The shared store, in a scope of the test's own."""
    settings, deployment = shared
    with Store(settings | {"scope": uuid.uuid4().hex}, deployment) as store:
        yield store


@pytest.fixture
def mill(store):
    return store.open()


def stamps(mill):
    """How many times the transforms have run on each stored artifact."""
    mill.wait(120)
    return {record.artifact_id: len(record.metadata.get("stamps", "")) for record in mill.provenance()}


def note(mill, name, text="A note", **fields):
    return {"id": name, "source": "wiki", "content": text, "scope": mill.settings.scope} | fields


def produce(mill, *values):
    """Write to the `artifacts` topic as any producer may."""
    records = [(None, value if isinstance(value, bytes) else json.dumps(value).encode()) for value in values]
    services_of(mill).engine.send(Delivery(records={ARTIFACTS: records}))
    mill.wait(120)


def test_ingest(mill):
    report = mill.ingest([note(mill, "a", f"Paid with {CARD}"), note(mill, "b", "spam"), p.gitlab_issue()])

    assert stamps(mill) == {"a": 1, "acme/pay#7": 1}
    assert (report.read, report.accepted, report.ignored, report.dropped) == (3, 2, 1, 1)
    assert "Paid with [card]" in [fact.content for fact in mill.facts()]


def test_ingest_with_a_trace_in_the_headers_too(mill, monkeypatch):
    monkeypatch.setattr(tracing, "carrier", lambda *span: {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"})

    mill.ingest([note(mill, "a")])

    assert stamps(mill) == {"a": 1}


def test_ingest_of_files(mill):
    Path("docs").mkdir()
    Path("docs/a.md").write_text("# Cards")
    Path("docs/notes.jsonl").write_bytes(json_lines([note(mill, "b")]))
    Path("docs/issues.csv").write_text("Issue key,Summary\nPAY-1,Refunds fail")

    for _ in range(2):
        mill.ingest_paths("docs")

        assert stamps(mill) == {"docs/a.md": 1, "b": 1, "PAY-1": 1}


def test_http_and_webhooks(mill):
    client = client_of(mill)

    client.post("/v1/artifacts", json=note(mill, "a")).raise_for_status()
    client.post("/v1/webhooks/gitlab", json=p.gitlab_issue_event()).raise_for_status()

    assert stamps(mill) == {"a": 1, "acme/pay#7": 1}


def test_sync(store):
    with Trackers() as site:
        site.youtrack["PAY-1"] = p.youtrack_issue(1)
        mill = store.open(youtrack={"url": site.url, "token": TOKEN})

        for reconcile in (False, True):
            mill.sync("youtrack", reconcile=reconcile)

            assert stamps(mill) == {"PAY-1": 1}


def test_a_producer_of_the_users_own(mill):
    def dropped():
        return mill.status().stages[0].counts.get("dropped", 0)

    before = dropped()

    produce(mill, note(mill, "a"), note(mill, "b", "spam"))

    assert stamps(mill) == {"a": 1}
    assert dropped() == before + 1


def test_a_client_without_the_transform_leaves_it_to_the_worker(store):
    mill = store.open(hooks={})

    mill.ingest([note(mill, "a")])

    assert stamps(mill) == {"a": 1 if store.deployment else 0}


@pytest.mark.parametrize("send", [lambda mill, value: mill.ingest([value]), produce], ids=["ingested", "produced"])
def test_replay_of_a_letter_from_track(mill, send):
    send(mill, note(mill, "a", None, partial=True))
    mill.wait(120)
    assert [(letter.reason, letter.transformed) for letter in mill.dead_letters()] == [("nothing_to_update", True)]
    mill.ingest([note(mill, "a")])

    assert mill.replay().accepted == 1

    assert stamps(mill) == {"a": 1}
    assert list(mill.dead_letters()) == []


def test_replay_of_a_letter_that_holds_the_transforms_result(store, mill):
    mill.ingest([note(mill, "a", f"Paid with {CARD}", timestamp="03/04/2026")])
    [letter] = mill.dead_letters()
    assert (letter.reason, json.loads(letter.payload)["content"]) == ("ambiguous_value", "Paid with [card]")

    # This client has no transform, and the worker must still not run its own.
    assert store.open(hooks={}, intake={"date_order": "dmy"}).replay().accepted == 1

    assert stamps(mill) == {"a": 1}


def test_replay_of_letters_from_before_the_transform(store, mill):
    notes = [note(mill, text, text, timestamp="03/04/2026") for text in ("sound", "poison")]
    store.open(hooks={}).ingest(notes)

    report = store.open(intake={"date_order": "dmy"}).replay()

    assert stamps(mill) == {"sound": 1}
    assert [problem.reason for problem in report.problems] == ["hook_failed"]
    assert [json.loads(letter.payload) for letter in mill.dead_letters()] == notes[1:]


def test_a_rebuild_from_an_export(store, mill):
    with Harness(hooks=HOOKS, scope=mill.settings.scope) as old:
        old.send(issue("PAY-1", "Refunds fail"))
        Path("artifacts.jsonl").write_bytes(b"\n".join(old.mill.export("artifacts")))

    factmill("ingest", "artifacts.jsonl", "--no-transform", env=store.env())

    assert stamps(mill) == {"PAY-1": 1}


def test_restore(store, mill, tmp_path):
    with Harness(hooks=HOOKS, scope=mill.settings.scope) as old:
        old.send(issue("PAY-1", "Refunds fail"))
        back_up(old.mill.settings, tmp_path / "backup.zip")

    with Mill(Settings.alone(**store.settings | {"data": tmp_path / "restored"})) as restored:
        restore(restored, tmp_path / "backup.zip")

        assert stamps(restored) == {"PAY-1": 1}


@pytest.mark.parametrize("send", [lambda mill, *values: mill.ingest(values), produce], ids=["ingested", "produced"])
def test_no_letter_keeps_text_that_has_not_passed_the_transform(mill, send):
    text = f"Paid with {CARD}"
    refused = [
        (b'{"id": "a", "content": "%b' % text.encode(), "invalid_json"),
        (note(mill, "b", None, body=text), "invalid_artifact"),
        (note(mill, "c", None, timestamp=text), "invalid_artifact"),
        (note(mill, "d", text, deleted=True, updated="soon"), "invalid_artifact"),
        (note(mill, "e", f"poison {text}"), "hook_failed"),
        (note(mill, "f", f"poison {text}", updated="soon"), "invalid_artifact"),
        (p.gitlab_issue(title=text, updated_at=text) | {"scope": mill.settings.scope}, "invalid_payload"),
    ]
    before = len(published(mill, DEAD_LETTERS))

    send(mill, *(value for value, _ in refused))

    records = published(mill, DEAD_LETTERS)
    letters = [json.loads(record.value) for record in records if b'"withheld":true' in record.value]
    assert len(records) == before + len(refused)
    assert {letter["reason"] for letter in letters} == {reason for _, reason in refused}
    assert all(letter["payload"] == "" and name_of(screen) in letter["detail"] for letter in letters)
    assert CARD not in repr([records, exports(mill)])
