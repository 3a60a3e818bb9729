import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from factmill import Settings
from factmill.application.mill import services_of
from factmill.cache.entries import unpack
from factmill.errors import UsageError
from factmill.telemetry import metrics
from factmill.testing import deleted, issue
from tests.cache.rig import filler, ids, send, settle, slow_search, stored
from tests.support import counting, until

pytestmark = pytest.mark.slow
DISK = issue("OPS-1", "Disk full")


@pytest.fixture
def clock(monkeypatch):
    """Moves the time of day on."""
    real, ahead = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(ahead))
    return ahead.append


def tiers(node, times=2, query="disk"):
    return [node.search(query).cache for _ in range(times)]


def test_the_disk_outlasts_a_restart_and_is_promoted_at_the_threshold(start):
    send(node := start(), DISK)
    node.search("disk")
    node.close()

    send(node := start(cache={"promote_after": 2}), issue("WEB-1", "Banner overlaps menu"))

    assert tiers(node, 3) == ["l3", "l3", "l1"]


def test_only_confident_and_costly_results_go_to_disk(start):
    node = start(cache={"l3_confidence": 0.7, "l1_entries": 0})
    cheap = start("b", cache={"l3_cost_ms": 60_000, "l1_entries": 0})
    send(node, DISK)
    cheap.wait()
    asked = [(node, "disk"), (node, "disk quota alarm"), (cheap, "disk")]
    for mill, query in asked:
        mill.search(query)
    settle(node, cheap)

    assert [mill.search(query).cache for mill, query in asked] == ["l3", "miss", "miss"]


def test_nodes_share_through_redis_unless_their_settings_differ(start, redis):
    first, second = start("a", redis=redis.url), start("b", redis=redis.url)
    third = start("c", redis=redis.url, search={"title_weight": 5})
    send(first, DISK)
    first.search("disk")
    send(first, issue("WEB-1", "Banner overlaps menu"))
    settle(first, second, third)

    assert tiers(second) == ["l2", "l1"]
    assert tiers(third) == ["miss", "l1"]


def test_hits_do_not_extend_a_life(start, clock):
    send(node := start(cache={"l1_seconds": 100, "l3_seconds": 250}), DISK)
    seen = []
    for _ in range(6):
        seen += tiers(node, 1)
        settle(node)
        clock(60)

    assert seen == ["miss", "l1", "l3", "l1", "l3", "miss"]


def test_memory_keeps_the_recently_used_and_nothing_large(start):
    send(node := start(cache={"l1_entries": 2, "l1_largest": 5000, "l3_size": 0}), *filler(40))

    seen = [node.search(query).cache for query in ("one", "two", "one", "three", "one", "two", "page", "page")]

    assert seen == ["miss", "miss", "l1", "miss", "l1", "miss", "miss", "miss"]


def test_the_disk_stays_within_its_size_and_keeps_no_stray_tags(start):
    send(node := start(cache={"l3_size": 200_000, "l1_entries": 0}), *filler(40))
    for number in range(30):
        node.search(f"page item{number}")
    settle(node)

    assert [tiers(node, 1, f"page item{number}") for number in (29, 0)] == [["l3"], ["miss"]]
    strays = "SELECT count(*) FROM tags WHERE id NOT IN (SELECT id FROM entries)"
    assert (disk := services_of(node).tiers.disk)._attempt(lambda db: db.execute(strays).fetchone()) == (0,)
    node.close()
    assert disk.path.stat().st_size <= 200_000


def test_damaged_entries_are_misses(start, redis):
    send(node := start(redis=redis.url), DISK)
    node.search("disk")
    disk = services_of(node).tiers.disk.path
    node.close()
    disk.write_bytes(b"not a database" * 1000)
    for key in redis.client.scan_iter("*:entry:*"):
        redis.client.hset(key, "entry", b"\xc1nonsense")

    node = start(redis=redis.url)
    assert tiers(node, 1) == ["miss"]
    node.close()
    assert tiers(start(), 1) == ["l3"]


def test_identical_misses_compute_once(node):
    send(node, DISK)
    lookups = counting(metrics.CACHE_LOOKUPS)
    arrived = threading.Semaphore(0)
    with ThreadPoolExecutor(5) as pool, slow_search(node) as (has_read, go_on):
        searches = [pool.submit(node.search, "disk")]
        has_read.wait()
        [flight] = services_of(node).tiers._flights.values()
        wait = flight.done.wait
        flight.done.wait = lambda: (arrived.release(), wait())
        searches += [pool.submit(node.search, "disk") for _ in range(4)]
        assert all(arrived.acquire(timeout=60) for _ in range(4))
        go_on.set()

    assert [ids(search.result()) for search in searches] == [["OPS-1"]] * 5
    assert lookups() == {"miss": 1, "l1": 4}


def test_a_caller_cannot_alter_what_the_next_one_gets(node):
    send(node, DISK)
    for _ in range(2):
        node.search("disk").results.clear()

    assert ids(node.search("disk")) == ["OPS-1"]


def test_a_hit_still_streams_its_answer(node):
    send(node, DISK)
    for tier in ("miss", "l1"):
        events = []
        answer = node.ask("Is the disk full?", on_event=events.append)

        assert (events[0].type, events[-1].type, answer.cache) == ("started", "completed", tier)
        assert events[-1].data == answer.model_dump(mode="json")


def test_a_flush_reaches_other_nodes_and_spares_other_scopes(start, redis):
    first, second = start("a", redis=redis.url), start("b", redis=redis.url)

    def seen():
        settle(first, second)
        return [second.search("disk", scope=scope).cache for scope in ("default", "other")]

    seen()
    first.flush_cache(scope="other")
    assert seen() == ["l1", "miss"]
    settle(second)
    first.flush_cache(all_scopes=True)
    assert redis.client.keys() == []
    assert seen() == ["miss", "miss"]


def test_withdrawn_text_is_erased_though_nobody_asks_again(start, redis):
    send(node := start(redis=redis.url), issue("OPS-1", "Disk bluefinch is full"), issue("WEB-1", "Banner is late"))
    node.search("disk")
    node.search("banner")
    until(lambda: len(redis.entries()) == 2)

    send(node, deleted("youtrack", "OPS-1"))

    until(lambda: len(redis.entries()) == 1 and b"bluefinch" not in stored(node))
    assert all(redis.client.zcard(key) == 1 and redis.client.ttl(key) > 0 for key in redis.client.scan_iter("*:tag:*"))
    assert tiers(node, 1, "banner") == ["l1"]


def test_turned_off_it_still_says_how_far_a_result_reaches(start):
    send(node := start(cache={"enabled": False}), DISK)

    assert tiers(node) == ["miss", "miss"]
    assert node.search("disk").positions == services_of(node).follower.positions


def test_a_bad_redis_address_is_named_without_its_password():
    with pytest.raises(UsageError, match="redis: must be host:port") as raised:
        Settings.alone(redis="http://ada:hunter2@127.0.0.1")

    assert "hunter2" not in str(raised.value)


def test_bytes_that_are_no_entry_unpack_to_nothing():
    assert unpack(b"\xc1") is None
