"""What a registration fires for, on both engines, and the stage's bounded steps."""

import json

import pytest

from factmill.application.mill import services_of
from factmill.models.dependencies import Invalidation
from factmill.models.rules import Rules
from factmill.processors import topics
from factmill.processors.etags import etag_of, with_etag
from factmill.processors.invalidate import names
from factmill.processors.invalidate.names import FAN_OUT_PAIRS
from factmill.processors.step import Record
from factmill.streams.engine import Delivery
from factmill.streams.flow import MemoryFlow
from factmill.streams.sweeps import next_step
from factmill.streams.topology import build_topology
from factmill.testing import commit, deleted, issue
from tests.support import published, until

PAY_12 = "youtrack:PAY-12"


def send_raw(mill, *values):
    """Write to `dependencies` as any producer may, with no check."""
    services_of(mill.mill).engine.send(Delivery(records={topics.DEPENDENCIES: [(None, value) for value in values]}))
    mill.mill.wait(120)


def register(mill, key, on, **fields):
    send_raw(mill, json.dumps({"scope": mill.scope, "key": key, "on": on} | fields).encode())


def fired(mill):
    records = published(mill.mill, topics.INVALIDATIONS)
    found = [Invalidation.model_validate_json(record.value) for record in records]
    return sorted(((one.key, one.cause, one.etag) for one in found if one.scope == mill.scope), key=str)


def etag(mill, ref):
    [(_, record)] = services_of(mill.mill).engine.current(topics.ENRICHED, f"{mill.scope}/{ref}".encode())
    return json.loads(record)["etag"]


def test_a_pair_fires_once_with_the_new_etag(mill):
    mill.send(issue("PAY-12", "Checkout times out"), issue("OPS-1", "Rotate the keys"))
    register(mill, "page:42", {PAY_12: etag(mill, PAY_12)})
    mill.send(issue("OPS-1", "Rotate every key"), issue("PAY-12", "Checkout times out"))
    assert fired(mill) == []

    mill.send(issue("PAY-12", "Checkout times out", status="Fixed"))
    after_edit = etag(mill, PAY_12)
    mill.send(deleted("youtrack", "PAY-12"))

    assert fired(mill) == [("page:42", PAY_12, after_edit)]


def test_a_registration_that_saw_an_old_etag_fires_at_once(mill):
    mill.send(issue("PAY-12", "Checkout times out"))
    old = etag(mill, PAY_12)
    mill.send(commit("a1b2c3d4", "Fixes PAY-12"))

    register(mill, "page:42", {PAY_12: old})

    assert fired(mill) == [("page:42", PAY_12, etag(mill, PAY_12))]


def test_a_name_that_did_not_exist_fires_when_it_does(mill):
    register(mill, "page:42", {PAY_12: None})
    assert fired(mill) == []

    mill.send(issue("PAY-12", "Checkout times out"))

    assert fired(mill) == [("page:42", PAY_12, etag(mill, PAY_12))]


def test_every_fact_can_be_depended_on_by_the_etag_that_its_content_update_has(mill):
    mill.send(*(issue(f"PAY-{n}", f"Ticket {n}") for n in range(20)))
    facts = mill.facts()
    assert {update.etag for update in mill.content_updates()} == {fact.etag for fact in facts}
    register(mill, "all", {fact.id: fact.etag for fact in facts})
    assert fired(mill) == []

    mill.send(*(deleted("youtrack", f"PAY-{n}") for n in range(20)))

    assert fired(mill) == sorted((("all", fact.id, None) for fact in facts), key=str)


def test_a_registration_hears_nothing_of_another_scope(mill):
    register(mill, "page:42", {PAY_12: None})

    mill.mill.ingest([issue("PAY-12", "Checkout times out")], scope=mill.scope + "-other", wait=True)

    assert fired(mill) == []


def test_a_pair_expires_at_the_later_of_its_times(mill):
    register(mill, "renewed", {PAY_12: None}, ttl=3600)
    register(mill, "renewed", {PAY_12: None}, ttl=0.01)
    register(mill, "brief", {PAY_12: None}, ttl=0.02)

    until(lambda: mill.mill.wait() or fired(mill))
    mill.send(issue("PAY-12", "Checkout times out"))

    assert fired(mill) == [("brief", "expired", None), ("renewed", PAY_12, etag(mill, PAY_12))]


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        ({"on": {}}, "on: "),
        ({"on": {"PAY-12": None}}, "a name must be a fact's id or a ref"),
        ({"on": {f"wiki:{n}": None for n in range(1001)}}, "1000"),
        ({"ttl": 8 * 86_400}, "ttl: "),
        ({"key": "*"}, "stands for every key"),
        ({"key": "page\0"}, "must not contain NUL"),
    ],
)
def test_a_bad_registration_is_a_dead_letter_of_its_scope_and_the_next_is_taken(mill, fields, detail):
    good = {"scope": mill.scope, "key": "page:42", "on": {PAY_12: "0123456789abcdef"}}

    send_raw(mill, json.dumps(good | fields).encode(), json.dumps(good).encode())

    [letter] = mill.dead_letters()
    assert (letter.reason, json.loads(letter.payload)) == ("invalid_dependency", good | fields)
    assert detail in letter.detail
    assert fired(mill) == [("page:42", PAY_12, None)]


@pytest.mark.parametrize("value", [None, b"", b"{", b"[]", b"\xff", b'{"scope": "a/b"}'])
def test_what_is_no_registration_at_all_is_a_dead_letter(embedded, value):
    send_raw(embedded, value)

    assert [letter.reason for letter in embedded.dead_letters()] == ["invalid_dependency"]


class StageAlone(MemoryFlow):
    """The invalidate stage in memory, with a clock that the test sets."""

    def __init__(self):
        super().__init__(build_topology(Rules()))
        self.stage = self.topology.stage("invalidate")
        self.step_sizes = []

    def accept(self, stage, step):
        self.step_sizes.append(len(step.outputs[topics.INVALIDATIONS]))
        super().accept(stage, step)

    def run(self, topic, *records):
        """Run one step, and leave what it sends the stage waiting."""
        self.accept(self.stage, self.process(self.stage, topic, [Record(*record, self.now) for record in records]))

    def register(self, cache_keys, name, etag, ttl=60):
        values = [json.dumps({"key": key, "on": {name: etag}, "ttl": ttl}).encode() for key in cache_keys]
        self.run(topics.DEPENDENCIES, *((None, value) for value in values))
        self.run(
            topics.REGISTRATIONS,
            *((record.key, record.value) for record in self._queues.pop((self.stage, topics.REGISTRATIONS))),
        )

    def update(self, fact_id, etag):
        self.run(topics.CONTENT_UPDATES, (f"default/{fact_id}".encode(), json.dumps({"etag": etag}).encode()))

    def fired(self):
        return [tuple(json.loads(value).values())[1:] for _, value in self.written[topics.INVALIDATIONS]]

    def live_rows(self):
        return [key for key, row in self._states[self.stage].changes.items() if row]


def test_a_name_with_many_dependents_fans_out_in_bounded_steps():
    flow = StageAlone()
    keys = [f"page:{n}" for n in range(100_000)]
    flow.register(keys, "fact-a", None)

    flow.update("fact-a", "1")
    flow.drain()

    assert max(flow.step_sizes) == FAN_OUT_PAIRS
    assert sorted(flow.fired()) == sorted((key, "fact-a", "1") for key in keys)


def test_a_fan_out_spares_what_has_registered_since_and_misses_nothing_that_was_stale(monkeypatch):
    monkeypatch.setattr(names, "FAN_OUT_PAIRS", 8)
    flow = StageAlone()
    flow.register([f"old:{n:02}" for n in range(30)], "fact-a", None)
    flow.update("fact-a", "1")
    rest = flow._queues.pop((flow.stage, topics.REGISTRATIONS))

    flow.register(["old:29", "recent"], "fact-a", "1")
    flow.run(topics.REGISTRATIONS, *((record.key, record.value) for record in rest))
    flow.drain()

    assert sorted(flow.fired()) == [(f"old:{n:02}", "fact-a", "1") for n in range(30)]
    flow.update("fact-a", None)
    assert flow.fired()[30:] == [("old:29", "fact-a", None), ("recent", "fact-a", None)]


def test_expiry_takes_bounded_steps_and_leaves_no_row():
    flow = StageAlone()
    flow.register([f"soon:{n}" for n in range(25)], "fact-a", None, ttl=60)
    flow.register(["later"], "wiki:b", None, ttl=120)

    def tick_at(seconds):
        flow.now = seconds * 1000
        while records := flow.stage.ticks.due(flow.rows(flow.stage), flow.now, 10):
            flow.run(topics.REGISTRATIONS, (records[0].key, records[0].value))
        return len(flow.fired())

    assert [tick_at(59), tick_at(60), tick_at(119), tick_at(120)] == [0, 25, 25, 26]
    assert max(flow.step_sizes) == 10
    assert flow.live_rows() == []


def test_a_seed_finds_what_was_missed_and_never_undoes_a_later_update():
    flow = StageAlone()
    for fact_id in ("fact-changed", "fact-gone", "fact-edited", "fact-removed"):
        flow.update(fact_id, "before")
        flow.register([fact_id], fact_id, "before")
    first_release_fact = b'{"id":"fact-changed"}'
    facts = [
        Record(b"default/fact-changed", with_etag(b'{"older":true}'), offset=0),
        Record(b"default/fact-edited", with_etag(b'{"older":true}'), offset=1),
        Record(b"default/fact-removed", with_etag(b'{"older":true}'), offset=2),
        Record(b"default/fact-changed", first_release_fact, offset=3),
    ]
    seed = flow.stage.sweep

    records, cursor = seed.first_step(source_end=len(facts), now=0)
    flow.run(seed.topic, *((record.key, record.value) for record in records))
    flow.update("fact-edited", "after")
    flow.update("fact-removed", None)
    while cursor:
        records, cursor = next_step(seed, cursor, flow.rows(flow.stage), facts, len(facts), limit=2, now=0)
        flow.run(seed.topic, *((record.key, record.value) for record in records))

    assert {key for key, _, _ in flow.fired()} == {"fact-changed", "fact-gone", "fact-edited", "fact-removed"}
    current = {"fact-changed": etag_of(with_etag(first_release_fact)), "fact-edited": "after"}
    assert [key for key in flow.live_rows() if key.startswith(b"f")] == [f"fdefault/{one}".encode() for one in current]
    for fact_id in ("fact-changed", "fact-gone", "fact-edited", "fact-removed"):
        flow.register(["again"], fact_id, current.get(fact_id))
    assert len(flow.fired()) == 4
