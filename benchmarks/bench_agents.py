"""What ranking learns from simulated users, and what coordination gains on compound questions.

python -m benchmarks.bench_agents [learning|coordination] [EMBEDDER]      (both, and `none`, by default)
"""

import sys
from contextlib import contextmanager
from statistics import fmean

from benchmarks.rig import data_folder, scratch_mill
from factmill.retrieval.learning.evaluation import read_collection
from tests.agents import users
from tests.agents.compounds import compounds, has_both
from tests.support import read_json_lines

_BUDGET = 300
_COMPOUNDS = 200


@contextmanager
def _mill(artifacts, embedder):
    with scratch_mill(embedder=embedder) as mill:
        mill.ingest(artifacts)
        mill.embed()
        yield mill


def learning(data, embedder):
    """Users click on the even queries, and the odd ones are scored."""
    folder = data / "retrieval/cranfield"
    artifacts = users.spread(read_json_lines(folder / "artifacts.jsonl.gz"))
    grades = {query.text: query.grades for query in read_collection(folder).queries}
    clicked, unseen = list(grades)[::2], list(grades)[1::2]
    for seed, taste in enumerate(reversed(users.TASTES)):
        with _mill(artifacts, embedder) as mill:
            gains = users.gains_by_taste(artifacts, grades, taste)
            scored = {query: gains[query] for query in unseen}
            before = users.ndcg(mill, scored)
            users.visit(mill, clicked, lambda q, found, c, u, g=gains: users.clicks(found, g[q], c, u), 3, 10, seed)
            after, status = users.ndcg(mill, scored), mill.learning()
        print(
            f"Users with {taste}: nDCG@20 {before:.3f} -> {after:.3f} ({after / before - 1:+.1%}); "
            f"{status.feedback:,} clicks, {status.promotions} promoted, {status.rejections} rejected",
            flush=True,
        )
    with _mill(artifacts, embedder) as mill:
        for bias in (1, 0, -1):
            users.visit(
                mill, clicked, lambda q, found, c, u, b=bias: users.random_signals(found, c, u, b), 1, 4, bias + 9
            )
        status = mill.learning()
        print(
            f"Random feedback, {status.feedback:,} records: {status.promotions} promoted, {status.rejections} rejected"
        )


def coordination(data, embedder):
    asked = list(compounds(data, _COMPOUNDS, seed=1))
    with _mill(read_json_lines(data / "qa/squad2/artifacts.jsonl"), embedder) as mill:
        for strategy in ("single", "auto"):
            answers = [mill.ask(query, strategy=strategy, max_tokens=_BUDGET, explain=True) for query, _ in asked]
            found = fmean(has_both(answer, golds) for answer, (_, golds) in zip(answers, asked, strict=True))
            print(
                f"{strategy}: both answers in {found:.1%} of {len(asked)}; "
                f"{fmean(len(answer.plan.parts) > 1 for answer in answers):.1%} split; "
                f"{fmean(answer.metadata.tokens_used for answer in answers):.0f} of {_BUDGET} tokens used",
                flush=True,
            )


def main(only=None, embedder="none"):
    for part in (learning, coordination):
        if only in (None, part.__name__):
            part(data_folder(), embedder)


if __name__ == "__main__":
    main(*sys.argv[1:])
