"""The stack under steady ingest and queries, with a worker killed and Redis restarted, and then a burst.

It fails on any 5xx or broken connection, any lost artifact, memory that goes on growing, or a burst that is queued.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import signal
import statistics
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import aiohttp
import psutil

from benchmarks.rig import scratch
from factmill import Mill, Settings
from ops.demo_traffic import SCOPE, incident, query
from ops.local_stack import Stack

CLIENTS = 32
INCIDENTS_A_SECOND = 3
BURST = 400
FAULTS = {0.2: "worker", 0.35: "redis"}
"""What is killed, by the share of the run that has passed."""
FLAT = 0.10
"""The most that a process may grow from the run's third quarter to its last."""
SHORTEST_FOR_MEMORY = 5
"""Minutes. Before that, a worker that was killed is still warming up."""


class Soak:
    def __init__(self, stack: Stack, session: aiohttp.ClientSession, seconds: float) -> None:
        self.statuses: Counter[int | str] = Counter()
        self.latencies: defaultdict[str, list[float]] = defaultdict(list)
        self.memory: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
        self.acknowledged: set[str] = set()
        self._stack, self._session, self._seconds = stack, session, seconds
        self._began, self._newest = time.monotonic(), 1

    @property
    def progress(self) -> float:
        return (time.monotonic() - self._began) / self._seconds

    async def run(self) -> None:
        await asyncio.gather(
            self._ingest(), self._strike(), self._weigh(), self._look(), *map(self._ask, range(CLIENTS))
        )

    async def burst(self) -> Counter[int | str]:
        """Questions that no cache has seen, all at once."""
        self.statuses = Counter()
        questions = [{"query": f"What fixed OPS-{n}, and why did host {n} fail?", "scope": SCOPE} for n in range(BURST)]
        await asyncio.gather(*(self._post("/v1/ask", body, "burst") for body in questions))
        return self.statuses

    async def _post(self, route: str, body: object, timed_as: str = "") -> dict | None:
        began = time.monotonic()
        try:
            async with self._session.post(route, json=body) as response:
                document = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self.statuses[type(error).__name__] += 1
            return None
        is_bare = response.status in (429, 503) and "Retry-After" not in response.headers
        self.statuses[f"{response.status} without Retry-After" if is_bare else response.status] += 1
        if response.status != 200:
            await asyncio.sleep(float(response.headers.get("Retry-After", 1)))
            return None
        self.latencies[timed_as or route].append(time.monotonic() - began)
        return json.loads(document)

    async def _ingest(self) -> None:
        chance, numbers = random.Random(0), itertools.count(1)
        for second in itertools.count(1):
            if self.progress >= 1:
                return
            batch = list(itertools.islice(numbers, INCIDENTS_A_SECOND))
            artifacts = [artifact for number in batch for artifact in incident(number, chance)]
            if report := await self._post("/v1/artifacts", artifacts):
                assert report["accepted"] == len(artifacts), report
                self.acknowledged |= {f"{artifact['source']}:{artifact['id']}" for artifact in artifacts}
                self._newest = batch[-1]
            await asyncio.sleep(self._began + second - time.monotonic())

    async def _ask(self, client: int) -> None:
        chance = random.Random(client)
        while self.progress < 1:
            await self._post(*query(self._newest, chance))

    async def _look(self) -> None:
        """Times a write until it is searchable, every five seconds."""
        for number in itertools.count(1):
            if self.progress >= 1:
                return
            artifact = {"source": "probe", "id": number, "content": f"Probe number {number}", "scope": SCOPE}
            if await self._post("/v1/artifacts?wait=true", artifact, "until found"):
                self.acknowledged.add(f"probe:{number}")
            await asyncio.sleep(5)

    async def _strike(self) -> None:
        for share, service in FAULTS.items():
            await asyncio.sleep((share - self.progress) * self._seconds)
            self._stack.of(service)[0].process.kill()

    async def _weigh(self) -> None:
        while (progress := self.progress) < 1:
            for replica in (*self._stack.of("node"), *self._stack.of("worker")):
                if replica.process.poll() is None:
                    # The resident size counts the index's mapped file once for each connection.
                    held = psutil.Process(replica.process.pid).memory_info()
                    self.memory[replica.name].append((progress, held.rss - getattr(held, "shared", 0)))
            await asyncio.sleep(1)


async def _load(stack: Stack, seconds: float) -> tuple[Soak, Counter[int | str], Counter[int | str]]:
    async with aiohttp.ClientSession(
        stack.url("node"),
        headers={"Authorization": f"Bearer {stack.token}"},
        # The server closes a connection that has been idle for 5 s.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(60),
    ) as session:
        soak = Soak(stack, session, seconds)
        await soak.run()
        return soak, soak.statuses, await soak.burst()


def _lost(stack: Stack, acknowledged: set[str]) -> tuple[set[str], int]:
    """The artifacts that lack provenance or an enriched record, and how many supporters the facts have in all."""
    settings = Settings.alone(broker=stack.broker.address, scope=SCOPE, embedder="none", data=stack.folder / "check")
    with Mill(settings) as mill:
        mill.wait(300)
        missing = acknowledged - {record.ref for record in mill.provenance()}
        missing |= acknowledged - {record.ref for record in mill.enriched()}
        return missing, sum(fact.supporter_count for fact in mill.facts())


def _growth(name: str, samples: list[tuple[float, int]]) -> float:
    quarters = [statistics.median(rss for at, rss in samples if int(4 * at) == n) / 2**20 for n in range(4)]
    growth = quarters[3] / quarters[2] - 1
    print(f"{name:<14} MiB by quarter: {' '.join(f'{each:.0f}' for each in quarters)} ({growth:+.1%} in the last)")
    return growth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    minutes = parser.parse_args().minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with scratch() as folder, Stack(folder, os.environ, without=["demo", "postgres", "sink"]) as stack:
        soak, steady, burst = asyncio.run(_load(stack, 60 * minutes))
        missing, supporters = _lost(stack, soak.acknowledged)
        restarts = {replica.name: replica.restarts for replica in stack.replicas if replica.restarts}
        errors = [line for each in stack.replicas for line in _lines(each.log) if '"level": "error"' in line]
    print(f"{minutes:g} minutes, {CLIENTS} clients, embedder {os.environ.get('FACTMILL_EMBEDDER') or 'by default'}")
    print(f"responses: {dict(steady)}; restarts: {restarts}; errors logged: {len(errors)}", *errors[:5], sep="\n")
    print(f"artifacts: {len(soak.acknowledged):,} acknowledged, {len(missing)} lost, {supporters:,} supporters")
    print(f"burst of {BURST}: {dict(burst)}")
    for route, times in sorted(soak.latencies.items()):
        median, slow = (1000 * sorted(times)[int(share * len(times))] for share in (0.5, 0.99))
        print(f"{route:<14} {len(times):>7,} served, median {median:,.0f} ms, 99th percentile {slow:,.0f} ms")
    growth = max(_growth(name, samples) for name, samples in soak.memory.items())
    checks = {
        "no 5xx": set(steady) <= {200, 429},
        "no artifact lost or doubled": not missing and supporters == len(soak.acknowledged) > 0,
        "only what was killed restarted": restarts == {f"{service}-1": 1 for service in FAULTS.values()},
        "overload is shed, with Retry-After": set(burst) <= {200, 429, 503} and 0 < burst[200] < BURST,
    }
    if minutes >= SHORTEST_FOR_MEMORY:
        checks["flat memory"] = growth <= FLAT
    else:
        print(f"memory is judged only in a run of {SHORTEST_FOR_MEMORY} minutes or more")
    for check, has_passed in checks.items():
        print("pass" if has_passed else "FAIL", check)
    sys.exit(not all(checks.values()))


def _lines(log: Path) -> list[str]:
    return log.read_text().splitlines() if log.exists() else []


if __name__ == "__main__":
    main()
