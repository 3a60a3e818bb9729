"""Search, answers and the stages read words, periods, statuses, values and tokens alike."""

from datetime import UTC, datetime

import pytest

import factmill
from factmill.models.views import View
from factmill.processors.link.rules import CAUSAL_LABELS, VIEW_LISTS
from factmill.retrieval.query import analyse
from factmill.testing import commit, issue
from factmill.text.terms import terms_of
from factmill.text.tokens import count_tokens
from factmill.text.vocabulary import FIXED_STATUSES
from factmill.text.words import terms

NOW = datetime(2026, 6, 1, tzinfo=UTC)


def found(embedded, query):
    return {hit.provenance.artifact_id for hit in embedded.mill.search(query).results}


def cited(embedded, question):
    return {citation.artifact_id for citation in embedded.mill.ask(question).citations}


@pytest.mark.parametrize(
    "text",
    [
        "Почему не проходят платежи в корзине?",
        "v4.2.1, 4.2.1.GA and ios-9.3",
        "C++ and C# and C",
        "Straße Øresund café cafe\u0301 ＡＰＩ",
        "parseHTTPResponse's O'Brien isn't",
        "भुगतान विफल",
    ],
)
def test_search_and_answers_find_the_same_terms(text):
    assert terms(text) == terms_of(text, as_query=True)


@pytest.mark.parametrize(
    ("written", "other", "query", "question"),
    [
        ("Ошибка оплаты картой", "Новый отчёт", "ошибки оплат", "Какие ошибки в оплатах картами?"),
        ("Login crashes in 4.2.1", "Export hangs in 4.2.0", "v4.2.1", "What crashes in v4.2.1?"),
        ("Login crashes in v4.2.1", "Export hangs in v4.3.1", "4.2.1", "What happens in 4.2.1?"),
        ("The parser is in C++", "The driver is in C", "C++", "What is in C++?"),
        ("The queue holds 10,000 orders", "The cache holds 10 pages", "10000", "What has 10000?"),
        ("Checkout is slow since PAY-12", "Refunds are late", "pay-12", "What is slow since pay-12?"),
    ],
)
def test_search_and_answers_meet_a_word_in_another_spelling(embedded, written, other, query, question):
    embedded.send({"id": "a", "source": "docs", "content": written}, {"id": "b", "source": "docs", "content": other})

    assert found(embedded, query) == {"a"}
    assert cited(embedded, question) == {"a"}


def test_a_listing_tells_a_language_from_one_with_a_sign_after_it(embedded):
    embedded.send(issue("A-1", "Port it to C++", status="Open"), issue("A-2", "Port it to C", status="Open"))

    assert cited(embedded, "List the open issues about C++") == {"A-1"}


@pytest.mark.parametrize("period", ["in March 2026", "before April 2026", "on 2026-03-04", "in the week of 2026-03-02"])
def test_search_and_answers_keep_to_the_same_period(embedded, period):
    embedded.send(
        issue("PAY-1", "Checkout fails on a full pool", timestamp="2026-03-04T10:00:00Z"),
        issue("PAY-2", "Checkout fails on an expired key", timestamp="2026-04-04T10:00:00Z"),
    )

    assert found(embedded, f"checkout fails {period}") == {"PAY-1"}
    assert cited(embedded, f"Why did checkout fail {period}?") == {"PAY-1"}


@pytest.mark.parametrize("query", ["crash in 2019", "the March 2026 notes", "the embargo in October 1973"])
def test_a_date_that_a_text_may_be_about_is_no_filter(query):
    analysis = analyse(query, NOW).analysis

    assert (analysis.since, analysis.until) == (None, None)


def test_a_question_about_a_month_is_answered_from_a_later_text_that_names_it(embedded):
    text = "The Lisbon office opened in March 2021."
    embedded.send({"id": "history", "source": "docs", "content": text, "timestamp": "2026-01-01"})

    assert cited(embedded, "Which office opened in March 2021?") == {"history"}
    assert found(embedded, "office opened in March 2021") == {"history"}
    assert [chunk.text for chunk in embedded.mill.context("office opened in March 2021").chunks] == [text]


def test_a_search_that_fell_back_to_words_notices_a_fact_from_the_month(embedded):
    embedded.send(issue("PAY-2", "Checkout fails", timestamp="2026-04-04T10:00:00Z"))
    assert found(embedded, "checkout in March 2026") == {"PAY-2"}

    embedded.send(issue("PAY-1", "Checkout is slow", timestamp="2026-03-04T10:00:00Z"))

    assert found(embedded, "checkout in March 2026") == {"PAY-1"}


@pytest.mark.parametrize(
    "state",
    [*({"status": status.title()} for status in sorted(FIXED_STATUSES)), {"status": "In QA", "resolution": "Fixed"}],
    ids=lambda state: state["status"],
)
def test_an_issue_that_is_linked_as_fixed_is_not_listed_as_unresolved(embedded, state):
    embedded.send(
        issue("PAY-1", "Checkout times out", metadata=state),
        issue("PAY-2", "Refunds are late", status="In Progress"),
        commit("a1" * 20, "PAY-1 raise the pool size"),
    )

    assert len(embedded.mill.show("PAY-1").fixes) == 1
    assert cited(embedded, "Which issues are unresolved?") == {"PAY-2"}
    assert cited(embedded, "Which issues are not fixed?") == {"PAY-2"}


@pytest.mark.parametrize(
    ("one", "other", "conflicts"),
    [
        ("Login success rate: 98%", "Login success rate: 98.2%", 0),
        ("Login success rate: 98%", "Login success rate: 91%", 1),
        ("Login wait time: 2 s", "Login wait time: 2000 ms", 0),
        ("Login wait time: 2 s", "Login wait time: 3000ms", 1),
        ("Login wait time: 30 s", "Login wait time: 30 ms", 1),
        ("Monthly plan price: $5", "Monthly plan price: €6", 0),
        ("Account balance change: -5", "Account balance change: 5", 1),
        ("The gateway uses mTLS", "The gateway does not use mTLS", 1),
        ("The gateway retries when it is idle", "The gateway does not retry when it is idle", 0),
    ],
)
def test_contexts_conflict_exactly_when_stored_facts_do(embedded, one, other, conflicts):
    texts = {"analytics": one, "wiki": other}
    embedded.send(
        *({"id": "a", "source": source, "content": text, "timestamp": "2026-03-04"} for source, text in texts.items())
    )
    contexts = [{"text": text, "metadata": {"source": source}} for source, text in texts.items()]

    answer = factmill.synthesize(one, contexts, settings=factmill.Settings.alone())

    assert len(embedded.mill.show("wiki:a").conflicts) == conflicts
    assert len(answer.conflicts) == conflicts


def test_a_context_counts_tokens_as_an_answer_does(embedded):
    embedded.send(issue("PAY-1", "Checkout times out", "Above 300 orders a minute, `PoolTimeout` is raised. Ошибка."))

    [chunk] = embedded.mill.context("checkout").chunks

    assert chunk.tokens == count_tokens(chunk.text)


@pytest.mark.parametrize("label", CAUSAL_LABELS, ids=lambda label: label.name)
def test_each_causal_label_is_read_asked_about_and_worded(embedded, label):
    embedded.send(
        issue("PAY-1", "Checkout times out", metadata={"links": [{"type": label.passive.wording, "target": "PAY-2"}]}),
        issue("PAY-2", "The pool is small"),
    )

    assert f"PAY-1 {label.passive.wording} **PAY-2**" in embedded.mill.ask(f"What {label.name} PAY-1?").answer


def test_a_view_has_a_field_for_each_causal_list():
    assert VIEW_LISTS.keys() <= View.model_fields.keys()
