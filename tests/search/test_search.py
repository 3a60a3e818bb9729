"""What a search finds, on both engines."""

from datetime import UTC, datetime, timedelta

import pytest

from factmill import UsageError
from factmill.testing import comment, commit, deleted, issue
from tests.search.reading import ids, note, search
from tests.support import index_of

SHA_A, SHA_B = "a1b2c3d4" * 5, "9f8e7d6c" * 5


def test_any_script_matches_by_keyword(mill):
    mill.send(note("zh", "修复支付超时"), note("ru", "Ошибка оплаты"), note("fr", "Café outage"), note("x", "时间"))

    assert [ids(mill, word) for word in ("超时", "ошибка", "ошибки", "cafe")] == [["zh"], ["ru"], ["ru"], ["fr"]]


def test_a_key_ranks_its_issue_first_and_code_names_match_in_any_spelling(mill):
    mill.send(
        issue("PAY-12", "Checkout times out"),
        issue("PAY-123", "PAY-12 again, see PAY-12"),
        commit(SHA_A, "Cap RetryBudget at three"),
    )

    assert ids(mill, "PAY-12")[0] == ids(mill, "what about pay-12?")[0] == "PAY-12"
    assert ids(mill, "PAY-123")[0] == "PAY-123"
    for spelling in ("RetryBudget", "retry_budget", "retry budget", "retrybudget"):
        assert ids(mill, spelling) == [SHA_A]


def test_each_supporter_is_found_by_its_sha_and_cited_under_its_filter(mill):
    mill.send(commit(SHA_A, "Fix lint", project="a/x", branch="main"), commit(SHA_B, "Fix lint", project="a/y"))

    assert len(ids(mill, "lint")) == 1
    assert [ids(mill, sha) for sha in (SHA_A, SHA_B, SHA_A[:7], SHA_B[:8].upper())] == [[SHA_A], [SHA_B]] * 2
    assert [ids(mill, "lint", filters={"project": name}) for name in ("a/x", "a/y")] == [[SHA_A], [SHA_B]]
    assert ids(mill, "lint", filters={"project": "a/y", "branch": "main"}) == []


def test_edits_and_deletions_are_followed(mill):
    mill.send(note("A", "disk alpha"), note("B", "disk beta"), note("C", "disk gamma"))
    assert len(ids(mill, "disk")) == 3

    mill.send(deleted("notes", "B"), note("A", "disk delta"))

    assert sorted(hit.content for hit in search(mill, "disk", limit=10).results) == ["disk delta", "disk gamma"]
    assert ids(mill, "alpha beta") == []


def test_no_query_is_syntax(mill):
    mill.send(note("cpp", "Port to C++"), note("c", "Port to C"), note("title", "A title"))

    assert ids(mill, "title:(a AND") == ["title"]
    assert ids(mill, "C++") == ["cpp"]
    for query in ('"', "*", "the of and", "\0", "\ud800", "%", "'; --"):
        assert ids(mill, query) == []


def test_a_comment_is_found_and_shown_with_its_parent_whichever_came_first(mill):
    mill.send(comment("youtrack:PAY-1", 1, "Fixed by a restart"))
    assert search(mill, "restart").results[0].parent.title is None

    mill.send(issue("PAY-1", "Checkout hangs"))
    assert ids(mill, "checkout") == ids(mill, "PAY-1") == ["PAY-1", "PAY-1/comment-1"]

    mill.send(issue("PAY-1", "Refund hangs"))
    assert ids(mill, "checkout") == []
    parent = search(mill, "restart").results[0].parent
    assert (parent.key, parent.title) == ("PAY-1", "Refund hangs")


def test_filters_alone_list_every_match_newest_first(mill):
    day = [f"2026-03-{1 + n // 2:02}" for n in range(53)]
    mill.send(*[issue(f"P-{n}", f"Bug {n}", priority="Critical", status="Open", updated=day[n]) for n in range(53)])
    mill.send(issue("P-99", "Bug 99", priority="Critical", status="Done"))

    pages = [search(mill, filters={"priority": "critical", "status": ["Open", "New"]})]
    while pages[-1].cursor:
        pages.append(search(mill, filters={"priority": "critical", "status": ["Open", "New"]}, cursor=pages[-1].cursor))

    hits = [hit for page in pages for hit in page.results]
    assert [(page.total, len(page.results)) for page in pages] == [(53, 20), (53, 20), (53, 13)]
    assert len({hit.fact_id for hit in hits}) == 53
    assert [hit.updated for hit in hits] == sorted((hit.updated for hit in hits), reverse=True)
    assert search(mill, filters={"since": "2026-03-02", "until": "2026-03-04"}).total == 4


def test_scopes_do_not_see_each_other(embedded):
    embedded.send(note("1", "bluefinch", scope="a"), note("2", "bluefinch", scope="b"))

    assert [hit.provenance.ref for hit in embedded.mill.search("bluefinch", scope="b").results] == ["notes:2"]
    assert embedded.mill.search("notes:1", scope="b").results == []
    assert ids(embedded, "bluefinch") == []


@pytest.mark.parametrize("few", [3000, 1], ids=["searches further", "lists what passes"])
@pytest.mark.parametrize("probe", [5000, 1], ids=["narrow", "broad"])
def test_filters_apply_before_the_cut(embedded, monkeypatch, few, probe):
    monkeypatch.setattr("factmill.retrieval.index.queries._PROBE", probe)
    monkeypatch.setattr("factmill.retrieval.candidates._FEW", few)
    embedded.send(*[note(f"n{n}", f"timeout timeout {n}", team="red") for n in range(300)])
    embedded.send(*[note(f"b{n}", f"one timeout among many other unrelated words {n}", team="blue") for n in range(2)])

    assert sorted(ids(embedded, "timeout", filters={"team": "blue"})) == ["b0", "b1"]


def test_filters_reach_lists_numbers_and_nested_metadata(embedded):
    embedded.send(note("a", "one", labels=["UI", "p1"], points=3, merge=False, env={"os": "iOS"}), note("b", "two"))

    for filters in ({"labels": "ui"}, {"points": "3"}, {"points": 3.0}, {"merge": False}, {"env.os": "ios"}):
        assert ids(embedded, filters=filters) == ["a"]
    assert ids(embedded, filters={"labels": []}) == []
    assert index_of(embedded.mill).values("labels") == ["p1", "UI"]


def test_a_time_phrase_is_a_filter(embedded):
    now = datetime.now(UTC)
    embedded.send(
        *[note(f"{n}d", f"Deploy {n} failed", timestamp=now - timedelta(days=n, hours=1)) for n in (0, 3, 30)]
    )

    assert sorted(ids(embedded, "deploys that failed last week")) == ["0d", "3d"]
    assert ids(embedded, "What changed in the last 24 hours?") == ["0d"]


def test_a_long_text_is_found_by_its_passage_with_section_and_page(embedded):
    filler = "Nothing of note happens in this sentence. " * 200
    embedded.send(note("manual", f"# Manual\n\n{filler}\f## Rollback\n\n{filler}Drain the bluefinch queue. {filler}"))

    [hit] = search(embedded, "bluefinch queue").results

    assert "Drain the bluefinch queue." in hit.passage
    assert (hit.section, hit.page) == ("Rollback", 2)
    assert max(len(hit.passage), len(hit.content)) <= 1000


def test_markup_is_neither_shown_nor_searched(embedded):
    embedded.send(issue("A-1", "Crash", '{html}<div class="x"><p>Fails &amp; <b>burns</b></p></div>{html}'))

    assert search(embedded, "burns").results[0].passage == "Crash\n\nFails & burns"
    assert ids(embedded, "div html amp class") == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "a query, or at least one filter"),
        ({"query": "x" * 2001}, "the limit is 2,000"),
        ({"query": "x", "limit": 0}, "limit"),
        ({"filters": {"since": "soon"}}, "filters.since"),
        ({"filters": {"status": {"not": "Open"}}}, "filters.status"),
        ({"filters": {"type": "issue"}, "cursor": "é!"}, "cursor"),
        ({"query": "x", "ranking": {"weights": {"fresh": 1}}}, "no scorer 'fresh'"),
        ({"query": "x", "ranking": {"preset": "best"}}, "ranking.preset"),
    ],
)
def test_a_bad_request_names_its_fault(embedded, options, named):
    with pytest.raises(UsageError, match=named):
        embedded.mill.search(**options)
