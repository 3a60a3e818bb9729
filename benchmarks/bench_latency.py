"""Artifact to fact at a steady rate, between stock clients, and what an idle worker costs."""

import json
import threading
import time
from statistics import quantiles

from confluent_kafka import Producer

from benchmarks.rig import cpu_seconds, deployed, following, local_broker, titanium

RATE = 500
# The broker is new, and its JIT compiler takes a core at first.
WARM_UP_SECONDS = 60
SECONDS = 30
IDLE_SECONDS = 15


def produce(broker, topic, lines, due):
    """On schedule, however slow the worker is. Latency counts from when each artifact was due."""
    producer = Producer({"bootstrap.servers": broker.address})
    for line, moment in zip(lines, due, strict=True):
        time.sleep(max(0, moment - time.monotonic()))
        producer.produce(topic, line)
    producer.flush()


def latencies(broker, deployment, lines):
    began = time.monotonic() + 1
    due = [began + number / RATE for number in range(len(lines))]
    waiting = {"{source}:{id}".format(**json.loads(line)): moment for line, moment in zip(lines, due, strict=True)}
    taken = []
    threading.Thread(target=produce, args=(broker, deployment.prefix + "artifacts", lines, due), daemon=True).start()
    with following(broker, deployment.prefix + "facts") as consumer:
        while waiting:
            assert time.monotonic() < due[-1] + 60, f"{len(waiting)} artifacts made no fact"
            if message := consumer.poll(0.1):
                for supporter in json.loads(message.value())["supporters"]:
                    if (moment := waiting.pop(supporter["ref"], 0)) >= began + WARM_UP_SECONDS:
                        taken.append(time.monotonic() - moment)
    return taken


def main():
    # A fact lists only its first 20 supporters, so texts are not repeated.
    distinct = list({json.dumps(json.loads(line)["content"]): line for line in titanium()[::2]}.values())
    # A stock producer refuses more than a megabyte, which leaves out one artifact.
    lines = [line for line in distinct if len(line) < 10**6][: RATE * (WARM_UP_SECONDS + SECONDS)]
    with local_broker() as broker, deployed(broker) as deployment:
        worker = deployment.start_worker()
        deployment.mill.ingest([{"id": n, "source": "bench", "content": f"Ready {n}"} for n in range(50)], wait=True)
        percentiles = quantiles(latencies(broker, deployment, lines), n=100)
        deployment.mill.wait()
        cpu = cpu_seconds(worker.pid)
        time.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(worker.pid) - cpu) / IDLE_SECONDS
    print(f"Artifact to fact at {RATE} a second for {SECONDS} s, one worker:")
    print(f"  median {percentiles[49] * 1000:.0f} ms, 99th percentile {percentiles[98] * 1000:.0f} ms")
    print(f"An idle worker uses {idle:.1%} of a core")


if __name__ == "__main__":
    main()
