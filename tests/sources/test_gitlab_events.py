"""Where GitLab's webhooks differ from its API: in whole seconds, in epics, and for deleted projects."""

import pytest

from factmill.testing import issue
from tests.sources import payloads as p
from tests.sources.reading import admitted, refs

EXACT, WHOLE = "2026-03-02T10:00:00.567Z", "2026-03-02 10:00:00 UTC"
GROUP = "https://gitlab.example.com/groups/acme"


def epic(page="work_items", **more):
    fields = {"iid": 5, "title": "Faster checkout", "state": "opened", "type": "Epic", "project_id": None}
    return fields | {"url": f"{GROUP}/-/{page}/5", "created_at": p.T0, "updated_at": p.T1} | more


def epic_event(**more):
    return p.gitlab_event("work_item", epic(**more), project=None)


def test_release_that_sync_stored_is_edited_by_a_webhook_and_by_sync(mill):
    release = {"tag_name": "v1", "description": "Notes", "created_at": EXACT, "project": "acme/pay"}
    mill.send(release)
    [before] = mill.facts()

    mill.send(p.gitlab_event("release", action="update", tag="v1", description="Better notes", created_at=WHOLE))
    [fact] = mill.facts()
    assert (fact.body, fact.timestamp, fact.updated) == ("Better notes", before.timestamp, None)

    mill.send(release | {"description": "Best notes"})
    assert [fact.body for fact in mill.facts()] == ["Best notes"]


@pytest.mark.parametrize(("time", "title"), [(WHOLE, "Edited"), ("2026-03-02 09:59:59 UTC", "Checkout times out")])
def test_webhook_is_stale_only_if_it_is_from_an_earlier_second(embedded, time, title):
    embedded.send(p.gitlab_issue(updated_at=EXACT), p.gitlab_issue_event(title="Edited", updated_at=time))

    assert [fact.content for fact in embedded.facts()] == [title]


@pytest.mark.parametrize(
    "ending",
    [
        p.gitlab_issue_event(confidential=True, updated_at=WHOLE),
        p.gitlab_issue_event(action="delete", updated_at=WHOLE),
        p.gitlab_note_event(p.gitlab_issue(confidential=True, updated_at=WHOLE)),
        p.gitlab_issue(confidential=True, updated_at=EXACT),
    ],
)
def test_issue_goes_even_in_the_second_of_its_last_edit(embedded, ending):
    embedded.send(p.gitlab_issue(updated_at=EXACT), ending, p.gitlab_issue_event(updated_at=WHOLE))

    assert embedded.facts() == []


@pytest.mark.parametrize("fields", [{}, {"page": "epics"}, {"type": None}])
def test_epic_has_one_ref_from_the_webhook_and_the_api(embedded, fields):
    from_api = {"iid": 5, "group_id": 9, "title": "Checkout", "state": "opened", "author": p.ADA, "updated_at": p.T0}
    note = {"id": 8, "note": "Agreed.", "created_at": p.T1, "url": f"{GROUP}/-/work_items/5#note_8"}
    embedded.send(from_api | {"web_url": f"{GROUP}/-/epics/5"}, epic_event(**fields))
    embedded.send(p.gitlab_event("note", note, project=None, issue=epic(**fields)))

    assert refs(embedded) == ["gitlab:acme&5", "gitlab:acme&5/comment-8"]


def test_task_keeps_the_ref_of_an_issue():
    task = p.gitlab_event("work_item", epic(type="Task", project_id=1, url=f"{p.SITE}/-/work_items/5"))

    assert [artifact["id"] for artifact in admitted(task)] == ["acme/pay#5"]


@pytest.mark.parametrize(("is_confidential", "left"), [(False, ["gitlab:acme&5"]), (True, [])])
def test_epic_that_was_stored_as_an_issue_is_not_doubled(mill, is_confidential, left):
    mill.send(issue("acme#5", "Checkout", source="gitlab", updated=p.T0))
    mill.send(epic_event(confidential=is_confidential))

    assert refs(mill) == left


def test_events_of_a_deleted_project_make_no_second_copy():
    project = {"id": 1, "path_with_namespace": "acme/pay-deletion_scheduled-1"}

    assert admitted(p.gitlab_issue_event() | {"project": project}) == []
