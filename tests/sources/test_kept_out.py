"""An issue that a tracker restricts stays out with its comments, though later payloads do not say that it is."""

import json
from itertools import permutations

import pytest

from factmill.testing import Harness
from tests.sources import payloads as p
from tests.sources.reading import refs

SECURED = {"webhookEvent": "jira:issue_updated", "issue": p.jira_issue(security={"name": "Staff"}, updated=p.T1)}
JIRA_COMMENT = {
    "webhookEvent": "comment_created",
    "issue": {"key": "PAY-12", "fields": {"summary": "Checkout times out", "status": {"name": "Open"}}},
    "comment": p.jira_comment(created=p.T2, updated=p.T2),
}
JIRA_SEARCH = {"isLast": True, "issues": [{"key": "PAY-12", "fields": {"summary": "Checkout", "updated": p.T1}}]}
LIMITED = p.youtrack_issue(visibility={"$type": "LimitedVisibility"}, updated=p.MS1)
YOUTRACK_COMMENT = p.youtrack_event("commentAdded", comments=[{"id": "4-1", "text": "Seen.", "created": p.MS1 + 1}])
YOUTRACK_EDIT = p.youtrack_event("issueUpdated", description="The password is weak.", updated=p.MS1)


@pytest.mark.parametrize("payloads", [(SECURED, JIRA_COMMENT, JIRA_SEARCH), (LIMITED, YOUTRACK_COMMENT, YOUTRACK_EDIT)])
def test_issue_and_its_comment_stay_out_whichever_arrives_first(mill, payloads):
    orders = list(permutations(map(json.dumps, payloads)))
    for step in range(len(payloads)):
        texts = [order[step].replace("PAY", f"PAY{number}") for number, order in enumerate(orders)]
        mill.send(*map(json.loads, texts))

    assert mill.facts() == mill.dead_letters() == []


def test_issue_stays_out_after_a_rebuild_and_returns_when_it_is_opened_up(embedded):
    embedded.send(LIMITED)
    with Harness() as rebuilt:
        rebuilt.send(*embedded.mill.export("artifacts"))
        rebuilt.send(YOUTRACK_COMMENT, YOUTRACK_EDIT | {"updated": p.MS1 + 5})
        assert refs(rebuilt) == []

        rebuilt.send(p.youtrack_issue(updated=p.MS1 + 9))
        assert refs(rebuilt) == ["youtrack:PAY-12", "youtrack:PAY-12/comment-4-1"]


def test_issue_that_is_moved_into_a_secured_project_goes_from_its_old_key(embedded):
    moved = {"changelog": {"items": [{"field": "Key", "fromString": "PAY-12", "toString": "SEC-1"}]}}
    embedded.send(p.jira_issue(), JIRA_COMMENT)
    embedded.send(SECURED | moved | {"timestamp": p.MS1, "issue": SECURED["issue"] | {"key": "SEC-1"}})

    assert embedded.facts() == []
