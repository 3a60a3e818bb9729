"""A newcomer's waits with the default settings, beside the first release's, in one run.

python -m benchmarks.bench_release [import] [search] [ask]

`import` is Titanium from an empty folder to the first cited answer, and the folder's size. `search` needs the folders
that it leaves, so it includes one import.
"""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median, quantiles

from benchmarks.release import CONTENDERS, NOW, RELEASE, environment_of
from benchmarks.rig import REPEATS, scratch, titanium, titanium_files
from benchmarks.titanium_vectors import vector_records
from factmill import Mill, Settings
from factmill.cli.output import SOME_REFUSED
from tests.support import COMMAND, ROOT

FIRST_QUESTION = "Why does the app crash when rotating a TableView on Android?"
SMALL_QUESTIONS = ("What fixed PAY-12?", "Why does checkout time out?", "Does the gateway use mTLS?")
FILTERS = {"no filter": None, "a broad filter": {"source": "jira", "type": "issue"}}
QUERIES = 100


def run(contender, folder, *arguments):
    command = [*COMMAND, "--data", folder / contender, *arguments]
    done = subprocess.run(command, env=environment_of(contender), cwd=folder, capture_output=True, check=False)
    assert done.returncode in (0, SOME_REFUSED), done.stderr
    return done.stdout


def report(name, unit, runs):
    then, now = (median(runs[contender]) for contender in (RELEASE, NOW))
    each = "; ".join(", ".join(f"{figure:,.1f}" for figure in runs[contender]) for contender in (NOW, RELEASE))
    print(f"{name}: {now:,.1f} {unit} against {then:,.1f}, which is {now / then:.2f} ({each})", flush=True)


def first_answer(folder, repeats):
    seconds, megabytes = ({contender: [] for contender in CONTENDERS} for _ in range(2))
    for _ in range(repeats):
        for contender in CONTENDERS:
            shutil.rmtree(folder / contender, ignore_errors=True)
            # The first call unpacks and compiles the source, which must not be timed.
            environment_of(contender)
            began = time.monotonic()
            run(contender, folder, "ingest", "--no-embed", *titanium_files())
            assert json.loads(run(contender, folder, "ask", FIRST_QUESTION, "--json"))["citations"]
            seconds[contender].append(time.monotonic() - began)
            megabytes[contender].append(sum(file.stat().st_size for file in (folder / contender).rglob("*")) / 1e6)
    report("From an empty folder to the first cited answer", "s", seconds)
    report("The folder", "MB", megabytes)


def add_vectors(folder):
    """They go straight into both stores' tables, so that both search the same vectors and the same links."""
    with Mill(Settings.alone(data=folder / NOW)) as mill:
        records = list(vector_records(mill))
    insert = f'INSERT INTO "topic:vectors" VALUES (NULL, ?, {time.time_ns() // 10**6}, ?)'
    for contender in CONTENDERS:
        with closing(sqlite3.connect(folder / contender / "factmill.db")) as db, db:
            db.executemany(insert, records)


def timed_searches(contender, folder, mode, job):
    command = [sys.executable, ROOT / "benchmarks/peers/timed_search.py", folder / contender, mode]
    options = {"env": environment_of(contender), "input": json.dumps(job).encode(), "stdout": subprocess.PIPE}
    return json.loads(subprocess.run(command, check=True, **options).stdout)


def search(folder):
    add_vectors(folder)
    with ThreadPoolExecutor() as pool:
        # This indexes the vectors, and builds and saves the graphs.
        list(pool.map(lambda contender: timed_searches(contender, folder, "hnsw", {"filters": {}}), CONTENDERS))
    titles = [json.loads(line)["content"]["title"] for line in titanium() if b'"type": "issue"' in line]
    for mode, label in {"hnsw": "with hnswlib", "scan": "without hnswlib"}.items():
        highs = {name: {contender: [] for contender in CONTENDERS} for name in FILTERS}
        for seed in range(REPEATS):
            job = {"queries": random.Random(seed).sample(titles, QUERIES), "filters": FILTERS}
            for contender in CONTENDERS:
                for name, times in timed_searches(contender, folder, mode, job).items():
                    highs[name][contender].append(quantiles(times, n=20)[-1])
        for name in FILTERS:
            report(f"Search {label} and {name}, at the 95th percentile", "ms", highs[name])


def ask_on_a_small_folder(folder):
    for contender in CONTENDERS:
        run(contender, folder, "ingest", ROOT / "factmill/sample/week.jsonl")
        run(contender, folder, "search", "index")
    seconds = {contender: [] for contender in CONTENDERS}
    for _ in range(REPEATS):
        for contender in CONTENDERS:
            began = time.monotonic()
            for question in SMALL_QUESTIONS:
                run(contender, folder, "--set", "cache.enabled=false", "ask", question)
            seconds[contender].append((time.monotonic() - began) / len(SMALL_QUESTIONS))
    report("`factmill ask` on a small folder", "s", seconds)


def main(parts):
    print(f"Now against {RELEASE}: medians of {REPEATS}, and then each run")
    if "ask" in parts:
        with scratch() as folder:
            ask_on_a_small_folder(folder)
    with scratch() as folder:
        if "import" in parts or "search" in parts:
            first_answer(folder, REPEATS if "import" in parts else 1)
        if "search" in parts:
            search(folder)


if __name__ == "__main__":
    main(sys.argv[1:] or ["import", "search", "ask"])
