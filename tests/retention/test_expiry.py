"""What is older than its type's age is withdrawn, and in the end nothing of it is left."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from factmill import Mill, Settings, UsageError
from factmill.application.mill import services_of
from factmill.models.rules import Rules
from factmill.processors.messages import Arrival, Version, pack, to_json
from factmill.processors.state import NoRows, State
from factmill.processors.step import Record, Step
from factmill.processors.topics import VERSIONS
from factmill.processors.track.stage import Track
from factmill.streams.embedded import batch
from factmill.testing import comment, commit, deleted, issue, metric
from tests.rules.store import assert_like_a_fresh_ingest
from tests.support import running, until

DATA = Path("data")
DAY_MS = 86_400_000


class Clock:
    """Moves the time that the embedded engine sees."""

    def __init__(self, monkeypatch):
        self._days = 0
        real = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: real() + int(self._days * DAY_MS) * 1_000_000)

    def pass_days(self, days):
        self._days += days

    def ago(self, days):
        return days_ago(days - self._days)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def keeping(**retention):
    return Mill(Settings.alone(data=DATA, embedder="none", retention=retention))


def live(mill):
    return [record.ref for record in mill.provenance()]


def stored(mill):
    return [artifact.ref for artifact in mill.artifacts()]


def track_counts(mill):
    return next(stage.counts for stage in mill.status().stages if stage.name == "track")


def row_counts():
    with closing(sqlite3.connect(DATA / "factmill.db")) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: db.execute(f'SELECT count(*) FROM "{name}"').fetchone()[0] for name in tables}


def test_what_expires_is_withdrawn_like_a_deletion_and_stays_out(clock):
    old = commit("a1b2c3d4", "Fixes PAY-1 by raising the pool size", timestamp=clock.ago(20))
    with keeping(commit="30d") as mill:
        mill.ingest([issue("PAY-1", "Checkout hangs", timestamp=clock.ago(400)), old])
        assert "gitlab:a1b2c3d4" in [hit.provenance.ref for hit in mill.search("pool size").results]
        assert any(link.label == "fixes" for link in mill.relationships())

        clock.pass_days(11)
        mill.wait()

        assert stored(mill) == ["youtrack:PAY-1"]
        assert mill.search("pool size").results == []
        assert_like_a_fresh_ingest(mill)

        mill.ingest([old])

        assert stored(mill) == ["youtrack:PAY-1"]
        assert (track_counts(mill)["artifacts_expired"], track_counts(mill)["stale"]) == (1, 1)
        assert mill.status().artifacts == 1


def test_an_edit_starts_the_age_again(clock):
    with keeping(issue="30d") as mill:
        mill.ingest([issue(key, f"Title of {key}", timestamp=clock.ago(29)) for key in ("A-1", "A-2")])
        mill.ingest([{"source": "youtrack", "id": "A-2", "partial": True, "state": "Done", "updated": clock.ago(0)}])

        clock.pass_days(2)
        mill.wait()

        assert live(mill) == ["youtrack:A-2"]


def test_an_artifact_with_no_time_ages_from_its_first_arrival(clock):
    with keeping(metric="30d") as mill:
        mill.ingest([metric("kept", "Latency is 200 ms"), metric("deleted", "Uptime is 99%")])
        mill.delete("analytics:deleted")
        clock.pass_days(29)
        mill.ingest([metric("kept", "Latency is 300 ms")])
        assert stored(mill) == ["analytics:deleted", "analytics:kept"]

        clock.pass_days(2)
        mill.wait()

        assert stored(mill) == []


def test_a_deletions_marker_stops_late_versions_until_it_is_past_the_horizon(clock):
    reading = metric("latency", "Latency is 200 ms", timestamp=clock.ago(10))
    with keeping(metric="30d") as mill:
        mill.ingest([reading, deleted("analytics", "latency", updated=clock.ago(5))])
        clock.pass_days(24)
        mill.ingest([reading])
        assert (stored(mill), live(mill)) == (["analytics:latency"], [])

        clock.pass_days(2)
        mill.ingest([reading])

        assert stored(mill) == []


def test_comments_go_with_their_parent_in_bounded_steps(clock, monkeypatch):
    monkeypatch.setattr(batch, "_TICK_ROWS", 4)
    comments = [comment("youtrack:A-1", number, f"Remark {number}", timestamp=clock.ago(1)) for number in range(10)]
    with keeping(issue="30d") as mill:
        mill.ingest([issue("A-1", "Upload fails", timestamp=clock.ago(29)), *comments])
        mill.wait()
        clock.pass_days(2)
        services = services_of(mill)

        left = []
        while services.engine.advance(services.topology.stage("track")):
            left.append(len(stored(mill)))

        assert left == [7, 3, 0]


@pytest.mark.parametrize("order", [list, reversed])
def test_the_comments_of_an_issue_that_arrives_too_old_are_hidden_and_go_too(clock, order):
    thread = [issue("A-1", "Upload fails", timestamp=clock.ago(90)), comment("youtrack:A-1", 1, "Seen here too")]
    with keeping(issue="30d") as mill:
        for artifact in order(thread):
            mill.ingest([artifact])
        assert live(mill) == []

        clock.pass_days(2)
        mill.wait()

        assert stored(mill) == []


def test_retention_reaches_what_was_stored_before_it_was_set_or_by_a_process_without_it(clock):
    with keeping() as unlimited, keeping(metric="30d") as limited:
        unlimited.ingest([metric("before", "Latency is 200 ms", timestamp=clock.ago(40))])
        limited.wait()
        assert stored(limited) == []

        unlimited.ingest([metric("after", "Latency is 300 ms", timestamp=clock.ago(50))])
        assert live(limited) == ["analytics:after"]
        limited.wait()

        assert stored(limited) == []


@pytest.mark.parametrize("later", [{"metric": "1y"}, {}])
def test_a_longer_age_or_none_lets_the_same_version_in_again(clock, later):
    reading = metric("latency", "Latency is 200 ms", timestamp=clock.ago(40))
    with keeping(metric="30d") as mill:
        mill.ingest([reading])
        assert live(mill) == []

    with keeping(**later) as mill:
        mill.ingest([reading])
        clock.pass_days(2)
        mill.wait()

        assert live(mill) == ["analytics:latency"]


def test_a_steady_flow_of_readings_leaves_a_store_of_bounded_size(clock):
    counts = []
    with keeping(metric="3d") as mill:
        for day in range(36):
            texts = [f"Latency of PAY-{day} is {100 + hour} ms" for hour in range(6)]
            readings = [metric(f"{day}-{n}", text, timestamp=clock.ago(0.5)) for n, text in enumerate(texts)]
            too_old = metric(f"{day}-old", "Uptime is 99%", timestamp=clock.ago(9))
            mill.ingest([*readings, too_old, deleted("analytics", f"{day}-0")])
            counts.append(row_counts())
            clock.pass_days(1.01)

        assert len(live(mill)) == 15
    assert counts[-1] == counts[17]


def test_a_server_expires_artifacts_with_no_write_and_a_follower_gets_a_deletion(clock):
    with keeping(metric="30d") as mill:
        mill.ingest([metric("latency", "Latency is 200 ms", timestamp=clock.ago(29))])
        with closing(mill.export("artifacts", follow=True)) as changes:
            next(changes)

            with running(services_of(mill).pipeline.run_stages):
                clock.pass_days(2)
                until(lambda: not stored(mill))

            assert json.loads(next(changes)) == deleted("analytics", "latency", scope="default")


def test_nothing_is_stored_for_retention_unless_it_is_set():
    with keeping() as mill:
        mill.ingest([metric("latency", "Latency is 200 ms")])
        mill.wait()

    assert row_counts()["state:track"] == 1


def test_a_released_row_expires_unless_it_is_a_marker_which_has_no_type():
    then = datetime(2020, 1, 1, tzinfo=UTC)
    reading = Version("reading", "analytics", "default", "metric", "Latency is 200 ms", then)
    marker = Version("marker", "analytics", "default", updated=then, deleted=True)
    rows = State(NoRows())
    rows.put(b"a" + reading.key, msgspec.msgpack.encode([to_json(reading), "fact-1", b"rank"]))
    rows.put(b"a" + marker.key, msgspec.msgpack.encode([to_json(marker), None, None]))
    track = Track(Rules(retention={"metric": "30d"}))
    now = time.time_ns() // 1_000_000
    step = Step(rows)

    track.recheck([Record(*track.expiry.next_tick(rows, now, 10), now)], step)

    assert step.outputs[VERSIONS] == [(reading.key, None)]
    assert track.expiry.next_tick(step.state, now, 10) is None


def test_a_record_with_an_old_arrival_time_is_judged_by_the_last_tick():
    reading = Version("reading", "analytics", "default", "metric", "Up", datetime(2020, 1, 1, tzinfo=UTC))
    track = Track(Rules(retention={"metric": "30d"}))
    now = time.time_ns() // 1_000_000
    step = Step(NoRows())
    track.recheck([Record(*track.expiry.next_tick(step.state, now, 10), now)], step)

    track([Record(reading.key, pack(Arrival(to_json(reading), 0, ("artifacts", 0, 0))))], step)

    assert step.counts == {"stale": 1}


@pytest.mark.parametrize("age", ["30", "6m", "0d", "-1d", "1.5h"])
def test_an_age_that_could_be_misread_is_refused(age):
    with pytest.raises(UsageError, match=r"retention\.metric: .* such as 30d"):
        Settings.alone(retention={"metric": age})
