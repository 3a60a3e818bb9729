"""A test collection on disk, and the measures that score a ranking against it.

artifacts   every JSON or JSON Lines file that is not the queries, or else the folder `artifacts`
queries     queries.jsonl, each with `id` and `text`
judgments   qrels.tsv: the query's id, an artifact's id or ref, and a grade. TREC's four columns do too.
"""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from factmill.errors import UsageError
from factmill.models.fields import check_id
from factmill.sources.decoding import numbered_lines

_ARTIFACT_FILE = re.compile(r"(?!queries|questions|\.).*\.(?:json|jsonl|ndjson)(?:\.gz)?", re.I)


class JudgedQuery(NamedTuple):
    text: str
    grades: dict[str, float]
    """Of the relevant artifacts."""


class Measures(NamedTuple):
    ndcg_at_10: float
    mrr_at_10: float
    recall_at_100: float


@dataclass(frozen=True)
class TestCollection:
    artifacts: list[Path]
    queries: list[JudgedQuery]


def read_collection(folder: Path) -> TestCollection:
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder")
    artifacts = [
        path for path in sorted(folder.iterdir()) if _ARTIFACT_FILE.fullmatch(path.name) or path.name == "artifacts"
    ]
    if not artifacts:
        raise UsageError(f"{folder}: holds no artifacts, such as artifacts.jsonl")
    texts = dict(_queries(folder / "queries.jsonl"))
    grades: dict[str, dict[str, float]] = {}
    for query, artifact, grade in _judgments(folder / "qrels.tsv", texts):
        if grade > 0:
            grades.setdefault(query, {})[artifact] = grade
    if not (queries := [JudgedQuery(text, grades[query]) for query, text in texts.items() if query in grades]):
        raise UsageError(
            f"{folder}: qrels.tsv judges nothing relevant to any id in queries.jsonl; are tabs between its cells?"
        )
    return TestCollection(artifacts, queries)


def measure(ranking: Sequence[Collection[str]], grades: Mapping[str, float]) -> Measures:
    """Each rank holds the names of all the artifacts that its result stands for, and gains the best of their grades."""
    unseen, gains = dict(grades), []
    for names in ranking[:100]:
        gains.append(max([unseen.pop(name, 0.0) for name in names], default=0.0))
    first = next((rank for rank, gain in enumerate(gains[:10], 1) if gain), math.inf)
    ideal = _discounted(sorted(grades.values(), reverse=True))
    return Measures(_discounted(gains) / ideal, 1 / first, 1 - len(unseen) / len(grades))


def _discounted(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:10], 1))


def _queries(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in numbered_lines(path):
        try:
            query = json.loads(line)
            name, text = check_id(query.get("id", query.get("_id"))), query["text"].strip()
        except (ValueError, KeyError, AttributeError, RecursionError):
            text = ""
        if not text:
            raise UsageError(f'{path}:{number}: write each query on a line, as {{"id": "q1", "text": "..."}}')
        yield name, text


def _judgments(path: Path, queries: Collection[str]) -> Iterator[tuple[str, str, float]]:
    is_past_header = False
    for number, line in numbered_lines(path):
        cells = [cell for part in line.split("\t" if "\t" in line else None) if (cell := part.strip().strip('"'))]
        if not cells:
            continue
        try:
            grade = float(cells[-1].replace(",", "."))
        except ValueError:
            grade = math.nan
        if len(cells) in (3, 4) and math.isfinite(grade):
            is_past_header = True
            yield cells[0], cells[-2], grade
        elif is_past_header or cells[0] in queries:
            raise UsageError(f"{path}:{number}: write a query's id, an artifact's id and a grade, with tabs between")
