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
_TOP_RANKS = 10
_RECALL_RANKS = 100


class JudgedQuery(NamedTuple):
    """A query, and the artifacts that are relevant to it."""

    text: str
    grades: dict[str, float]
    """The grade of each relevant artifact, by its id or ref."""


class Measures(NamedTuple):
    """How good one query's ranking is."""

    ndcg_at_10: float
    mrr_at_10: float
    recall_at_100: float


@dataclass(frozen=True)
class TestCollection:
    """The files to ingest, and the queries that have a relevant artifact."""

    artifacts: list[Path]
    queries: list[JudgedQuery]


def read_collection(folder: Path) -> TestCollection:
    """Read the test collection in a folder. Raises UsageError if a part is missing or malformed."""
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
    queries = [JudgedQuery(text, grades[query]) for query, text in texts.items() if query in grades]
    if not queries:
        raise UsageError(
            f"{folder}: qrels.tsv judges nothing relevant to any id in queries.jsonl; are tabs between its cells?"
        )
    return TestCollection(artifacts, queries)


def measure(ranking: Sequence[Collection[str]], grades: Mapping[str, float]) -> Measures:
    """Score a ranking against the grades of the relevant artifacts.

    Each rank holds the names of all the artifacts that its result stands for, and gains the best of their grades.
    """
    unseen = dict(grades)
    gains = []
    for names in ranking[:_RECALL_RANKS]:
        gains.append(max([unseen.pop(name, 0.0) for name in names], default=0.0))
    ideal_gains = sorted(grades.values(), reverse=True)
    return Measures(
        ndcg_at_10=_dcg(gains) / _dcg(ideal_gains),
        mrr_at_10=_reciprocal_rank(gains),
        recall_at_100=1 - len(unseen) / len(grades),
    )


def _dcg(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:_TOP_RANKS], 1))


def _reciprocal_rank(gains: Sequence[float]) -> float:
    for rank, gain in enumerate(gains[:_TOP_RANKS], 1):
        if gain:
            return 1 / rank
    return 0.0


def _queries(path: Path) -> Iterator[tuple[str, str]]:
    for number, line in numbered_lines(path):
        try:
            query = json.loads(line)
            name = check_id(query.get("id", query.get("_id")))
            text = query["text"].strip()
        except (ValueError, KeyError, AttributeError, RecursionError):
            text = ""
        if not text:
            raise UsageError(f'{path}:{number}: write each query on a line, as {{"id": "q1", "text": "..."}}')
        yield name, text


def _judgments(path: Path, queries: Collection[str]) -> Iterator[tuple[str, str, float]]:
    """Yield each row's query, artifact and grade. Lines before the first row are a header, unless they name a query."""
    is_past_header = False
    for number, line in numbered_lines(path):
        cells = _cells(line)
        if not cells:
            continue
        grade = _grade(cells[-1])
        if len(cells) in (3, 4) and grade is not None:
            is_past_header = True
            yield cells[0], cells[-2], grade
        elif is_past_header or cells[0] in queries:
            raise UsageError(f"{path}:{number}: write a query's id, an artifact's id and a grade, with tabs between")


def _cells(line: str) -> list[str]:
    """Split a line at its tabs, or at white space if it has none."""
    parts = line.split("\t") if "\t" in line else line.split()
    cells = [part.strip().strip('"') for part in parts]
    return [cell for cell in cells if cell]


def _grade(cell: str) -> float | None:
    try:
        grade = float(cell.replace(",", "."))
    except ValueError:
        return None
    return grade if math.isfinite(grade) else None
