import copy
import json

import pytest

from factmill import Fact, UsageError, enrich
from factmill.testing import commit, issue, metric
from tests.support import factmill, json_lines

ARTIFACTS = [commit("a1", "Disk full"), issue("OPS-1", "disk full"), metric("m1", "p99 is 120 ms")]


def test_copies_merge_and_everything_follows_first_appearance():
    request = {"retrieval": {"artifacts": ARTIFACTS}}
    untouched = copy.deepcopy(request)

    result = enrich(request)

    facts, knowledge, [link] = result["enrichment"].values()
    assert [(fact["id"], fact["confidence"]) for fact in facts] == [("fact-a1", 0.95), ("fact-m1", 0.85)]
    assert [supporter.ref for supporter in Fact(**facts[0]).supporters] == ["gitlab:a1", "youtrack:OPS-1"]
    assert [(k["id"], k["content"], k["derived_from"]) for k in knowledge] == [
        ("k0", "Aggregated 1 facts from gitlab", ["fact-a1"]),
        ("k1", "Aggregated 1 facts from analytics", ["fact-m1"]),
    ]
    assert (link["type"], link["from"], link["to"]) == ("related_source", "gitlab", "analytics")
    assert link["evidence"]["fact_ids"] == ["fact-a1", "fact-m1"]
    audit = result["audit"]
    assert (audit["agent_id"], audit["artifacts_in"], audit["facts_out"]) == ("context_synthesizer", 3, 2)
    assert request == untouched


def test_the_first_occurrence_leads_whatever_its_confidence():
    [fact] = enrich([metric("m1", "disk full"), commit("a1", "Disk full")])["enrichment"]["facts"]

    assert (fact["id"], fact["content"], fact["confidence"], fact["timestamp"]) == ("fact-m1", "disk full", 0.85, None)


def test_the_source_is_added_when_ids_clash():
    facts = enrich([commit(1, "A"), issue(1, "B"), commit("youtrack-1", "C")])["enrichment"]["facts"]

    assert [fact["id"] for fact in facts] == ["fact-1", "fact-youtrack-1", "fact-gitlab-youtrack-1"]


@pytest.mark.parametrize(
    "form",
    [json.dumps({"retrieval": {"artifacts": ARTIFACTS}}, indent=2), json.dumps(ARTIFACTS), json_lines(ARTIFACTS)],
)
def test_every_form_of_request_gives_one_result(form):
    assert enrich(form)["enrichment"] == enrich(iter(ARTIFACTS))["enrichment"]


@pytest.mark.parametrize("empty", [{}, {"retrieval": {}}, {"retrieval": {"artifacts": []}}, [], "", "[]", "{}", None])
def test_no_artifacts_is_an_error_that_names_the_field(empty):
    with pytest.raises(UsageError, match=r"retrieval\.artifacts"):
        enrich(empty)


@pytest.mark.slow
def test_the_command_reports_a_refused_artifact_and_enriches_the_rest(tmp_path):
    result = json.loads(factmill("enrich", stdin=json_lines([*ARTIFACTS, {"id": 4}]), status=3).stdout)

    assert result["audit"]["facts_out"] == 2
    assert [letter["origin"]["line"] for letter in result["audit"]["dead_letters"]] == [4]
    assert list(tmp_path.iterdir()) == []
