"""docs/kafka.md counts the topics and partitions that `factmill topics` lists."""

import re

from tests.support import ROOT, factmill

PAGE = (ROOT / "docs/kafka.md").read_text()
MANAGED_PAGE = (ROOT / "docs/managed-kafka.md").read_text()
MSK_SERVERLESS_COMPACTED_PARTITIONS = 120


def partition_counts(listing, policy=""):
    return [int(count) for count in re.findall(rf"--partitions (\d+) .*cleanup.policy={policy}", listing)]


def test_the_documented_counts_are_those_of_the_default_settings(monkeypatch):
    monkeypatch.delenv("FACTMILL_EMBEDDER")
    listing = factmill("topics").stdout

    for label, policy in {"Compacted": "compact", "Kept by time": "delete", "All": ""}.items():
        counts = partition_counts(listing, policy)
        assert f"| {label} | {len(counts)} | {sum(counts)} |" in PAGE

    # The manifest has one partition, whatever the others have.
    other_compacted_topics = len(partition_counts(listing, "compact")) - 1
    most = (MSK_SERVERLESS_COMPACTED_PARTITIONS - 1) // other_compacted_topics
    assert f"Keep `kafka.partitions` at {most} or less" in MANAGED_PAGE
