"""How many bytes all the stages write to Kafka for each byte of input, and at what rate, beside the first release."""

import json
import random
import subprocess
import sys
from statistics import median

from benchmarks.release import CONTENDERS, RELEASE, environment_of
from benchmarks.rig import ALL_STAGES, REPEATS, cpu_seconds, deployed, local_broker, scratch, titanium
from tests.support import COMMAND

READINGS = 50_000
SERIES = 100


def readings():
    """Each series has a reading a minute, as in an export of a monitoring system."""
    draw = random.Random(0)
    for number in range(READINGS):
        minute, series = divmod(number, SERIES)
        name, service = f"latency_p{90 + series % 10}", f"service-{series // 10}"
        content = {"metric": name, "value": round(draw.lognormvariate(5, 0.3), 1), "unit": "ms", "service": service}
        reading = {"id": f"{name}-{service}-{minute}", "source": "analytics", "type": "metric", "content": content}
        yield json.dumps(reading | {"timestamp": 1_770_000_000 + 60 * minute}).encode()


def bytes_by_topic(broker, contender, file):
    """The sizes of the broker's log files, and the worker's CPU-seconds. The first release cannot compress."""
    with deployed(broker, **ALL_STAGES) as deployment:
        variables = environment_of(contender) | deployment.env
        if contender != RELEASE:
            variables["FACTMILL_KAFKA_COMPRESSION"] = "zstd"
        ingest = [*COMMAND, "ingest", file]
        subprocess.run(ingest, env=variables, cwd=deployment.folder, check=True, stdout=subprocess.DEVNULL)
        worker = deployment.start_worker(**variables)
        wait = [sys.executable, "-c", "import factmill; factmill.Mill().wait()"]
        subprocess.run(wait, env=variables, cwd=deployment.folder, check=True)
        sizes = {}
        for segment in (broker.folder / "data").glob(f"{deployment.prefix}*/*.log"):
            topic = segment.parent.name.removeprefix(deployment.prefix).rpartition("-")[0]
            sizes[topic] = sizes.get(topic, 0) + segment.stat().st_size
        return sizes, cpu_seconds(worker.pid)


def main(contenders):
    with scratch() as folder, local_broker() as broker:
        for name, lines in {"Metric readings": readings, "Titanium": titanium}.items():
            file = folder / "input.jsonl"
            records = list(lines())
            size = file.write_bytes(b"\n".join(records) + b"\n")
            for contender in contenders:
                runs, seconds = zip(*(bytes_by_topic(broker, contender, file) for _ in range(REPEATS)), strict=True)
                by_stages = median(sum(run.values()) - run["artifacts"] for run in runs) / size
                in_all = median(sum(run.values()) for run in runs) / size
                print(f"{name}, {contender}: {by_stages:.2f} times the input, and {in_all:.2f} with the input's topic")
                print(f"  {len(records) / median(seconds):,.0f} artifacts for each of the worker's CPU-seconds")
                largest = sorted(runs[-1].items(), key=lambda topic: -topic[1])[:12]
                print("  " + ", ".join(f"{topic} {written / size:.2f}" for topic, written in largest), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or CONTENDERS)
