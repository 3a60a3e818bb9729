"""Every count in the console is true, every list can be followed to its end, and the reader's place in it is kept."""

import re

import pytest
from playwright.sync_api import expect

from factmill.testing import Harness, comment, commit, issue, metric
from tests.console.browsing import tab, visit

STATUSES = ("Open", "Done", "Review", "Blocked", "Triage", "Testing", "Parked", "Planned", "Shipped", "Dropped")


def document(name, text):
    return {"id": name, "source": "docs", "type": "document", "content": text, "timestamp": "2026-03-01T10:00:00Z"}


@pytest.fixture(scope="module")
def fleet(site):
    """The scope of 70 issues about a zeppelin, all by ada. The first 35 are from 2019, and the rest from 2021."""
    harness = Harness(site[0])
    issues = [
        issue(
            f"AIR-{n}",
            f"Zeppelin {n} leaks",
            timestamp=f"{2019 if n <= 35 else 2021}-01-01T10:{n % 60:02}:00Z",
            status=STATUSES[n % 10],
            author="ada",
        )
        for n in range(1, 71)
    ]
    fixes = [commit(f"{n:02}" + "ab" * 19, f"Patch seam {n}\n\nFixes AIR-1.") for n in range(23)]
    harness.send(*issues, *fixes, document("history.md", "A long history of airships, which ends with the zeppelin"))
    return harness.scope


def results(page):
    return page.get_by_label("Results").locator(".id")


def show_all(page, total):
    for shown in range(30, total, 30):
        expect(results(page)).to_have_count(shown)
        page.get_by_role("button", name="Show more").click()
    expect(results(page)).to_have_count(total)
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
    return results(page).all_inner_texts()


def test_a_search_gives_its_true_count_and_pages_to_the_end(page, fleet):
    visit(page, "search", q="zeppelin", scope=fleet)

    expect(page.locator("main [role=status]")).to_contain_text("71 facts")
    assert set(show_all(page, 71)) == {"history.md", *(f"AIR-{n}" for n in range(1, 71))}


def test_a_date_in_the_query_holds_on_every_page(page, fleet):
    visit(page, "search", q="since 2020-01-01", type="issue", scope=fleet)

    assert set(show_all(page, 35)) == {f"AIR-{n}" for n in range(36, 71)}


def test_filters_offer_every_value_with_the_count_that_it_gives(page, fleet):
    visit(page, "search", q="zeppelin", scope=fleet)
    expect(page.get_by_label("Results")).not_to_contain_text("history.md")
    expect(page.get_by_label("Only source")).to_have_text(["youtrack70", "docs1"])

    page.get_by_role("button", name="2 more").click()
    expect(page.get_by_label("Only status")).to_have_text([f"{status}7" for status in sorted(STATUSES)])
    page.get_by_label("Only status Triage").click()
    expect(results(page)).to_have_count(7)


def test_a_things_links_are_counted_and_listed_to_the_end(page, fleet):
    linked = page.get_by_label("Linked").locator(".id")
    visit(page, "explore", name="person:ada", scope=fleet)
    expect(page.get_by_text("The graph shows 10 of the 70 that are linked.")).to_be_visible()
    page.get_by_role("link", name="List every link").click()
    expect(linked).to_have_count(50)
    first_page = linked.all_inner_texts()
    page.get_by_role("link", name="Next").click()
    expect(linked).to_have_count(20)
    assert len({*first_page, *linked.all_inner_texts()}) == 70

    visit(page, "explore", name="AIR-1")
    page.get_by_text("The newest 20 of 23 links.").get_by_role("link").click()
    expect(linked).to_have_count(23)


def test_a_long_answer_and_many_supporters_are_followed_to_the_end(page, fleet, scoped):
    visit(page, "ask", q="Which issues were filed by ada?", scope=fleet)
    page.get_by_role("link", name="List all 70").click()
    expect(page.locator(".citation")).to_have_count(70)

    scoped.send(*(document(f"copy-{n}.md", "Wear a helmet") for n in range(103)))
    visit(page, "search", open="docs:copy-0.md", scope=scoped.scope)
    source = page.get_by_role("complementary")
    expect(source.get_by_text("100 of 103")).to_be_visible()
    source.get_by_role("button", name="Show more").click()
    expect(source.locator("li .id")).to_have_count(103)
    assert len(set(source.locator("li .id").all_inner_texts())) == 103


def test_the_address_keeps_the_open_source_and_the_place_in_a_list(browser, site, page, fleet):
    visit(page, "search", q="zeppelin", scope=fleet)
    page.get_by_role("button", name="Show more").click()
    card = page.get_by_label("Results").get_by_role("listitem").nth(49)
    card.get_by_role("button").click()
    title = card.get_by_role("button").inner_text()

    def expect_the_same_place(page):
        expect(page.get_by_role("complementary").get_by_role("heading", name=title)).to_be_visible()
        expect(results(page)).to_have_count(60)
        expect(page.get_by_label("Results").get_by_role("button", name=title)).to_be_in_viewport()

    with tab(browser, site[1]) as copy:
        copy.goto(page.url)
        expect_the_same_place(copy)
    page.get_by_role("link", name="Timeline and links").click()
    expect(page.get_by_label("Link graph")).to_be_visible()
    page.go_back()
    expect_the_same_place(page)

    page.set_viewport_size({"width": 375, "height": 700})
    page.go_back()
    expect(page.get_by_role("complementary")).to_be_hidden()
    expect(results(page)).to_have_count(60)


def test_a_commit_with_a_long_first_line_shows_its_text_and_source(page, scoped):
    message = "Rework the mooring mast " + "and the lines that hold it " * 10 + "for the winter"
    scoped.send(commit("c0ffee" + "12" * 17, message))

    visit(page, "explore", name="c0ffee12", scope=scoped.scope)

    expect(page.locator(".subject")).to_contain_text(message)
    expect(page.locator(".subject")).to_contain_text("commit from gitlab")
    page.locator(".subject").get_by_role("button", name="Rework the mooring mast").click()
    expect(page.get_by_role("complementary")).to_contain_text(message)


def test_a_conflict_shows_the_values_and_prefers_no_side_for_its_ref(page, scoped):
    handbook = document("a.md", "Handbook\n\nSession timeout: 30 minutes")
    scoped.send(handbook, document("b.md", "Runbook\n\nSession timeout: 60 minutes") | {"source": "wiki"})

    visit(page, "conflicts", scope=scoped.scope)

    expect(page.locator(".conflict")).to_contain_text(re.compile("30 minutes ≠ .*60 minutes"))
    expect(page.locator(".conflict .pill")).to_have_text(["Different values", "Neither is preferred"])


def test_what_fixed_an_issue_is_suggested_only_if_it_is_fixed(page, scoped):
    scoped.send(
        issue("OLD-1", "Slow start", metadata={"status": "Open"}, updated="2026-01-01T00:00:00Z"),
        comment("youtrack:OLD-1", 1, "This can be closed.", timestamp="2026-03-01T00:00:00Z"),
        issue("OLD-2", "Lost mail", metadata={"status": "Done", "resolution": "Fixed"}),
    )
    visit(page, "conflicts", scope=scoped.scope)
    expect(page.locator(".conflict")).to_contain_text("OLD-1")

    visit(page, "ask", scope=scoped.scope)

    expect(page.locator(".suggestions a", has_text="OLD-")).to_have_text(
        ["What fixed OLD-2?", "What is the status of OLD-1?"]
    )


def test_an_issue_is_one_node_of_the_graph(page):
    visit(page, "explore", name="2a41d468")

    expect(page.get_by_label("Link graph").locator(".node", has_text=re.compile("PAY-12$"))).to_have_text(
        ["youtrack:PAY-12"]
    )


def test_a_count_of_one_is_in_the_singular(page, scoped):
    scoped.send(issue("ONE-1", "The only one"))

    for name in ("ask", "search"):
        visit(page, name, scope=scoped.scope)
        expect(page.locator("main")).to_contain_text(re.compile("1 fact(?!s)"))


def test_a_grouped_count_shows_how_it_was_read_and_a_bar_for_each_group(page, fleet):
    visit(page, "ask", q="How many stale issues were filed per year?", scope=fleet)

    expect(page.get_by_label("Reading")).to_contain_text(re.compile("a grouped count.*by: year.*not used: stale"))
    expect(page.locator(".bars li")).to_have_text(["201935", "202135"])


def test_a_metric_is_drawn_with_its_peak_however_many_readings_it_has(page, scoped):
    def reading(n):
        value = 900 if n == 41 else 100 + n
        return metric(f"m{n}", f"Mast latency: {value} ms", timestamp=f"2026-03-01T{n // 60:02}:{n % 60:02}:00Z")

    scoped.send(*map(reading, range(90)))

    visit(page, "ask", q="What is the current mast latency?", scope=scoped.scope)

    expect(page.get_by_label("From 100 ms to 189 ms. The lowest is 100 ms, and the highest 900 ms.")).to_be_visible()
    expect(page.locator("figcaption")).to_contain_text("60 of 90 readings are drawn")


def test_an_artifacts_enriched_record_is_shown(page, site):
    [record] = [record for record in site[0].enriched() if record.ref == "youtrack:PAY-12"]
    visit(page, "explore", name="PAY-12")

    page.get_by_text("Enriched record").click()

    expect(page.get_by_label("Enriched record").locator("dd").first).to_have_text(record.etag)
    expect(page.get_by_label("Enriched record").get_by_role("link")).to_have_text(record.entities)
