"""Today's Webhook Triggers app names an issue only by its key, and a comment not at all."""

import json
from itertools import permutations

import pytest

from factmill.processors.dead_letters import InvalidInput
from factmill.testing import Harness
from tests.fakes.trackers import TOKEN, Trackers
from tests.sources import payloads as p
from tests.sources.reading import admitted, refs

ISSUE, COMMENT = "youtrack:PAY-12", "youtrack:PAY-12/comment-4-1"
LIMITED = {"$type": "LimitedVisibility", "permittedGroups": [{"id": "3-1"}]}


def event(name, key="PAY-12", **more):
    project = {"key": "PAY", "name": "Payments", "shortName": "PAY"}
    return {"event": name, "timestamp": p.T2, "id": key, "summary": "Problem 12", "project": project} | more


def said(text, **more):
    return {"text": text, "created": p.MS0 + 250, "updated": None, "author": {"login": "ada"}} | more


def synced(*comments, key="PAY-12", **more):
    return p.youtrack_issue(idReadable=key, url=f"https://yt.example/issue/{key}", comments=list(comments), **more)


ADDED = event("commentAdded", comments=[said("Seen again.")])
EDITED = event("commentUpdated", comments=[said("Seen twice.", updated=p.MS1)])
DELETED = event("commentDeleted", comments=[said("Seen again.")])
SYNCED = synced(said("Seen again.", id="4-1"))


def comments(harness):
    assert harness.dead_letters() == []
    found = [fact for fact in harness.facts() if fact.parent]
    return sorted((supporter.ref, fact.content) for fact in found for supporter in fact.supporters)


def test_issue_is_created_edited_and_deleted(mill):
    changed = [{"name": "State", "oldValue": None, "value": {"name": "Fixed", "presentation": "Fixed"}}]
    mill.send(event("issueCreated", description=None, created=p.MS0, reporter={"login": "ada"}))
    mill.send(event("issueUpdated", description="Under load.", updated=p.MS1, changedFields=changed))

    [fact] = mill.facts()
    assert (fact.provenance.ref, fact.body, fact.metadata["status"]) == (ISSUE, "Under load.", "Fixed")
    mill.send(event("issueDeleted", description="Under load."))
    assert mill.facts() == mill.dead_letters() == []


@pytest.mark.parametrize(
    "name", ["workItemAdded", "workItemUpdated", "workItemDeleted", "issueAttachmentAdded", "issueAttachmentDeleted"]
)
def test_other_events_have_nothing_to_keep(name):
    assert admitted(event(name)) == []


def test_database_id_is_not_taken_for_a_key():
    with pytest.raises(InvalidInput, match="no key"):
        admitted(event("issueCreated", key="2-123"))


def test_comment_is_stored_at_once_and_takes_its_id_from_sync(mill):
    mill.send(ADDED, EDITED)
    assert comments(mill) == [(f"{ISSUE}/comment-at-{p.MS0 + 250}", "Seen twice.")]

    mill.send(synced(said("Seen twice.", id="4-1", updated=p.MS1)))
    assert comments(mill) == [(COMMENT, "Seen twice.")]

    mill.send(DELETED)
    assert comments(mill) == []


@pytest.mark.parametrize(
    ("payloads", "texts"),
    [
        ((ADDED, SYNCED), ["Seen again."]),
        ((ADDED, EDITED, SYNCED), ["Seen twice."]),
        ((ADDED, EDITED, DELETED, SYNCED), []),
    ],
)
def test_comment_is_one_artifact_in_any_order(mill, payloads, texts):
    orders = {f"PAY-{number}": order for number, order in enumerate(permutations(payloads), 100)}
    for step in range(len(payloads)):
        mill.send(*(json.loads(json.dumps(order[step]).replace("PAY-12", key)) for key, order in orders.items()))

    assert comments(mill) == [(f"youtrack:{key}/comment-4-1", text) for key in orders for text in texts]
    assert all(record.url for record in mill.provenance())


def test_comment_is_the_same_after_a_rebuild(embedded):
    assert embedded.send(ADDED, SYNCED).accepted == 2
    with Harness() as rebuilt:
        rebuilt.send(*embedded.mill.export("artifacts"))

        assert comments(rebuilt) == [(COMMENT, "Seen again.")]


def test_event_touches_no_other_comment(embedded):
    same_time = [said("Imported", id="4-1"), said("Also imported", id="4-2")]
    embedded.send(synced(*same_time, said("Later", id="4-3", created=p.MS1)))
    before = comments(embedded)
    embedded.send(EDITED, DELETED)

    assert comments(embedded) == before


def test_reconcile_keeps_the_comment_that_a_webhook_brought_first():
    with Trackers() as site, Harness(youtrack={"url": site.url, "token": TOKEN}) as harness:
        site.youtrack["PAY-12"] = SYNCED
        harness.send(ADDED, event("commentAdded", comments=[said("Since deleted", created=p.MS1)]))
        assert len(comments(harness)) == 2
        harness.mill.sync("youtrack", reconcile=True)

        assert refs(harness) == [ISSUE, COMMENT]


def test_comment_that_sync_finds_restricted_goes_and_stays_out(mill):
    mill.send(ADDED)
    mill.send(synced(said("Seen again.", id="4-1", visibility=LIMITED)))
    assert comments(mill) == []

    mill.send(EDITED, p.youtrack_event("commentUpdated", comments=[said("Seen twice.", id="4-1", updated=p.MS1)]))
    assert comments(mill) == []

    mill.send(synced(said("Seen twice.", id="4-1", updated=p.MS1)))
    assert comments(mill) == [(COMMENT, "Seen twice.")]
