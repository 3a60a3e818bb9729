"""A broken item costs only itself, and no dead letter holds restricted text."""

import json
from pathlib import Path

import pytest

from factmill.application.mill import services_of
from factmill.processors.normalize.stage import Normalize
from factmill.processors.topics import ARTIFACTS, DEAD_LETTERS
from factmill.streams.engine import Delivery
from factmill.testing import Harness, issue
from tests.serving import client_of
from tests.sources import payloads as p
from tests.sources.reading import admitted, refs
from tests.support import exports, published

SECRET = "Layoffs in April"
BAD = "not a time"
STAFF = {"type": "role", "value": "Staff"}
LIMITED = {"$type": "LimitedVisibility"}
# Each has the restricted text before the mark that says so.
RESTRICTED = {
    "gitlab webhook": p.gitlab_issue_event(description=SECRET, confidential=True),
    "gitlab webhook by type": p.gitlab_issue_event(description=SECRET) | {"event_type": "confidential_issue"},
    "gitlab issue": p.gitlab_issue(description=SECRET, confidential=True),
    "gitlab note": p.gitlab_note(body=SECRET, internal=True),
    "gitlab note on an issue": p.gitlab_note_event(p.gitlab_issue(confidential=True), note=SECRET),
    "jira issue": p.jira_issue(description=SECRET, security={"name": "Staff"}),
    "jira comment": p.jira_comment(body=SECRET, visibility=STAFF),
    "jira desk comment": p.jira_comment(body=SECRET, jsdPublic=False),
    "youtrack issue": p.youtrack_issue(description=SECRET, visibility=LIMITED),
    "youtrack by group": p.youtrack_issue(description=SECRET, visibility={"permittedGroups": [{"name": "Staff"}]}),
}


def jira(number, **fields):
    return p.jira_issue(summary=f"Problem {number}", **fields) | {"key": f"PAY-{number}"}


def jira_page(*issues):
    return {"startAt": 0, "total": len(issues), "issues": list(issues)}


def produce(harness, *values):
    """Write to the `artifacts` topic as any producer may."""
    delivery = Delivery(records={ARTIFACTS: [(None, json.dumps(value).encode()) for value in values]})
    services_of(harness.mill).engine.send(delivery)
    harness.mill.wait(120)


def stored(harness):
    return repr([exports(harness.mill), published(harness.mill, DEAD_LETTERS)])


@pytest.mark.parametrize("send", [Harness.send, produce], ids=["ingested", "produced"])
def test_a_page_keeps_its_sound_items_and_its_letter_holds_only_the_broken_one(mill, send):
    broken = jira(3, updated=BAD)
    secured = jira(2, description=SECRET, security={"name": "Staff"})

    send(mill, jira_page(jira(1), secured, broken, jira(4)) | {"scope": mill.scope})

    [letter] = mill.dead_letters()
    assert refs(mill) == ["jira:PAY-1", "jira:PAY-4"]
    assert json.loads(letter.payload)["issues"] == [broken]
    assert SECRET not in repr(list(mill.mill.export("artifacts", scope=mill.scope)))


COMMENTS = [p.jira_comment(id="1"), p.jira_comment(id="2", body="Broken", created=BAD), p.jira_comment(id="3")]
ALERTS = [p.alerts("firing", instance=name)["alerts"][0] for name in ("db1", "db2")]
PUSHED = [{"id": p.SHA, "message": "Fix it"}, {"id": "b2" * 20, "message": "Broken", "timestamp": BAD}]


@pytest.mark.parametrize(
    ("payload", "kept"),
    [
        ([p.gitlab_issue(1), p.gitlab_issue(2, title="Broken", updated_at=BAD), p.youtrack_issue()], 2),
        ([p.gitlab_issue(1), "Broken", p.gitlab_issue(3)], 2),
        (jira_page(jira(1), jira(2, comment={"comments": COMMENTS})), 4),
        (jira(1, comment={"comments": COMMENTS[1:2]}), 1),
        ({"webhookEvent": "jira:issue_updated", "issue": jira(1, comment={"comments": COMMENTS})}, 3),
        ({"startAt": 0, "comments": COMMENTS, "parent": "jira:PAY-1"}, 2),
        (p.youtrack_issue(comments=[{"id": 1, "text": "Fine"}, {"id": 2, "text": "Broken", "created": BAD}]), 2),
        ({"individual_note": False, "notes": [p.gitlab_note(), p.gitlab_note(6, body="Broken", created_at=BAD)]}, 1),
        (p.gitlab_event("push", ref="main", commits=PUSHED), 1),
        ({"total_count": 2, "items": [p.github_issue(), {"what": "Broken"}]}, 1),
        ({"receiver": "ops", "alerts": [*ALERTS, {"labels": {"alertname": "Broken"}}]}, 2),
    ],
)
def test_a_broken_item_of_any_list_costs_only_itself(embedded, payload, kept):
    report = embedded.send(json.dumps(payload))

    [letter] = embedded.dead_letters()
    assert len(refs(embedded)) == kept
    assert "Broken" in letter.payload
    assert (report.read, report.accepted, report.rejected) == (2, 1, 1)
    assert embedded.mill.replay().rejected == 1
    assert embedded.dead_letters() == [letter]


def test_an_item_that_fails_its_schema_costs_only_itself():
    schema = {"properties": {"metadata": {"properties": {"status": {"const": "Open"}}}}}
    with Harness(schemas={"issue": schema}) as mill:
        mill.send(jira_page(*(jira(number, status={"name": "Odd" if number % 2 else "Open"}) for number in range(6))))

        assert refs(mill) == ["jira:PAY-0", "jira:PAY-2", "jira:PAY-4"]
        assert [letter.reason for letter in mill.dead_letters()] == ["schema_mismatch"] * 3


def test_a_webhook_keeps_its_sound_items(embedded):
    payload = {"receiver": "ops", "alerts": [{"labels": {}}, *ALERTS]}

    report = client_of(embedded.mill).post("/v1/webhooks/alertmanager", json=payload).json()

    assert (report["rejected"], len(refs(embedded))) == (1, 2)


def test_each_payload_of_an_array_goes_to_the_scope_that_it_names(embedded):
    produce(embedded, [p.gitlab_issue(1, scope="blue"), p.gitlab_issue(2)])

    assert refs(embedded) == ["gitlab:acme/pay#2"]
    assert [record.ref for record in embedded.mill.provenance(scope="blue")] == ["gitlab:acme/pay#1"]


def test_the_letters_of_one_input_are_bounded(embedded):
    comments = [p.jira_comment(id=str(number), created=BAD) for number in range(2000)]

    embedded.send(jira(1, description="Long. " * 50_000, comment={"comments": comments}))

    letters = embedded.dead_letters()
    assert sum(len(letter.payload) for letter in letters) < 12 * 2**20
    assert sum(letter.payload.count(BAD) for letter in letters) == len(comments)


BREAKAGES = {
    "bad time": lambda text: text.replace(p.T0, BAD).replace(str(p.MS0), '"soon"').replace("10:00:00 UTC", BAD),
    "too large": lambda text: text.replace(SECRET, SECRET + "." * 5000),
    "cut short": lambda text: text[: text.index(SECRET) + len(SECRET)],
    "not a number": lambda text: text[:-1] + ', "weight": NaN}',
    "latin-1": lambda text: text.replace(SECRET, SECRET + "é"),
    "too deep": lambda text: text[:-1] + ', "more": ' + "[" * 99 + "]" * 99 + "}",
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_restricted_text_is_kept_nowhere_however_its_payload_is_broken(breakage):
    inputs = [BREAKAGES[breakage](json.dumps(payload)).encode("latin-1") for payload in RESTRICTED.values()]
    with Harness(limits={"size": 4096}) as mill:
        http = client_of(mill.mill)
        reports = [mill.send(*inputs)]
        reports += [http.post("/v1/artifacts", content=data).json() for data in inputs]
        reports += [http.post("/v1/webhooks/gitlab", content=data).json() for data in inputs[:2]]

        assert SECRET not in stored(mill) + repr(reports)
        assert {(letter.payload, letter.withheld) for letter in mill.dead_letters()} == {("", True)}
        assert "ingest the original again" in mill.mill.replay().problems[0].detail


@pytest.mark.parametrize("name", RESTRICTED)
def test_those_payloads_are_what_the_vendors_readers_keep_out(name):
    assert SECRET not in repr(admitted(RESTRICTED[name]))
    assert SECRET in repr(admitted(RESTRICTED[name], intake={"confidential": True}))


def test_a_letter_keeps_restricted_text_if_the_setting_lets_it_in():
    with Harness(intake={"confidential": True}) as mill:
        mill.send(p.gitlab_issue(description=SECRET, confidential=True, updated_at=BAD))

        assert SECRET in mill.dead_letters()[0].payload


@pytest.mark.parametrize(
    "payload",
    [
        p.gitlab_issue(confidential=False, updated_at=BAD),
        jira(1, security=None, updated=BAD),
        p.youtrack_issue(visibility={"$type": "UnlimitedVisibility"}, updated=BAD),
        issue("A-1", "Ours", confidential=True, updated=BAD),
        json.dumps(issue("A-1", "Ours"))[:-1],
    ],
)
def test_a_letter_keeps_what_is_not_restricted(embedded, payload):
    embedded.send(payload)

    [letter] = embedded.dead_letters()
    assert letter.payload and not letter.withheld


@pytest.mark.parametrize("fault", [{"updated_at": BAD}, {"description": "." * 5 * 2**20}], ids=["time", "size"])
def test_an_issue_that_turns_confidential_in_a_refused_payload_is_still_withdrawn(mill, fault):
    mill.send(p.gitlab_issue())
    report = mill.send(p.gitlab_issue_event(confidential=True, **fault))

    assert (report.read, report.rejected, mill.facts()) == (1, 1, [])


def test_a_bug_in_normalize_keeps_no_restricted_text(embedded, monkeypatch):
    def fail(self, raw, *rest):
        raise ValueError(raw)

    monkeypatch.setattr(Normalize, "admit", fail)
    produce(embedded, RESTRICTED["jira issue"])

    [letter] = embedded.dead_letters()
    assert letter.detail == "normalize raised ValueError"
    assert SECRET not in stored(embedded)


def test_a_restricted_row_of_a_table_is_kept_nowhere(embedded):
    embedded.send(jira(1))
    rows = [
        "Issue key,Summary,Updated,Security Level",
        f"PAY-1,{SECRET},{BAD},Staff",
        f",{SECRET},,Staff",
        f"PAY-3,Soon, {SECRET},,Staff",
        f"PAY-4,Public,{BAD},",
        f'PAY-5,"{SECRET},,Staff',
    ]
    Path("issues.csv").write_text("\n".join(rows))

    embedded.mill.ingest_paths("issues.csv")

    assert [letter.payload for letter in embedded.dead_letters()] == ["", "", rows[4], ""]
    assert embedded.facts() == []
