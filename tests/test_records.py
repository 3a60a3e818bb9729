"""What is let in, and that what comes out fits the published models and schemas."""

import json
from datetime import UTC, datetime

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factmill import Artifact, UsageError
from factmill.models.rules import Rules
from factmill.models.schemas import SCHEMAS, json_schema
from factmill.processors.dead_letters import InvalidInput
from factmill.processors.normalize.stage import Normalize
from factmill.testing import comment, commit, deleted, issue

ADMIT = Normalize(Rules()).admit
VALID = {"id": "1", "source": "wiki", "content": "Text"}


@pytest.mark.parametrize(
    "time",
    ["2026-03-01T10:00:00Z", "2026-03-01 13:00+03:00", "20260301T100000", 1772359200, 1772359200000, "1772359200"],
)
def test_times_are_read_as_utc(time):
    assert Artifact(**VALID, updated=time).updated == datetime(2026, 3, 1, 10, tzinfo=UTC)


def test_unknown_fields_move_into_metadata_and_none_is_lost():
    artifact = Artifact(**VALID | {"id": 7.0, "source": " Wiki", "url": None}, a=1, b=2, metadata={"a": 0})

    assert (artifact.ref, artifact.metadata) == ("wiki:7", {"a": 0, "_a": 1, "b": 2})


@pytest.mark.parametrize(
    ("record", "reason", "detail"),
    [
        ({"source": "wiki", "content": "x"}, "invalid_artifact", "id: is required"),
        (VALID | {"id": True}, "invalid_artifact", "id: must be text or a number"),
        (VALID | {"content": " \n"}, "invalid_artifact", "content: must not be blank"),
        (VALID | {"content": None}, "invalid_artifact", "content: is required"),
        (VALID | {"source": "a/b"}, "invalid_artifact", "source: 'a/b' must not contain"),
        (VALID | {"scope": "a:b"}, "invalid_artifact", "scope: 'a:b' must not contain"),
        (VALID | {"updated": "yesterday"}, "invalid_artifact", "updated: 'yesterday' is not a time"),
        (VALID | {"timestamp": 1e30}, "invalid_artifact", "timestamp: 1e+30 is not a time"),
        (VALID | {"parent": "PAY-1"}, "invalid_artifact", "parent: 'PAY-1' is not a ref"),
        (VALID | {"metadata": [1]}, "invalid_artifact", "metadata: should be a valid dictionary"),
        (VALID | {"content": 1j}, "invalid_artifact", "it holds a complex"),
        ("42", "invalid_artifact", "this is a number"),
        ('{"id": 1,, }', "invalid_json", "column 10"),
        ('{"id": 1, "source": "a", "content": 1e999}', "invalid_json", "1e999"),
        ('{"id": 1, "source": "a", "content": %s}' % ("[" * 64 + "1" + "]" * 64), "too_deep", "limits.depth"),
        ("[" * 100_000, "too_deep", "limits.depth"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_cause_and_place(embedded, record, reason, detail):
    report = embedded.send(commit(1, "Before"), record, commit(2, "After"))

    [letter] = embedded.dead_letters()
    assert (letter.reason, letter.origin.line, report.accepted) == (reason, 2, 2)
    assert detail in letter.detail


names = st.sampled_from(["wiki", "wiki", "Wiki", " wiki", "a/b", "", "x" * 200, None])
times = st.sampled_from(["2026-03-01T10:00:00Z", "2026-03-01T10:00:00.5+00:00", "2026-03-01T10:00:00+03:00", 5, None])
fields = st.fixed_dictionaries(
    {
        "id": st.sampled_from(["1", "1", " ", 1]),
        "source": names,
        "content": st.sampled_from(["a", " ", {"b": [0]}, []]),
    },
    optional={
        "scope": names,
        "type": names,
        "timestamp": times,
        "updated": times,
        "parent": st.sampled_from(["wiki:1", "wiki: ", "Wiki:1", "git:1", "wiki", None]),
        "metadata": st.sampled_from([{}, {"z": 1, "a": "\0"}, {"z": 1e22, "a": 2**70}, None]),
    },
)


@settings(max_examples=400)
@given(fields)
def test_the_quick_way_in_agrees_with_the_model(record):
    def admitted(artifact):
        try:
            return ADMIT(json.dumps(artifact).encode(), "mine")
        except InvalidInput as refusal:
            return refusal.detail

    # A field that the quick way does not know sends the record the long way.
    assert admitted(record) == admitted(record | {"deleted": False})


def test_an_artifact_object_keeps_its_meaning_through_ingest(embedded):
    embedded.send(Artifact(id=1, source="wiki", type="page", content={"title": "A", "n": 2**70}, updated=5))
    embedded.send(Artifact(id=1, source="wiki", partial=True, content={"title": "B"}))

    [fact] = embedded.facts()
    assert (fact.content, fact.body, fact.provenance.artifact_type) == ("B", f"n: {2**70}", "page")


def test_one_artifact_is_not_mistaken_for_a_sequence(embedded):
    with pytest.raises(UsageError, match="put it in a list"):
        embedded.mill.ingest(VALID)


def test_every_published_record_is_its_model_and_fits_its_schema(embedded):
    embedded.send(issue("A-1", "Slow", timestamp=1.5, url="u"), comment("youtrack:A-1", 1, "Yes"), commit(1, "Slow"))
    embedded.send(commit(2, "Fixes A-1"), deleted("gitlab", "1"), "{oops")
    kinds = {"facts": "fact", "provenance": "provenance", "knowledge": "knowledge", "relationships": "relationship"}

    for kind, name in (kinds | {"artifacts": "artifact", "dead-letters": "dead-letter"}).items():
        records = list(map(json.loads, embedded.mill.export(kind)))
        assert records
        validator = jsonschema.Draft202012Validator(json_schema(name))
        for record in records:
            validator.validate(record)
            assert SCHEMAS[name].model_validate(record).model_dump(mode="json", exclude_unset=True) == record
