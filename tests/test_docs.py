"""The docs agree with the code."""

import re

import pytest

from docs import generate
from factmill import __version__
from tests.support import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", ROOT / "CHANGELOG.md", *MANUAL]


def prose(page):
    return re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_generated_references_are_current():
    assert [path.name for path, text in generate.pages().items() if path.read_text() != text] == [], "run `make docs`"


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {file}#{anchor}"


def test_the_readme_lists_every_page():
    _, table = (ROOT / "README.md").read_text().split("\n## Docs\n")

    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in table] == []


def test_the_changelog_starts_with_this_version():
    versions = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), flags=re.MULTILINE)

    assert versions[0] == __version__


@pytest.mark.parametrize("page", ["README.md", "docs/answers.md", "docs/downstream.md", "docs/testing.md"])
def test_the_python_examples_run(page, capsys):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    without_broker = [example for example in examples if "confluent_kafka" not in example]
    assert without_broker

    for example in without_broker:
        exec(example, {})

    assert page != "README.md" or "Raise the pool size" in capsys.readouterr().out
