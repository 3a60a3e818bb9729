"""An erased artifact leaves a marker, so that the same version does not bring its text back."""

import json
import os
from pathlib import Path

import pytest

from factmill.models.fields import parse_time
from factmill.processors.track.stage import SWEEP_ROWS
from factmill.processors.unnumbered_comments import stand_in_number
from factmill.testing import Harness, comment, deleted, issue
from tests.retention.leak import (
    LEAK,
    SECRET,
    assert_gone,
    live,
    open_mill,
)


@pytest.mark.parametrize(
    "again",
    [
        [LEAK],
        [LEAK | {"updated": "2026-04-01", "state": "Done"}],
        [LEAK | {"updated": None, "content": "Other words, with no time"}],
        [{"source": "youtrack", "id": "PAY-1", "partial": True, "content": "A patch", "updated": "2026-04-01"}],
        [deleted("youtrack", "PAY-1"), LEAK],
        [deleted("youtrack", "PAY-1", updated="2026-04-01"), LEAK | {"updated": "2026-05-01"}],
        [comment("youtrack:PAY-1", 9, f"An old remark about {SECRET}", timestamp="2026-03-03")],
    ],
    ids=["same", "same text", "no time", "partial", "deleted", "deleted later", "old comment"],
)
def test_the_marker_keeps_the_text_out_even_of_a_rebuilt_store(again):
    with open_mill() as mill, Harness() as rebuilt:
        mill.ingest([LEAK])
        mill.erase("youtrack:PAY-1")
        rebuilt.send(*map(json.loads, mill.export("artifacts")))

        mill.ingest(again)
        rebuilt.send(*again)

        assert live(mill) == live(rebuilt.mill) == []
        assert_gone()


def test_a_later_version_with_other_text_comes_back_without_the_erased_comments(embedded):
    remark = comment("youtrack:PAY-1", 1, "A remark", timestamp="2026-03-03")
    embedded.send(LEAK, remark)
    embedded.mill.erase("youtrack:PAY-1")

    embedded.send(issue("PAY-1", "Checkout fails", "The password is gone", updated="2026-04-01"), remark)

    assert live(embedded.mill) == ["youtrack:PAY-1"]


def test_a_marker_that_is_ingested_erases_every_comment_and_outlives_retention():
    comments = [comment("youtrack:PAY-1", number, f"Remark {number}") for number in range(SWEEP_ROWS + 1)]
    with open_mill() as mill:
        mill.ingest([LEAK, *comments, deleted("youtrack", "PAY-1", metadata={"erased": True, "kept_out": True})])

    with open_mill(retention={"issue": "1s", "comment": "1s"}) as mill:
        mill.wait()

        assert ["erased" in artifact.metadata for artifact in mill.artifacts()] == [True] * (SWEEP_ROWS + 2)


@pytest.mark.parametrize("order", [list, reversed])
def test_an_erased_comment_stays_out_whether_or_not_it_comes_with_its_id(embedded, order):
    written = "2026-03-03T10:00:00Z"
    numbers = ("4-17", stand_in_number(parse_time(written)))
    first, second = order([comment("youtrack:PAY-1", number, SECRET, timestamp=written) for number in numbers])
    embedded.send(first)
    embedded.mill.erase(f"youtrack:{first['id']}")

    embedded.send(second)

    assert embedded.facts() == []


def test_a_file_that_is_only_touched_stays_out_and_one_that_is_edited_comes_back():
    notes = Path("docs/notes.md")
    notes.parent.mkdir()
    notes.write_text(f"The password is {SECRET}.")
    with open_mill() as mill:
        mill.ingest_paths("docs")
        [ref] = live(mill)
        mill.erase(ref)
        later = notes.stat().st_mtime + 60

        os.utime(notes, (later, later))
        mill.ingest_paths("docs")
        assert_gone()

        notes.write_text("The password is in the vault.")
        os.utime(notes, (later, later))
        mill.ingest_paths("docs")
        assert live(mill) == [ref]
