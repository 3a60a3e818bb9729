"""A tour of the bundled sample, in a temporary folder."""

import tempfile
from importlib import resources
from typing import TYPE_CHECKING

from factmill.cli.output import counted, say

if TYPE_CHECKING:
    from factmill.application.mill import Mill
    from factmill.models.records import Fact


def demo() -> None:
    """Ingest a small bundled sample and show what factmill makes of it."""
    from factmill.application.mill import Mill
    from factmill.settings import Settings

    with (
        tempfile.TemporaryDirectory(prefix="factmill-demo-") as folder,
        Mill(Settings.alone(data=folder, embedder="none")) as mill,
    ):
        say("Lantern, an invented web shop, had a bad week at checkout. Its tools tell the story in pieces.\n")
        report = mill.ingest(_sample("week.jsonl"))
        before = list(mill.facts())
        say(f"1. {counted(report.read, 'artifact')} became {counted(len(before), 'fact')}.")
        for knowledge in mill.knowledge():
            if knowledge.kind == "source":
                say(f"   {knowledge.content}")
        say("\n2. What was said more than once is one fact, which knows who said it.")
        for fact in before:
            if fact.supporter_count > 1:
                _show(fact)
        _later(mill, before)
    say("\nNothing was stored. Now try your own: `factmill ingest <a git repository>`, then `factmill export facts`.")


def _later(mill: "Mill", before: "list[Fact]") -> None:
    report = mill.ingest(_sample("later.jsonl"))
    old, new = ({fact.id: fact for fact in facts} for facts in (before, mill.facts()))
    say("\n3. Then come an edit, a deletion, an event that is out of date and a broken line.")
    for fact in new.values():
        if fact != old.get(fact.id):
            _show(fact, "changed: " if fact.id in old else "added: ")
    for fact in old.values():
        if fact.id not in new:
            say(f'   withdrawn: "{fact.content}"')
    stale = sum(stage.counts.get("stale", 0) for stage in mill.status().stages)
    say(f"   ignored: {counted(stale, 'record')} older than what was stored")
    for problem in report.problems:
        say(f"   kept as a dead letter: line {problem.origin.line}, {problem.detail}")


def _show(fact: "Fact", label: str = "") -> None:
    refs = ", ".join(supporter.ref[:40] for supporter in fact.supporters)
    say(f'   {label}"{fact.content}"\n      from {refs} (confidence {fact.confidence})')


def _sample(name: str) -> list[bytes]:
    return resources.files("factmill").joinpath("sample", name).read_bytes().splitlines()


COMMANDS = (demo,)
