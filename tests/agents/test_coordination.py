import threading
from statistics import fmean

import pytest

from factmill import UsageError
from factmill.answers.evidence.from_index import IndexEvidence
from factmill.answers.question.splitting import split
from factmill.testing import Harness, commit, issue, metric
from tests.agents.compounds import compounds, has_both
from tests.support import factmill, read_json_lines

TWO = "Who maintains the billing service, and which vulnerability affects keylib?"


@pytest.fixture(scope="module")
def shop():
    with Harness() as harness:
        harness.send(
            {"id": "owners", "source": "wiki", "content": "Team Red maintains the billing service."},
            {"id": "advisory", "source": "wiki", "content": "The vulnerability CVE-2026-1188 affects keylib."},
            issue("PAY-12", "Checkout times out under load", status="Done"),
            commit("2a41d468e1", "Raise the pool size to 64\n\nFixes PAY-12."),
            metric("logins", "Login success rate: 98%", timestamp="2026-03-04T18:00:00Z"),
            {
                "id": "weekly",
                "source": "wiki",
                "content": "Login success rate: 91%",
                "timestamp": "2026-03-04T18:00:00Z",
            },
        )
        yield harness.mill


@pytest.mark.parametrize(
    ("question", "parts"),
    [
        ("Who owns billing and when is the release?", ["Who owns billing?", "When is the release?"]),
        ("Is PAY-12 done? Also, list the open bugs.", ["Is PAY-12 done?", "List the open bugs"]),
        ("What broke, who is on call, and why is CI red?", ["What broke?", "Who is on call?", "Why is CI red?"]),
        ("Who owns billing, and the cache is flushed when?", ["Who owns billing?", "the cache is flushed when?"]),
    ],
)
def test_a_compound_question_is_split(question, parts):
    assert split(question) == parts


@pytest.mark.parametrize(
    "question",
    [
        "PAY-12",
        "When and where did checkout fail?",
        "Who owns billing and search?",
        "Which service calls billing and was moved in March?",
        "Where do we keep logs, traces, and metrics that show what failed?",
        'Who wrote "what is this and why is it slow"?',
        "Checkout is slow and we wonder why?",
        "Why is checkout slow? Thanks.",
    ],
)
def test_one_question_is_left_whole(question):
    assert split(question) == [question]


def test_each_part_goes_to_its_profile_and_the_citations_are_numbered_once(shop):
    answer = shop.ask(TWO, explain=True)

    assert "Team Red" in answer.answer and "CVE-2026-1188" in answer.answer
    assert [(citation.n, citation.ref) for citation in answer.citations] == [(1, "wiki:owners"), (2, "wiki:advisory")]
    assert (answer.plan.strategy, answer.plan.estimate.retrievals) == ("parallel", 2)
    assert [(part.profile, part.status) for part in answer.plan.parts] == [
        ("default", "answered"),
        ("security", "answered"),
    ]
    assert shop.feedback(
        {"query_id": answer.query_id, "kind": "click", "fact_id": answer.citations[1].fact_id}
    ).accepted


def test_a_part_builds_on_what_the_one_before_found(shop):
    answer = shop.ask("Why does checkout time out, and which commit fixed it?", explain=True)

    assert answer.plan.strategy == "hierarchical"
    assert answer.answer.startswith("## Why does checkout time out?\n")
    assert (answer.plan.parts[1].query, answer.plan.parts[1].depends_on) == (
        "Which commit fixed it? (PAY-12)",
        ["part-1"],
    )
    assert "gitlab:2a41d468e1" in [citation.ref for citation in answer.citations]


def test_a_part_without_an_answer_is_named_and_lowers_the_confidence(shop):
    answer = shop.ask("Who maintains the billing service, and where is the zebra enclosure?")

    assert "Where is the zebra enclosure?\n\nNo source answers this part." in answer.answer
    assert 0 < answer.confidence <= shop.ask("Who maintains the billing service?").confidence / 1.9
    assert shop.ask("Who feeds the lions, and where is the zebra enclosure?").refused


def test_a_conflict_that_two_parts_meet_is_settled_once(shop):
    answer = shop.ask("What is the login success rate, and how high is the success rate of login?")

    assert answer.answer.count("Sources disagree") == 1
    assert [conflict.preferred for conflict in answer.conflicts] == ["analytics:logins"]


def test_a_sources_own_words_are_never_taken_for_a_conflict():
    texts = {
        "port": "Sources disagree, because the gateway port was changed twice.",
        "owner": "Sources disagree, because the billing owner has left.",
    }
    with Harness() as harness:
        harness.send(*({"id": name, "source": "wiki", "type": "page", "content": text} for name, text in texts.items()))
        answer = harness.mill.ask("Why was the gateway port changed, and why has the billing owner left?")

    assert "changed twice [1]" in answer.answer and "has left [2]" in answer.answer


@pytest.mark.slow
def test_a_deadline_returns_what_is_finished_and_names_the_rest(shop, monkeypatch):
    search, released = IndexEvidence.search, threading.Event()

    def stuck_on_keylib(evidence, query, *rest):
        if "keylib" not in query:
            return search(evidence, query, *rest)
        released.wait(60)
        return None

    monkeypatch.setattr(IndexEvidence, "search", stuck_on_keylib)
    try:
        partial, nothing = shop.ask(TWO, deadline=2, explain=True), shop.ask("What is keylib?", deadline=0.01)
    finally:
        released.set()

    assert "Team Red" in partial.answer and "not finished by the deadline" in partial.answer
    assert [part.status for part in partial.plan.parts] == ["answered", "timed_out"]
    assert "part:part-2" in partial.degraded
    assert nothing.refused and nothing.answer == "No answer was finished by the deadline."


def test_a_bare_key_takes_the_cheap_path(shop, monkeypatch):
    monkeypatch.delattr("factmill.answers.workflows.compound.execute")

    assert shop.ask("PAY-12", explain=True).plan.strategy == "single"
    assert shop.ask(TWO, strategy="single", explain=True).plan.strategy == "single"
    with pytest.raises(UsageError, match="no profile 'legal'"):
        shop.ask("PAY-12", profile="legal")


@pytest.mark.slow
def test_the_command_explains_its_plan(shop):
    done = factmill("ask", TWO, "--strategy", "parallel", "--explain", "--data", shop.settings.data)

    assert "Team Red" in done.stdout
    assert "Plan: parallel" in done.stderr and "security" in done.stderr


@pytest.mark.slow
def test_coordination_finds_both_answers_more_often_than_a_single_pass(embedded, data):
    embedded.send(*read_json_lines(data / "qa/squad2/artifacts.jsonl"))
    asked = list(compounds(data, 40))

    single, coordinated = (
        fmean(has_both(embedded.mill.ask(query, strategy=strategy, max_tokens=300), golds) for query, golds in asked)
        for strategy in ("single", "auto")
    )

    assert coordinated >= single + 0.15
