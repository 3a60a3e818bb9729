"""What a reader changes from the console, what is refused and why, and what changes elsewhere meanwhile."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from factmill import Mill, Settings
from factmill.testing import issue
from tests.console.browsing import sign_in, tab, visit
from tests.fakes.llm import ScriptedLlm
from tests.serving import served, token
from tests.support import COMMAND, Deployment, sample
from tests.topic_admin import TopicAdmin

ROOT = token("root", ["*"], "admin")
READER = token("reader", ["shop"], "read")
WRITER = token("writer", ["shop"], "write")


@pytest.fixture(scope="module")
def llm():
    with ScriptedLlm() as server:
        yield server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, llm):
    """A server with tokens and an LLM. Its folder's name needs quoting in a shell."""
    settings = Settings.alone(
        data=tmp_path_factory.mktemp("guarded") / "our data",
        embedder="none",
        server={"tokens": [ROOT, READER, WRITER]},
        llm={"url": llm.url, "model": "small"},
    )
    with Mill(settings) as mill, served(mill) as address:
        mill.ingest(sample("week.jsonl"), scope="shop")
        mill.wait()
        yield address


@pytest.fixture
def deployment(broker, tmp_path):
    """With one partition, its worker starts sooner."""
    with Deployment(broker.address, tmp_path, kafka={"partitions": 1}) as deployment:
        yield deployment


def broken(numbers):
    return [b"{broken %d" % number for number in numbers]


def test_a_discard_spares_the_letters_that_arrived_after_the_count(page, scoped):
    scoped.send(*broken(range(3)))
    visit(page, "letters", scope=scoped.scope)
    scoped.send(*broken(range(3, 43)))
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))

    page.get_by_role("button", name="Discard all 3").click()

    expect(page.get_by_role("button", name="Discard all 40")).to_be_visible()
    assert asked == ["Discard 3 dead letters? This cannot be undone."]
    assert {letter.original for letter in scoped.dead_letters()} == set(broken(range(3, 43)))


def test_a_replay_counts_by_reason_and_is_not_offered_for_a_letter_that_was_cut(page, scoped):
    scoped.send(*broken(range(35)), *({"id": str(n), "content": "No source"} for n in range(25)))
    [other_reason] = {letter.reason for letter in scoped.dead_letters()} - {"invalid_json"}
    visit(page, "letters", scope=scoped.scope)
    page.get_by_role("button", name="Replay all 60").click()
    expected = f"60 still refused: 35 for invalid json and 25 for {other_reason.replace('_', ' ')}."
    expect(page.locator("#toast")).to_contain_text(expected)

    scoped.send(issue("BIG-1", "Too long", "x" * scoped.mill.settings.limits.size))
    [cut] = [letter for letter in scoped.dead_letters() if letter.cut]
    visit(page, "letters", reason=cut.reason)
    expect(page.locator(".letter")).to_contain_text("Send the original again.")
    expect(page.get_by_role("button", name="Replay")).to_have_count(0)


def test_a_resolved_conflict_and_a_removed_watch_leave_the_page(page, scoped):
    scoped.send(*sample("week.jsonl"))
    watch = scoped.mill.add_watch("What fixed PAY-15?", scope=scoped.scope)

    visit(page, "conflicts", scope=scoped.scope)
    expect(page.locator(".conflict")).to_have_count(2)
    scoped.send(*sample("fix.jsonl"))
    expect(page.locator(".conflict")).to_have_count(1)

    visit(page, "watches")
    expect(page.locator(".watch")).to_contain_text("Format refunds")
    scoped.mill.remove_watch(watch.id, scope=scoped.scope)
    expect(page.get_by_text("No watches yet")).to_be_visible()
    expect(page.locator(".watch")).to_have_count(0)


def test_a_watchs_filter_is_shown_and_kept(page, scoped):
    scoped.send(issue("A-1", "Login fails", team="web"), issue("A-2", "Login is slow", team="apps"))
    watch = scoped.mill.add_watch("login", filters={"team": "web"}, scope=scoped.scope)
    visit(page, "watches", scope=scoped.scope)
    expect(page.locator(".watch")).to_contain_text("team: web")

    page.get_by_role("link", name="login", exact=True).click()
    expect(page.get_by_label("Remove the filter team web")).to_be_visible()
    expect(page.locator(".citation .id")).to_have_text(["A-1"])
    page.get_by_role("button", name="Watch this question").click()

    expect(page.locator(".watch")).to_have_count(1)
    assert [each.id for each in scoped.mill.watches(scope=scoped.scope)] == [watch.id]


def test_a_refusal_says_what_the_token_may_do_and_offers_another(browser, guarded):
    with tab(browser, guarded) as page:
        main = page.locator("main")
        page.goto("/#/watches")
        expect(page.get_by_role("dialog")).to_be_visible()
        page.keyboard.press("Escape")
        main.get_by_role("button", name="Enter a token").click()

        sign_in(page, WRITER)
        expect(main).to_contain_text("needs the read right. This token may write in the scope shop.")
        main.get_by_role("button", name="Use another token").click()

        sign_in(page, READER)
        expect(main).to_contain_text("a watch needs the write right. This token may read in the scope shop.")
        visit(page, "pipeline")
        expect(main.get_by_role("alert")).to_contain_text("they need a token that opens all")
        expect(main.get_by_role("button", name="Use another token")).to_be_visible()

        visit(page, "search", scope="bank")
        expect(main).to_contain_text("This token does not open the scope bank")
        main.get_by_role("link", name="Go to shop").click()
        expect(page.get_by_label("Results")).to_be_visible()


def test_an_empty_scope_gives_a_command_that_fills_it(browser, guarded):
    Path("one.json").write_text(json.dumps(issue("A-1", "Login fails")))
    with tab(browser, guarded) as page:
        page.goto("/#/ask?scope=fresh")
        sign_in(page, ROOT)
        _, *arguments = shlex.split(page.locator("main code").inner_text().replace("PATH", "one.json"))

        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)

        expect(page.get_by_role("button", name="Login fails")).to_be_visible()


def test_dropped_files_are_stored_or_refused_with_the_reason(page, scoped):
    files = {"issues.jsonl": json.dumps(issue("A-1", "Login fails")), "guide.md": "Restart it", "scan.pdf": "%PDF"}
    visit(page, "ask", scope=scoped.scope)
    dragged = page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
            transfer.items.add(new File([new Uint8Array([0x63, 0x61, 0x66, 0xe9])], "latin.txt"));
            return transfer;
        }""",
        files,
    )

    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dragged})

    expect(page.locator("#toast")).to_contain_text(re.compile("guide.md: 1 record added.*scan.pdf was not added"))
    expect(page.locator("#toast")).to_contain_text("latin.txt was not added: for a file that is not in UTF-8")
    assert [fact.content for fact in scoped.facts()] == ["Login fails", "Restart it"]


def test_an_llms_answer_shows_only_what_its_sources_bear_out(browser, guarded, llm):
    llm.replies = ["The payments team is on call for checkout [1]. The <b>pool</b> runs on Mars [1]."]
    with tab(browser, guarded) as page:
        page.goto("/#/ask?q=Who is on call for checkout?")
        sign_in(page, READER)
        answer = page.get_by_label("Answer")

        expect(answer).to_contain_text("Written by small, and checked")
        expect(answer).not_to_contain_text("Mars")
        answer.get_by_label("Source 1:").first.click()
        expect(page.get_by_role("complementary").locator("mark")).to_contain_text("The payments team is on call")


@pytest.mark.slow
def test_on_kafka_it_searches_and_shows_inputs_and_settings_being_applied(browser, deployment):
    deployment.set_inputs({"name": "support", "topics": ["tickets"]})
    admin = TopicAdmin(deployment)
    admin.create("tickets", 1)
    admin.produce("tickets", [issue("A-1", "Login fails"), issue("A-2", "Login is slow")])
    worker = deployment.start_worker()
    deployment.mill.wait(120)

    with served(deployment.mill) as address, tab(browser, address) as page:
        visit(page, "pipeline")
        expect(page.locator("main")).to_contain_text("kafka at")
        expect(page.get_by_label("Inputs").locator("tbody tr")).to_have_text([re.compile("support0.*: 2")])
        expect(page.get_by_label("Facts", exact=True).locator("strong")).to_have_text("2")
        deployment.mill.wait(120)
        visit(page, "search", q="login")
        expect(page.get_by_label("Results").locator(".id")).to_have_count(2)
        expect(page.get_by_label("Only source")).to_have_text(["youtrack2"])

        # With no worker, the new settings stay unfinished for as long as the test looks.
        worker.kill()
        with Mill(Settings.alone(**deployment.settings | {"dedup": {"keep_case": True}})) as changed:
            changed.apply()
        visit(page, "pipeline")
        expect(page.get_by_label("Applying")).to_contain_text("0 rows done")
