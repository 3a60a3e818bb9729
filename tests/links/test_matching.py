"""Near-duplicates and denials."""

import struct

import pytest

from factmill.application.mill import services_of
from factmill.processors.embed import vectors_record
from factmill.processors.match.stage import BUCKET_PAGE
from factmill.processors.topics import VECTORS
from factmill.streams.engine import Delivery
from factmill.testing import comment, commit, deleted, issue

STEPS = " ".join(f"Then open the {word} page and wait for it." for word in ["cart", "order", "card", "refund", "help"])


def note(id, text, day=None, source="wiki"):
    return {"id": id, "source": source, "content": text, "timestamp": day and f"2026-03-{day:02}"}


def give_vectors(mill, vector):
    """Every fact gets the same vector, so that only the guards can tell them apart. None takes them away."""
    delivery = Delivery()
    for fact in mill.facts():
        key = f"{mill.scope}/{fact.id}".encode()
        delivery.add(VECTORS, (key, vector and vectors_record(key, {"model": struct.pack("<4f", *vector)}, 1)))
    services_of(mill.mill).engine.send(delivery)
    mill.mill.wait()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Raise pool size to 32", "Raise pool size to 64"),
        ("Retries are enabled", "Retries are not enabled"),
        ("api calls billing", "billing calls api"),
        ("api calls billing", "api is called by billing"),
        ("Copy the nightly backups to the archive bucket", "Copy the nightly backups from the archive bucket"),
        ("The label wraps in narrow table rows on android", "The label wraps in narrow table rows on ios"),
        ("Enable retries for slow card payments at checkout", "Disable retries for slow card payments at checkout"),
        ("Cards are supported by the payment gateway", "Cards are unsupported by the payment gateway"),
        ("Grace owns the billing service and its dashboards", "Grace owns the Search service and its dashboards"),
        ("Offset the clock by -5", "Offset the clock by 5"),
        (f"Checkout fails\n{STEPS} It is version 4.1.", f"Checkout fails\n{STEPS} It is version 4.2."),
        (f"Checkout fails\n{STEPS * 20} Version 4.1", f"Checkout fails\n{STEPS * 20} Version 4.2"),
    ],
)
def test_texts_that_differ_where_it_matters_are_never_near_duplicates(embedded, one, other):
    embedded.send(note(1, one), note(2, other))
    give_vectors(embedded, (1, 2, 3, 4))

    assert embedded.relationships("near_duplicate") == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Checkout times out under load", "The checkout is timing out under load!"),
        ("In March we moved billing to Frankfurt", "We moved billing to Frankfurt in March"),
        ("Cards and refunds are slow", "Refunds and cards are slow"),
        (
            "Refund emails show the wrong currency symbol for euros",
            "Refund emails show the bad currency symbol for euros",
        ),
        ("支付服务在高负载下超时", "支付服务在高负载下超时了"),
        (f"Checkout fails\n{STEPS}", f"Checkout fails\n{STEPS} Thanks."),
        (f"Checkout fails\n{STEPS * 20}", f"Checkout fails\nsadly {STEPS * 20}"),
    ],
)
def test_the_same_thing_in_nearly_the_same_words_is_a_near_duplicate(embedded, ends, one, other):
    embedded.send(note(2, other, 2), note(1, one, 1))

    assert ends(embedded, "near_duplicate") == [("2", "lexical", "1")]
    assert len(embedded.facts()) == 2


def test_a_near_duplicate_follows_the_leader_and_goes_with_an_edit(mill, ends):
    mill.send(note(1, "Checkout times out", 1), note(2, "Checkout timed out.", 2), note(3, "checkout times out", 3))
    assert ends(mill, "near_duplicate") == [("2", "lexical", "1")]

    mill.send(deleted("wiki", "1", updated="2026-03-09"))
    assert ends(mill, "near_duplicate") == [("3", "lexical", "2")]

    mill.send(note(2, "Refunds are slow", 4))
    assert ends(mill, "near_duplicate") == []


def test_a_semantic_near_duplicate_comes_and_goes_with_the_vectors(mill, ends):
    mill.send(note(1, "Checkout is sluggish", 1), note(2, "Checkout is laggy", 2))
    assert ends(mill, "near_duplicate") == []

    give_vectors(mill, (1, 2, 3, 4))
    assert ends(mill, "near_duplicate") == [("2", "semantic", "1")]

    give_vectors(mill, None)
    assert ends(mill, "near_duplicate") == []


def test_issues_from_one_template_are_not_near_duplicates(embedded):
    embedded.send(
        *(
            issue(f"A-{n}", f"Create a portable, typed {name} module for the public API")
            for n, name in enumerate(["zlib", "crypto"])
        )
    )

    assert embedded.relationships("near_duplicate") == []


def test_comments_on_two_issues_are_not_near_duplicates(embedded):
    embedded.send(comment("youtrack:A-1", 1, "Closing as fixed."), comment("youtrack:A-2", 1, "Closed as fixed"))

    assert embedded.relationships("near_duplicate") == []


def test_a_crowd_of_near_duplicates_has_a_bounded_number_of_links(embedded):
    embedded.send(*(commit(n, "Tidy imports" + "." * n) for n in range(3 * BUCKET_PAGE)))

    assert len(embedded.relationships("near_duplicate")) == BUCKET_PAGE * (BUCKET_PAGE - 1) // 2


def test_a_statement_and_its_denial_conflict_and_the_surer_source_is_preferred(mill, ends):
    mill.send(issue("OPS-1", "Retries aren't enabled", timestamp="2026-03-01"), note(1, "Retries are enabled", 2))
    assert ends(mill, "conflicting_facts") == [("OPS-1", "negation", "1")]
    [view] = [knowledge.view for knowledge in mill.knowledge("entity")]
    assert [conflict.other.ref for conflict in view.conflicts] == ["wiki:1"]

    mill.send(deleted("wiki", "1", updated="2026-03-09"))
    assert ends(mill, "conflicting_facts") == []
    assert mill.knowledge("entity")[0].view.conflicts == []


def test_between_equal_sources_the_newer_is_preferred(embedded):
    embedded.send(note(1, "The gateway uses mutual TLS", 1), note(2, "The gateway does not use TLS", 2, "docs"))

    [link] = embedded.relationships("conflicting_facts")
    assert (link.from_, link.to) == ("docs:2", "wiki:1")
    assert "the newer is preferred" in link.evidence.rule


@pytest.mark.parametrize(
    "artifacts",
    [
        (note(1, "Retries are enabled", 1), note(2, "Retries are not enabled", 2)),
        (note(1, "Login works on Android"), note(2, "Login does not work", source="docs")),
        (note(1, "api calls billing"), note(2, "billing does not call api", source="docs")),
        (issue("A-1", "Labels do not wrap", timestamp=1), commit(1, "Labels wrap", timestamp=2)),
        (issue("A-1", "Labels do not wrap", status="Done"), note(1, "Labels wrap")),
    ],
)
def test_what_changed_or_can_both_be_true_is_no_conflict(embedded, artifacts):
    embedded.send(*artifacts)

    assert embedded.relationships("conflicting_facts") == []
