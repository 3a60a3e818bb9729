"""Inputs on a real broker, written to by a stock producer."""

import json

import pytest

from tests.inputs.tickets import SUPPORT, ticket, with_map
from tests.support import Deployment, factmill, until
from tests.topic_admin import TopicAdmin


@pytest.fixture
def desk(broker, tmp_path):
    with Deployment(broker.address, tmp_path, kafka={"timeout": 4}) as deployment:
        yield deployment


@pytest.fixture
def admin(desk):
    return TopicAdmin(desk)


def titles(mill, scope=None):
    mill.wait(120)
    return {record.ref: record.content for record in mill.enriched(scope=scope)}


def progress(mill, name):
    [stage] = [stage for stage in mill.status().stages if stage.name == f"input:{name}"]
    return stage


def stop(worker):
    worker.terminate()
    assert worker.wait(30) == 0


def test_a_topic_is_mapped_counted_and_replayed_once_its_map_is_mended(desk, admin):
    source = with_map({"scope": "headers.tenant"})
    desk.set_inputs(source)
    admin.create("tickets", 3, {"cleanup.policy": "compact"})
    acme, org = {"headers": {"tenant": "acme"}}, {"headers": {"org": "acme"}}
    admin.send(
        "tickets",
        {"key": "T-1", "value": ticket(1, "Login fails"), **acme},
        {"key": "T-1", "value": ticket(1, "Buy now", kind="spam"), **acme},
        {"key": "T-2", "value": ticket(2, "Mail bounces"), **acme},
        {"key": "T-2", "value": None, **acme},
        {"key": "T-3", "value": {"subject": "Export is slow"}, **org},
        {"key": "T-4", "value": ticket(4, "An old title"), "timestamp": 1_770_000_000_000, **org},
        {"key": "T-4", "value": ticket(4, "A new title"), **acme},
    )
    assert progress(desk.mill, "support").lag == 7
    desk.start_worker()

    assert titles(desk.mill, "acme") == {"support:T-1": "Login fails", "support:T-4": "A new title"}
    stage = progress(desk.mill, "support")
    assert (stage.lag, stage.counts) == (0, {"accepted": 4, "ignored": 1, "rejected": 2})

    desk.set_inputs(with_map({"scope": "headers.tenant || headers.org"}))
    assert desk.mill.replay().accepted == 2

    assert titles(desk.mill, "acme") == {
        "support:T-1": "Login fails",
        "support:T-3": "Export is slow",
        "support:T-4": "A new title",
    }
    assert (desk.mill.status().health, desk.mill.status().dead_letters) == ("ok", 0)


def test_from_now_skips_only_what_was_there_and_positions_outlive_the_group(desk, admin):
    desk.set_inputs(with_map({}, topics=["later"], pattern=r"desk\..*|facts", start="now"))
    admin.create("desk.eu", 2)
    admin.create("sales", 1)
    admin.produce("desk.eu", [ticket(1, "Too old"), ticket(2, "Too old as well")])
    admin.produce("sales", [ticket(3, "Another team's")])
    assert progress(desk.mill, "support").lag == 0
    worker = desk.start_worker()
    assert titles(desk.mill) == {}
    assert [warning.topic for warning in desk.mill.status().warnings] == [desk.prefix + "later"]

    admin.produce("desk.eu", [ticket(4, "New in an old topic")])
    admin.create("later", 1)
    admin.produce("later", [ticket(5, "In a topic that came later")])
    assert titles(desk.mill).keys() == {"support:T-4", "support:T-5"}

    stop(worker)
    admin.forget_group("input-support")
    admin.produce("desk.eu", [ticket(6, "Sent while no worker ran")])
    admin.create("desk.us", 3)
    admin.produce("desk.us", [ticket(7, "In a topic made while no worker ran")])
    desk.start_worker()

    assert titles(desk.mill).keys() == {f"support:T-{number}" for number in (4, 5, 6, 7)}
    assert progress(desk.mill, "support").counts == {"accepted": 4}
    assert (admin.partitions("desk.eu"), admin.partitions("later")) == (2, 1)


def test_two_inputs_read_one_topic_apart_and_again_when_it_is_created_again(desk, admin):
    spam = SUPPORT | {"name": "spam", "where": "value.kind == 'spam'"}
    desk.set_inputs(SUPPORT, spam)
    admin.create("tickets", 1)
    admin.produce("tickets", [ticket(1, "Login fails"), ticket(2, "Buy now", kind="spam"), b"oops"])
    desk.start_worker()
    assert titles(desk.mill).keys() == {"support:T-1", "spam:T-2"}
    assert desk.mill.status().dead_letters == 2

    admin.recreate("tickets", 2)
    admin.produce("tickets", [ticket(number, f"Ticket {number}") for number in range(3, 9)], partition=0)

    assert titles(desk.mill).keys() == {"support:T-1", "spam:T-2", *(f"support:T-{n}" for n in range(3, 9))}


@pytest.mark.long
def test_expired_records_are_counted_and_what_a_lost_arrivals_held_is_read_again(desk, admin):
    desk.set_inputs(SUPPORT)
    admin.create("tickets", 1)
    admin.produce("tickets", [ticket(1, "Read in time")])
    worker = desk.start_worker()
    titles(desk.mill)
    stop(worker)

    admin.produce("tickets", [ticket(2, "Expired"), ticket(3, "Kept")])
    admin.expire("tickets", 0, before=2)
    worker = desk.start_worker()
    assert titles(desk.mill).keys() == {"support:T-1", "support:T-3"}
    assert progress(desk.mill, "support").counts == {"accepted": 2, "expired": 1}
    stop(worker)

    admin.delete("arrivals")
    factmill("apply", "--repair", env=desk.env)
    desk.start_worker()

    until(lambda: progress(desk.mill, "support").counts.get("accepted") == 3)
    assert titles(desk.mill).keys() == {"support:T-1", "support:T-3"}


def test_a_trial_shows_the_newest_records_and_writes_nothing(desk, admin):
    desk.set_inputs(SUPPORT)
    assert "waits for the topic" in factmill("inputs", "try", "support", env=desk.env, status=1).stderr
    admin.create("tickets", 2)
    values = [ticket(1, "Too old"), ticket(2, "Login \x1b[2J fails"), ticket(3, "Buy", kind="spam"), {"subject": "Hm"}]
    records = [
        {"value": value, "partition": n % 2, "timestamp": 1_770_000_000_000 + n} for n, value in enumerate(values)
    ]
    admin.send("tickets", *records)

    text = factmill("inputs", "try", "support", "--sample", 3, env=desk.env, status=3).stdout
    tried = json.loads(factmill("inputs", "try", "support", "--sample", 3, "--json", env=desk.env, status=3).stdout)

    assert [record["outcome"] for record in tried] == ["accepted", "ignored", "rejected"]
    assert tried[0]["artifacts"][0]["id"] == "T-2"
    assert tried[2]["record"]["value"] == {"subject": "Hm"}
    assert "id: is required [invalid_artifact]" in text
    assert "\x1b" not in text
    assert admin.partitions("manifest") == 0


def test_an_input_may_not_read_factmill_s_own_topics(desk):
    desk.set_inputs(SUPPORT | {"topics": ["facts"]})

    assert "one of factmill's own topics" in factmill("worker", env=desk.env, status=2).stderr
