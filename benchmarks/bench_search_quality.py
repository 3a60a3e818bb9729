"""nDCG@10 on the judged collections, with the defaults and with each choice reversed."""

import sys
from pathlib import Path

from benchmarks.rig import data_folder
from factmill import Mill, Settings
from factmill.application.evaluation import EvaluationRun, _indexed
from factmill.retrieval.learning.evaluation import read_collection
from ops.local_kafka import TOOLS

VARIANTS = [{"expansion": 0.3}, {"title_weight": 0}, {"fusion": "rrf"}]


def main(folders):
    for folder in folders:
        collection = read_collection(folder)
        with _indexed(collection, Settings.alone(data=TOOLS / "search"), Mill.embed) as mill:
            default = EvaluationRun(mill, collection.queries, depth=10)
            print(f"{folder.name}: {default.quality.ndcg_at_10:.3f} over {len(collection.queries)} queries")
            for changes in VARIANTS:
                other = EvaluationRun(mill, collection.queries, changes, depth=10).against(default, changes)
                print(f"  {changes}: {other.quality.ndcg_at_10:.3f}; the difference is in {other.interval}", flush=True)


if __name__ == "__main__":
    main(map(Path, sys.argv[1:]) if sys.argv[1:] else sorted((data_folder() / "retrieval").iterdir()))
