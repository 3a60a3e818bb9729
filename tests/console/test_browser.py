"""The console in Chromium, against a real server."""

import re
import uuid

from playwright.sync_api import expect

from factmill import Mill, Settings
from factmill.answers.writing.markdown import escape
from factmill.testing import Harness, issue
from tests.console.browsing import tab, visit
from tests.serving import served, token
from tests.support import sample

MARKUP = '<img src=x onerror="window.ran=1"> <b>bold</b> **stars** [9] &lt; [link](javascript:ran=1)'
PAGES = ("ask", "search", "explore", "conflicts", "watches", "letters", "pipeline")


def test_a_question_is_asked_and_its_citation_opened_by_keyboard_alone(page):
    page.goto("/")
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.type("Why does checkout time out?")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Answer")).to_contain_text("1 conflict")
    expect(page.get_by_label("Answer")).not_to_contain_text("https://")

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    source = page.get_by_role("complementary")
    expect(source.locator("mark").first).to_have_text("Checkout times out under load")
    expect(source.get_by_text("Open the original")).to_have_attribute("href", re.compile("/issue/PAY-12$"))

    page.keyboard.press("Escape")
    expect(source).to_be_hidden()
    expect(page.get_by_label("Source 1:").first).to_be_focused()
    page.keyboard.press("/")
    expect(page.get_by_label("Question")).to_be_focused()


def test_search_shows_a_facts_supporters_and_narrows_by_source(page):
    visit(page, "search", q="gateway connections")
    page.get_by_role("button", name="Gateway uses mTLS").click()
    expect(page.get_by_role("complementary").locator("li .tag")).to_have_text(["gitlab", "docs", "youtrack"])

    page.get_by_label("Only source docs").click()
    expect(page.get_by_label("Results").locator(".tag")).to_have_text(["docs", "docs"])
    page.go_back()
    expect(page.get_by_label("Only source docs")).to_be_visible()


def test_a_conflict_leads_to_the_timeline_and_the_graph_to_the_next_thing(page):
    visit(page, "conflicts")
    expect(page.locator(".preferred .opener")).to_contain_text(["Revert", "99%"])
    page.get_by_role("button", name="Checkout times out under load").click()
    page.get_by_role("link", name="Timeline and links").click()

    expect(page.locator(".timeline .opener")).to_contain_text(["Checkout", "The timeouts", "Raise", "Closing"])
    page.get_by_label("gitlab:2a41d468 fixes youtrack:PAY-12").press("Enter")
    expect(page.get_by_label("gitlab:e906ce5b reverts gitlab:2a41d468")).to_be_visible()


def test_a_watch_changes_by_itself_when_an_artifact_arrives(page, own):
    own.send(*sample("week.jsonl"))
    visit(page, "ask", q="What fixed PAY-12?")
    page.get_by_role("button", name="Watch this question").click()
    watch = page.get_by_label("Watches").get_by_role("listitem").first
    expect(watch).to_contain_text("1 conflict")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()

    own.send(*sample("fix.jsonl"))
    expect(watch).to_contain_text("Give the connection back")
    expect(watch).not_to_contain_text("1 conflict")

    page.get_by_role("button", name="Stop watching").click()
    page.reload()
    expect(page.get_by_text("No watches yet")).to_be_visible()


def test_users_text_is_only_ever_text(page, own):
    hostile = issue("X/#?<i>%41", f"Zeppelin {MARKUP}", MARKUP, url="javascript:ran=1", metadata={MARKUP: MARKUP})
    own.send(hostile, MARKUP.encode())

    for name, parameters in [
        ("letters", {}),
        ("search", {"q": f"zeppelin {MARKUP}"}),
        ("explore", {"name": "youtrack:X/#?<i>%41"}),
        ("ask", {"q": "zeppelin"}),
    ]:
        visit(page, name, **parameters)
        expect(page.locator("main .card").first).to_contain_text(re.compile(r"\[9\]"))
        expect(page.locator("main :is(img, b, i, [href^=javascript], [aria-label^='Source 9'])")).to_have_count(0)
    page.locator("button.marker").first.click()
    expect(page.get_by_role("complementary").locator("dd")).to_have_text(MARKUP)
    expect(page.get_by_text("Open the original")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_an_answers_escaped_text_reads_as_it_was_written(page):
    texts = [MARKUP, "snake_case and __init__ in a\\b", "# 1. *not* a list | [1, 2] ~~x~~", "a < b && c > d"]
    page.goto("/")
    shown = page.evaluate(
        """async (texts) => {
            const { render } = await import("/console/markdown.js");
            return texts.map((text) => render(text, () => "MARKER").map((block) => block.textContent).join());
        }""",
        [escape(text) for text in texts],
    )
    assert shown == texts


def test_rates_move_while_artifacts_arrive(page, site):
    visit(page, "pipeline")
    rate, total = (page.get_by_label(name, exact=True).locator("strong") for name in ("Artifacts a second", "Facts"))
    before = int(total.inner_text())
    page.evaluate("""() => new MutationObserver(() => {
        window.moved ||= Number(document.querySelector("[aria-label='Artifacts a second'] strong").textContent) > 0
    }).observe(document.querySelector("main"), { childList: true, subtree: true })""")

    Harness(site[0]).send(*(issue(f"LOAD-{n}", uuid.uuid4().hex) for n in range(20)))

    expect(total).to_have_text(str(before + 20))
    assert page.evaluate("window.moved")
    expect(rate).to_have_text("0")


def test_dark_follows_the_system_until_it_is_chosen_and_a_phone_needs_no_sideways_scrolling(page):
    def ground():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    page.set_viewport_size({"width": 375, "height": 700})
    for name in PAGES:
        visit(page, name, q="checkout", name="PAY-12")
        assert page.evaluate("document.documentElement.scrollWidth") == 375, name
    assert ground() > 200
    page.emulate_media(color_scheme="dark")
    assert ground() < 50
    page.get_by_label("Theme").select_option("light")
    page.reload()
    assert ground() > 200


def test_with_tokens_it_asks_for_one_and_only_an_admin_replays(browser):
    reader, admin = token("reader", ["shop"], "read"), token("admin", ["shop"], "admin")
    with Mill(Settings.alone(data="data", embedder="none", limits={"depth": 8})) as strict:
        strict.ingest([b"{broken", issue("A-1", "", content=[[[[[[[[["Deep down"]]]]]]]]])], scope="shop")

    def sign_in(secret):
        page.get_by_label("Token", exact=True).fill(secret)
        page.keyboard.press("Enter")

    settings = Settings.alone(data="data", embedder="none", server={"tokens": [reader, admin]})
    with Mill(settings) as mill, served(mill) as address, tab(browser, address) as page:
        page.goto("/#/letters")
        sign_in("a guess")
        expect(page.get_by_role("alert")).to_have_text("this token is not known")
        sign_in(reader["token"])
        expect(page.locator(".letter")).to_have_count(2)
        expect(page.get_by_text("Reading the payload needs the admin right.")).to_have_count(2)
        expect(page.locator(".letter pre")).to_have_count(0)
        expect(page.get_by_role("button", name="Replay")).to_have_count(0)

        page.get_by_role("button", name="Forget token").click()
        sign_in(admin["token"])
        page.get_by_role("button", name="Replay all 2").click()
        expect(page.locator(".letter pre")).to_have_text(["{broken"])
        assert "Deep down" in next(mill.facts(scope="shop")).content

        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Discard").click()
        expect(page.get_by_text("No dead letters")).to_be_visible()
