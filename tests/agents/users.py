"""Simulated users, for the tests and the benchmark. They look less often the further down a result is."""

import math
import random
from datetime import UTC, datetime, timedelta
from statistics import fmean

SOURCES = ("handbook", "forum", "archive")
DEPTH = 20
_NOISE = 0.02
_RECENT = timedelta(days=120)

# What a relevant result is worth to users, as a share of its grade.
TASTES = {
    "no preference": lambda source, time: 1.0,
    "a source": lambda source, time: 1.0 if source == "forum" else 0.25,
    "recent facts": lambda source, time: 1.0 if datetime.now(UTC) - time < _RECENT else 0.25,
}


def spread(artifacts, seed=1):
    """With sources and ages that have nothing to do with relevance. A third are recent."""
    chance, now = random.Random(seed), datetime.now(UTC)
    days = [chance.uniform(*chance.choice([(0, 110), (130, 700), (700, 1500)])) for _ in artifacts]
    return [
        artifact | {"source": chance.choice(SOURCES), "timestamp": (now - timedelta(days=age)).isoformat()}
        for artifact, age in zip(artifacts, days, strict=True)
    ]


def gains_by_taste(artifacts, grades, taste):
    """`grades` and the result are by query, and then by artifact id. The best possible gain is 1."""
    worth = {a["id"]: TASTES[taste](a["source"], datetime.fromisoformat(a["timestamp"])) for a in artifacts}
    best = max(grade for judged in grades.values() for grade in judged.values())
    return {
        query: {name: worth[name] * grade / best for name, grade in judged.items() if grade > 0 and name in worth}
        for query, judged in grades.items()
    }


def clicks(found, gains, chance, user):
    return [
        {"query_id": found.query_id, "kind": "click", "fact_id": hit.fact_id, "user": user}
        for rank, hit in enumerate(found.results, 1)
        if chance.random() < rank**-0.7 * (_NOISE + (1 - _NOISE) * gains.get(hit.provenance.artifact_id, 0))
    ]


def random_signals(found, chance, user, bias):
    """Any kind of feedback on any result. `bias` is how much the top is favoured; under 0, the bottom is."""
    [hit] = chance.choices(found.results, [rank**-bias for rank in range(1, len(found.results) + 1)])
    kinds = [{"kind": "click"}, {"kind": "correction"}, {"kind": "dwell", "seconds": chance.uniform(0, 60)}]
    said = chance.choice([*kinds, {"kind": "rating", "rating": chance.randint(1, 5)}])
    return [{"query_id": found.query_id, "fact_id": hit.fact_id, "user": user, **said}]


def visit(mill, queries, behave, rounds, visitors, seed=0, **where):
    """Each round sees the ranking that the rounds before it have left. Nobody comes twice."""
    chance = random.Random(seed)
    for turn in range(rounds):
        shown = {query: mill.search(query, limit=DEPTH, **where) for query in queries}
        people = [f"visitor-{seed}-{turn}-{n}" for n in range(visitors)]
        mill.feedback(
            *(s for user in people for query in queries for s in behave(query, shown[query], chance, user)), **where
        )


def ndcg(mill, gains, **where):
    def discounted(values):
        return sum(value / math.log2(rank + 1) for rank, value in enumerate(values[:DEPTH], 1))

    return fmean(
        discounted(
            [judged.get(hit.provenance.artifact_id, 0) for hit in mill.search(query, limit=DEPTH, **where).results]
        )
        / discounted(sorted(judged.values(), reverse=True))
        for query, judged in gains.items()
        if judged
    )
