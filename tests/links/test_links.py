"""The contract for links. Every test here runs on both engines."""

from factmill.processors.link.mentions import SWEEP_ROWS
from factmill.testing import comment, commit, deleted, issue, metric
from tests.support import sample

A, B, C, D = (letter * 4 + "0123456789" * 3 + "abcdef" for letter in "abcd")


def on(day, hour=10):
    return f"2026-03-{day:02}T{hour:02}:00:00Z"


def revert(sha, of, day):
    return commit(sha, f'Revert "Fixes PAY-12"\n\nThis reverts commit {of}.', timestamp=on(day))


def test_a_link_appears_when_its_other_end_arrives_and_goes_with_its_words(mill, ends):
    mill.send(commit("a1", "Fixes PAY-12", timestamp=on(2)))
    assert ends(mill, "entity_mentions") == [("a1", "issue:PAY-12")]
    assert ends(mill, "references") == ends(mill, "causal_dependency") == []

    mill.send(issue("PAY-12", "Checkout times out", timestamp=on(1)))
    assert ends(mill, "references") == [("a1", "PAY-12")]
    [fix] = mill.relationships("causal_dependency")
    assert (fix.from_, fix.label, fix.to) == ("gitlab:a1", "fixes", "youtrack:PAY-12")
    assert fix.evidence.words == "Fixes PAY-12"
    assert set(fix.evidence.fact_ids) == {fact.id for fact in mill.facts()}

    mill.send(commit("a1", "Tidy up", timestamp=on(2), updated=on(3)))
    assert ends(mill, "references") == ends(mill, "causal_dependency") == ends(mill, "temporal_sequence") == []


def test_deleting_everything_leaves_no_link_or_view(mill):
    mill.send(issue("PAY-12", "Slow", status="Done"), commit(A, "Fixes PAY-12", author="ada"), revert(B, A, 2))
    assert mill.knowledge("entity")

    mill.send(deleted("youtrack", "PAY-12"), deleted("gitlab", A), deleted("gitlab", B))
    assert mill.relationships() == mill.knowledge() == []


def test_a_number_is_read_within_its_project(mill, ends):
    mill.send(
        issue("a/x#7", "Slow", source="gitlab"),
        issue("a/y#7", "Broken", source="gitlab"),
        issue("a/x!7", "Faster", source="gitlab", type="merge_request"),
        commit("c1", "Fixes #7", project="a/x"),
        commit("c2", "See !7 and a/y#7", project="a/x"),
    )

    assert ends(mill, "references") == [("c1", "a/x#7"), ("c2", "a/x!7"), ("c2", "a/y#7")]
    assert ends(mill, "causal_dependency") == [("c1", "fixes", "a/x#7")]


def test_a_loose_key_counts_only_while_its_issue_exists(mill, ends):
    mill.send(commit("c1", "timob 123 wrap labels"), commit("c2", "Switch to UTF-8 and SHA-256"))
    assert ends(mill, "entity_mentions") == []

    mill.send(issue("TIMOB-123", "Labels do not wrap"))
    assert ("c1", "issue:TIMOB-123") in ends(mill, "entity_mentions")
    assert ends(mill, "references") == [("c1", "TIMOB-123")]

    mill.send(deleted("youtrack", "TIMOB-123"))
    assert ends(mill, "entity_mentions") == []


def test_a_subject_that_names_an_issue_fixes_it_only_while_it_is_resolved_as_fixed(mill, ends):
    mill.send(issue("PAY-12", "Slow", status="Open"), commit("c1", "[PAY-12] Raise the pool size"))
    assert ends(mill, "causal_dependency") == []

    mill.send(issue("PAY-12", "Slow", status="Closed", resolution="Fixed"))
    [fix] = mill.relationships("causal_dependency")
    assert (fix.label, fix.confidence) == ("fixes", 0.7)

    mill.send(issue("PAY-12", "Slow", status="Closed", resolution="Won't Fix"))
    assert ends(mill, "causal_dependency") == []


def test_a_cause_stands_while_anyone_states_it(mill, ends):
    mill.send(
        issue("PAY-1", "Migrate", links=[{"type": "blocks", "target": "PAY-2"}]),
        issue("PAY-2", "Launch", "This is blocked by PAY-1."),
        issue("OPS-9", "Plan"),
        comment("youtrack:OPS-9", 1, "PAY-2 depends on PAY-1"),
    )
    assert [link.evidence.rule for link in mill.relationships("causal_dependency")] == ["metadata.links"]

    mill.send(issue("PAY-1", "Migrate"), issue("PAY-2", "Launch"))
    [link] = mill.relationships("causal_dependency")
    assert (link.from_, link.label, link.to) == ("youtrack:PAY-1", "blocks", "youtrack:PAY-2")
    assert link.evidence.words == "PAY-2 depends on PAY-1"

    mill.send(deleted("youtrack", "OPS-9"))
    assert ends(mill, "causal_dependency") == []


def test_the_timeline_closes_up_and_makes_room(mill, ends):
    mill.send(issue("PAY-12", "Slow", timestamp=on(1)), commit("c", "See PAY-12", timestamp=on(3)))
    mill.send(comment("youtrack:PAY-12", 1, "Seen again", timestamp=on(2)))
    assert ends(mill, "temporal_sequence") == [("PAY-12", "PAY-12/comment-1"), ("PAY-12/comment-1", "c")]

    mill.send(deleted("youtrack", "PAY-12/comment-1"))
    assert ends(mill, "temporal_sequence") == [("PAY-12", "c")]


def test_a_later_reading_is_a_sequence(mill, ends):
    mill.send(
        metric("mon", "Login success rate: 98%", timestamp=on(2)),
        metric("tue", "Login success rate: 91%", timestamp=on(3)),
    )

    assert ends(mill, "temporal_sequence") == [("mon", "tue")]
    assert ends(mill, "conflicting_facts") == []


def test_two_sources_with_two_values_for_one_time_conflict(mill, ends):
    mill.send(
        metric("a", "Login success rate: 98%", timestamp=on(2), source="wiki"),
        metric("b", "Logins", timestamp=on(2), metric="login_success_rate", value=91, unit="percent"),
    )
    [link] = mill.relationships("conflicting_facts")
    assert (link.from_, link.label, link.to) == ("analytics:b", "value", "wiki:a")
    assert "confidence 0.85 against wiki's 0.7" in link.evidence.rule
    assert ends(mill, "temporal_sequence") == []

    mill.send(metric("a", "Login success rate: 91.2%", timestamp=on(2), source="wiki"))
    assert ends(mill, "conflicting_facts") == []


def test_owning_two_things_is_no_conflict(mill, ends):
    mill.send(metric("a", "team-red owns billing", source="wiki"), metric("b", "team-red owns search", source="docs"))

    assert ends(mill, "conflicting_facts") == ends(mill, "near_duplicate") == []


def test_a_done_issue_whose_fix_is_reverted_conflicts_until_it_is_fixed_again(mill, ends):
    mill.send(revert(B, A[:9], 3), issue("PAY-12", "Slow", status="Done", timestamp=on(1)))
    mill.send(commit(A, "Fixes PAY-12", timestamp=on(2)))
    assert ends(mill, "causal_dependency") == [(A, "fixes", "PAY-12"), (B, "reverts", A)]
    assert ends(mill, "conflicting_facts") == [(B, "status", "PAY-12")]
    [view] = mill.knowledge("entity")
    assert f"Fixed by gitlab:{A} (reverted)" in view.content

    mill.send(commit(C, "Fixes PAY-12 properly", timestamp=on(4)))
    assert ends(mill, "conflicting_facts") == []

    mill.send(deleted("gitlab", C, updated=on(5)))
    assert ends(mill, "conflicting_facts") == [(B, "status", "PAY-12")]

    mill.send(revert(D, B, 6))
    assert ends(mill, "conflicting_facts") == []


def test_commits_that_revert_each_other_come_to_rest(mill, ends):
    mill.send(revert(A, B, 1), revert(B, C, 1), revert(C, A, 1))

    assert len(ends(mill, "causal_dependency")) == 3


def test_a_large_fan_out_is_finished_in_steps(mill, ends):
    count = 2 * SWEEP_ROWS + 1
    mill.send(*(commit(f"c{n}", f"Step {n} of PAY-12", timestamp=1.8e9 + n * 7919 % count) for n in range(count)))

    mill.send(issue("PAY-12", "Slow", timestamp=on(1)))
    assert len(ends(mill, "references")) == len(ends(mill, "temporal_sequence")) == count
    [view] = mill.knowledge("entity")
    assert (view.count, view.derived_from) == (count + 1, sorted(fact.id for fact in mill.facts())[:100])

    mill.send(deleted("youtrack", "PAY-12", updated=on(2)))
    assert ends(mill, "references") == []


def test_nothing_links_across_scopes(mill, ends):
    mill.send(commit("a1", "Fixes PAY-12"), issue("PAY-12", "Slow", scope=mill.scope + "-other"))

    assert ends(mill, "references") == []


def test_the_sample_has_a_value_conflict_and_a_status_conflict(mill):
    mill.send(*sample("week.jsonl"))

    assert sorted(link.label for link in mill.relationships("conflicting_facts")) == ["status", "value"]
