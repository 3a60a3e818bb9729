"""The enrich and invalidate stages: an edit's way to `invalidations`, their share of an ingest, and a long thread.

python -m benchmarks.bench_downstream [latency] [embedded] [kafka] [thread]
"""

import gc
import json
import os
import random
import resource
import subprocess
import sys
import threading
import time
from statistics import median, quantiles

from confluent_kafka import Producer

from benchmarks.rig import (
    REPEATS,
    cpu_seconds,
    deployed,
    following,
    local_broker,
    scratch,
    scratch_mill,
    titanium,
    titanium_files,
)
from benchmarks.stages_only import COMMAND
from benchmarks.steady_load import produce_on_schedule, with_distinct_texts
from factmill.testing import comment, issue
from tests.support import ROOT

RATE = 200
REGISTRATIONS = 100_000
# The broker is new, and its JIT compiler takes a core at first.
WARM_UP_SECONDS = 60
MINUTES = 3
COMMENTS = 20_000
SHORT_THREAD = 10
LINKING = {"links": {"enabled": True}}
COMMANDS = {"without": [sys.executable, "-m", "benchmarks.without_downstream"], "with": COMMAND}


def bench_latency():
    """Each artifact has a key that depends on its ref, and one that depends on its fact."""
    lines = with_distinct_texts(titanium())
    lines = lines[: REGISTRATIONS // 2]
    with local_broker() as broker, deployed(broker, **LINKING) as deployment:
        worker = deployment.start_worker()
        mill = deployment.mill
        mill.ingest(lines, wait=True)
        cache = _Cache(broker, deployment)
        fact_etags = {fact.id: fact.etag for fact in mill.facts()}
        for record in mill.enriched():
            cache.register(f"record {record.ref}", record.ref, record.etag)
            cache.register(f"fact {record.ref}", record.fact_id, fact_etags[record.fact_id])
        cache.producer.flush()
        mill.wait()

        duration = WARM_UP_SECONDS + MINUTES * 60
        edited = random.Random(0).sample(lines, RATE * duration)
        cpu = cpu_seconds(worker.pid)
        taken = cache.time_edits([_edited(line) for line in edited])
        busy = (cpu_seconds(worker.pid) - cpu) / duration
        [counts] = [stage.counts for stage in mill.status().stages if stage.name == "invalidate"]
    standing = counts["dependencies_added"] - counts["dependencies_removed"]
    print(
        f"Edit to invalidation at {RATE} a second for {MINUTES} minutes, with {standing:,} registrations, one worker:"
    )
    for kind, label in (("record", "an artifact"), ("fact", "a fact")):
        warm = sorted(taken[kind])[RATE * WARM_UP_SECONDS :]
        percentiles = quantiles([seconds for _, seconds in warm], n=100)
        print(f"  of {label}: median {percentiles[49] * 1000:.0f} ms, 99th percentile {percentiles[98] * 1000:.0f} ms")
    print(f"  The worker used {busy:.0%} of a core")


def _edited(line):
    artifact = json.loads(line)
    content = artifact["content"]
    artifact["content"] = content + " (edited)" if isinstance(content, str) else content | {"note": "edited"}
    return artifact | {"updated": "2030-01-01T00:00:00Z"}


class _Cache:
    """Stock clients that register each key again when it fires, so that the registrations stay as many."""

    def __init__(self, broker, deployment):
        # The producer outlives the broker, and would log that.
        options = {"bootstrap.servers": broker.address, "queue.buffering.max.messages": 10**6, "log_level": 0}
        self.producer = Producer(options)
        self._broker = broker
        self._prefix = deployment.prefix

    def register(self, key, name, etag):
        self.producer.produce(self._prefix + "dependencies", json.dumps({"key": key, "on": {name: etag}}))

    def time_edits(self, artifacts):
        """For each kind of key, return when each edit was due, and how many seconds after that it was invalidated."""
        lines = [json.dumps(artifact) for artifact in artifacts]
        # A full collection in this process would count as latency.
        gc.freeze()
        began = time.monotonic() + 1
        due = [began + number / RATE for number in range(len(artifacts))]
        waiting = {
            f"{kind} {artifact['source']}:{artifact['id']}": moment
            for artifact, moment in zip(artifacts, due, strict=True)
            for kind in ("record", "fact")
        }
        taken = {"record": [], "fact": []}
        with following(self._broker, self._prefix + "invalidations", from_now=True) as consumer:
            arguments = (self._broker, self._prefix + "artifacts", lines, due)
            threading.Thread(target=produce_on_schedule, args=arguments, daemon=True).start()
            while waiting:
                assert time.monotonic() < due[-1] + 60, f"{len(waiting)} keys were not invalidated"
                message = consumer.poll(0.1)
                if message is None:
                    continue
                now = time.monotonic()
                invalidation = json.loads(message.value())
                key = invalidation["key"]
                self.register(key, invalidation["cause"], invalidation["etag"])
                # A change to a link may fire a key before its own artifact is edited.
                if waiting.get(key, now) < now:
                    moment = waiting.pop(key)
                    taken[key.partition(" ")[0]].append((moment, now - moment))
        self.producer.flush()
        return taken


def bench_embedded():
    def ingest(command):
        before = _children_cpu_seconds()
        with scratch() as folder:
            arguments = ["ingest", *titanium_files(), "--data", folder, "--set", "embedder=none"]
            subprocess.run([*command, *arguments], check=True, capture_output=True)
        return _children_cpu_seconds() - before

    _compare("Titanium's ingest, embedded", ingest)


def bench_kafka():
    def ingest(command):
        with deployed(broker, **LINKING) as deployment:
            deployment.env["PYTHONPATH"] = str(ROOT)
            worker = deployment.start_worker(command)
            arguments = ["ingest", *titanium_files(), "--wait"]
            subprocess.run([*command, *arguments], env=os.environ | deployment.env, check=True, capture_output=True)
            return cpu_seconds(worker.pid)

    with local_broker() as broker:
        _compare("Titanium's ingest, one worker", ingest)


def _compare(title, ingest):
    """The runs take turns, so that a machine whose speed drifts favours neither."""
    cpu = {name: [] for name in COMMANDS}
    elapsed = {name: [] for name in COMMANDS}
    for _ in range(REPEATS):
        for name, command in COMMANDS.items():
            began = time.monotonic()
            cpu[name].append(ingest(command))
            elapsed[name].append(time.monotonic() - began)
    print(f"{title}, the median of {REPEATS}:")
    for unit, runs in (("CPU seconds", cpu), ("seconds", elapsed)):
        without, with_stages = median(runs["without"]), median(runs["with"])
        print(
            f"  {without:.1f} {unit} without the two stages, {with_stages:.1f} with: {with_stages / without - 1:+.0%}"
        )


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def bench_thread():
    """Comments come ten to a batch, so that each batch emits one issue's record in either case."""

    def cost_per_comment(thread_length):
        with scratch_mill(embedder="none") as mill:
            mill.ingest(issue(f"PAY-{n}", f"Ticket {n}") for n in range(COMMENTS // SHORT_THREAD))
            comments = [
                comment(f"youtrack:PAY-{n // thread_length}", n, f"Seen on host {n}", timestamp=1_770_000_000 + n)
                for n in range(COMMENTS)
            ]
            began = time.process_time()
            for start in range(0, COMMENTS, SHORT_THREAD):
                mill.ingest(comments[start : start + SHORT_THREAD])
            seconds = time.process_time() - began
            assert max(record.counts.comments for record in mill.enriched()) == thread_length
        return seconds / COMMENTS

    runs = [(cost_per_comment(SHORT_THREAD), cost_per_comment(COMMENTS)) for _ in range(REPEATS)]
    short, long = (median(costs) * 10**6 for costs in zip(*runs, strict=True))
    print(f"CPU for each comment through every stage, embedded, the median of {REPEATS}:")
    print(f"  {short:.0f} µs in issues with {SHORT_THREAD}, {long:.0f} µs in one with {COMMENTS:,}: {long / short:.2f}")


PARTS = {"latency": bench_latency, "embedded": bench_embedded, "kafka": bench_kafka, "thread": bench_thread}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
