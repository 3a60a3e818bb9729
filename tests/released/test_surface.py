"""A program that was written against a release keeps working."""

import contextlib
import json
from pathlib import Path
from typing import Literal

import pytest
from pydantic import Field, create_model

from factmill import Mill
from tests.released.surface import Surface, breaks, describe

SNAPSHOTS = sorted(Path(__file__).parent.glob("releases/*/surface.json"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("surface")):
        return describe()


def function(example):
    surface = Surface()
    surface.add_function(("find",), example)
    return surface.as_dict()


def record(is_input=False, **fields):
    surface = Surface()
    surface.add_schema(("record", "Note"), create_model("Note", **fields).model_json_schema(), {}, is_input)
    return surface.as_dict()


def test_the_first_release_has_a_snapshot():
    assert "0.1.0-c6356c8" in [snapshot.parent.name for snapshot in SNAPSHOTS]


@pytest.mark.parametrize("snapshot", SNAPSHOTS, ids=lambda snapshot: snapshot.parent.name)
def test_everything_that_was_released_is_still_there(today, snapshot):
    found = breaks(json.loads(snapshot.read_text()), today)

    assert not found, "\n".join(found)


@pytest.mark.slow
def test_changes_to_the_real_code_are_named(today, monkeypatch):
    monkeypatch.setattr(Mill, "show", lambda self, entity, *, scope=None: None)
    monkeypatch.setattr(Mill, "forget", lambda self, session, *, reason, scope=None: None)
    monkeypatch.setattr(Mill, "added", lambda self, needed: None, raising=False)
    monkeypatch.setattr("factmill.testing.__all__", ["Harness", "comment", "commit", "deleted", "issue"])

    assert breaks(today, describe()) == [
        "python > factmill > Mill > forget > reason: is new and required",
        "python > factmill > Mill > show > entity: is new and required",
        "python > factmill > Mill > show > name: is gone",
        "python > factmill.testing > metric: is gone",
    ]


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda query: None, "find > limit: is gone"),
        (lambda query, most=10: None, "find > limit: is gone"),
        (lambda query, limit=10, *, scope: None, "find > scope: is new and required"),
        (lambda query, limit: None, "find > limit: is now required"),
        (lambda query, limit=20: None, "find > limit: lost `default 10`"),
        (lambda query, scope=None, limit=10: None, "find > limit: lost `position 1`"),
        (lambda query, *, limit=10: None, "find > limit: lost `position 1`"),
        (lambda query, /, limit=10: None, "find > query: lost `keyword`"),
    ],
)
def test_a_signature_that_would_break_a_caller_fails(changed, expected):
    assert expected in "\n".join(breaks(function(lambda query, limit=10: None), function(changed)))


def test_a_signature_may_gain_optional_parameters():
    released = function(lambda query, *, limit=10: None)

    assert breaks(released, function(lambda query="", limit=10, *, scope=None: None)) == []


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"text": (str, Field(alias="body"))}, "Note > text: is gone"),
        ({"text": str | None}, "Note > text: lost `gives string`"),
        ({"kind": Literal["open"]}, 'Note > kind: lost `value "done"`'),
        ({"author": str}, "Note > author: is new and required"),
    ],
)
def test_a_record_that_would_break_a_program_fails(changed, expected):
    fields = {"text": str, "kind": Literal["open", "done"]}

    assert expected in "\n".join(breaks(record(**fields), record(**fields | changed)))


def test_a_record_may_gain_values_and_optional_fields():
    released = record(kind=Literal["open", "done"])

    assert breaks(released, record(kind=Literal["open", "done", "held"], author=(str, ""))) == []


def test_an_input_may_accept_more_but_not_less():
    narrow = record(is_input=True, limit=(int, Field(le=10)))
    wide = record(is_input=True, limit=(int | None, Field(le=20)))

    assert breaks(narrow, wide) == []
    assert breaks(wide, narrow) == [
        "record > Note > limit: has the tighter limit `maximum 10`",
        "record > Note > limit: lost `accepts null`, and now has ['accepts integer', 'maximum 10', 'required']",
    ]
