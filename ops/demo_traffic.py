"""Made-up incidents and questions about them, in the scope `demo`, to keep the dashboards moving.

STACK_TOKEN=... python ops/demo_traffic.py http://127.0.0.1:8080
"""

import argparse
import hashlib
import itertools
import os
import random
import signal
import sys
import time
from datetime import UTC, datetime
from typing import Any

import httpx

SCOPE = "demo"
SERVICES = ("checkout", "gateway", "billing", "search", "inventory", "shipping", "login", "reporting")
FAULTS = {
    "times out under load": "its connection pool is too small",
    "returns stale prices": "its cache is never invalidated",
    "leaks memory": "finished requests stay in a map",
    "drops webhooks": "its retry queue has no backoff",
    "rejects valid tokens": "its clock has drifted",
}
_REGIONS = ("Dublin", "Virginia", "Tokyo", "Sydney", "Frankfurt", "Oregon", "Mumbai")
_UNANSWERABLE = ("Who painted the harbour lighthouse?", "How long do giraffes sleep?")
# After so many, the incidents are edited and no more are added, so a stack that is left running stays small.
_INCIDENTS = 2000


def incident(number: int, chance: random.Random) -> list[dict[str, Any]]:
    """An issue, its cause and its fix; a wiki page that says the same; and two measurements that may disagree."""
    service, (fault, cause), region = chance.choice(SERVICES), chance.choice([*FAULTS.items()]), chance.choice(_REGIONS)
    key, rate = f"OPS-{number}", chance.randint(90, 99)
    title = f"The {service} service {fault} in {region} on host {number}"
    sha = hashlib.sha1(key.encode(), usedforsecurity=False).hexdigest()
    measure = f"Success rate of {service} host{number}"
    fields = {"project": "OPS", "status": chance.choice(["Open", "Done"]), "components": [service]}
    drafts = [
        ("youtrack", key, "issue", title, {"metadata": fields}),
        ("youtrack", f"{key}/comment-1", "comment", f"It {fault} because {cause}.", {"parent": f"youtrack:{key}"}),
        ("gitlab", sha, "commit", f"Repair {service} in {region}\n\nFixes {key}.", {}),
        ("wiki", f"incident-{number}", "page", title if chance.random() < 0.6 else f"{title} again", {}),
        ("analytics", f"rate-{number}", "metric", f"{measure}: {rate}%", {}),
        ("docs", f"report-{number}", "page", f"{measure}: {rate - chance.choice([0, 0, 7])}%", {}),
    ]
    now = datetime.now(UTC).isoformat()
    return [
        {"source": source, "id": id, "type": kind, "content": content, "timestamp": now, "scope": SCOPE, **more}
        for source, id, kind, content, more in drafts
    ]


def query(newest: int, chance: random.Random) -> tuple[str, dict[str, Any]]:
    """A route and a body. Some queries are far more popular than others, as they are with people."""
    service = SERVICES[min(int(chance.expovariate(0.5)), len(SERVICES) - 1)]
    fault, key = chance.choice([*FAULTS]), f"OPS-{chance.randint(1, newest)}"
    choices = {
        ("/v1/search", f"{service} {fault}"): 8,
        ("/v1/search", key): 3,
        ("/v1/context", f"{service} {fault}"): 2,
        ("/v1/ask", f"Why does it happen that the {service} service {fault}?"): 3,
        ("/v1/ask", f"What fixed {key}?"): 2,
        ("/v1/ask", f"What fixed {key}, and what is the success rate of {service}?"): 1,
        ("/v1/ask", chance.choice(_UNANSWERABLE)): 1,
    }
    [(route, text)] = chance.choices([*choices], [*choices.values()])
    return route, {"query": text, "scope": SCOPE}


def _feedback(found: dict[str, Any], chance: random.Random) -> list[dict[str, Any]]:
    """A click, most often near the top, and a rating."""
    chosen = found["results"][min(int(chance.expovariate(1)), len(found["results"]) - 1)]
    signals = [{"kind": "click", "fact_id": chosen["fact_id"]}, {"kind": "rating", "rating": chance.randint(3, 5)}]
    return [{"query_id": found["query_id"], "scope": SCOPE, **signal} for signal in signals]


def _one_round(node: httpx.Client, count: int, chance: random.Random) -> None:
    artifacts = incident(count % _INCIDENTS + 1, chance)
    if count % 300 == 0:
        artifacts.append({"id": "with-no-content", "source": "wiki", "scope": SCOPE})
    node.post("/v1/artifacts", json=artifacts).raise_for_status()
    # A cached page says that the next incident does not exist, so that incident invalidates it.
    next_issue = f"youtrack:OPS-{(count + 1) % _INCIDENTS + 1}"
    registration = {"scope": SCOPE, "key": f"page:{next_issue}", "on": {next_issue: None}}
    node.post("/v1/dependencies", json=registration).raise_for_status()
    for _ in range(5):
        route, body = query(min(count + 1, _INCIDENTS), chance)
        found = node.post(route, json=body).raise_for_status().json()
        if found.get("results") and chance.random() < 0.5:
            node.post("/v1/feedback", json=_feedback(found, chance)).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="a node's address")
    url, token, chance = parser.parse_args().url, os.environ.get("STACK_TOKEN"), random.Random(0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with httpx.Client(base_url=url, headers=headers, timeout=30, trust_env=False) as node:
        for count in itertools.count():
            try:
                _one_round(node, count, chance)
            except httpx.HTTPError as error:
                print(f"{url}: {error}", file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__":
    main()
