"""Artifact to fact at a steady rate, between stock clients, and what an idle worker costs."""

import time
from statistics import quantiles

from benchmarks.rig import cpu_seconds, deployed, local_broker, titanium
from benchmarks.steady_load import latencies, with_distinct_texts

RATE = 500
# The broker is new, and its JIT compiler takes a core at first.
WARM_UP_SECONDS = 60
SECONDS = 30
IDLE_SECONDS = 15


def main():
    lines = with_distinct_texts(titanium()[::2])[: RATE * (WARM_UP_SECONDS + SECONDS)]
    with local_broker() as broker, deployed(broker) as deployment:
        worker = deployment.start_worker()
        deployment.mill.ingest([{"id": n, "source": "bench", "content": f"Ready {n}"} for n in range(50)], wait=True)
        warm = sorted(latencies(broker, deployment, lines, RATE))[RATE * WARM_UP_SECONDS :]
        percentiles = quantiles([seconds for _, seconds in warm], n=100)
        deployment.mill.wait()
        cpu = cpu_seconds(worker.pid)
        time.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(worker.pid) - cpu) / IDLE_SECONDS
    print(f"Artifact to fact at {RATE} a second for {SECONDS} s, one worker:")
    print(f"  median {percentiles[49] * 1000:.0f} ms, 99th percentile {percentiles[98] * 1000:.0f} ms")
    print(f"An idle worker uses {idle:.1%} of a core")


if __name__ == "__main__":
    main()
