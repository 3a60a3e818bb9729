"""Hooks, retention, erasure and repair hold when one store has them all."""

import time

from factmill.processors.topics import DEAD_LETTERS
from factmill.testing import Harness, comment, issue, metric
from tests.byte_search import files_with
from tests.rules.example_hooks import stamp, triage_3
from tests.rules.store import assert_like_a_fresh_ingest
from tests.rules.test_repair import execute
from tests.support import exports, published

SECRET = "quixotically"
EXTRACT = {"extract": [triage_3]}


def test_a_repair_keeps_out_what_was_erased_or_has_expired():
    leak = issue("PAY-1", f"The lint job prints {SECRET} in its log", updated=1_770_000_000)
    artifacts = [
        leak,
        comment("youtrack:PAY-1", 1, f"Yes, {SECRET} is there", updated=1_770_000_001),
        issue("PAY-2", "Follows PAY-1 and PAY-3", updated=1_770_000_002),
        issue("PAY-3", "Rotate the keys", updated=1_770_000_003),
        metric("old", "Login success rate: 91%", timestamp=1_000_000_000),
        metric("new", "Login success rate: 97%", timestamp=int(time.time())),
    ]
    with Harness(hooks=EXTRACT | {"transform": [stamp]}, retention={"metric": "30d"}) as harness:
        mill = harness.mill
        harness.send(*artifacts)
        [letter] = published(mill, DEAD_LETTERS)
        assert SECRET.encode() in letter.value
        mill.erase("youtrack:PAY-1")
        before = exports(mill)
        assert mill.apply(repair=True).repair.lost == []

        execute(mill, 'DELETE FROM "state:track"', 'DELETE FROM "topic:facts"', 'DELETE FROM "state:link"')
        assert mill.apply(repair=True).repair.lost
        harness.send(*artifacts)

        assert exports(mill) == before
        assert sorted(each.ref for each in mill.provenance()) == ["analytics:new", "youtrack:PAY-2", "youtrack:PAY-3"]
        assert_like_a_fresh_ingest(mill, hooks=EXTRACT)
        assert files_with(mill.settings.data, SECRET) == []
