"""What one new entry of `links.names` costs on Titanium beside a fresh ingest, and how long new input waits."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from benchmarks.rig import cpu_seconds, deployed, local_broker, scratch, titanium, titanium_files
from benchmarks.steady_load import latencies, with_distinct_texts
from factmill import Mill, Settings
from tests.support import factmill

LINKS = {"names": {"widget:table": ["tableview", "table view"]}}
RATE = 100
SECONDS = 75


def command_cpu(*arguments, **env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    factmill(*arguments, env=env | {"FACTMILL_EMBEDDER": "none"})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report_cpu(engine, ingest, apply):
    print(f"{engine}: ingest {ingest:.1f} s of CPU, apply {apply:.1f} s, ratio {apply / ingest:.2f}", flush=True)


def embedded():
    with scratch() as folder:
        ingest = command_cpu("ingest", *titanium_files(), FACTMILL_DATA=str(folder))
        apply = command_cpu("apply", FACTMILL_DATA=str(folder), FACTMILL_LINKS=json.dumps(LINKS))
    report_cpu("Embedded", ingest, apply)


def apply_on_kafka(deployment, links):
    """Return when the change began, when the last sweep was seen, and when the call returned."""
    with Mill(Settings.alone(**deployment.settings | {"links": links})) as mill:
        began = time.monotonic()
        seen = [began]
        mill.apply(wait=True, progress=lambda sweeps: seen.append(time.monotonic()))
        return began, seen[-1], time.monotonic()


def new_artifacts(lines):
    """Copies with ids and texts of their own, in the scope that is being swept."""
    for line in with_distinct_texts(lines[::8])[: RATE * SECONDS]:
        artifact = json.loads(line)
        yield json.dumps(artifact | {"id": f"new-{artifact['id']}", "content": f"New: {artifact['content']}"}).encode()


def on_kafka():
    lines = titanium()
    with local_broker() as broker, deployed(broker, links={"enabled": True}) as deployment:
        worker = deployment.start_worker()
        deployment.mill.ingest([{"id": "ready", "source": "bench", "content": "Ready"}], wait=True)
        started = cpu_seconds(worker.pid)
        deployment.mill.ingest(lines)
        deployment.mill.wait()
        ingested = cpu_seconds(worker.pid)
        apply_on_kafka(deployment, LINKS)
        report_cpu("A worker", ingested - started, cpu_seconds(worker.pid) - ingested)

        # Taking the entry away again sweeps the same versions, now beside new input.
        fresh = list(new_artifacts(lines))
        with ThreadPoolExecutor() as threads:
            applying = threads.submit(apply_on_kafka, deployment, {})
            taken = latencies(broker, deployment, fresh, RATE)
            began, swept, ended = applying.result()
    meanwhile = [seconds for due, seconds in taken if began <= due <= swept]
    percentiles = quantiles(meanwhile, n=100)
    print(f"Artifact to fact for {len(meanwhile):,} at {RATE} a second, during a sweep of {swept - began:.0f} s:")
    print(f"  median {percentiles[49] * 1000:.0f} ms, 99th percentile {percentiles[98] * 1000:.0f} ms")
    print(f"`apply --wait` returned after {ended - began:.0f} s of the stream's {SECONDS}")


if __name__ == "__main__":
    embedded()
    on_kafka()
