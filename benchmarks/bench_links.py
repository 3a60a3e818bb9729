"""How right the links are on public data, and what they cost.

python -m benchmarks.bench_links [titanium] [cost] [hub] [enrich] [paws] [sick] [similar]

`paws` and `similar` embed, which takes some minutes.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from benchmarks.rig import REPEATS, data_folder, scratch, scratch_mill, titanium, titanium_files
from benchmarks.stages_only import COMMAND
from factmill import Mill, enrich
from factmill.testing import commit, issue
from tests.support import read_json_lines


def data(*parts: str) -> Path:
    return data_folder().joinpath(*parts)


def rows(path: Path) -> list[list[str]]:
    return list(csv.reader(path.read_text().splitlines(), delimiter="\t"))[1:]


def links_of(mill: Mill) -> Iterable[dict]:
    return map(json.loads, mill.export("relationships", all_scopes=True))


def ingest_seconds(links: bool) -> float:
    """The CPU time of the command."""
    settings = ["--set", "embedder=none", "--set", f"links.enabled={links}"]
    with scratch() as folder:
        before = os.times()
        subprocess.run(
            [*COMMAND, "ingest", *titanium_files(), "--data", folder, *settings], check=True, capture_output=True
        )
        after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def score_titanium(mill: Mill) -> None:
    marked = {(sha, key) for sha, key, _ in rows(data("titanium", "links.tsv"))}
    issues = read_json_lines(data("titanium", "issues.jsonl.gz"))
    fixed = {one["id"] for one in issues if one["metadata"].get("resolution") == "Fixed"} & {key for _, key in marked}
    keys = {one["id"] for one in issues}
    found, with_fix, counts = set(), set(), Counter()
    for link in links_of(mill):
        counts[" ".join(filter(None, (link["type"], link["label"])))] += 1
        (source, _, start), end = link["from"].partition(":"), link["to"].partition(":")[2]
        if source == "github" and end in keys:
            if link["type"] == "references":
                found.add((start, end))
            elif link["label"] == "fixes":
                with_fix.add(end)
    print(f"references: {len(found & marked) / len(marked):.2%} of {len(marked):,} found", end=", ")
    print(f"{len(found & marked) / len(found):.2%} of {len(found):,} right")
    print(f"fixes: {len(with_fix & fixed) / len(fixed):.1%} of {len(fixed):,} fixed issues with a commit")
    print("links:", ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items())))


def score_comment_links(mill: Mill) -> None:
    """Count what comments add, and compare the duplicates with the tracker's own links, which the artifacts lack."""
    marked = {frozenset(pair) for pair in rows(data("titanium", "duplicates.tsv"))}
    issues = read_json_lines(data("titanium", "issues.jsonl.gz"))
    closed_as_duplicates = {one["id"] for one in issues if one["metadata"].get("resolution") == "Duplicate"}
    duplicates = []
    fixed_by = defaultdict(set)
    conflicts = Counter()
    for link in links_of(mill):
        rule = link["evidence"]["rule"]
        if link["label"] == "duplicates":
            duplicates.append((link["from"].partition(":")[2], link["to"].partition(":")[2]))
        elif link["label"] == "fixes":
            fixed_by["pull request" in rule].add((link["from"], link["to"]))
        elif link["label"] == "status":
            conflicts[rule.partition(";")[0]] += 1
    linked = marked & set(map(frozenset, duplicates))
    agreed = [pair for pair in duplicates if frozenset(pair) in marked or pair[0] in closed_as_duplicates]
    print(f"duplicates: {len(duplicates):,}, with {len(linked):,} of the {len(marked):,} marked pairs", end="; ")
    print(f"{len(agreed):,} are marked, or start at an issue that is resolved as a duplicate")
    only = {key for _, key in fixed_by[True]} - {key for _, key in fixed_by[False]}
    print(f"fixes by pull request alone: {len(fixed_by[True]):,}; {len(only):,} issues have no other fix")
    for reason, count in sorted(conflicts.items()):
        print(f"{count:,} conflicts: {reason}")


def bench_titanium() -> None:
    with scratch_mill(embedder="none") as mill:
        mill.ingest(titanium())
        score_titanium(mill)
        score_comment_links(mill)


def bench_cost() -> None:
    runs = [[ingest_seconds(on) for on in (False, True)] for _ in range(REPEATS)]
    without, linked = (statistics.median(times) for times in zip(*runs, strict=True))
    print(f"ingest: {without:.1f} s of CPU without links, {linked:.1f} s with, {linked / without:.2f} times")


def bench_hub(mentions: int = 100_000) -> None:
    """The same commits, in shuffled time order, about one issue or about one issue for every ten."""
    for each in (10, mentions):
        artifacts = [issue(f"PAY-{n + 1}", f"Problem {n}", timestamp=1) for n in range(mentions // each)]
        artifacts += [
            commit(f"c{n}", f"Step {n} for PAY-{n // each + 1}", timestamp=10**9 + n * 7919 % mentions)
            for n in range(mentions)
        ]
        with scratch_mill(embedder="none") as mill:
            began = time.process_time()
            mill.ingest(artifacts)
            seconds, links = time.process_time() - began, sum(1 for _ in mill.export("relationships"))
        print(f"{each:,} mentions of an entity: {seconds / links * 1e6:.0f} µs of CPU for each of {links:,} links")


def bench_enrich() -> None:
    commits = list(islice(read_json_lines(data("titanium", "commits.jsonl.gz")), 1000))
    for links in (False, True):
        times = []
        for _ in range(21):
            began = time.process_time()
            enrich(commits, links=links)
            times.append(time.process_time() - began)
        print(f"enrich, 1,000 commits, links={links}: {statistics.median(times) * 1000:.0f} ms of CPU")


def linked_pairs(pairs: list[dict], type: str, **settings: object) -> set[int]:
    """Which pairs get such a link, each in a scope of its own."""
    artifacts = [
        {"id": side, "source": "pairs", "scope": str(number), "content": pair[side]}
        for number, pair in enumerate(pairs)
        for side in "ab"
    ]
    with scratch_mill(**settings) as mill:
        mill.ingest(artifacts)
        mill.embed()
        return {int(link["scope"]) for link in links_of(mill) if link["type"] == type}


def bench_paws() -> None:
    pairs = read_json_lines(data("pairs", "paws", "pairs.jsonl.gz"))
    totals = Counter(pair["label"] for pair in pairs)
    for name, settings in (("lexical", {"embedder": "none"}), ("lexical and semantic", {})):
        joined = Counter(pairs[number]["label"] for number in linked_pairs(pairs, "near_duplicate", **settings))
        print(f"PAWS, {name}:", ", ".join(f"{joined[label] / totals[label]:.2%} of {label}" for label in totals))


def bench_sick() -> None:
    pairs = read_json_lines(data("pairs", "sick", "pairs.jsonl"))
    found = linked_pairs(pairs, "conflicting_facts", embedder="none")
    wanted = {number for number, pair in enumerate(pairs) if pair["label"] == "contradiction"}
    print(f"SICK: precision {len(found & wanted) / len(found):.3f}, recall {len(found & wanted) / len(wanted):.3f}")


def score_similar(mill: Mill) -> None:
    marked = rows(data("duplicates", "titanium", "duplicates.tsv"))
    hits = sum(
        f"jira:{earlier}" in [one.ref for one in mill.similar(f"jira:{later}") or ()] for later, earlier in marked
    )
    print(f"similar: the marked duplicate is in the top 10 for {hits / len(marked):.1%} of {len(marked)}")


def bench_similar() -> None:
    with scratch_mill() as mill:
        mill.ingest(read_json_lines(data("duplicates", "titanium", "artifacts.jsonl.gz")))
        mill.embed()
        score_similar(mill)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("titanium", "cost", "hub", "enrich", "paws", "sick", "similar"):
        globals()[f"bench_{part}"]()
