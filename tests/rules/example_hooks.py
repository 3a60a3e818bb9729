"""Hooks that tests, commands and workers can all import, as `tests.rules.example_hooks:<function>`.

`triage_1`, `triage_2` and `triage_3` are three versions of one rule under three names, so any process has them all.
`triage` is the version that the variable EXAMPLE_HOOK_VERSION names, as if only that release were installed.
"""

import os
import re

import factmill

VERSION_VARIABLE = "EXAMPLE_HOOK_VERSION"
CARD = "4111111111111111"
_KEY = re.compile(r"PAY-(\d+)", re.IGNORECASE)


def name_of(function):
    return f"{__name__}:{function.__name__}"


def _numbers(artifact):
    return [int(number) for number in _KEY.findall(str(artifact.content))]


@factmill.hook(version="1")
def triage_1(artifact):
    return {
        "entities": [f"team:{artifact.source}"],
        "links": [{"label": "follows", "to": f"youtrack:PAY-{number}"} for number in _numbers(artifact)],
        "attributes": {"tier": 1},
    }


@factmill.hook(version="2")
def triage_2(artifact):
    """It says the same teams as the first, and links to pages instead."""
    return {
        "entities": [f"team:{artifact.source}"],
        "links": [{"label": "documented_in", "to": f"wiki:{number}"} for number in _numbers(artifact)],
        "attributes": {"tier": 2, "status": artifact.metadata.get("status")},
    }


@factmill.hook(version="3")
def triage_3(artifact):
    """It raises for every text that speaks of lint."""
    if "lint" in str(artifact.content).lower():
        raise LookupError("no team owns lint")
    return {"entities": [f"kind:{artifact.type}"], "links": triage_1(artifact)["links"]}


def triage_at(version):
    """The hook named `triage`, in a version of the caller's choice."""
    chosen = {"1": triage_1, "2": triage_2, "3": triage_3}[version]

    @factmill.hook(version=version)
    def triage(artifact):
        return chosen(artifact)

    triage.__qualname__ = "triage"
    return triage


triage = triage_at(os.environ.get(VERSION_VARIABLE, "1"))


@factmill.hook(version="1")
def stamp(artifact):
    """A transform that is not idempotent: `metadata.stamps` gains a mark each time that it runs on an artifact."""
    artifact["metadata"]["stamps"] = artifact["metadata"].get("stamps", "") + "x"
    return artifact


@factmill.hook(version="1")
def screen(artifact):
    """A transform that redacts card numbers, drops spam and raises for poison, in content that is text."""
    content = artifact.get("content")
    if not isinstance(content, str):
        return artifact
    if "poison" in content:
        raise ValueError(content)
    if "spam" in content:
        return None
    return artifact | {"content": re.sub(r"\d{16}", "[card]", content)}
