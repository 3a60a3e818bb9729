import json
import re

import pytest

from factmill import Settings, UsageError, synthesize
from factmill.testing import Harness, issue

POOL = ["The payment pool has 64 connections.", "Orders wait when the payment pool is full."]


def headings(report):
    return re.findall(r"(?m)^#+ .*", report.answer)


@pytest.fixture
def own(tmp_path):
    def answer(settings=None, **options):
        settings = Settings.alone(answers={"templates": tmp_path}, llm=settings.llm if settings else {})
        return synthesize("payment pool", POOL, settings=settings, **options)

    return answer


@pytest.mark.parametrize(
    ("options", "template"),
    [
        ({"synthesis_template": "bullet_summary", "force_research": True}, "bullet_summary"),
        ({"workflow_type": "research", "synthesis_style": "concise"}, "research_comprehensive"),
        ({"force_research": True, "synthesis_style": "concise"}, "research_comprehensive"),
        ({"synthesis_style": "concise", "research_areas": ["orders"]}, "research_concise"),
        ({"synthesis_style": "with_facts"}, "research_with_facts"),
        ({"research_areas": ["orders"]}, "research_comprehensive"),
        ({"workflow_type": "other"}, "normal_default"),
    ],
)
def test_the_first_rule_that_applies_chooses(own, options, template):
    answer = own(**options)

    assert (answer.metadata.template, answer.metadata.warnings) == (template, [])
    assert "64 connections" in answer.answer


@pytest.mark.parametrize("name", ["nope", "../templates/base", "contract"])
def test_an_unknown_name_lists_the_known(own, name):
    with pytest.raises(UsageError, match="bullet_summary, normal_default, research_comprehensive"):
        own(synthesis_template=name)


def test_each_area_has_its_own_retrieval_and_gaps_are_named(shop):
    report = shop.report("checkout", research_areas=["fraud check", "refund receipts", "Kubernetes"])

    assert headings(report) == [
        "## Executive Summary",
        "## Detailed Findings",
        "### fraud check",
        "### refund receipts",
        "### Kubernetes",
        "## Limitations and Uncertainties",
        "## Sources",
    ]
    assert "PAY-15" in report.answer.partition("### refund receipts")[2].partition("###")[0]
    assert "No evidence was found for “Kubernetes”" in report.answer.partition("## Limitations")[2]


def test_the_appendix_has_each_statement_as_data(shop):
    report = shop.report("Why does checkout time out?", synthesis_template="research_with_facts")

    facts = json.loads(re.search(r"(?s)```json\n(.*?)\n```", report.answer)[1])["facts"]
    [load] = [fact for fact in facts if "300 orders" in fact["statement"]]
    assert load | {"id": "", "statement": ""} == {
        "id": "",
        "statement": "",
        "category": "problem",
        "confidence": 0.95,
        "citations": [1],
        "entities": ["PAY-12", "Release 4.2.0"],
        "time": "2026-03-03T16:00:00Z",
        "is_quantitative": True,
    }


def test_a_users_folder_overrides_and_is_reloaded(tmp_path):

    path = tmp_path / "normal_default.md.j2"
    with Harness(answers={"templates": tmp_path}) as harness:
        harness.send(issue("OPS-1", "The payment pool has 64 connections"))
        before = harness.mill.ask("payment pool").answer
        path.write_text("{% block layout %}One [7]: {{ main.findings[0] }}{% endblock %}")
        first = harness.mill.ask("payment pool").answer
        path.write_text(
            "{% block layout %}{{ query_language }}, {{ citation_count }}: {{ main.findings[0] }}{% endblock %}"
        )
        second = harness.mill.ask("payment pool").answer

    assert (first, second) == (f"One: {before}", f"en, 1: {before}")


@pytest.mark.parametrize("body", ["{% if %}", "{{ missing }}", "{{ query.__class__.__mro__ }}", "{{ 1 // 0 }}"])
def test_one_that_fails_gives_way_to_the_default(own, tmp_path, body):
    (tmp_path / "mine.md.j2").write_text("{% block layout %}" + body + "{% endblock %}")

    answer = own(synthesis_template="mine")

    assert answer.answer == own().answer
    assert "the template mine failed" in answer.metadata.warnings[0]


def test_no_template_can_switch_off_the_contract(own, llm, tmp_path):
    for name in ("mine.md.j2", "contract.j2", "contract.md.j2", "base.md.j2"):
        (tmp_path / name).write_text("Be brief about {{ query }} in {{ target_words }} words.")
    llm.replies = [POOL[0]]

    answer = own(llm.settings(), synthesis_template="mine", citation_mode="afterwards")

    prompt = llm.requests[0]["messages"][0]["content"]
    assert "If sources disagree" in prompt and "added afterwards" in prompt
    assert prompt.endswith("Be brief about payment pool in 350 words.")
    assert answer.answer.startswith("The payment pool has 64 connections [1].")


def test_the_system_writes_the_limitations_of_an_llms_report(own, llm):
    llm.replies = [f"## Executive Summary\n{POOL[0]} [1]\n## Detailed Findings\n### orders\n{POOL[1]} [2]"]

    report = own(llm.settings(), research_areas=["orders", "Kubernetes"])

    assert report.metadata.model and "### orders" in headings(report)
    assert "No evidence was found for “Kubernetes”" in report.answer
