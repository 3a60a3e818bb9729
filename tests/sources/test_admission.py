"""Secrets, users' schemas and dates. Tokens are put together here, so that no scanner takes them for real."""

import json
import re

import pytest

from factmill import Settings
from factmill.errors import UsageError
from factmill.processors.dead_letters import InvalidInput
from factmill.testing import Harness, issue
from factmill.text.dates import Ambiguous, read_time
from tests.sources import payloads as p
from tests.sources.reading import admitted
from tests.support import exports

BODY = "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0LmNbVcXzPoIuYt"
TOKEN = "glpat-" + BODY[:20]
EDGE = "-----{} RSA PRIVATE" + " KEY-----"
SECRETS = [
    *(
        start + BODY
        for start in ("glpat-", "glrt-", "ghp_", "github_pat_", "ATATT3", "AIza", "xoxb-1", "sk_live_", "npm_")
    ),
    *(
        start + BODY
        for start in (
            "sk-",
            "sk-proj-",
            "hf_",
            "whsec_",
            "perm:YWRh.dG9r.",
            "Bearer ",
            "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.",
        )
    ),
    *(start + BODY for start in ("gldt-", "glsoat-", "glagent-", "GR1348941", "GOCSPX-", "ya29.", "xapp-1", "hvs.")),
    *(start + BODY for start in ("pypi-AgE", "dckr_pat_", "rk_test_", "Authorization: Basic ", "PRIVATE-TOKEN: ")),
    *(start + BODY[:40] for start in ('"SecretAccessKey": "', "AWS_SECRET_ACCESS_KEY='", '"private_token": "')),
    f"SG.{BODY[:22]}.{BODY[:43]}",
    "AccountKey=" + BODY * 2,
    "AKIA" + BODY[:16].upper(),
    "aws_secret_access_key = " + BODY[:40],
    "SecretAccessKey: " + BODY[:10] + ("/" + BODY[:9]) * 3,
    "https://hooks.slack.com/services/T00000000/B00000000/" + BODY[:24],
    "postgres://ada:" + BODY[:8] + "@db/pay",
    f"{EDGE.format('BEGIN')}\n{BODY}\n{BODY}\n{EDGE.format('END')}",
    f"{EDGE.format('BEGIN')}\n{BODY}\n{BODY}",
]


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_secret_is_masked_wherever_it_is_and_only_once(secret):
    [masked] = admitted(issue("A-1", "Leak", f"Use\n{secret} today", notes=[secret]))

    assert BODY[:8].lower() not in json.dumps(masked).lower()
    assert re.fullmatch(r"Use\n.*\[masked:[a-z-]+\].* today", masked["content"]["description"])
    assert admitted(masked) == [masked]


@pytest.mark.parametrize(
    "text",
    [
        f"Reverts {p.SHA}",
        "task-" + BODY,
        "sk-learn-is-a-library-for-machine-learning",
        "https://example.com:8080/a@b and ssh://git@example.com/x and https://ada:${PASSWORD}@example.com",
        f"It starts with {EDGE.format('BEGIN')} and ends with {EDGE.format('END')}, as_every_such_file_does",
        "Bearer AuthenticationProviderFactory",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert admitted(issue("A-1", text))[0]["content"]["title"] == text


def test_nothing_stored_holds_a_secret_or_a_variable(mill):
    pipeline = json.dumps(p.TWINS["gitlab:acme/pay/pipeline-31"][0])
    report = mill.send(
        issue("A-1", f"Use {TOKEN}"),
        issue("A-2", "Bad time", timestamp=TOKEN),
        '{"content": "one\\n' + TOKEN,
        pipeline[:-4],
        pipeline.replace('"failed"', "null"),
    )

    stored = repr([mill.facts(), mill.dead_letters(), exports(mill.mill, ["artifacts"]), report])
    assert (report.masked, report.rejected) == (1, 4)
    assert TOKEN not in stored and "hunter2" not in stored


def test_masking_can_be_turned_off():
    assert admitted(issue("A-1", TOKEN), intake={"mask_secrets": False})[0]["content"]["title"] == TOKEN


SCHEMA = {"properties": {"metadata": {"required": ["status"], "properties": {"priority": {"enum": ["High", "Low"]}}}}}


def test_what_fails_its_schema_is_a_dead_letter_naming_the_field(tmp_path):
    (tmp_path / "issue.json").write_text(json.dumps(SCHEMA))
    with Harness(schemas={"issue": "issue.json"}) as mill:
        mill.send(
            issue("A-1", "Good", status="Open"), issue("A-2", "Bare"), issue("A-3", "Odd", status="Open", priority="P9")
        )
        mill.send(issue("A-1", "Better", partial=True), issue("A-4", "Another type", type="note"))

        assert [fact.content for fact in mill.facts()] == ["Another type", "Better"]
        bare, odd = mill.dead_letters()
        assert (bare.reason, odd.reason) == ("schema_mismatch",) * 2
        assert "metadata.status: is required" in bare.detail
        assert odd.detail.endswith('metadata.priority: fails the rule enum: ["High", "Low"]')


@pytest.mark.parametrize(
    ("rule", "named"),
    [
        ({"properties": {"content": {"not": {"pattern": r"\d{6}-\d{4}"}}}}, "content: fails the rule not"),
        ({"properties": {"content": {"maxLength": 5}}}, "content: fails the rule maxLength: 5"),
        ({"properties": {"content": {"anyOf": [{"type": "object"}]}}}, "content: fails the rule anyOf"),
        ({"properties": {"content": False}}, "fails the rule false"),
        ({"not": {"required": ["content"]}}, "the artifact: fails the rule not"),
        ({"properties": {"metadata": {"propertyNames": {"maxLength": 5}}}}, "metadata: fails the rule maxLength"),
        ({"properties": {"metadata": {"additionalProperties": False}}}, "metadata: fails the rule additional"),
    ],
)
def test_a_schemas_refusal_names_the_rule_and_never_the_value(rule, named):
    record = {"id": 1, "source": "hr", "content": "Born 811228-9874", "811228-9874": True}

    with pytest.raises(InvalidInput, match=named) as refusal:
        admitted(record, schemas={"text": rule})
    assert "9874" not in refusal.value.detail


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("none.json", "cannot read none.json"),
        ({"type": "thing"}, "not a JSON Schema"),
        ({"$ref": "other.json"}, "not in the schema"),
    ],
)
def test_bad_schema_is_a_bad_setting(schema, message):
    with pytest.raises(UsageError, match=message):
        Settings.alone(schemas={"issue": schema})


@pytest.mark.parametrize(
    "text",
    [
        *("25/03/2026 14:05", "3/25/26 2:05 PM", "25.03.2026 14:05", "25/Mar/26 2:05 PM", "2026/03/25 14:05"),
        *(
            "March 25, 2026 at 2:05pm",
            "Wed, 25 Mar 2026 15:05:00 +0100",
            "2026-03-25 17:05 GMT+3",
            "2026-03-25 15:05 CET",
        ),
    ],
)
def test_date_spellings(text):
    assert read_time(text).isoformat() == "2026-03-25T14:05:00+00:00"


@pytest.mark.parametrize(
    "text", ["yesterday", "March 25", "14:05", "2026", "31/31/2026", "2026-03-25 14:05 IST", "Monday"]
)
def test_part_of_a_date_is_not_filled_in(text):
    with pytest.raises(ValueError, match="is not a"):
        read_time(text)


def test_ambiguous_date_names_its_flag():
    with pytest.raises(Ambiguous):
        read_time("03/04/26")
    with pytest.raises(InvalidInput, match=r"timestamp: .* --date-order"):
        admitted(issue("A-1", "Title", timestamp="03/04/2026"))
    [settled] = admitted(issue("A-1", "Title", timestamp="03/04/2026"), intake={"date_order": "dmy"})
    assert settled["timestamp"] == "2026-04-03T00:00:00Z"
