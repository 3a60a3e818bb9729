"""Projects that fail, move or go."""

import json
import os
import subprocess

import pytest

from factmill import Mill, Settings
from factmill.application.sync_cursors import last_successes
from factmill.errors import Unavailable, UsageError
from tests.fakes.trackers import TOKEN, Trackers
from tests.sources import payloads as p
from tests.sources.reading import refs
from tests.support import COMMAND, factmill

BROKEN = (500, {}, {"Retry-After": 0})
FORBIDDEN = (403, {"message": "403 Forbidden"}, {})
NOT_FOUND = (404, {"message": "404 Not found"}, {})
LOST_BY_A_PROXY = (404, b"<html>No backend</html>", {})
SHOP = {"gitlab:acme/shop#1"}
COMMITS = {"gitlab:a", "gitlab:b"}


def pay(name="acme/pay"):
    return {f"gitlab:{name}{rest}" for rest in ("#1", "#1/comment-5", "#2", "#2/comment-6", "/release-v1")}


@pytest.fixture
def site():
    with Trackers() as site:
        site.issues = {n: p.gitlab_issue(n, title=f"Problem {n}") for n in (1, 2)}
        site.notes = {1: [p.gitlab_note(5)], 2: [p.gitlab_note(6)]}
        site.releases = [{"tag_name": "v1", "description": "Notes"}]
        site.branches = {"main": ["a", "b"]}
        site.projects[2] = "acme/shop"
        site.other_issues[2] = [p.gitlab_issue(1, title="Cart is empty")]
        site.youtrack_projects["0-2"] = "SHOP"
        comments = [{"id": "4-1", "text": "Seen", "created": p.MS0}]
        site.youtrack["PAY-1"] = p.youtrack_issue(1, comments=comments)
        site.youtrack["SHOP-1"] = p.youtrack_issue(1, idReadable="SHOP-1")
        yield site


class Syncs:
    """Syncs into a harness's store, each time with settings of its own."""

    def __init__(self, site, harness, data):
        self.site, self.harness, self.data = site, harness, data

    def __call__(self, service="gitlab", reconcile=False, token=TOKEN, projects=()):
        tracker = {"url": self.site.url, "token": token, "projects": list(projects)}
        stored = {
            name: getattr(self.harness.mill.settings, name) for name in self.harness.mill.settings.model_fields_set
        }
        with Mill(Settings.alone(**stored | {"data": self.data, service: tracker})) as mill:
            return mill.sync(service, reconcile=reconcile, scope=self.harness.scope, wait=True)

    def refs(self):
        return set(refs(self.harness))

    def synced_projects(self):
        return {project for _, _, project in last_successes(self.data)}

    def make_cursors_old(self):
        """Leave the cursors as they were saved before they had their projects' ids."""
        for file in (self.data / "sync").glob("*.json"):
            saved = json.loads(file.read_text())
            old = ("format", "service", "scope", "project", "basis", "cursor", "last_success")
            file.write_text(json.dumps({name: saved[name] for name in old}))


@pytest.fixture
def sync(site, embedded):
    return Syncs(site, embedded, embedded.mill.settings.data)


def failing(ending, answer=BROKEN):
    return lambda path, query: answer if path.endswith(ending) else None


@pytest.mark.parametrize(
    ("ending", "lost"),
    [
        ("pay/issues", pay() - {"gitlab:acme/pay/release-v1"}),
        ("pay/issues/1/links", {"gitlab:acme/pay#1", "gitlab:acme/pay#1/comment-5"}),
        ("pay/issues/1/notes", {"gitlab:acme/pay#1/comment-5"}),
        ("pay/pipelines", set()),
        ("pay/repository/commits", COMMITS),
        ("pay/releases", {"gitlab:acme/pay/release-v1"}),
    ],
)
def test_failing_endpoint_costs_only_itself_until_it_works_again(site, sync, caplog, ending, lost):
    site.before = failing(ending)
    for _ in range(2):
        with pytest.raises(Unavailable, match=f"acme/pay: .*{ending} keeps failing"):
            sync()
        assert sync.refs() == (pay() | SHOP | COMMITS) - lost
    assert sync.synced_projects() == {"acme/shop"}
    assert "Could not sync all of acme/pay" in caplog.text

    site.before = failing("nothing")
    sync()
    assert sync.refs() == pay() | SHOP | COMMITS
    assert sync.synced_projects() == {"acme/pay", "acme/shop"}
    assert sync().read == 0


def test_failing_youtrack_project_costs_only_itself(site, sync):
    site.before = lambda path, query: BROKEN if "{PAY}" in query.get("query", "") else None
    with pytest.raises(Unavailable, match="PAY"):
        sync("youtrack")

    assert sync.refs() == {"youtrack:SHOP-1"}


def test_unknown_name_costs_only_itself(sync):
    with pytest.raises(UsageError, match="nope"):
        sync(projects=["nope", "acme/shop"])

    assert sync.refs() == SHOP


def test_item_without_a_time_or_a_number_costs_only_itself(site, sync):
    site.other_issues[2] += [p.gitlab_issue(2, updated_at="soon"), p.gitlab_issue(3) | {"iid": None}]
    site.youtrack["SHOP-2"] = p.youtrack_issue(2, idReadable="SHOP-2", updated=None)

    assert sync(projects=["acme/shop"]).rejected == 2
    sync("youtrack", projects=["SHOP"])
    assert sync.refs() == SHOP | {"youtrack:SHOP-1", "youtrack:SHOP-2"}


def test_endpoint_that_fails_for_every_item_is_left_for_the_next_round(site, sync):
    site.issues = {n: p.gitlab_issue(n, title=f"Problem {n}") for n in range(1, 19)}
    site.notes = {n: [p.gitlab_note(n)] for n in site.issues}
    site.before = lambda path, query: BROKEN if "pay/" in path and path.endswith("notes") else None
    with pytest.raises(Unavailable):
        sync()
    assert not any(path.endswith("/18/notes") for path in site.requests)
    assert sync.refs() > SHOP | COMMITS | {"gitlab:acme/pay#10"}

    site.before = failing("nothing")
    sync()
    assert sum("/comment-" in ref for ref in sync.refs()) == 18


@pytest.mark.parametrize(
    ("ending", "answer"),
    [
        ("pay/issues/1/notes", BROKEN),
        ("pay/issues/1/notes", FORBIDDEN),
        ("pay/issues/1/notes", NOT_FOUND),
        ("pay/releases", BROKEN),
        (("pay/releases", "pay/releases/v1"), LOST_BY_A_PROXY),
    ],
)
def test_reconcile_withdraws_what_is_gone_and_nothing_that_failed(site, sync, ending, answer):
    sync()
    del site.notes[2]
    site.before = failing(ending, answer)
    with pytest.raises(Unavailable):
        sync(reconcile=True)

    assert sync.refs() == (pay() | SHOP | COMMITS) - {"gitlab:acme/pay#2/comment-6"}


def test_reconcile_keeps_comments_that_are_broken_or_cut_off(site, sync):
    sync()
    sync("youtrack")
    before = sync.refs()
    site.notes[1][0]["updated_at"] = "soon"
    site.youtrack["PAY-1"] |= {"commentsCount": 1, "comments": []}

    assert sync(reconcile=True).rejected == 1
    with pytest.raises(Unavailable, match="PAY-1/comments"):
        sync("youtrack", reconcile=True)
    assert sync.refs() == before


@pytest.mark.parametrize("named", [[], ["acme"], ["acme/pay", "acme/shop"]])
@pytest.mark.parametrize("has_old_cursors", [False, True])
def test_renamed_project_is_stored_once(site, sync, named, has_old_cursors):
    sync(projects=named)
    if has_old_cursors:
        sync.make_cursors_old()
    site.move(1, "acme/billing")
    sync(projects=named)

    assert sync.refs() == pay("acme/billing") | SHOP | COMMITS
    assert sync.synced_projects() == {"acme/billing", "acme/shop"}
    assert sync(projects=named).read == 0


def test_old_cursor_goes_on_where_it_was(sync):
    sync()
    sync.make_cursors_old()

    assert sync().read == 0


def test_old_name_stays_until_the_new_one_has_been_read(site, sync):
    sync()
    site.move(1, "acme/billing")
    site.before = failing("billing/issues")
    with pytest.raises(Unavailable):
        sync(reconcile=True)
    assert sync.refs() > pay()

    site.before = failing("nothing")
    sync()
    assert sync.refs() == pay("acme/billing") | SHOP | COMMITS


def test_project_that_is_moved_deleted_and_restored(site, mill, tmp_path):
    sync = Syncs(site, mill, tmp_path / "data")
    sync()
    site.move(1, "globex/pay")
    sync()
    assert sync.refs() == pay("globex/pay") | SHOP | COMMITS

    site.move(1, "globex/pay-deletion_scheduled-1")
    assert sync().read == 0
    assert sync(reconcile=True).withdrawn == 7
    assert sync.refs() == SHOP

    site.move(1, "globex/pay")
    sync()
    assert sync.refs() == pay("globex/pay") | SHOP | COMMITS


@pytest.mark.parametrize("path", [None, "acme/pay-deleted-1", "acme/team-deletion_scheduled-9/pay", "globex/pay"])
@pytest.mark.parametrize("has_old_cursors", [False, True])
def test_reconcile_withdraws_a_project_that_is_deleted_or_has_left_the_group(site, sync, path, has_old_cursors):
    sync(projects=["acme"])
    if has_old_cursors:
        sync.make_cursors_old()
    site.move(1, path)
    if path is None:
        del site.projects[1]
    sync(projects=["acme"], reconcile=True)

    assert (sync.refs(), sync.synced_projects()) == (SHOP, {"acme/shop"})


def test_both_copies_that_an_old_sync_made_of_a_deleted_project_go(site, sync, monkeypatch):
    sync()
    site.move(1, "acme/pay-deletion_scheduled-1")
    with monkeypatch.context() as old:
        old.setattr("factmill.sources.sync.gitlab_projects.is_scheduled_for_deletion", lambda *project: False)
        old.setattr("factmill.application.sync.FormerProjects.withdraw", lambda self: None)
        sync()
    sync.make_cursors_old()
    assert sync.refs() > pay() | pay("acme/pay-deletion_scheduled-1")

    sync(reconcile=True)
    assert sync.refs() == SHOP


def test_new_project_at_an_old_path_inherits_nothing(site, sync):
    sync()
    site.move(1, "acme/pay-deletion_scheduled-1")
    site.projects[3] = "acme/pay"
    site.other_issues[3] = [p.gitlab_issue(1, title="A fresh start", updated_at=p.T1)]
    sync()

    assert sync.refs() == {"gitlab:acme/pay#1"} | SHOP


def test_project_that_is_only_unnamed_unseen_or_unanswered_stays(site, sync):
    sync()
    everything = sync.refs()
    sync(projects=["acme/shop"], reconcile=True)

    del site.projects[1]
    site.tokens.append("the-token-of-another-team")
    sync(token=site.tokens[1], reconcile=True)

    for answer in (BROKEN, LOST_BY_A_PROXY):
        site.before = failing("/projects/1", answer)
        with pytest.raises(Unavailable):
            sync(reconcile=True)
    assert sync.refs() == everything


def test_youtrack_projects_are_followed_by_id(site, sync):
    sync("youtrack")
    site.youtrack_projects = {"0-1": "BILL"}
    site.youtrack = {"BILL-1": site.youtrack["PAY-1"] | {"idReadable": "BILL-1"}}
    moved = {"youtrack:BILL-1", "youtrack:BILL-1/comment-4-1"}

    sync("youtrack")
    assert sync.refs() == moved | {"youtrack:SHOP-1"}
    sync("youtrack", reconcile=True)
    assert sync.refs() == moved


@pytest.mark.slow
def test_command_reports_a_failure_and_reconciles_only_once_despite_it(site):
    site.before = failing("pay/pipelines")
    arguments, env = ("sync", "gitlab", "--url", site.url), {"FACTMILL_GITLAB_TOKEN": TOKEN}
    once = factmill(*arguments, "--json", env=env, status=1)
    assert [failure["project"] for failure in json.loads(once.stdout)["failures"]] == ["acme/pay"]
    assert "pay/pipelines keeps failing" in once.stderr

    command = [*COMMAND, *arguments, "--every", "0.1s", "--reconcile"]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as running:
        try:
            rounds = [running.stdout.readline() for _ in range(2)]
        finally:
            running.kill()
    assert [line.partition(":")[0] for line in rounds] == ["Read 8 records", "Read 0 records"]
    assert all("1 failure, in acme/pay." in line for line in rounds)
