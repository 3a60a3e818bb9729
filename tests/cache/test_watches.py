import json
import signal
import subprocess
from contextlib import ExitStack, closing
from functools import partial

import httpx
import pytest

from factmill import Mill, Settings
from factmill.application.jobs import keep_watches
from factmill.application.mill import services_of
from factmill.errors import UsageError
from factmill.processors.topics import ANSWERS, WATCH_STATES
from factmill.telemetry import metrics
from factmill.testing import deleted, issue
from factmill.watches.registry import read_state
from tests.cache.rig import send
from tests.serving import served
from tests.support import COMMAND, counting, factmill, json_lines, published, running, send_watch, until

BLOCKERS = "What blocks release 4.2?"
REL_9, REL_10 = issue("REL-9", "REL-9 blocks release 4.2"), issue("REL-10", "A slow migration blocks release 4.2")
slow = pytest.mark.slow


def keeping(mill):
    return running(partial(keep_watches, services_of(mill)))


def sent(mill, scope="default"):
    """Each update's revision, and the ids that it added and removed."""
    updates = [json.loads(record.value) for record in published(mill, ANSWERS)]
    return [
        (update["revision"], *(sorted(one["ref"].partition(":")[2] for one in update[side]) for side in _SIDES))
        for update in updates
        if update["scope"] == scope
    ]


_SIDES = ("added", "removed")


def computed_up_to_now(mill, scope="default"):
    """Wait for the scope's one watch to be computed from all the facts that there are."""

    def positions():
        return [
            read_state(state).positions["facts"]
            for _, state in services_of(mill).engine.current(WATCH_STATES, scope.encode())
        ]

    mill.wait()
    until(lambda: positions() == [services_of(mill).follower.positions["facts"]])


@slow
def test_a_watch_says_what_was_added_and_removed(mill):
    with closing(mill.mill.follow_watches(scope=mill.scope)) as updates:
        watch = mill.mill.add_watch(BLOCKERS, scope=mill.scope)
        assert next(updates).refused
        mill.send(REL_9)
        second = next(updates)
        mill.send(deleted("youtrack", "REL-9"))
        third = next(updates)

    assert (second.id, second.revision, [one.ref for one in second.added]) == (watch.id, 2, ["youtrack:REL-9"])
    assert (third.added, third.removed, third.refused) == ([], second.added, True)
    assert "REL-9 blocks" not in third.model_dump_json()
    assert mill.mill.remove_watch(watch.id, scope=mill.scope)
    assert mill.mill.watches(scope=mill.scope) == []


@slow
def test_nothing_is_sent_when_nothing_changed(node):
    runs = counting(metrics.WATCH_RUNS)
    send(node, REL_9)
    node.add_watch(BLOCKERS)
    with keeping(node):
        computed_up_to_now(node)
        send(node, REL_9 | {"metadata": {"labels": ["backend"]}})
        computed_up_to_now(node)

    assert sent(node) == [(1, ["REL-9"], [])]
    assert runs() == {"recomputed": 2, "fired": 1}


@slow
def test_a_burst_is_one_update(start):
    node = start(watch={"debounce": 3600, "longest_delay": 3600})
    node.add_watch(BLOCKERS)
    with keeping(node):
        computed_up_to_now(node)
        for artifact in (REL_9, REL_10, deleted("youtrack", "REL-9")):
            send(node, artifact)
        node.add_watch("Is the disk full?", scope="other")
        until(lambda: sent(node, "other"))
        assert sent(node) == [(1, [], [])]
        object.__setattr__(node.settings.watch, "debounce", 0)
        computed_up_to_now(node)

    assert sent(node) == [(1, [], []), (2, ["REL-10"], [])]


@slow
def test_a_watch_outlasts_a_restart_and_reports_what_it_missed(start):
    send(node := start(), REL_9)
    node.add_watch(BLOCKERS)
    with keeping(node):
        computed_up_to_now(node)
    node.close()

    send(node := start(), REL_10)
    with keeping(node):
        computed_up_to_now(node)

    assert sent(node) == [(1, ["REL-9"], []), (2, ["REL-10"], [])]
    assert [(watch.revision, len(watch.cited)) for watch in node.watches()] == [(2, 2)]


@slow
def test_two_nodes_fire_once(mill, tmp_path):
    first, scope = mill.mill, mill.scope
    own = {"data": tmp_path / "second"} if first.settings.broker else {}
    with Mill(first.settings.model_copy(update=own)) as second:
        watch = first.add_watch(BLOCKERS, scope=scope)
        with keeping(first), keeping(second):
            for revision, artifact in enumerate((REL_9, REL_10, deleted("youtrack", "REL-9")), 1):
                until(lambda: len(sent(first, scope)) >= revision)  # noqa: B023
                mill.send(artifact)
            until(lambda: len(sent(first, scope)) >= 4)
            # The removal follows every check of this watch in its partition.
            first.remove_watch(watch.id, scope=scope)
            until(lambda: not list(services_of(first).engine.current(WATCH_STATES, scope.encode())))

    assert sent(first, scope) == [(1, [], []), (2, ["REL-9"], []), (3, ["REL-10"], []), (4, [], ["REL-9"])]


@slow
def test_a_bad_record_on_the_topic_is_a_dead_letter_and_holds_up_nothing(node):
    for key, value in ((b"default/a", b"{oops"), (b"default/b", b'{"query": ""}'), (b"default", b"{}")):
        send_watch(node, key, value)
    send_watch(node, b"default/good", b'{"query": "Is the disk full?", "format": "plain"}')
    with keeping(node):
        until(lambda: sent(node) and len(list(node.dead_letters())) == 3)

    assert [(watch.id, bool(watch.error)) for watch in node.watches()] == [("a", True), ("b", True), ("good", False)]


def test_adding_checks_the_question_and_makes_one_watch_of_two(embedded):
    mill = embedded.mill
    for wrong in ({"id": "a/b"}, {"session": "s"}, {"format": "pdf"}, {"filters": {"since": "soon"}}):
        with pytest.raises(UsageError, match=f"^{next(iter(wrong))}"):
            mill.add_watch(BLOCKERS, **wrong)

    assert [mill.add_watch(BLOCKERS), mill.add_watch(f" {BLOCKERS} ")] == mill.watches() * 2
    assert mill.watches(scope="other") == []
    assert not mill.remove_watch("w")


@slow
def test_following_in_a_terminal():
    command = [*COMMAND, "watch", "add", BLOCKERS, "--id", "blockers", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as following:
        try:
            assert any("found nothing" in line for line in following.stdout)
            factmill("ingest", "-", stdin=json_lines([REL_9]))
            assert any("+youtrack:REL-9" in line for line in following.stdout)
        finally:
            following.send_signal(signal.SIGINT)
        following.stdout.read()

    assert following.returncode == 0
    assert "2 answers" in factmill("watch", "list").stdout
    assert "no watch 'other'" in factmill("watch", "remove", "blockers", "other", status=1).stderr
    assert "every scope" in factmill("cache", "flush", "--all-scopes").stdout


@slow
def test_over_http(tmp_path):
    tokens = [{"token": "a" * 16, "scopes": ["pay"], "rights": ["admin"]}, {"token": "r" * 16, "scopes": ["web"]}]
    settings = Settings.alone(data=tmp_path / "data", embedder="none", server={"tokens": tokens})
    with ExitStack() as stack:
        url = stack.enter_context(served(stack.enter_context(Mill(settings))))
        pay, web = (
            stack.enter_context(httpx.Client(base_url=url, headers={"Authorization": f"Bearer {c * 16}"}, timeout=60))
            for c in "ar"
        )
        streams = [client.stream("GET", "/v1/events?type=watch&type=update") for client in (pay, web)]
        mine, theirs = (events(stack.enter_context(stream)) for stream in streams)
        assert [next(mine)[0], next(theirs)[0]] == ["ready"] * 2

        assert pay.post("/v1/watches", json={"query": BLOCKERS, "id": "blockers"}).status_code == 201
        assert next(mine)[1]["refused"]
        pay.post("/v1/artifacts", json=REL_9)
        assert dict([next(mine), next(mine)])["watch"]["added"][0]["ref"] == "youtrack:REL-9"
        with Mill(settings) as producer:
            producer.ingest([REL_10], scope="web")
        assert next(theirs)[1]["ref"] == "youtrack:REL-10"

        assert [len(client.get("/v1/watches").json()) for client in (pay, web)] == [1, 0]
        refused = [web.post("/v1/watches", json={"query": "x"}), web.get("/v1/events?scope=pay")]
        refused += [web.delete("/v1/cache"), pay.delete("/v1/cache?all_scopes=true")]
        assert {reply.status_code for reply in refused} == {403}
        assert [pay.delete("/v1/watches/blockers").status_code for _ in range(2)] == [204, 404]
        assert [pay.post("/v1/search", json={"query": "x"}).json()["cache"] for _ in range(2)] == ["miss", "l1"]
        assert pay.delete("/v1/cache").status_code == 204
        assert pay.post("/v1/search", json={"query": "x"}).json()["cache"] == "miss"


def events(response):
    for line in (lines := response.iter_lines()):
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))
