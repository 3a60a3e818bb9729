from datetime import UTC, datetime, timedelta

import pytest

from factmill.application.mill import services_of
from factmill.cache import freshness
from factmill.retrieval.learning.rankers import ModelVersion, Ranker
from factmill.testing import comment, commit, deleted, issue
from tests.cache.rig import cited, filler, ids, send, settle, stored
from tests.fakes.llm import ScriptedLlm
from tests.support import until

BLOCKERS = "What blocks release 4.2?"
slow = pytest.mark.slow


def test_a_cached_refusal_gives_way_to_a_new_fact(mill):
    def ask():
        return mill.mill.ask(BLOCKERS, scope=mill.scope)

    assert ask().refused
    assert ask().cache == "l1"

    mill.send(issue("REL-9", "REL-9 blocks release 4.2"))

    assert cited(ask()) == ["REL-9"]


@pytest.mark.parametrize("kind", ["search", "context", "ask", pytest.param("report", marks=slow)])
def test_a_hit_is_the_same_result_until_its_source_is_edited(node, kind):
    def get():
        return getattr(node, kind)("Which port does the gateway use?")

    send(node, issue("OPS-1", "The gateway uses port 8443"))
    first = get()
    send(node, issue("WEB-1", "Banner overlaps menu"))
    second = get()
    send(node, issue("OPS-1", "The gateway uses port 9443"))
    third = get()

    assert [result.cache for result in (first, second, third)] == ["miss", "l1", "miss"]
    varying = {"cache": True, "positions": True, "metadata": {"latency_ms"}}
    assert second.model_dump(exclude=varying) == first.model_dump(exclude=varying)
    assert first.positions["facts"][0] < second.positions["facts"][0]
    assert "9443" in third.model_dump_json(exclude=varying)
    assert "port 8443" not in third.model_dump_json()


@slow
def test_a_deleted_word_is_in_no_answer_report_history_or_tier(start, redis):
    def everything(node):
        question = "What is the codename of the migration?"
        results = [node.ask(question), node.report(question), node.search(question), node.context(question)]
        return "".join(result.model_dump_json() for result in [*results, *node.history()])

    node = start(redis=redis.url)
    send(node, issue("OPS-1", "The codename of the migration is bluefinch"))
    node.ask("What is the codename of the migration?", session="s")
    assert "bluefinch" in everything(node)
    settle(node)
    assert b"bluefinch" in services_of(node).tiers.disk.path.with_suffix(".db-wal").read_bytes()
    assert sum(b"bluefinch" in entry for entry in redis.entries()) == 4
    node.close()

    node.ingest([deleted("youtrack", "OPS-1")])
    node.close()
    node = start(redis=redis.url)
    settle(node)

    assert b"bluefinch" not in stored(node)
    assert redis.client.keys() == []
    assert "bluefinch" not in everything(node)


def test_a_negated_question_is_another_question(node):
    node.ask("Which MRs are merged?")

    assert node.ask("Which MRs are not merged?").cache == "miss"


def test_all_that_shapes_a_result_is_in_its_key(node):
    send(node, issue("OPS-1", "Disk full", metadata={"project": "OPS"}))
    choices = [{}, {"scope": "other"}, {"filters": {"project": "WEB"}}, {"limit": 3}, {"context": ["OPS-1"]}]
    choices += [{"ranking": {"preset": "balanced"}}]

    assert {node.search("disk", **choice).cache for choice in choices} == {"miss"}
    assert {node.search("disk", **choice).cache for choice in choices} == {"l1"}
    assert {node.context("disk", max_tokens=tokens).cache for tokens in (50, 60)} == {"miss"}
    assert {node.ask("disk", format=name).cache for name in ("plain", "markdown")} == {"miss"}


def test_what_a_caller_s_own_function_shapes_is_not_kept(node):
    send(node, issue("OPS-1", "Disk full"))

    assert {node.search("disk", scorers={"mine": lambda *_: 1}).cache for _ in range(2)} == {"miss"}
    assert {node.context("disk", count_tokens=len).cache for _ in range(2)} == {"miss"}


def test_a_moving_window_moves(node):
    edge = datetime.now(UTC) - timedelta(hours=12)
    send(node, issue("OPS-1", "Disk full", timestamp=edge.isoformat()))
    question = "What changed in the last 24 hours?"
    first = node.search(question)

    assert until(lambda: node.search(question).query.since > first.query.since)
    assert {node.search(question).cache, node.ask(question).cache, node.ask(question).cache} == {"miss"}
    assert {node.search("disk in the last\n24  hours").cache for _ in range(2)} == {"miss"}
    assert [node.search("disk since 2020-01-01").cache for _ in range(2)] == ["miss", "l1"]


@slow
@pytest.mark.parametrize(
    "change",
    [
        issue("PAY-3", "Refund fails", metadata={"status": "Open", "priority": "Critical"}),
        issue("PAY-1", "Checkout times out", metadata={"status": "Closed", "priority": "Critical"}),
        deleted("youtrack", "PAY-1"),
    ],
)
def test_a_count_follows_matches_that_are_not_shown(node, change):
    critical = {"metadata": {"status": "Open", "priority": "Critical"}}
    send(
        node, issue("PAY-1", "Checkout times out", timestamp="2020-01-01", **critical), issue("PAY-2", "Hm", **critical)
    )

    def totals():
        listed = node.search(filters={"status": "Open"}, limit=1)
        answer = node.ask("Which critical issues are open?", limit=1)
        return [(listed.total, listed.cache), (answer.metadata.total, answer.cache)]

    totals()
    send(node, issue("WEB-1", "Tidy imports", metadata={"author": "ada"}))
    assert totals() == [(2, "l1")] * 2
    send(node, change)
    assert totals() == [(3 if change["id"] == "PAY-3" else 1, "miss")] * 2


@slow
def test_a_link_changes_a_result_that_shares_no_word_with_its_source(node):
    send(node, *filler(30), issue("PAY-12", "Checkout times out"))
    assert ids(node.search("checkout")) == ["PAY-12"]
    assert cited(node.ask("What fixed PAY-12?")) == ["PAY-12"]

    send(node, commit("a" * 40, "Raise the pool size. Fixes PAY-12"))

    assert ids(node.search("checkout")) == ["PAY-12", "a" * 40]
    assert "a" * 40 in cited(node.ask("What fixed PAY-12?"))


@slow
def test_a_comment_follows_its_parent_s_title(node):
    send(node, comment("youtrack:PAY-1", 1, "Seen again on staging"))
    assert ids(node.search("checkout", filters={"type": "comment"})) == []
    assert node.search("staging").results[0].parent.title is None

    send(node, issue("PAY-1", "Checkout times out", "Under load."))

    assert ids(node.search("checkout", filters={"type": "comment"})) == ["PAY-1/comment-1"]
    assert node.search("staging").results[0].parent.title == "Checkout times out"


def test_an_id_finds_its_artifact_once_it_exists(node):
    assert ids(node.search("abcdef12")) == []

    send(node, commit("abcdef12" * 5, "Tidy imports"))

    assert ids(node.search("abcdef12")) == ["abcdef12" * 5]


@slow
def test_a_late_vector_drops_what_it_would_enter_and_nothing_else(start, api):
    node = start(**api.settings())
    send(node, issue("A-1", "invoice totals wrong"))
    node.embed()
    send(node, issue("A-2", "automobile sluggish"))
    assert ids(node.search("car slow")) == []
    node.search("invoice")

    node.embed()

    assert ids(node.search("car slow")) == ["A-2"]
    assert node.search("invoice").cache == "l1"


@slow
def test_a_result_that_lacked_its_embedder_is_not_kept(start, api):
    node = start(**api.settings())
    send(node, issue("A-2", "automobile sluggish"))
    node.embed()
    api.down.add("words")

    assert [node.search("car").cache for _ in range(2)] == ["miss", "miss"]


@slow
def test_a_match_too_weak_to_enter_a_result_leaves_it(node):
    padding = [f"word{n}" for n in range(300)]
    rivals = [issue(f"D-{n}", f"Disk case{n}", " ".join(padding[:n])) for n in range(150)]
    send(node, *filler(900), *rivals)
    node.search("disk")

    send(node, issue("NEW-1", "Notes", " ".join(["disk", *padding])))
    assert node.search("disk").cache == "l1"
    send(node, issue("NEW-2", "Disk: disk"))
    assert ids(node.search("disk"))[0] == "NEW-2"


@slow
def test_a_full_context_outlives_a_match_that_would_not_fit(node):
    def chunks():
        found = node.context("disk", max_tokens=100)
        return found.cache, [chunk.provenance.artifact_id for chunk in found.chunks]

    def padded(key, title, words):
        return issue(key, title, " ".join(f"{key}w{n}" for n in range(words)))

    send(node, *filler(300), *(padded(f"D{n}", "Disk", 10 * n + 5) for n in range(30)))
    _, before = chunks()

    send(node, padded("WEAK", "Disk", 120))
    assert chunks() == ("l1", before)
    send(node, padded("GOOD", "Disk", 8))
    assert "GOOD" in chunks()[1]


@slow
def test_an_answer_outlives_a_match_that_it_would_not_use(node):
    question = "Which port does the payment gateway use?"
    send(node, *filler(300), issue("OPS-1", "The payment gateway uses port 8443"))
    node.ask(question), node.search(question)

    send(node, issue("WEB-1", "Banner overlaps menu", "Seen on the way to the gateway."))
    assert (node.ask(question).cache, node.search(question).cache) == ("l1", "miss")
    send(node, issue("OPS-2", "Since May, the payment gateway uses port 9443 for refunds"))
    assert cited(node.ask(question)) == ["OPS-1", "OPS-2"]


@slow
@pytest.mark.parametrize("is_linked_later", [False, True])
def test_an_answer_gains_what_a_match_that_it_would_not_use_links_to(node, is_linked_later):
    def ask():
        return node.ask("Which port does the payment gateway use?", style="balanced")

    weak = [issue(f"GW-{n}", f"Gateway note{n}") for n in range(25)]
    buried = issue("OPS-9", "Notes", "Much was said. " * 300 + "For refunds the payment gateway uses port 9443.")
    send(node, *filler(300), *weak, buried, issue("OPS-1", "The payment gateway uses port 8443"))
    assert cited(ask()) == ["OPS-1"]

    if is_linked_later:
        send(node, issue("WEB-7", "Payment", "Much was said. More was said. Port too."))
        assert ask().cache == "l1"
        send(node, issue("WEB-8", "Order of work", "WEB-7 blocks OPS-9"))
    else:
        send(node, issue("WEB-7", "Payment", "Much was said. More was said. Port too. See OPS-9"))

    assert "OPS-9" in cited(ask())


@slow
def test_a_refusal_outlives_a_poor_match_but_not_a_good_one(node):
    question = "Which port does the payment gateway use?"
    send(node, *filler(300), issue("WEB-1", "Port the banner"), issue("WEB-2", "Port the menu to the gateway"))
    assert node.ask(question).refused

    send(node, issue("WEB-3", "Port the footer, and tidy its styles"))
    assert node.ask(question).cache == "l1"
    send(node, issue("OPS-1", "Notes", "Much was said. " * 300 + "The payment gateway uses port 8443."))
    assert node.ask(question).citations[0].artifact_id == "OPS-1"


@pytest.mark.parametrize(
    ("question", "common", "is_refused_first"),
    [
        ("Does the courier gateway retry refunds?", "refunds", True),
        ("Does the gateway retry refunds?", "the gateway", False),
    ],
)
def test_a_refusal_and_an_answer_swap_when_a_word_becomes_common(start, question, common, is_refused_first):
    node, uncached = start(), start("b", cache={"enabled": False})
    send(node, issue("OPS-1", "The gateway will retry"))
    refusals = []

    for number in range(9):
        uncached.wait()
        refusals.append(node.ask(question).refused)
        assert refusals[-1] == uncached.ask(question).refused
        send(node, issue(f"WEB-{number}", f"Banner {number} of the old shop shows {common}"))

    assert (refusals[0], refusals[-1]) == (is_refused_first, not is_refused_first)


@slow
def test_a_listing_with_words_follows_only_what_has_them(node):
    def counted():
        answer = node.ask("How many open issues mention checkout?")
        return answer.metadata.total, answer.cache

    def opened(key, title):
        return issue(key, title, status="Open")

    send(node, *filler(100), opened("PAY-1", "Checkout times out"), opened("PAY-2", "Checkout is slow"))
    assert counted() == (2, "miss")
    send(node, opened("WEB-1", "Banner overlaps menu"), deleted("youtrack", "FILL-1"))
    assert counted() == (2, "l1")
    send(node, opened("PAY-3", "Checkout loses the basket"))
    assert counted() == (3, "miss")
    send(node, opened("WEB-2", "Footer is too wide"), deleted("youtrack", "PAY-1"))
    assert counted() == (2, "miss")


@slow
def test_a_new_name_drops_only_the_answers_whose_question_has_it(node):
    def tiers():
        return [node.ask(f"Which issues are in release {number}?").cache for number in ("4.1", "4.2", "4.3")]

    send(node, *filler(100), issue("PAY-1", "Checkout times out", fix_versions=["Release 4.1.0"]))
    tiers()

    send(node, issue("WEB-1", "Tidy imports", fix_versions=["Spring 4.2.0"]))

    assert tiers() == ["l1", "miss", "l1"]


@slow
def test_an_edited_template_is_used_at_once(start, tmp_path):
    (template := tmp_path / "templates" / "mine.md.j2").parent.mkdir()
    node = start(answers={"templates": template.parent})
    send(node, issue("OPS-1", "The gateway uses port 8443"))

    for closing in ("Regards", "Cheers"):
        template.write_text('{% extends "base" %}{% block closing %}' + closing + "{% endblock %}")
        assert closing in node.ask("Which port does the gateway use?", synthesis_template="mine").answer


@slow
def test_a_workflow_s_report_is_kept_and_dropped(node):
    def notes():
        return node.report("4.2", workflow="release_notes")

    done = {"metadata": {"status": "Fixed", "fix_versions": ["4.2"]}}
    send(node, issue("PAY-1", "Checkout times out", **done))
    assert [notes().cache for _ in range(2)] == ["miss", "l1"]

    send(node, issue("PAY-2", "Refund fails", **done))

    assert cited(notes()) == ["PAY-1", "PAY-2"]


def test_a_user_with_a_ranking_of_their_own_has_entries_of_their_own(node):
    send(node, issue("OPS-1", "Disk full"))
    node.search("disk")
    services_of(node).rankers.publish(
        "default", "ada", Ranker(versions=[ModelVersion(number=1, weights={"freshness": 1})])
    )

    assert [node.search("disk", user=user).cache for user in ("ada", "ada", "bob")] == ["miss", "l1", "l1"]


@pytest.mark.parametrize("place", [0, 1, 2, 9, 10, 19, 20])
def test_a_new_fact_is_seen_wherever_it_stands_in_a_long_journal(node, monkeypatch, place):
    monkeypatch.setattr(freshness, "_PAGE", 3)
    send(node, issue("OPS-1", "The gateway uses port 8443"))
    node.search("gateway port")
    later = filler(20)
    later.insert(place, issue("OPS-2", "The gateway port moved to 9443"))

    send(node, *later)

    assert sorted(ids(node.search("gateway port"))) == ["OPS-1", "OPS-2"]


def test_only_what_an_llm_wrote_is_checked_against_very_many_changes(start, monkeypatch):
    monkeypatch.setattr(freshness, "_MAX_CHANGES", 10)
    with ScriptedLlm() as llm:
        llm.replies = ["The gateway uses port 8443 [1]."]
        node = start(llm={"url": llm.url, "model": "small"})

        def tiers():
            return [node.ask("Which port does the gateway use?", llm=wanted).cache for wanted in (False, True)]

        send(node, issue("OPS-1", "The gateway uses port 8443"))
        assert tiers() == ["miss", "miss"]
        send(node, *filler(20))

        assert tiers() == ["miss", "l1"]
