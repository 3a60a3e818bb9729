"""Counting every match of a search with words, and paging through them."""

import pytest

from factmill import UsageError
from factmill.testing import Harness, commit, deleted, issue
from tests.serving import client_of


def leak(number, **fields):
    status = "Open" if number % 3 else "Done"
    timestamp = f"{2000 + number % 20}-01-01T10:00:00Z"
    return issue(f"AIR-{number}", f"Zeppelin {number} leaks", timestamp=timestamp, status=status, **fields)


@pytest.fixture(scope="module")
def fleet():
    with Harness() as harness:
        harness.send(*map(leak, range(130)), issue("SEA-1", "The boat leaks"), issue("SEA-2", "The boat is slow"))
        harness.mill.search("boat")
        yield harness.mill


def pages(mill, query, cursor=None, **options):
    while True:
        page = mill.search(query, total=True, cursor=cursor, **options)
        yield page
        cursor = page.cursor
        if not cursor:
            return


def ids(*found):
    return [hit.provenance.artifact_id for page in found for hit in page.results]


@pytest.mark.parametrize("limit", [7, 100, 130, 1000])
def test_pages_hold_every_match_once_with_the_best_first(fleet, limit):
    found = list(pages(fleet, "zeppelin leaks", limit=limit))

    assert {(page.total, page.matched) for page in found} == {(130, "every_word")}
    assert sorted(ids(*found)) == sorted(f"AIR-{n}" for n in range(130))
    assert ids(*found)[:10] == ids(fleet.search("zeppelin leaks", limit=100))[:10]
    assert all(page.results for page in found)


def test_writes_between_pages_make_none_repeat_or_go_missing(embedded):
    embedded.send(*map(leak, range(130)))
    first = embedded.mill.search("zeppelin", total=True, limit=40)
    unseen = sorted({f"AIR-{n}" for n in range(130)} - set(ids(first)))

    better = [issue(f"NEW-{n}", f"Zeppelin zeppelin zeppelin {n}") for n in range(50)]
    embedded.send(*better, deleted("youtrack", unseen[0]), deleted("youtrack", ids(first)[0]))
    rest = ids(*pages(embedded.mill, "zeppelin", first.cursor, limit=40))

    assert sorted(key for key in rest if key.startswith("AIR")) == unseen[1:]
    assert len(rest) == len(set(rest))


def test_one_word_is_enough_only_if_no_fact_has_all(fleet):
    some = fleet.search("boat zeppelin", total=True)

    assert ids(fleet.search("boat leaks", total=True)) == ["SEA-1"]
    assert (some.total, some.matched) == (132, "any_word")
    assert fleet.search("boat leaks", total=True, filters={"status": "Open"}).total == 0
    assert fleet.search("submarine", total=True).total == 0
    assert ids(fleet.search("SEA-2", total=True)) == ["SEA-2"]


@pytest.mark.parametrize(
    ("query", "total"), [("zeppelin", 130), ("zeppelin since 2010-01-01", 60), ("before 2010-01-01", 70)]
)
def test_a_facets_count_is_the_total_that_its_filter_gives(fleet, query, total):
    found = fleet.search(query, facets=["status"])
    counts = {group.value: group.count for group in found.facets["status"].groups}

    assert found.total == sum(counts.values()) == len(ids(*pages(fleet, query, limit=50))) == total
    assert counts == {
        value: fleet.search(query, total=True, filters={"status": value}).total for value in ("Open", "Done")
    }


def test_a_fact_counts_once_for_each_value_that_its_supporters_have(embedded):
    text = "Gateway uses mTLS"
    embedded.send(issue("A-1", text), issue("A-2", text), commit("a1", text))

    found = embedded.mill.search("gateway", facets=["source"])

    assert found.total == 1
    assert [(group.value, group.count) for group in found.facets["source"].groups] == [("gitlab", 1), ("youtrack", 1)]


def test_a_search_that_asks_for_no_counts_gets_none(fleet):
    found = fleet.search("zeppelin")

    assert (found.total, found.cursor, found.matched, found.facets) == (None, None, None, {})


def test_a_wrong_cursor_or_facet_is_refused(fleet):
    of_a_listing = fleet.search(filters={"type": "issue"}, limit=1).cursor

    for cursor in (of_a_listing, "m.", "m.é", "m.AAAA"):
        with pytest.raises(UsageError, match="cursor"):
            fleet.search("zeppelin", total=True, cursor=cursor)
    with pytest.raises(UsageError, match="facets"):
        fleet.search("zeppelin", facets=[" "])


def test_http_pages_by_the_cursor_alone_and_does_not_stream_counts(fleet):
    http = client_of(fleet)

    first = http.post("/v1/search", json={"query": "zeppelin", "limit": 90, "facets": ["type"]}).json()
    second = http.post("/v1/search", json={"query": "zeppelin", "limit": 90, "cursor": first["cursor"]}).json()

    assert first["facets"] == {"type": {"groups": [{"value": "issue", "count": 130}], "total_groups": 1}}
    assert (len(second["results"]), second["total"], second["cursor"]) == (40, 130, None)
    assert http.post("/v1/search", json={"query": "zeppelin", "total": True, "stream": True}).status_code == 422
