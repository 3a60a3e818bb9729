"""A database's rows: which is which, and what a change leaves as it was."""

import json

import pytest

from factmill import Mill, Settings
from factmill.application.mill import services_of
from factmill.processors.topics import ARTIFACTS
from factmill.streams.engine import Delivery
from factmill.testing import Harness
from tests.sources import payloads as p

UNAVAILABLE = "__debezium_unavailable_value"
AS_BASE64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
ORDERS = "debezium:shop.public.orders"
KEY_FORMS = {
    "bare": json.dumps,
    "with a schema": lambda key: json.dumps({"schema": {"type": "struct"}, "payload": key}, indent=1),
    "struct": lambda key: "Struct{" + ",".join(f"{column}={value}" for column, value in key.items()) + "}",
    "routed": lambda key: json.dumps(key | {"__dbz__physicalTableIdentifier": "east.public.orders"}),
}


def change(op, row, step=0, server=None):
    event = p.change(op, row, p.MS0 + step)
    event["source"]["name"] = server
    return event


def produce(harness, columns, *events, form="bare"):
    """Write changes as a connector does: under their rows' keys, and with a tombstone after each deletion."""
    delivery = Delivery()
    for event in events:
        row = event["after"] or event["before"]
        key = KEY_FORMS[form]({column: row[column] for column in columns}).encode()
        delivery.add(ARTIFACTS, (key, json.dumps(event | {"scope": harness.scope}).encode()))
        if event["op"] == "d":
            delivery.add(ARTIFACTS, (key, None))
    services_of(harness.mill).engine.send(delivery)
    harness.mill.wait(120)


def titles(harness):
    return {fact.provenance.ref: fact.content for fact in harness.facts()}


def order(tenant, title, number=1):
    return {"tenant": tenant, "id": number, "title": title}


def test_an_unchanged_large_column_keeps_its_text(mill):
    mill.send(change("c", {"id": 1, "title": "New", "description": "A long text.", "coupon": "SPRING"}))
    mill.send(change("u", {"id": 1, "title": "Paid", "description": UNAVAILABLE, "coupon": None}, 1))

    [artifact] = mill.mill.artifacts(scope=mill.scope)
    assert artifact.content == {"id": 1, "title": "Paid", "description": "A long text."}
    assert artifact.metadata == {"project": "shop", "table": "orders"}


def test_the_placeholder_is_known_in_each_type_of_column(embedded):
    placeholders = {
        "bytea": AS_BASE64,
        "bytea_as_hex": UNAVAILABLE.encode().hex(),
        "texts": [UNAVAILABLE],
        "byteas": [AS_BASE64],
        "integers": list(UNAVAILABLE.encode()),
        "doubles": [float(byte) for byte in UNAVAILABLE.encode()],
        "uuids": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        "hstore": {UNAVAILABLE: UNAVAILABLE},
        "hstore_as_json": f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}',
    }
    stored = {"id": 1} | dict.fromkeys(placeholders, "kept")
    remark = {"remark": f"We saw {UNAVAILABLE} in the log."}

    embedded.send(change("c", stored), change("u", stored | placeholders | remark, 1))
    embedded.send(change("u", {"id": 2, "title": "Never seen whole"} | placeholders))

    first, second = embedded.mill.artifacts()
    assert first.content == stored | remark
    assert second.content == {"id": 2, "title": "Never seen whole"}


@pytest.mark.parametrize("form", KEY_FORMS)
def test_the_records_key_tells_rows_apart(mill, form):
    inserts = [change("c", order(tenant, f"For {tenant}")) for tenant in ("acme", "globex", "initech")]
    later = [change("u", order("acme", "Paid"), 1), change("d", order("initech", None), 1)]

    produce(mill, ["tenant", "id"], *inserts, *later, form=form)

    assert titles(mill) == {f"{ORDERS}/acme,1": "Paid", f"{ORDERS}/globex,1": "For globex"}


@pytest.mark.parametrize("form", KEY_FORMS)
def test_a_key_may_have_any_name_and_its_tombstone_is_ignored(embedded, form):
    rows = [{"sku": "A-1", "title": "Anvil"}, {"sku": "B-2", "title": "Bellows"}]

    produce(embedded, ["sku"], *(change("c", row) for row in rows), change("d", {"sku": "B-2"}, 1), form=form)

    assert (titles(embedded), embedded.dead_letters()) == ({f"{ORDERS}/A-1": "Anvil"}, [])


def test_a_stored_row_keeps_its_ref_and_its_namesake_gets_another(mill):
    mill.send({"source": "debezium", "id": "shop.public.orders/1", "type": "row", "content": order("acme", "New")})

    produce(mill, ["tenant", "id"], change("c", order("globex", "Other")), change("u", order("acme", "Paid"), 1))
    assert titles(mill) == {f"{ORDERS}/1": "Paid", f"{ORDERS}/globex,1": "Other"}

    produce(mill, ["tenant", "id"], change("d", order("globex", None), 2))
    assert titles(mill) == {f"{ORDERS}/1": "Paid"}

    produce(mill, ["tenant", "id"], change("d", order("acme", None), 3))
    assert titles(mill) == {}


def test_a_key_that_only_places_records_does_not_merge_rows(embedded):
    produce(embedded, ["tenant"], change("c", order("acme", "One", 1)), change("c", order("acme", "Two", 2)))

    assert titles(embedded) == {f"{ORDERS}/1": "One", f"{ORDERS}/2": "Two"}


def test_one_table_on_two_servers_gives_two_rows(mill):
    west = "debezium:west/shop.public.orders/1"
    mill.send(change("c", {"id": 1, "title": "East"}, 5, "east"), change("c", {"id": 1, "title": "West"}, 0, "west"))
    assert titles(mill) == {f"{ORDERS}/1": "East", west: "West"}

    mill.mill.delete(f"{ORDERS}/1", scope=mill.scope)
    mill.send(change("u", {"id": 1, "title": "Paid"}, 6, "west"))
    assert titles(mill) == {west: "Paid"}

    mill.send(change("c", {"id": 1, "title": "Again"}, 7, "east"), change("d", {"id": 1}, 8, "west"))
    assert titles(mill) == {f"{ORDERS}/1": "Again"}


def test_a_rebuilt_store_still_keeps_servers_apart(embedded):
    embedded.send(change("c", {"id": 1, "title": "East"}, 0, "east"))

    with Harness() as rebuilt:
        rebuilt.send(*embedded.mill.export("artifacts"), change("u", {"id": 1, "title": "West"}, 1, "west"))
        assert sorted(titles(rebuilt).values()) == ["East", "West"]


def test_an_insert_onto_a_row_whose_key_was_guessed_is_a_clash(mill):
    first = change("c", order("acme", "First"))
    mill.send(first, first, change("u", order("acme", "Paid"), 1), first, change("c", order("globex", "Second"), 2))

    [letter] = mill.dead_letters()
    assert titles(mill) == {f"{ORDERS}/1": "Paid"}
    assert letter.reason == "row_clash" and "intake.row_keys" in letter.detail

    mill.mill.delete(f"{ORDERS}/1", scope=mill.scope, wait=True)
    mill.mill.replay(scope=mill.scope)
    mill.mill.wait(120)
    assert titles(mill) == {f"{ORDERS}/1": "Second"}


def test_a_snapshot_that_comes_as_inserts_is_no_clash(embedded):
    again = change("c", {"id": 1, "title": "Paid"}, 1)
    again["source"]["snapshot"] = "true"

    embedded.send(change("c", {"id": 1, "title": "New"}), again)

    assert titles(embedded) == {f"{ORDERS}/1": "Paid"}


@pytest.mark.parametrize(
    ("first", "second", "columns"),
    [({"a": "x,y", "b": "z"}, {"a": "x", "b": "y,z"}, ["a", "b"]), ({"id": 1, "a": "x"}, {"id": 1, "a": "y"}, ["a"])],
)
def test_two_keys_that_give_one_id_are_a_clash(embedded, first, second, columns):
    produce(embedded, columns, change("r", first | {"title": "First"}), change("r", second), change("d", second, 1))

    assert list(titles(embedded).values()) == ["First"]
    assert [letter.reason for letter in embedded.dead_letters()] == ["row_clash"] * 2


def test_the_setting_overrules_the_records_key():
    with Harness(intake={"row_keys": {"orders": ["id"]}}) as mill:
        produce(mill, ["tenant", "id"], change("c", order("acme", "One")), change("c", order("globex", "Two"), 1))

        assert titles(mill) == {f"{ORDERS}/1": "Two"}


def test_a_refused_change_is_replayed_with_its_key():
    with Mill(Settings.alone(data="data", embedder="none", schemas={"row": {"required": ["url"]}})) as strict:
        refusing = Harness(strict)
        produce(refusing, ["sku"], change("c", {"sku": "A-1", "title": "Anvil"}))
    with Mill(Settings.alone(data="data", embedder="none")) as mill:
        mill.replay(all_scopes=True)

        assert [fact.provenance.ref for fact in mill.facts(scope=refusing.scope)] == [f"{ORDERS}/A-1"]
