"""nDCG@10 on the judged collections, before any embedding, after it, and with each choice reversed.

python -m benchmarks.bench_search_quality [--only-unembedded] [FOLDER ...]
"""

import sys
import time
from pathlib import Path
from statistics import fmean

from benchmarks.rig import data_folder, scratch
from factmill import Mill, Settings
from factmill.application.evaluation import EvaluationRun, _indexed
from factmill.retrieval.learning.evaluation import read_collection
from ops.local_kafka import TOOLS

VARIANTS = [{"expansion": 0.3}, {"title_weight": 0}, {"fusion": "rrf"}]


def with_nothing_embedded(folder, collection):
    """A query reuses what earlier ones have embedded, which changes its time and not its results."""
    with scratch() as data, _indexed(collection, Settings.alone(data=data), lambda mill: None) as mill:
        mill.search("", filters={"source": "any"})
        scores, seconds = [], []
        for query in collection.queries:
            began = time.monotonic()
            scores.append(EvaluationRun(mill, [query], depth=10).measures[0].ndcg_at_10)
            seconds.append(time.monotonic() - began)
    print(f"{folder.name}, with nothing embedded: {fmean(scores):.3f}")
    print(f"  The first query, which loads the model: {seconds[0]:.1f} s; the slowest other: {max(seconds[1:]):.1f} s")


def main(folders, is_only_unembedded):
    for folder in folders:
        collection = read_collection(folder)
        with_nothing_embedded(folder, collection)
        if is_only_unembedded:
            continue
        with _indexed(collection, Settings.alone(data=TOOLS / "search"), Mill.embed) as mill:
            default = EvaluationRun(mill, collection.queries, depth=10)
            print(f"{folder.name}: {default.quality.ndcg_at_10:.3f} over {len(collection.queries)} queries")
            for changes in VARIANTS:
                other = EvaluationRun(mill, collection.queries, changes, depth=10).against(default, changes)
                print(f"  {changes}: {other.quality.ndcg_at_10:.3f}; the difference is in {other.interval}", flush=True)


if __name__ == "__main__":
    named = [Path(argument) for argument in sys.argv[1:] if argument != "--only-unembedded"]
    main(named or sorted((data_folder() / "retrieval").iterdir()), "--only-unembedded" in sys.argv)
