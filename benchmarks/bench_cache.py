"""The cache on titanium: each tier's latency, how selective it is, what it costs ingest, and how it fares under load.

The artifacts come in order of time, and the queries are titles of issues. Name parts to run only those, as in
`python -m benchmarks.bench_cache tiers zipf`. The variables below set the sizes, EMBEDDER=NAME turns vectors on, and
STORE=FOLDER keeps the store for another run.
"""

import json
import os
import random
import shutil
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np

from benchmarks.rig import deployed, local_broker, scratch, titanium
from factmill import Answer, Context, Mill, Settings
from factmill.application.jobs import keep_watches
from factmill.application.mill import services_of
from factmill.processors.topics import WATCH_STATES
from factmill.testing import deleted, issue
from tests.cache.rig import Redis, send, settle
from tests.support import running, send_watch, until

BASE = int(os.environ.get("BASE", "100000"))
ENTRIES = int(os.environ.get("ENTRIES", "10000"))
EMBEDDER = os.environ.get("EMBEDDER", "none")
QUERIES = 1000
INGESTED = int(os.environ.get("INGESTED", "8000"))
ROUNDS = int(os.environ.get("ROUNDS", "400"))
EVERYTHING_ON_DISK = {"l3_cost_ms": 0, "l3_confidence": 0}


class Corpus:
    def __init__(self, folder):
        artifacts = sorted(map(json.loads, titanium()), key=lambda one: (one["timestamp"], one["id"]))
        self.base, self.later = artifacts[:BASE], artifacts[BASE:]
        titles = {one["content"]["title"][:200]: None for one in artifacts if one["type"] == "issue"}
        # Those of the issues that are there, and then of the next to come.
        known = max(QUERIES, sum(one["type"] == "issue" for one in self.base))
        self.queries = [*random.Random(0).sample([*titles][:known], known), *[*titles][known:]]
        self.folder = folder
        with Mill(Settings.alone(data=folder, embedder=EMBEDDER)) as mill:
            if not mill.status().artifacts:
                add(mill, self.base)
            mill.search("index")

    @contextmanager
    def copy(self):
        with scratch() as folder:
            shutil.copytree(self.folder, folder, dirs_exist_ok=True)
            yield lambda **settings: Mill(Settings.alone(data=folder, embedder=EMBEDDER, **settings))


def add(mill, artifacts):
    send(mill, *artifacts)
    mill.embed()


def shown(result):
    """What a reader would notice: which facts, from which supporters, in what order."""
    if isinstance(result, Answer):
        return [(citation.fact_id, citation.ref, citation.quote) for citation in result.citations]
    found = result.chunks if isinstance(result, Context) else result.results
    return [(one.fact_id, one.provenance.ref) for one in found]


def spread(seconds):
    median, worst = np.percentile(seconds, [50, 99]) * 1000
    return f"median {median:.3f} ms, 99th percentile {worst:.3f} ms"


def tiers(corpus):
    def timed(call, tier):
        times, cpu = [], time.thread_time()
        for query in corpus.queries[:ROUNDS]:
            began = time.perf_counter()
            result = call(query)
            times.append(time.perf_counter() - began)
            assert result.cache == tier or "last" in query or "past" in query, (query, result.cache)
        cpu = (time.thread_time() - cpu) * 1000 / ROUNDS
        print(f"{call.__name__} {tier}: {spread(times)}, mean CPU {cpu:.3f} ms", flush=True)

    with corpus.copy() as start, scratch() as folder, Redis(folder) as redis:
        shared = {"redis": redis.url, "cache": EVERYTHING_ON_DISK | {"redis_timeout": 5, "l1_largest": 10**6}}
        for settings, expected in ((shared, ["miss", "l1"]), (shared, ["l2"]), ({}, ["l3"])):
            with start(**settings) as mill:
                mill.ask("warm up")
                for tier in expected:
                    timed(mill.search, tier)
                    timed(mill.ask, tier)
                    settle(mill)


def selectivity(corpus):
    with corpus.copy() as start, start(cache={"l3_size": 0}) as mill, start(cache={"enabled": False}) as fresh:
        asked = dict.fromkeys(("search", "context", "ask"), corpus.queries[:QUERIES])
        before = {kind: [shown(getattr(mill, kind)(query)) for query in asked[kind]] for kind in asked}
        add(mill, corpus.later[:100])
        fresh.wait()
        for kind, queries in asked.items():
            counts = Counter()
            new = {f"{one['source']}:{one['id']}" for one in corpus.later[:100]}
            for query, old in zip(queries, before[kind], strict=True):
                result = getattr(mill, kind)(query)
                now = shown(result if result.cache == "miss" else getattr(fresh, kind)(query))
                counts["dropped"] += result.cache == "miss"
                counts["changed"] += set(now) != set(old)
                counts["changed by a new artifact"] += (is_new := any(one[1] in new for one in set(now) - set(old)))
                counts["kept though it lacks a new artifact"] += is_new and result.cache != "miss"
            print(f"{kind}: of {len(queries):,} entries, after 100 artifacts: {dict(counts)}", flush=True)


def ingest(corpus):
    """Two stores take the same batches in turn, so that other work on the machine slows both alike."""
    with corpus.copy() as first, corpus.copy() as second, first() as bare, second() as loaded:
        services_of(bare).wait_for_index()
        for query in corpus.queries[:ENTRIES]:
            loaded.search(query, limit=10)
        for number, query in enumerate(corpus.queries[: ENTRIES // 10]):
            send_watch(loaded, f"default/w{number}".encode(), json.dumps({"query": query}).encode())
        with running(partial(keep_watches, services_of(loaded))):
            until(
                lambda: time.sleep(2) or len([*services_of(loaded).engine.current(WATCH_STATES)]) == ENTRIES // 10, 3600
            )
        costs = {bare: np.zeros(2), loaded: np.zeros(2)}
        held, behind = len(services_of(loaded).tiers.memory), []
        for start in range(0, 2 * INGESTED, INGESTED):
            for mill in (bare, loaded)[:: -1 if start else 1]:
                with running(partial(keep_watches, services_of(mill))):
                    until_idle()
                    began = np.array([time.process_time(), time.perf_counter()])
                    for at in range(start, start + INGESTED, 500):
                        send(mill, *corpus.later[at : at + 500])
                    costs[mill] += [time.process_time(), time.perf_counter()] - began
                    if mill is loaded:
                        behind.append(until_idle())
    cpu, wall = costs[bare] / costs[loaded]
    print(
        f"with {held:,} entries and {ENTRIES // 10:,} watches, ingest keeps {cpu:.0%} of its speed in CPU time", end=""
    )
    print(f" and {wall:.0%} in elapsed time")
    print(f"the watches had caught up {max(behind):.0f} s after the last of {INGESTED:,} artifacts", flush=True)


def until_idle():
    """Returns the seconds until the last work. Watches rest for up to three after a bulk load."""
    began = worked = time.perf_counter()
    while time.perf_counter() - worked < 6:
        cpu = time.process_time()
        time.sleep(0.5)
        if time.process_time() - cpu > 0.1:
            worked = time.perf_counter()
    return worked - began


def zipf(corpus):
    """Twenty queries to each write: an addition, or one time in ten a deletion. A fresh search judges each hit."""
    draw, later = random.Random(0), iter(corpus.later)
    queries = draw.choices(corpus.queries[:QUERIES], [1 / rank for rank in range(1, QUERIES + 1)], k=3000)
    plain = {"TTL only": {}, "flushed on every write": {}}
    hits, stale, gone, arrived, seconds = Counter(), Counter(), set(), {}, []
    with corpus.copy() as start, start() as mill, start(cache={"enabled": False}) as fresh:
        computed_at = {}
        for step, query in enumerate(queries):
            if step % 20 == 0:
                artifact = draw.choice(corpus.base) if draw.random() < 0.1 else next(later)
                ref = f"{artifact['source']}:{artifact['id']}"
                is_deletion = artifact["timestamp"] <= corpus.base[-1]["timestamp"]
                gone.add(ref) if is_deletion else arrived.setdefault(ref, step)
                add(mill, [deleted(artifact["source"], artifact["id"]) if is_deletion else artifact])
                fresh.wait()
                plain["flushed on every write"].clear()
            began = time.perf_counter()
            result = mill.search(query)
            if result.cache == "miss":
                computed_at[query], truth = step, shown(result)
            else:
                seconds.append(time.perf_counter() - began)
                truth = plain["flushed on every write"].get(query, [None])[0] or shown(fresh.search(query))
            served = {name: cache.get(query) for name, cache in plain.items()}
            served["factmill"] = None if result.cache == "miss" else (shown(result), computed_at[query])
            for name, hit in served.items():
                if hit:
                    hits[name] += 1
                    is_lacking = any(arrived.get(one[1], -1) > hit[1] and one not in hit[0] for one in truth)
                    stale[name] += is_lacking or any(ref in gone for _, ref in hit[0])
            for cache in plain.values():
                cache.setdefault(query, (truth, step))
    for name, count in hits.items():
        print(f"{name}: {count / len(queries):.1%} hits, {stale[name] / count:.1%} of them stale ({stale[name]})")
    print(f"a hit during live ingest: {spread(seconds)}", flush=True)


def kafka():
    with local_broker() as broker, deployed(broker, links={"enabled": True}) as deployment:
        deployment.start_worker()
        with Mill(deployment.mill.settings) as node:
            applied, delays = [], []
            follower = services_of(node).follower

            def note_delay(changes, positions):
                if changes:
                    applied.append(time.time() - follower.catalog.progress().written_at)

            follower.listen(note_delay)
            for number in range(-2, ROUNDS):
                key, is_added = f"A-{number // 2 + 1}", number % 2 == 0
                word = f"word{number // 2 + 1}"
                node.search(word)
                began = time.perf_counter()
                deployment.mill.ingest([issue(key, word) if is_added else deleted("youtrack", key)])
                until(lambda: bool(node.search(word).results) == is_added)  # noqa: B023
                delays.append(time.perf_counter() - began)
                if number < 0:
                    applied.clear()
    print(f"Kafka, from sending an artifact to a cached search showing it: {spread(delays[2:])}")
    print(f"Kafka, from a worker writing a record to the node applying it: {spread(applied)}", flush=True)


def main():
    parts = {part.__name__: part for part in (tiers, selectivity, zipf, ingest)}
    chosen = sys.argv[1:] or [*parts, "kafka"]
    if on_titanium := [part for name, part in parts.items() if name in chosen]:
        with scratch() as folder:
            corpus = Corpus(os.environ.get("STORE") or folder)
            for part in on_titanium:
                part(corpus)
    if "kafka" in chosen:
        kafka()


if __name__ == "__main__":
    main()
