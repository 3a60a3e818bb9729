"""Search over all of titanium: latency at rest and during ingest, beside Haystack; and the graph's recall."""

import heapq
import json
import random
import shutil
import subprocess
import sys
import time
from itertools import islice

import numpy as np

from benchmarks.rig import multiplied, python_with, scratch, titanium, titanium_files
from benchmarks.titanium_vectors import KEPT, REAL, vector_records
from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import VECTORS
from factmill.retrieval.index.vectors import VectorIndex
from factmill.streams.engine import Delivery
from tests.support import COMMAND, ROOT, index_of, until

QUERIES = 500
PEER_QUERIES = 5
INGESTED = 20_000
CHURNED = 15_000
FILTERS = {"broad": {"source": "jira", "type": "issue"}, "narrow": {"priority": "Critical", "status": "Open"}}


def publish_vectors(mill):
    records = vector_records(mill)
    while batch := list(islice(records, 5000)):
        services_of(mill).engine.send(Delivery(records={VECTORS: batch}))


def prepared():
    folder = KEPT / "titanium"
    with Mill(Settings.alone(data=folder, cache={"enabled": False})) as mill:
        if not (folder / "ready").exists():
            mill.ingest_paths(*titanium_files())
            publish_vectors(mill)
            (folder / "ready").touch()
        mill.wait()
        began = time.process_time()
        index_of(mill)
        indexed = time.process_time()
        warmed(mill)
        print(f"CPU to catch up: index {indexed - began:.0f} s, graph {time.process_time() - indexed:.0f} s")
    return folder


def warmed(mill):
    mill.search("warm")
    mill.search("up")
    dense = index_of(mill).vector_index(services_of(mill).models[0].name)
    until(lambda: dense._graph, 3600)
    return dense


def timed(mill, queries, **options):
    times = []
    for query in queries:
        began, cpu = time.perf_counter(), time.process_time()
        assert not mill.search(query, **options).degraded
        times.append((time.perf_counter() - began, time.process_time() - cpu))
    return np.array(times) * 1000


def report(name, times, with_cpu=True):
    (median, cpu_median), (high, cpu_high) = np.percentile(times, [50, 95], axis=0)
    cpu = f"; in CPU time {cpu_median:.1f} and {cpu_high:.1f}" if with_cpu else ""
    print(f"{name}: p50 {median:.1f} ms, p95 {high:.1f} ms{cpu} ({len(times)} queries)", flush=True)


def during_ingest(mill, lines, queries, folder):
    """Another process ingests into the scope that is searched, and this one indexes it. Ten queries a second."""
    more = folder / "more.jsonl"
    more.write_bytes(b"\n".join(multiplied(lines[:: len(lines) // INGESTED], 1)))
    node, times = services_of(mill).follower, []
    before = node.positions
    with subprocess.Popen([*COMMAND, "--data", mill.settings.data, "ingest", "--no-embed", more]) as ingest:
        until(lambda: node.positions != before)
        for query in queries:
            times += list(timed(mill, [query]))
            time.sleep(0.1)
            if ingest.poll() is not None and len(times) % 20 == 0 and node.ends() == node.positions:
                break
    return np.array(times)


def recall(dense, vectors, search, limit=10):
    """The share of the ten nearest facts that are the first ten of a search for `limit` facts."""
    shares = []
    for vector in vectors:
        cosines = dense.cosines(vector, list(dense._rows))
        nearest = heapq.nlargest(10, cosines, key=cosines.get)
        shares.append(len(set(nearest) & set(list(search(vector, limit))[:10])) / 10)
    return np.mean(shares)


def recall_after_churn(live, vectors, folder):
    """A fifth of a graph's facts is replaced ten times. Returns the worst round's recall."""
    rows = [live.vectors(fact).tobytes() for fact in random.Random(0).sample(sorted(live._rows), 3 * CHURNED)]
    dense, held, draw, recalls = VectorIndex(384, folder / "graph", 0), [], random.Random(1), []
    for fact, data in enumerate(rows, 1):
        dense.put(fact, data)
        held.append(fact)
        if len(held) == CHURNED:
            while dense.maintain_graph(lambda: None):
                pass
            recalls.append(recall(dense, vectors, dense.search))
            for _ in range(CHURNED // 5):
                dense.remove(held.pop(draw.randrange(len(held))))
    return min(recalls[1:])


def haystack(mill, dense, queries, vectors, folder):
    python = python_with("haystack", "haystack-ai")
    keys = [(fact, place) for fact, places in dense._rows.items() for place in range(len(places))]
    rows = [(*key, passage.text) for key, passage in index_of(mill).passages(keys).items()]
    np.save(folder / "passages.npy", np.stack([dense.vectors(fact)[place] for fact, place, _ in rows]))
    np.save(folder / "queries.npy", vectors[:PEER_QUERIES])
    texts = {"passages": [text for *_, text in rows], "queries": queries[:PEER_QUERIES]}
    (folder / "texts.json").write_text(json.dumps(texts))
    script = ROOT / "benchmarks" / "peers" / "haystack_hybrid.py"
    version, times = json.loads(subprocess.run([python, script, folder], check=True, stdout=subprocess.PIPE).stdout)
    ours = timed(mill, queries[:PEER_QUERIES])
    report(f"Haystack {version}, its queries embedded beforehand", np.array(times))
    print(f"factmill is {np.median(times, axis=0)[1] / np.median(ours, axis=0)[1]:.0f} times as fast, in CPU time")


def main(parts):
    lines = titanium()
    titles = [json.loads(line)["content"]["title"] for line in lines if b'"type": "issue"' in line]
    queries = random.Random(0).sample(titles, 2 * QUERIES)
    KEPT.mkdir(parents=True, exist_ok=True)
    with scratch() as folder:
        shutil.copytree(prepared(), folder / "data")
        with Mill(Settings.alone(data=folder / "data", cache={"enabled": False})) as mill:
            dense = warmed(mill)
            print(
                f"{len(dense):,} facts with {dense._used_rows:,} vectors,"
                f" real for {REAL:,} facts and synthetic for the rest"
            )
            vectors = np.stack([services_of(mill).models[0].embed_query(query) for query in queries[:200]])
            if "latency" in parts:
                report("At rest", timed(mill, queries[:QUERIES]))
                for name, filters in FILTERS.items():
                    report(f"With a {name} filter", timed(mill, queries[:100], filters=filters))
            if "recall" in parts:
                print(f"Recall@10 of the graph: {recall(dense, vectors, dense.search):.3f}", flush=True)
                print(f"Recall@10 of the sign bits: {recall(dense, vectors, dense.scan, limit=100):.3f}", flush=True)
                print(f"Recall@10 under churn, at worst: {recall_after_churn(dense, vectors, folder):.3f}", flush=True)
            if "haystack" in parts:
                haystack(mill, dense, queries, vectors, folder)
            if "ingest" in parts:
                report("During ingest", during_ingest(mill, lines, queries[QUERIES:], folder), with_cpu=False)


if __name__ == "__main__":
    main(sys.argv[1:] or ["latency", "recall", "haystack", "ingest"])
