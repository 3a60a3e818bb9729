"""What a transform sees and may return, and how folders and trackers are followed through one."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from factmill import enrich, hook
from factmill.processors.normalize.stage import Normalize
from factmill.testing import Harness, deleted
from tests.fakes.trackers import TOKEN, Trackers
from tests.rules.example_hooks import CARD, screen, stamp, triage_1
from tests.rules.store import emitting
from tests.serving import bearer, client_of, token
from tests.sources import payloads as p
from tests.sources.test_refusals import produce


def transforming(*functions, **settings):
    hooks = [hook(version="1")(function) for function in functions]
    return Harness(hooks={"transform": hooks}, **settings)


def note(name, text="A note", **fields):
    return {"id": name, "source": "wiki", "content": text} | fields


def contents(harness):
    return {artifact.id: artifact.content for artifact in harness.mill.artifacts() if not artifact.deleted}


def by_paragraph(artifact):
    text = artifact["content"]["description"]
    if "poison" in text:
        raise ValueError(text)
    paragraphs = [paragraph for paragraph in text.split("\n\n")[1:] if "spam" not in paragraph]
    return [
        artifact | {"id": f"{artifact['id']}#{number}", "content": paragraph, "metadata": {}}
        for number, paragraph in enumerate(paragraphs)
    ]


def test_it_sees_whole_and_partial_artifacts_but_no_deletion_or_vendors_payload():
    seen = []

    def watch(artifact):
        seen.append(dict(artifact))
        return artifact

    with transforming(watch) as harness:
        harness.send(note("a", status="Open", updated=0), {"id": "a", "source": "wiki", "partial": True})
        harness.send(deleted("wiki", "a"), p.gitlab_issue())

        whole, partial, translated = seen
        identity = {"id": "a", "source": "wiki", "scope": "default"}
        fields = {"type": "text", "content": "A note", "updated": "1970-01-01T00:00:00Z"}
        assert whole == identity | fields | {"metadata": {"status": "Open"}}
        assert partial == identity | {"partial": True, "metadata": {}}
        assert (translated["source"], translated["id"]) == ("gitlab", "acme/pay#7")
        assert list(contents(harness)) == ["acme/pay#7"]


def test_each_part_of_a_split_passes_the_next_hook_once():
    def split(artifact):
        return [artifact | {"id": word, "content": word} for word in artifact["content"].split()]

    with transforming(split, screen, stamp) as harness:
        report = harness.send(note("a", "one two spam"))

        assert {record.artifact_id: record.metadata for record in harness.provenance()} == {
            "one": {"stamps": "x"},
            "two": {"stamps": "x"},
        }
        assert (report.read, report.accepted, report.dropped) == (1, 1, 1)


def test_a_result_keeps_its_scope_and_stays_partial():
    def rebuild(artifact):
        return {name: artifact[name] for name in ("id", "source", "content", "metadata")}

    with transforming(rebuild, scope="red") as harness:
        harness.send(note("a", status="Open"), note("a", "Edited", partial=True))

        [fact] = harness.facts()
        assert (fact.content, fact.metadata) == ("Edited", {"status": "Open"})


def test_a_drop_leaves_the_stored_version_and_a_returned_deletion_withdraws_it():
    def withdraw(artifact):
        return artifact | {"deleted": artifact["content"] == "Retired"}

    with transforming(withdraw, screen) as harness:
        harness.send(note("a"), note("b"))
        harness.send(note("a", "spam"), note("b", "Retired"))

        assert contents(harness) == {"a": "A note"}


def test_it_can_correct_an_invalid_artifact_and_meet_a_schema():
    def complete(artifact):
        artifact.setdefault("id", artifact["metadata"].get("slug"))
        artifact["metadata"]["owner"] = "ada"
        return artifact

    schema = {"properties": {"metadata": {"required": ["owner", "slug"]}}}
    with transforming(complete, schemas={"text": schema}) as harness:
        harness.send({"source": "wiki", "content": "No id", "slug": "a"}, note("b", slug="b"), note("c"))

        [letter] = harness.dead_letters()
        assert list(contents(harness)) == ["a", "b"]
        assert (letter.reason, json.loads(letter.payload)["metadata"]) == ("schema_mismatch", {"owner": "ada"})


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda artifact: artifact | {"scope": "other"}, "changed the scope"),
        (lambda artifact: artifact.update(scope="other") or artifact, "changed the scope"),
        (lambda artifact: artifact["content"], "must return a dict, a list of dicts or None, but gave the type str"),
        (lambda artifact: [artifact, None], "but gave the type NoneType"),
        (lambda artifact: artifact | {"content": object()}, "cannot be written as JSON"),
        (lambda artifact: Path(artifact["content"]).read_text(), "raised FileNotFoundError at line"),
    ],
)
def test_a_hook_that_fails_leaves_a_letter_without_the_text(function, complaint):
    with transforming(function) as harness:
        report = harness.send(note("a", CARD))

        [letter] = harness.dead_letters()
        assert (letter.reason, letter.payload, report.rejected) == ("hook_failed", "", 1)
        assert letter.detail.startswith(f"the hook {__name__}:<lambda> ")
        assert complaint in letter.detail
        assert CARD not in letter.model_dump_json()
        assert list(harness.mill.export("artifacts", all_scopes=True)) == []


def test_a_failure_costs_only_its_own_item_of_a_page():
    calls = []

    def refuse_two(artifact):
        calls.append(artifact["id"])
        assert artifact["id"] != "acme/pay#2"
        return artifact

    with transforming(refuse_two) as harness:
        report = harness.send(json.dumps([p.gitlab_issue(number) for number in (1, 2, 3)]))

        assert list(contents(harness)) == ["acme/pay#1", "acme/pay#3"]
        assert (len(calls), report.accepted, report.rejected) == (3, 1, 1)


def test_a_refused_row_of_a_table_and_a_bug_in_normalize_keep_no_text(monkeypatch):
    Path("issues.csv").write_text(f"Issue key,Summary,Updated\nPAY-1,Paid with {CARD},by {CARD}")
    Path("unknown.csv").write_text(f"Paid,{CARD}\nyes,no")
    with transforming(screen) as harness:
        harness.mill.ingest_paths("issues.csv")
        harness.mill.ingest_paths("unknown.csv", map={"id": "Ticket"})
        monkeypatch.setattr(Normalize, "admit", lambda self, raw, *rest: int(raw))
        produce(harness, note("a", CARD))

        letters = harness.dead_letters()
        assert sorted(letter.reason for letter in letters) == ["invalid_row", "invalid_table", "processor_failed"]
        assert CARD not in repr(letters)


def test_a_correction_opens_no_scope_or_source_that_the_sender_lacks():
    red = token("red", ["red"], "write")
    invalid = note("a", updated="soon", scope="blue")
    with transforming(lambda artifact: artifact | {"updated": None}, server={"tokens": [red]}) as harness:
        client = client_of(harness.mill)

        assert client.post("/v1/artifacts", json=invalid, headers=bearer(red)).status_code == 403
        assert client.post("/v1/webhooks/gitlab", json=invalid, headers=bearer(red)).status_code == 422
        assert (
            client.post("/v1/artifacts", json=invalid | {"scope": "red"}, headers=bearer(red)).json()["accepted"] == 1
        )


def test_rows_of_two_servers_stay_apart():
    changes = [p.change("c", {"id": 1, "name": server}) for server in ("east", "west")]
    for change in changes:
        change["source"] = change["source"] | {"name": change["after"]["name"]}

    with transforming(stamp) as harness:
        harness.send(*changes)

        assert [record.metadata["stamps"] for record in harness.provenance()] == ["x", "x"]


def test_enrich_runs_both_kinds_of_hook():
    with Harness(hooks={"transform": [screen], "extract": [triage_1]}) as harness:
        result = enrich([note("a", f"Paid with {CARD}")], harness.mill.settings, links=True)["enrichment"]

    assert [fact["content"] for fact in result["facts"]] == ["Paid with [card]"]
    assert [link["to"] for link in result["relationships"]] == ["team:wiki"]


def test_a_folder_is_followed_through_a_split():
    Path("docs").mkdir()
    a, b = Path("docs/a.md"), Path("docs/b.md")
    a.write_text("# A\n\none\n\ntwo")
    b.write_text("# B\n\nthree")
    with transforming(by_paragraph) as harness:

        def ingested():
            harness.mill.ingest_paths("docs")
            return contents(harness)

        assert ingested() == ingested() == {"docs/a.md#0": "one", "docs/a.md#1": "two", "docs/b.md#0": "three"}
        a.write_text("# A\n\nspam\n\ntwo")
        # This is how a file from a backup looks.
        os.utime(a, (0, 0))
        assert ingested() == {"docs/a.md#0": "two", "docs/b.md#0": "three"}
        a.write_text("# A\n\npoison")
        b.unlink()
        assert ingested() == {"docs/a.md#0": "two"}
        a.write_text("# A\n\nspam")
        assert ingested() == {}


def test_a_new_transform_reaches_unchanged_files_and_commits_and_then_emits_nothing(tmp_path):
    Path("repo").mkdir()
    Path("repo/a.md").write_text("# Cards")
    git = ["git", "-C", "repo", "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    for arguments in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "Start"]):
        subprocess.run([*git, *arguments], check=True)
    with Harness(data=tmp_path / "data") as plain, transforming(stamp, data=tmp_path / "data") as harness:
        plain.mill.ingest_paths("repo")

        harness.mill.ingest_paths("repo")
        assert [record.metadata["stamps"] for record in harness.provenance()] == ["x", "x"]

        emitted = emitting(harness.mill)
        os.utime("repo/a.md", (2**32, 2**32))
        harness.mill.ingest_paths("repo")
        assert emitted() == {}


def test_sync_reads_everything_again_under_a_new_transform_and_keeps_what_that_renames(tmp_path):
    def rename(artifact):
        return artifact | {"id": artifact["id"].lower()}

    with Trackers() as site:
        site.youtrack = {f"PAY-{number}": p.youtrack_issue(number, updated=p.MS0 + number * 10**8) for number in (1, 2)}
        settings = {"data": tmp_path / "data", "youtrack": {"url": site.url, "token": TOKEN}}
        with Harness(**settings) as plain, transforming(rename, **settings) as harness:
            plain.mill.sync("youtrack")

            assert harness.mill.sync("youtrack").read == 2
            assert harness.mill.sync("youtrack").read == 0
            assert harness.mill.sync("youtrack", reconcile=True).withdrawn == 0
            assert {"pay-1", "pay-2"} <= contents(harness).keys()
