"""Scorers, links and the assembly of a context."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from factmill.application.mill import services_of
from factmill.processors.relationships import Link
from factmill.processors.topics import RELATIONSHIPS
from factmill.retrieval.index.queries import CatalogQueries
from factmill.streams.engine import Delivery
from factmill.testing import Harness, comment, commit, issue
from factmill.text.tokens import count_tokens
from tests.search.reading import ids, note, search

BALANCED = {"preset": "balanced"}


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def publish(harness, record):
    services_of(harness.mill).engine.send(Delivery(records={RELATIONSHIPS: [record]}))
    harness.mill.wait()


def test_relevance_comes_first_and_balanced_reorders_only_what_is_relevant(embedded):
    embedded.send(
        note("old", "pool exhausted", timestamp=ago(days=400)),
        note("new", "pool exhausted twice", source="docs", timestamp=ago(hours=24)),
        note("far", "a swimming pool is one of many things that a hotel might offer guests", source="docs"),
    )

    assert ids(embedded, "pool exhausted") == ["old", "new", "far"]
    best, *rest = search(embedded, "pool exhausted", ranking=BALANCED).results
    assert best.provenance.artifact_id == "new"
    assert "far" not in [hit.provenance.artifact_id for hit in rest]
    assert best.scores["freshness"] == pytest.approx(1 / math.e, abs=1e-3)
    weights = {"similarity": 0.35, "freshness": 0.15, "authority": 0.2, "diversity": 0.3}
    assert best.score == pytest.approx(sum(best.scores[name] * weight for name, weight in weights.items()), abs=1e-5)


def test_authority_is_by_host_and_then_by_source():
    with Harness(ranking={"authority": {"corp.example": 0.9}}) as mill:
        sources = ["docs", "stackoverflow", "github", "blog"]
        mill.send(*[note(name, f"tls {name}", source=name) for name in sources])
        mill.send(note("host", "tls host", source="github", url="https://wiki.corp.example:8443/tls"))

        found = {hit.provenance.artifact_id: hit.scores["authority"] for hit in search(mill, "tls").results}

    assert found == {"docs": 1, "stackoverflow": 0.8, "github": 0.6, "blog": 0.4, "host": 0.9}


def test_diversity_moves_a_repeat_down(embedded):
    embedded.send(note("a", "cache miss storm 1"), note("b", "cache miss storm 2"), note("c", "cache warm up plan doc"))

    assert ids(embedded, "cache")[2] == "c"
    assert "c" in ids(embedded, "cache", ranking={"weights": {"diversity": 0.5}})[:2]


def test_the_callers_context_and_scorers_reorder(embedded):
    embedded.send(issue("A-1", "Leak"), issue("A-2", "Leak in pool"), comment("youtrack:A-2", 1, "leak seen"))
    embedded.send(issue("A-3", "Leak there", owner="me"))
    mine = {"mine": lambda candidate, request: candidate.shown["metadata"].get("owner") == "me"}

    boosts = {
        hit.provenance.artifact_id: hit.scores["context"] for hit in search(embedded, "leak", context=["A-2"]).results
    }
    assert boosts == {"A-1": 0, "A-3": 0, "A-2": 1, "A-2/comment-1": 1}
    assert ids(embedded, "leak", scorers=mine, ranking={"weights": {"mine": 1}})[0] == "A-3"


def test_only_the_results_terms_are_read_unless_the_order_depends_on_them(embedded, monkeypatch):
    embedded.send(*[note(f"n{number}", "leak " + "drop " * number + f"in tank{number}") for number in range(9)])
    read = set()
    terms = CatalogQueries.terms
    monkeypatch.setattr(CatalogQueries, "terms", lambda index, facts: read.update(facts) or terms(index, facts))

    def signals(**options):
        results = search(embedded, "leak", limit=2, **options).results
        return [(hit.fact_id, hit.passage, hit.scores["coverage"], hit.scores["diversity"]) for hit in results]

    plain = signals()
    assert len(read) == 2
    assert signals(ranking={"weights": {"coverage": 0.01}}) == plain
    assert len(read) == 9


def test_near_duplicates_fold_into_one_result_until_the_link_goes():
    with Harness(links={"enabled": False}) as mill:
        mill.send(
            issue("A-1", "Login fails"), issue("A-2", "The login fails often"), issue("A-3", "Login page is blue")
        )
        link = Link(mill.scope, "near_duplicate", "youtrack:A-2", "youtrack:A-1", "lexical")
        publish(mill, link.asserted(0.9, [], "test"))

        first, second = search(mill, "login fails").results
        assert [other.ref for other in first.duplicates] == ["youtrack:A-2"]
        assert (first.provenance.artifact_id, second.provenance.artifact_id) == ("A-1", "A-3")
        assert ids(mill, "A-1 A-2")[:2] in (["A-1", "A-2"], ["A-2", "A-1"])

        publish(mill, link.withdrawn())
        assert len(ids(mill, "login fails")) == 3


def test_links_are_followed_one_hop_within_the_filters(mill):
    mill.send(issue("PAY-1", "Checkout hangs"), commit("ab12" * 10, "Raise the pool size, fixes PAY-1, see OPS-2"))
    mill.send(issue("OPS-2", "Two hops away"))

    first, linked = search(mill, "checkout hangs").results
    assert (first.via, linked.via.label, linked.provenance.artifact_type) == (None, "fixes", "commit")
    assert ids(mill, "checkout hangs", filters={"type": "issue"}) == ["PAY-1"]
    package = mill.mill.context("checkout hangs", scope=mill.scope)
    assert "fixes" in [link.label for link in package.relationships]
    assert package.coherence == 1


def test_synonyms_and_expansion_widen_a_query(tmp_path):
    (tmp_path / "words.txt").write_text("# ours\nk8s, Kubernetes\nmr => merge request\n", encoding="utf-16")
    with Harness(search={"synonyms": tmp_path / "words.txt"}) as mill:
        mill.send(note("k", "Kubernetes upgrade"), note("long", "Merge request stuck"), note("short", "MR open"))
        assert ids(mill, "k8s") == ["k"]
        assert (ids(mill, "mr"), ids(mill, "merge request")) == (["short", "long"], ["long"])
    with Harness(search={"expansion": 0.3}) as mill:
        mill.send(note("a", "oom heap exhausted"), note("b", "heap exhausted"), note("c", "unrelated"))
        assert ids(mill, "oom") == ["a", "b"]


@pytest.fixture(scope="module")
def library():
    with Harness() as mill:
        mill.send(note("manual", " ".join(f"Step {n} drains the retry queue of shard {n}." for n in range(300))))
        mill.send(issue("Q-1", "Retry queue grows", timestamp="2026-01-01"), note("zh", "retry 队列增长" * 40))
        mill.send(*[comment("youtrack:Q-1", n, f"retry queue {n}", timestamp=f"2026-01-0{9 - n}") for n in range(6)])
        yield mill.mill


@pytest.mark.parametrize("budget", [1, 2, 7, 30, 100, 333, 1000, 100_000])
@pytest.mark.parametrize("count", [count_tokens, len])
def test_a_context_fills_its_budget_and_never_exceeds_it(library, budget, count):
    package = library.context("retry queue", max_tokens=budget, count_tokens=count)

    assert package.total_tokens == sum(count(chunk.text) for chunk in package.chunks) <= budget
    assert package.total_tokens >= min(budget, 500) * 0.6


def test_a_context_limits_repeats_and_reads_in_order(library):
    chunks = library.context("retry queue grows", max_tokens=100_000).chunks

    thread = [chunk for chunk in chunks if chunk.provenance.source == "youtrack"]
    assert thread == chunks[:3]
    assert thread[0].provenance.artifact_id == "Q-1"
    assert thread[1].timestamp < thread[2].timestamp
    manual = [chunk.text for chunk in chunks if chunk.provenance.artifact_id == "manual"]
    steps = [int(sentence.split()[0]) for text in manual for sentence in text.split("Step ")[1:]]
    assert len(manual) == 3
    assert steps == sorted(set(steps))
