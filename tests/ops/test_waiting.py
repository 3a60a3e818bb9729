"""How waits and latencies are worked out, without a broker."""

from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from factmill.application.backlog_metrics import BacklogMetrics
from factmill.processors.topics import ARTIFACTS, DEPENDENCIES, NOTES
from factmill.streams.backlog import PartitionBacklog, WaitTimer
from factmill.streams.kafka.arrival_times import earliest_arrival, with_arrival

PARTITION = TopicPartition("notes", 0)


def scraped(collector, now, *backlogs):
    return {
        (sample.name.removeprefix("factmill_"), *sample.labels.values()): sample.value
        for family in collector.of([PartitionBacklog(*backlog) for backlog in backlogs], now)
        for sample in family.samples
    }


def fetched(count, arrived):
    """What a stage reads of a batch that another has written."""
    records = with_arrival({PARTITION: [(b"key", b"value")] * count}, arrived)[PARTITION]
    return [SimpleNamespace(headers=getattr(record, "headers", [])) for record in records]


def test_a_wait_is_that_of_the_oldest_record_that_is_left():
    timer = WaitTimer()

    assert timer.waited(position=0, end=10, now=100) == 0
    assert timer.waited(position=0, end=20, now=130) == 30
    assert timer.waited(position=9, end=30, now=160) == 60
    assert timer.waited(position=10, end=30, now=190) == 60
    assert timer.waited(position=30, end=30, now=220) == 0
    assert timer.waited(position=30, end=31, now=9000) == 0


def test_a_topic_that_is_created_again_starts_a_new_wait():
    timer = WaitTimer()
    timer.waited(position=0, end=500, now=0)

    assert timer.waited(position=0, end=3, now=60) == 0


def test_a_backlog_of_a_day_is_timed_to_a_percent_from_few_sightings():
    timer = WaitTimer()
    for second in range(0, 86_400, 5):
        timer.waited(position=0, end=second + 1, now=second)

    assert len(timer._sightings) < 1000
    assert timer.waited(position=40_000, end=86_400, now=86_400) == pytest.approx(46_400, rel=0.01)


def test_records_behind_an_open_transaction_are_told_from_those_that_can_be_read():
    collector = BacklogMetrics()
    backlogs = [("normalize", "in", 0, 4, 10, 25), ("normalize", "in", 1, 7, 7, 7)]
    scraped(collector, 0, *backlogs)

    assert scraped(collector, 40, *backlogs) == {
        ("stage_lag_seconds", "normalize"): 40,
        ("open_transaction_records", "normalize", "in"): 15,
        ("open_transaction_seconds", "normalize", "in"): 40,
        ("partition_lag_records", "normalize", "0"): 6,
        ("partition_lag_records", "normalize", "1"): 0,
        ("partition_records_total", "normalize", "0"): 25,
        ("partition_records_total", "normalize", "1"): 7,
    }


def test_one_short_transaction_after_another_is_not_a_long_one():
    collector = BacklogMetrics()
    for scrape in range(10):
        stable_end = 10 * scrape
        found = scraped(collector, 30 * scrape, ("normalize", "in", 0, stable_end, stable_end, stable_end + 5))

        assert found["open_transaction_seconds", "normalize", "in"] == 0


def test_a_fetch_that_begins_inside_a_large_batch_still_finds_its_arrival_time():
    records = fetched(5000, arrived=1234)

    assert sum(bool(record.headers) for record in records) == 20
    assert earliest_arrival([(NOTES, records[1001:2000])]) == 1234


def test_a_batch_takes_the_earliest_arrival_of_its_inputs():
    artifact = SimpleNamespace(timestamp=700)

    assert earliest_arrival([(NOTES, fetched(3, arrived=900)), (ARTIFACTS, [artifact])]) == 700


def test_a_header_from_a_user_or_one_that_is_no_number_is_not_believed():
    damaged = SimpleNamespace(headers=[("factmill-arrived", b"soon"), ("factmill-arrived", None)])
    untimed = SimpleNamespace(timestamp=-1)

    assert earliest_arrival([(DEPENDENCIES, fetched(1, arrived=5)), (NOTES, [damaged]), (ARTIFACTS, [untimed])]) is None
