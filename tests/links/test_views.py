"""`show`, `similar` and GraphML, as a user reaches them."""

import json
from xml.etree import ElementTree

import pytest

from factmill import Mill, Settings, UsageError
from factmill.processors.link.stage import LinkStage
from factmill.testing import commit, issue
from tests.serving import client_of
from tests.support import factmill, json_lines, sample

WEEK = sample("week.jsonl")
FIX, REVERT = "gitlab:2a41d468e1835f1d5b87d90f13d28d598b4b0a9e", "gitlab:e906ce5b676860def8e3900954654ee0ea3d2c52"


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    with Mill(Settings.alone(data=tmp_path_factory.mktemp("week"), embedder="none")) as mill:
        mill.ingest([*WEEK, issue("a/x#7", "Checkout hangs under heavy load"), issue("PAY-20", "Gateway uses mTLS")])
        yield mill


def test_an_issues_view_is_its_knowledge_record_and_follows_changes(mill):
    mill.send(*WEEK, issue("PAY-3", "Resize the database", links=[{"type": "blocks", "target": "PAY-12"}]))

    view = mill.mill.show("youtrack:PAY-12", scope=mill.scope)
    assert (view.entity, view.status, view.resolution) == ("issue:PAY-12", "Done", "Fixed")
    assert [(fix.ref, fix.reverted_by) for fix in view.fixes] == [(FIX, REVERT)]
    assert [blocker.ref for blocker in view.blockers] == ["youtrack:PAY-3"]
    assert [conflict.preferred.ref for conflict in view.conflicts] == [REVERT]
    assert [event.ref for event in view.timeline][:3] == ["youtrack:PAY-12", "youtrack:PAY-12/comment-1", FIX]
    [stored] = [known.view for known in mill.knowledge("entity") if known.subject == "issue:PAY-12"]
    assert dict(stored).items() <= dict(view).items()

    mill.send(issue("PAY-3", "Resize the database"))
    assert mill.mill.show("PAY-12", scope=mill.scope).blockers == []


@pytest.mark.parametrize("name", ["youtrack:PAY-12", "issue:PAY-12", "PAY-12", " pay-12"])
def test_an_issue_is_found_however_it_is_named(week, name):
    assert week.show(name).ref == "youtrack:PAY-12"


def test_commits_people_versions_and_metrics_have_views(week):
    fix = week.show("2a41d46")
    assert [event.ref for event in fix.timeline] == [FIX, REVERT]
    assert {link.label for link in fix.links} == {"fixes", "reverts", None}
    assert week.show("version:4.2").counts == {"timeline": 3}
    assert FIX in [event.ref for event in week.show("person:Grace").timeline]
    assert [conflict.label for conflict in week.show("metric:Checkout success rate").conflicts] == ["value"]
    assert [conflict.preferred.ref for conflict in week.show("wiki:weekly-0304").conflicts] == [
        "analytics:checkout-success-0304"
    ]


@pytest.mark.parametrize("name", ["PAY-1", "jira:PAY-12", "person:nobody", "", ":", "\ud800", "a\0b"])
def test_nothing_is_known_about_what_is_not_there(week, name):
    assert week.show(name) is week.similar(name) is None


def test_an_id_that_two_sources_have_needs_its_source(embedded):
    embedded.send(issue("A-1", "One"), issue("A-1", "Other", source="jira"))

    with pytest.raises(UsageError, match="jira:A-1, youtrack:A-1"):
        embedded.mill.show("A-1")
    assert embedded.mill.show("youtrack:A-1").title == "One"


def test_similar_lists_others_of_the_same_type_likeliest_first(week):
    assert week.similar("PAY-12")[0].ref == "youtrack:a/x#7"
    same = week.similar("PAY-20", limit=1)
    assert [(one.ref, one.near_duplicate) for one in same] == [("youtrack:OPS-2", True)]


def test_the_routes(week):
    client = client_of(week)

    assert client.get("/v1/entities/issue:a/x%237").json()["title"] == "Checkout hangs under heavy load"
    assert client.get("/v1/similar/youtrack:a/x%237?limit=1").json()[0]["ref"] == "youtrack:PAY-12"
    assert client.get("/v1/entities/issue:PAY-12?scope=other").status_code == 404
    assert client.get("/v1/similar/youtrack:PAY-99").status_code == 404


@pytest.mark.slow
def test_the_commands():
    odd = commit('<"&\x01>', "Fixes PAY-12 <b>\x1b[2J", author="]]>\x02")
    factmill("ingest", "-", stdin=b"\n".join(WEEK) + b"\n" + json_lines([odd]))

    shown = factmill("show", "PAY-12").stdout
    assert "Status: Done, Fixed" in shown
    assert "(reverted by gitlab:e906ce5b67)" in shown
    assert "\x1b" not in shown
    assert "nothing is known about PAY-99" in factmill("show", "PAY-99", status=1).stderr
    assert json.loads(factmill("similar", "OPS-2", "--json").stdout) == []

    graph = ElementTree.fromstring(factmill("export", "relationships", "--format", "graphml").stdout)
    nodes, edges = ([one.attrib for one in graph.iterfind(f".//{{*}}{tag}")] for tag in ("node", "edge"))
    assert len(edges) == len(factmill("export", "relationships").stdout.splitlines())
    assert {edge[end] for edge in edges for end in ("source", "target")} == {node["id"] for node in nodes}
    assert {"id": 'gitlab:<"&\ufffd>'} in nodes
    factmill("export", "facts", "--format", "graphml", status=2)


def test_linking_that_is_turned_on_later_catches_up(tmp_path, week):
    with Mill(Settings.alone(data=tmp_path, embedder="none", links={"enabled": False})) as mill:
        mill.ingest(week.export("artifacts"))
        assert {link.type for link in mill.relationships()} == {"related_source"}

    with Mill(Settings.alone(data=tmp_path, embedder="none")) as mill:
        mill.wait()
        assert len(list(mill.relationships())) == len(list(week.relationships()))


def test_replay_reads_an_artifact_again_after_link_failed_on_it(embedded, ends, monkeypatch):
    embedded.send(issue("PAY-1", "One"), issue("PAY-2", "Two"))
    with monkeypatch.context() as patch:
        patch.setattr(LinkStage, "_apply", lambda *arguments: 1 / 0)
        embedded.send(commit("kept", "See PAY-1"), commit("edited", "See PAY-1 too"))
    embedded.send(commit("edited", "See PAY-2"))

    embedded.mill.replay()

    assert ends(embedded, "references") == [("edited", "PAY-2"), ("kept", "PAY-1")]
    assert embedded.dead_letters() == []


@pytest.mark.slow
def test_no_side_of_a_conflict_is_preferred_for_its_ref_alone(tmp_path):
    pages = [
        {"id": "a", "source": source, "timestamp": "2026-03-01", "content": f"The session timeout is {limit} minutes"}
        for source, limit in (("docs", 30), ("wiki", 60))
    ]
    with Mill(Settings.alone(data=tmp_path / "tie", embedder="none")) as mill:
        mill.ingest(pages)
        answer = mill.ask("What is the session timeout?").answer

    shown = factmill("--data", tmp_path / "tie", "show", "docs:a").stdout

    assert "Sources disagree: neither" in answer and "is preferred to" not in answer
    assert "either " in shown and "prefer " not in shown
