"""Issues whose text must go, and the ways in which a store comes to hold copies of it."""

import base64
import json
from pathlib import Path

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import VECTORS
from factmill.testing import comment, deleted, issue
from tests.byte_search import files_with

SECRET = "zqxjkvwpfh"
EARLIER = "bvqzxwjkdm"
REMARK = "kwzqvjxhbp"
HIDDEN = "xjpqzkvwgt"
REFUSED = "vkzjqwxpdf"
UNREADABLE = "qjwxzvkbhn"
WORDS = (SECRET, EARLIER, REMARK, HIDDEN, REFUSED, UNREADABLE)

QUESTION = "What is the database password?"
LEAK = issue("PAY-1", "Checkout fails", f"The database password is {SECRET} on staging.", updated="2026-03-02")
BYSTANDERS = [
    issue("OPS-7", "The certificate expires in June", "Renew it first. See PAY-1.", updated="2026-03-01"),
    issue("OPS-8", "Backups run at night", updated="2026-03-01"),
]
CACHE_ALL = {"l3_cost_ms": 0, "l3_confidence": 0}

_PLACES = {
    "factmill.db": "store",
    "catalog.db": "catalog",
    "keywords/": "keywords",
    "graphs/": "graphs",
    "cache-": "cache",
    "sessions.db": "sessions",
    "workers/": "workers",
}
DATA = Path("data")


def open_mill(**settings):
    return Mill(Settings.alone(**{"data": DATA, "embedder": "none", "cache": CACHE_ALL} | settings))


def live(mill, scope=None):
    return [record.ref for record in mill.provenance(scope=scope)]


def assert_gone():
    assert files_with(DATA, *WORDS) == []


def places_with(folder, needle):
    """The kinds of file that hold something. A file of no known kind stands for itself."""
    paths = files_with(folder, needle)
    return {next((place for part, place in _PLACES.items() if part in path), path) for path in paths}


def vector_of(mill, ref):
    """The bytes of the vector of an artifact's fact, or None while it has none."""
    [fact_id] = [record.fact_id for record in mill.provenance() if record.ref == ref]
    for _, record in services_of(mill).engine.current(VECTORS, f"default/{fact_id}".encode()):
        return base64.b64decode(json.loads(record)["embeddings"][0]["data"])
    return None


def leave_copies(mill, scope="default"):
    """Store PAY-1 with an earlier version and a comment, PAY-2 as deleted with a hidden comment, and dead letters."""
    mill.ingest([*BYSTANDERS, issue("PAY-1", f"Token {EARLIER} leaked", updated="2026-03-01")], scope=scope, wait=True)
    mill.search("token", scope=scope)
    mill.ingest(
        [
            LEAK,
            comment("youtrack:PAY-1", 1, f"I changed it to {REMARK}", timestamp="2026-03-03"),
            issue("PAY-2", "Refunds are slow"),
            comment("youtrack:PAY-2", 1, f"My phone's code is {HIDDEN}"),
            deleted("youtrack", "PAY-2"),
            issue("PAY-1", f"Now it is {REFUSED}", updated="some day"),
            b'{"source": "youtrack", "id": "PAY-1", "content": "\xff %b' % UNREADABLE.encode(),
            json.dumps({"id": "PAY-10", "source": "youtrack"}).encode(),
        ],
        scope=scope,
        wait=True,
    )
    ask_around(mill, scope)


def ask_around(mill, scope="default"):
    """Leave the text in a node's index, cache and sessions, beside a turn that is about something else."""
    assert SECRET in mill.ask(QUESTION, scope=scope).answer
    mill.ask(QUESTION, session="leak", scope=scope)
    mill.ask("When does the certificate expire?", session="other", scope=scope)
    services_of(mill).tiers.sweeper.settle()
