"""Seconds from sending an artifact, or its deletion, until another Mill's search shows it, on both engines."""

import time

import numpy as np

from benchmarks.rig import deployed, local_broker, scratch
from factmill import Mill, Settings
from factmill.testing import deleted, issue
from tests.support import until

ROUNDS = 30


def measure(engine, settings):
    with Mill(settings) as sender, Mill(settings) as node:

        def delay(artifact, word, count):
            began = time.perf_counter()
            sender.ingest([artifact])
            until(lambda: len(node.search(word).results) == count)
            return time.perf_counter() - began

        delay(issue("A-0", "first"), "first", 1)
        added = [delay(issue(f"A-{n}", f"word{n}"), f"word{n}", 1) for n in range(1, ROUNDS + 1)]
        gone = [delay(deleted("youtrack", f"A-{n}"), f"word{n}", 0) for n in range(1, ROUNDS + 1)]
    for name, delays in (("searchable", added), ("gone", gone)):
        print(f"{engine}: {name} after {np.median(delays):.2f} s, at worst {max(delays):.2f} s", flush=True)


def main():
    with scratch() as folder:
        measure("embedded", Settings.alone(data=folder, embedder="none"))
    with local_broker() as broker, deployed(broker, links={"enabled": True}) as deployment:
        deployment.start_worker()
        measure("Kafka", deployment.mill.settings)


if __name__ == "__main__":
    main()
