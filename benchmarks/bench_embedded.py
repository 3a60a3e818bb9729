"""The embedded engine against just reading the files, and `enrich`."""

import gzip
import json
import os
import subprocess
import time
from statistics import median

import factmill
from benchmarks.rig import REPEATS, scratch, titanium, titanium_files
from benchmarks.stages_only import COMMAND


def ingest(*files):
    """The CPU-seconds and the peak megabytes of `factmill ingest` into a new folder, its start-up included."""
    with scratch() as folder:
        process = subprocess.Popen(
            [*COMMAND, "ingest", "--no-embed", "--data", folder, *files], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def only_read(files):
    began = time.process_time()
    for file in files:
        with gzip.open(file) as lines:
            for line in lines:
                json.loads(line)
    return time.process_time() - began


def enrich_milliseconds(commits):
    began = time.perf_counter()
    factmill.enrich({"retrieval": {"artifacts": commits}})
    return (time.perf_counter() - began) * 1000


def main():
    files = titanium_files()
    runs = [(only_read(files), ingest(*files)[0]) for _ in range(REPEATS)]
    reading, ingesting = (median(column) for column in zip(*runs, strict=True))
    print(f"Embedded ingest, medians of {REPEATS}: {ingesting:.1f} CPU-seconds")
    print(f"  {ingesting / reading:.1f} times the {reading:.2f} s of gunzip and json.loads")
    commits = [json.loads(line) for line in titanium() if b'"type": "commit"' in line][::26][:1000]
    print(f"enrich of {len(commits):,} commits: {median(enrich_milliseconds(commits) for _ in range(21)):.1f} ms")


if __name__ == "__main__":
    main()
