"""The contract for facts. Every test here runs on both engines."""

import json
import unicodedata
from datetime import UTC, datetime

import pytest

from factmill.processors.track.stage import SWEEP_ROWS
from factmill.testing import comment, commit, deleted, issue, metric


def at(minute):
    return f"2026-03-01T10:{minute:02}:00Z"


def note(id, content, source="wiki", **fields):
    return {"id": id, "source": source, "content": content} | fields


def contents(mill):
    return [fact.content for fact in mill.facts()]


def test_two_commits_are_two_facts_from_one_source(mill):
    mill.send(commit("a1", "Add retries"), commit("b2", "Drop the cache"))

    facts = mill.facts()
    assert [(fact.content, fact.confidence) for fact in facts] == [("Add retries", 0.95), ("Drop the cache", 0.95)]
    [knowledge] = mill.knowledge("source")
    assert knowledge.content == "Aggregated 2 facts from gitlab"
    assert knowledge.derived_from == sorted(fact.id for fact in facts)
    assert mill.relationships("related_source") == []


def test_a_copy_from_another_source_is_a_supporter(mill):
    mill.send(
        commit("a1", "Disk full", timestamp=at(0)), issue("OPS-1", "Disk full", timestamp=at(1)), metric("m", "p99 up")
    )

    disk, p99 = mill.facts()
    assert (disk.confidence, p99.confidence) == (0.95, 0.85)
    assert disk.sources == {"gitlab": 1, "youtrack": 1}
    assert [supporter.ref for supporter in disk.supporters] == ["gitlab:a1", "youtrack:OPS-1"]
    [link] = mill.relationships("related_source")
    assert (link.from_, link.to, link.evidence.fact_ids) == ("analytics", "gitlab", [p99.id, disk.id])


@pytest.mark.parametrize(
    ("leader", "copy"),
    [
        ("  Disk full  ", "disk FULL"),
        (unicodedata.normalize("NFD", "Café outage"), unicodedata.normalize("NFC", "Café outage")),
        ("one\r\ntwo", "one\ntwo"),
    ],
)
def test_spellings_of_one_text_are_one_fact_with_the_leaders_text(mill, leader, copy):
    mill.send(note(2, copy, timestamp=at(1)), note(1, leader, timestamp=at(0)))

    [fact] = mill.facts()
    assert (fact.content, fact.supporter_count) == (leader, 2)


def test_strings_inside_maps_are_compared_folded_too(mill):
    mill.send(note(1, {"steps": ["Open\nthe  App "], "n": 1}), note(2, {"n": 1, "steps": ["open the app"]}))

    assert [fact.supporter_count for fact in mill.facts()] == [2]


def test_the_title_leads_and_the_rest_is_the_body(mill):
    mill.send(
        note(1, {"message": "M", "description": "D", "title": "A", "value": 0, "labels": ["x", "y"], "none": None}),
        note(2, {"title": " ", "description": "B"}),
        note(3, {"value": 1, "name": "é"}),
    )

    assert [(fact.content, fact.body) for fact in mill.facts()] == [
        ("A", "D\n\nM\n\nlabels: x, y\nvalue: 0"),
        ("B", ""),
        ('{"name": "é", "value": 1}', ""),
    ]


def test_one_title_with_different_bodies_is_separate_facts(mill):
    mill.send(
        issue("A-1", "Crash on start", "On Android"),
        issue("A-2", "Crash on start", "On iOS"),
        note(1, {"title": "p99", "value": 120}),
        note(2, {"title": "p99", "value": 480}),
    )

    assert len(mill.facts()) == 4


def test_key_order_does_not_matter(mill):
    mill.send(note(1, {"a": 1, "b": {"c": 2, "d": 3}}), note(2, {"b": {"d": 3, "c": 2}, "a": 1}))

    assert [fact.supporter_count for fact in mill.facts()] == [2]


def test_one_id_from_two_sources_is_two_artifacts(mill):
    mill.send(note(1, "First", "GitLab"), note("1", "Second", "youtrack"))

    assert [found.ref for found in mill.provenance()] == ["gitlab:1", "youtrack:1"]


def test_fact_outlives_its_first_source(mill):
    mill.send(commit("a1", "Gateway uses mTLS", timestamp=at(0)), issue("OPS-2", "gateway uses mTLS"))
    mill.send(deleted("gitlab", "a1"))

    [fact] = mill.facts()
    assert (fact.content, fact.supporters, fact.supporter_count) == ("gateway uses mTLS", [fact.provenance], 1)
    assert fact.provenance.artifact_id == "OPS-2"
    assert [knowledge.subject for knowledge in mill.knowledge("source")] == ["youtrack"]

    mill.send(deleted("youtrack", "OPS-2"))

    assert mill.facts() == mill.provenance() == mill.knowledge() == mill.relationships() == []


def test_the_more_trusted_source_takes_the_lead(mill):
    mill.send(note(1, "disk full", timestamp=at(0)))
    assert mill.facts()[0].confidence == 0.70

    mill.send(commit("a1", "Disk full", timestamp=at(5)))

    [fact] = mill.facts()
    assert (fact.source, fact.confidence, fact.content) == ("gitlab", 0.95, "Disk full")


def test_a_late_event_is_ignored_even_after_a_deletion(mill):
    mill.send(issue("OPS-7", "Rotate keys", status="closed", updated=at(5)))
    mill.send(issue("OPS-7", "Rotate keys", status="open", updated=at(0)))
    assert mill.facts()[0].metadata == {"status": "closed"}

    mill.send(deleted("youtrack", "OPS-7", updated=at(9)))
    mill.send(issue("OPS-7", "Rotate keys", status="closed", updated=at(5)))
    assert mill.facts() == []


def test_times_in_any_zone_are_ordered_as_instants(mill):
    times = {"c": "2026-03-01T10:00:00Z", "b": "2026-03-01T09:30:00", "a": "2026-03-01T12:00:00+03:00"}
    mill.send(*(note(id, "Same", timestamp=time) for id, time in times.items()))
    mill.send(*(note("edited", f"Version {id}", updated=time) for id, time in times.items()))

    same, edited = mill.facts()
    assert [supporter.artifact_id for supporter in same.supporters] == ["a", "b", "c"]
    assert same.timestamp == datetime(2026, 3, 1, 9, tzinfo=UTC)
    assert edited.content == "Version c"


def test_unstorable_text_is_repaired_and_nan_is_refused_alone(mill):
    report = mill.send(note(1, "a\x00b"), note(2, "c\ud800d"), note(3, {"value": float("nan")}), note(4, "Fine"))

    assert contents(mill) == ["Fine", "a\ufffdb", "c\ufffdd"]
    [letter] = mill.dead_letters()
    assert (report.accepted, letter.reason, letter.origin.line) == (3, "invalid_json", 3)
    assert "NaN" in letter.detail
    assert json.loads(letter.payload)["id"] == 3


def test_one_comment_on_two_issues_is_two_facts(mill):
    mill.send(comment("youtrack:A-1", 1, "Closing as fixed."), comment("youtrack:A-2", 1, "Closing as fixed."))

    assert sorted(fact.parent for fact in mill.facts()) == ["youtrack:A-1", "youtrack:A-2"]


def test_a_partial_update_keeps_what_it_does_not_name(mill):
    mill.send(issue("A-1", "Old", "Steps", status="Open", assignee="ada", timestamp=at(0), url="https://example.com"))
    mill.send(note("A-1", {"title": "New"}, "youtrack", partial=True, timestamp=at(5), assignee=None))

    [fact] = mill.facts()
    assert (fact.content, fact.body, fact.metadata) == ("New", "Steps", {"status": "Open"})
    assert (fact.provenance.artifact_type, fact.provenance.url) == ("issue", "https://example.com")
    assert (fact.timestamp.minute, fact.updated.minute) == (0, 5)


def test_a_partial_update_of_nothing_can_be_replayed_later(mill):
    mill.send({"id": "A-1", "source": "youtrack", "partial": True, "status": "Done", "updated": at(5)})
    assert [letter.reason for letter in mill.dead_letters()] == ["nothing_to_update"]

    mill.send(issue("A-1", "Slow", status="Open", updated=at(0)))
    mill.mill.replay(scope=mill.scope)
    mill.mill.wait()

    assert mill.facts()[0].metadata == {"status": "Done"}
    assert mill.dead_letters() == []


def test_an_edit_withdraws_the_old_fact_and_names_the_new(mill):
    mill.send(note(1, "Old", updated=at(0)))
    [old] = mill.facts()
    mill.send(note(1, "New", updated=at(1)))
    [new] = mill.facts()
    mill.send(note(1, "New", updated=at(2), status="Done"))

    def history(fact):
        updates = [update for update in mill.content_updates() if update.fact_id == fact.id]
        assert [update.seq for update in updates] == sorted({update.seq for update in updates})
        return [(update.change, update.ref, update.replaced_by) for update in updates]

    assert history(old) == [("added", "wiki:1", None), ("removed", "wiki:1", new.id)]
    assert history(new) == [("added", "wiki:1", None), ("updated", "wiki:1", None)]


def test_seq_keeps_rising_when_a_fact_comes_back(mill):
    for artifact in (note(1, "Back"), deleted("wiki", "1"), note(1, "Back")):
        mill.send(artifact)

    first, second, third = mill.content_updates()
    assert first.seq < second.seq < third.seq


def test_resending_emits_nothing(mill):
    artifacts = [note(1, {"a": 1, "b": 2}, updated=at(0)), note(2, "No time"), deleted("wiki", "3")]
    mill.send(*artifacts)
    before = mill.facts(), mill.content_updates()

    mill.send(*artifacts, note(1, {"b": 2, "a": 1}, updated=at(0)))

    assert (mill.facts(), mill.content_updates()) == before


def test_on_a_tie_or_with_no_time_the_later_arrival_wins_and_keeps_the_version(mill):
    mill.send(note(1, "First", updated=at(5)), note(1, "Tied", updated=at(5)))
    assert contents(mill) == ["Tied"]

    mill.send(note(1, "Untimed"), note(1, "Older", updated=at(4)))
    assert [(fact.content, fact.updated.minute) for fact in mill.facts()] == [("Untimed", 5)]


def test_with_no_time_at_all_a_fact_carries_its_first_arrival(mill):
    before = datetime.now(UTC).replace(microsecond=0)
    mill.send(note(1, "First"))
    first = mill.facts()[0].timestamp
    mill.send(note(1, "Edited"))

    assert before <= first == mill.facts()[0].timestamp

    mill.send(note(1, "Dated at last", timestamp="2001-01-01"))
    assert contents(mill) == ["Dated at last"]


def test_nothing_merges_across_scopes(mill):
    other = mill.scope + "-b"
    mill.send(note(1, "Same"), note(1, "Same", scope=other))

    [mine], [theirs] = mill.facts(), mill.mill.facts(scope=other)
    assert mine.id != theirs.id
    assert mine.supporter_count == theirs.supporter_count == 1


def test_lists_are_capped_and_refill_as_their_members_go(mill):
    mill.send(*(note(f"{n:03}", "Same", timestamp=at(0)) for n in range(50)), *(commit(n, f"C{n}") for n in range(500)))
    lowest = mill.knowledge("source")[0].derived_from
    doomed = [deleted("gitlab", fact.provenance.artifact_id) for fact in mill.facts() if fact.id in lowest]

    mill.send(*doomed, *(deleted("wiki", f"{n:03}") for n in range(25)))

    *commits, same = mill.facts()
    assert same.supporter_count == 25
    assert [supporter.artifact_id for supporter in same.supporters] == [f"{n:03}" for n in range(25, 45)]
    gitlab = mill.knowledge("source")[0]
    assert (gitlab.count, gitlab.derived_from) == (400, sorted(fact.id for fact in commits)[:100])


def test_comments_go_with_their_issue_and_return_with_it(mill):
    comments = [comment("youtrack:A-1", n, f"Note {n}") for n in range(2 * SWEEP_ROWS + 5)]
    mill.send(issue("A-1", "Slow", updated=at(0)), comment("youtrack:A-12", 1, "Elsewhere"), *comments[1:])

    mill.send(deleted("youtrack", "A-1", updated=at(1)), comments[0])
    assert contents(mill) == ["Elsewhere"]

    mill.send(deleted("youtrack", "A-1/comment-7"), issue("A-1", "Slow", updated=at(2)))
    assert len(mill.facts()) == 2 + len(comments) - 1


def test_the_largest_artifact_gets_through_even_if_quoting_doubles_it(mill):
    fits = json.dumps(note(1, ['"' * (2 * 2**20 - 50)]))
    report = mill.send(fits, note(2, "x" * 4 * 2**20))

    assert [json.loads(content) for content in contents(mill)] == [json.loads(fits)["content"]]
    [letter] = mill.dead_letters()
    assert (report.rejected, letter.reason, letter.cut, len(letter.payload)) == (1, "too_large", True, 4 * 2**20)
