"""What ten times the data costs on each engine with all stages, and what one text with 100,000 supporters does.

python -m benchmarks.bench_scale [embedded] [worker]
"""

import json
import re
import sys
from pathlib import Path

from benchmarks.bench_embedded import ingest
from benchmarks.rig import ALL_STAGES, cpu_seconds, deployed, local_broker, multiplied, scratch, titanium

COPIES = 100_000


def write(path, lines):
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in lines)
    return path


def on_kafka(file):
    """The CPU-seconds and the peak megabytes of one worker, its start-up left out."""
    with local_broker() as broker, deployed(broker, **ALL_STAGES) as deployment:
        worker = deployment.start_worker()
        deployment.mill.ingest([{"id": 0, "source": "bench", "content": "Ready"}], wait=True)
        cpu = cpu_seconds(worker.pid)
        deployment.mill.ingest_paths(file, wait=True)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]
        return cpu_seconds(worker.pid) - cpu, int(peak) / 1024


def commits(text):
    for number in range(COPIES):
        commit = {"id": f"{hash((number,)):040x}", "source": "gitlab", "timestamp": 1_700_000_000 + number}
        yield json.dumps(commit | {"content": {"message": text.format(number)}}).encode()


def main(engines):
    lines = titanium()
    with scratch() as folder:
        once, tenfold = (write(folder / f"{times}.jsonl", multiplied(lines, times)) for times in (1, 10))
        size = len(lines)
        # A child's peak memory starts from its parent's.
        del lines
        same, distinct = write(folder / "a.jsonl", commits("Fix lint")), write(folder / "b.jsonl", commits("Fix {}"))
        for name in engines:
            measure = {"embedded": ingest, "worker": on_kafka}[name]
            (small, _), (large, peak) = measure(once), measure(tenfold)
            print(f"{name}: {small / size * 1e6:.0f} µs of CPU an artifact at {size:,}, ", end="")
            print(
                f"{large / size * 1e5:.0f} µs at {size * 10:,} ({large / small / 10:.2f}x), peak {peak:.0f} MB",
                flush=True,
            )
            print(f"  {COPIES:,} copies of one text cost {measure(same)[0] / measure(distinct)[0]:.2f}x distinct texts")


if __name__ == "__main__":
    main(sys.argv[1:] or ["embedded", "worker"])
