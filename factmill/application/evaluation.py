"""`eval`: scores search on a judged collection, compares settings, and looks for better ones."""

import hashlib
import logging
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from factmill.application.arguments import overridden
from factmill.application.mill import Mill, services_of
from factmill.models.evaluation import Comparison, Evaluation, Quality
from factmill.retrieval.learning.evaluation import JudgedQuery, Measures, TestCollection, measure, read_collection
from factmill.settings import Settings

log = logging.getLogger(__name__)

Changes = Mapping[str, Any]
"""Settings by their dotted names."""

_TUNED: dict[str, tuple[object, ...]] = {
    "dense_weight": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
    "title_weight": (0, 0.15, 0.3, 0.6, 1),
    "expansion": (0, 0.15, 0.3, 0.5),
    "fusion": ("linear", "rrf"),
}
_MIN_GAIN = 0.001
_RESAMPLES = 2000


class EvaluationRun:
    """Runs judged queries with some search settings changed, and scores each ranking."""

    def __init__(
        self, mill: Mill, queries: Sequence[JudgedQuery], search: Changes | None = None, depth: int = 100
    ) -> None:
        self.measures: list[Measures] = []
        self.degraded: set[str] = set()
        settings = overridden(mill.settings.search, search, "search")
        services = services_of(mill)
        for query in queries:
            request = replace(services.requests.build(query.text, limit=depth), search=settings)
            found = services.search.find(request).results
            cited = [(hit.provenance, *hit.supporters, *hit.duplicates) for hit in found.results]
            names = [{name for each in artifacts for name in (each.artifact_id, each.ref)} for artifacts in cited]
            self.measures.append(measure(names, query.grades))
            self.degraded.update(found.degraded)

    @property
    def quality(self) -> Quality:
        means = {name: round(fmean(getattr(each, name) for each in self.measures), 4) for name in Measures._fields}
        return Quality(queries=len(self.measures), degraded=sorted(self.degraded), **means)

    def against(self, other: "EvaluationRun", settings: Changes) -> Comparison:
        """Compare with another run of the same queries. The 95% interval comes from a seeded bootstrap."""
        gains = [mine.ndcg_at_10 - its.ndcg_at_10 for mine, its in zip(self.measures, other.measures, strict=True)]
        draw = random.Random(0).choices
        means = sorted(round(fmean(draw(gains, k=len(gains))), 4) for _ in range(_RESAMPLES))
        return Comparison(
            settings=dict(settings),
            quality=self.quality,
            difference=round(fmean(gains), 4),
            interval=(means[_RESAMPLES // 40], means[-1 - _RESAMPLES // 40]),
            better=sum(gain > 0 for gain in gains),
            worse=sum(gain < 0 for gain in gains),
        )


def evaluate(
    folder: Path,
    settings: Settings,
    compare: tuple[Changes, Settings] | None = None,
    tune: bool = False,
    embed: Callable[[Mill], object] = Mill.embed,
) -> Evaluation:
    """Score search on a judged collection, in a store of its own.

    `compare` holds what differs for a second run, and the settings with that applied.
    """
    collection = read_collection(folder)
    compared = tuned = None
    with _indexed(collection, settings, embed) as mill:
        present = EvaluationRun(mill, collection.queries)
        if tune:
            tuned = _tune(mill, collection.queries)
    if compare:
        with _indexed(collection, compare[1], embed) as mill:
            compared = EvaluationRun(mill, collection.queries).against(present, compare[0])
    return Evaluation(**dict(present.quality), compared=compared, tuned=tuned)


def _tune(mill: Mill, queries: Sequence[JudgedQuery]) -> Comparison:
    """Try one setting at a time on half of the queries, keep what helps, and score that on the other half."""
    chosen_on = queries[::2]
    held_out = queries[1::2] or queries
    best: dict[str, object] = {}
    best_score = EvaluationRun(mill, chosen_on, depth=10).quality.ndcg_at_10
    for name, values in _TUNED.items():
        for value in values:
            if value == getattr(mill.settings.search, name):
                continue
            score = EvaluationRun(mill, chosen_on, best | {name: value}, depth=10).quality.ndcg_at_10
            if score > best_score + _MIN_GAIN:
                best[name] = value
                best_score = score
    named = {f"search.{name}": value for name, value in best.items()}
    return EvaluationRun(mill, held_out, best).against(EvaluationRun(mill, held_out), named)


@contextmanager
def _indexed(collection: TestCollection, settings: Settings, embed: Callable[[Mill], object]) -> Iterator[Mill]:
    """Ingest a collection into a folder named for it and its settings, which is kept so that it is embedded once."""
    digest = hashlib.sha256(repr((settings.shape(), settings.embedder, settings.passages, settings.scope)).encode())
    for path in collection.artifacts:
        for file in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    folder = settings.data / "eval" / digest.hexdigest()[:16]
    with Mill(settings.model_copy(update={"data": folder, "broker": None})) as mill:
        report = mill.ingest_paths(*collection.artifacts)
        if report.rejected:
            first = report.problems[0]
            log.warning("%d artifacts were refused. The first, at %s: %s", report.rejected, first.origin, first.detail)
        embed(mill)
        yield mill
