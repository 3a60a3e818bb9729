"""Deleting says so when it erases nothing."""

from pathlib import Path

import pytest

from factmill.testing import Harness, issue
from tests.support import factmill, json_lines

NOTE = {"id": "ada", "source": "person", "content": "Ada keeps the ledger"}


def test_deleting_an_entity_is_refused_and_stores_no_name(mill):
    mill.send(issue("A-1", "Ask @ada"), issue("A-2", "Gone soon"), NOTE | {"id": "adam"})

    report = mill.mill.delete("person:ada", "youtrack:A-2", "issue:A-1", scope=mill.scope, wait=True)

    assert (report.read, report.accepted, report.rejected) == (3, 1, 2)
    assert "person:ada is an entity, and no artifact with that ref is known" in report.problems[0].detail
    stored = [artifact.ref for artifact in mill.mill.artifacts(scope=mill.scope)]
    assert (stored, mill.dead_letters()) == (["person:adam", "youtrack:A-1", "youtrack:A-2"], [])


def test_an_artifact_whose_source_is_named_like_an_entity_is_deleted(mill):
    mill.mill.ingest([NOTE], scope=mill.scope)

    assert mill.mill.delete("person:ada", scope=mill.scope, wait=True).accepted == 1
    assert mill.facts() == []


@pytest.mark.parametrize("links", [{"patterns": {"service": r"svc-\w+"}}, {"names": {"service:billing": ["biller"]}}])
def test_a_kind_of_entity_from_the_settings_is_refused_too(links):
    with Harness(links=links) as mill:
        assert mill.mill.delete("service:billing").rejected == 1


def test_the_command_says_what_it_did_not_erase():
    Path("in.jsonl").write_bytes(json_lines([issue("A-1", "Ask @ada"), issue("A-3", "Gone soon")]))
    factmill("ingest", "in.jsonl")

    done = factmill("delete", "person:ada", "youtrack:A-2", "youtrack:A-3", status=3)

    assert "is an entity" in done.stderr and "No artifact 'youtrack:A-2' is known" in done.stderr
    assert "A-3" not in done.stderr and "dead-letters" not in done.stderr
