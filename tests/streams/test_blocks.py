"""The embedded store keeps its values in compressed blocks, and gives up the room of those that no row uses."""

import random
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from factmill import FactmillError, Mill, Settings
from factmill.application.backups import back_up
from factmill.streams.embedded.blocks import Blocks, decompress
from factmill.streams.embedded.bulk import insert_rows, select_for_each
from factmill.streams.engine import Delivery
from factmill.testing import deleted, issue
from tests.byte_search import files_with
from tests.streams.test_embedded import NOTES, engine_with

STORE = Path("data/factmill.db")


def one(query):
    with closing(sqlite3.connect(STORE)) as db, db:
        return db.execute(query).fetchall()


def open_mill():
    return Mill(Settings.alone(data="data", embedder="none"))


@pytest.mark.parametrize("seed", range(3))
def test_every_key_keeps_its_latest_value_and_under_half_of_a_block_is_waste(seed):
    draw = random.Random(seed)
    expected = {}
    with engine_with() as engine:
        for _ in range(30):
            sizes = draw.choices([None, 0, 10, 64, 700, 40_000], [20, 1, 10, 20, 40, 1], k=draw.choice([1, 30, 250]))
            records = [(b"%03d" % draw.randrange(300), size and draw.randbytes(size)) for size in sizes]
            records = [(key, b"" if value == 0 else value) for key, value in records]
            engine.send(Delivery(records={NOTES: records}))
            expected |= dict(records)

            assert list(engine.current(NOTES)) == sorted(item for item in expected.items() if item[1] is not None)
            [(held, unused)] = one("SELECT total(held), (SELECT count(*) FROM unused) FROM blocks")
            assert held - unused == sum(len(value or b"") >= 64 for value in expected.values())
            assert unused <= held / 2

        engine.send(Delivery(records={NOTES: [(key, None) for key in expected]}))

    assert one("SELECT * FROM blocks") == one("SELECT * FROM unused") == []


def test_the_stages_copies_of_one_artifact_take_less_room_than_two():
    draw = random.Random(0)
    text = " ".join(draw.randbytes(3).hex() for _ in range(400))
    with open_mill() as mill:
        mill.ingest([issue("A-1", "Upload fails", text)])

    blocks = [data for (data,) in one("SELECT data FROM blocks")]
    assert sum(bytes(decompress(data)).count(text.encode()) for data in blocks) >= 6
    assert sum(map(len, blocks)) < 2 * len(text)


def test_a_backup_holds_no_deleted_text_although_its_block_is_in_use(tmp_path):
    with open_mill() as mill:
        mill.ingest([issue(f"A-{n}", f"Upload {n} fails") for n in range(9)] + [issue("B-1", "Call it bluefinch")])
        mill.ingest([deleted("youtrack", "B-1")])
        back_up(mill.settings, tmp_path / "backup.zip")
    zipfile.ZipFile(tmp_path / "backup.zip").extractall("saved")

    assert files_with(Path("data"), "bluefinch") == ["factmill.db"]
    assert files_with(Path("saved"), "bluefinch") == []


@pytest.mark.parametrize("damage", ["DELETE FROM blocks", "UPDATE blocks SET data = substr(data, 1, 40)"])
def test_a_damaged_block_is_named_and_blames_no_record(damage):
    with open_mill() as mill:
        mill.ingest([issue("A-1", "Upload fails")])
        one(damage)

        with pytest.raises(FactmillError, match="block 1 of the store is damaged or missing"):
            mill.ingest([issue("A-1", "Upload works")])
        assert list(mill.dead_letters()) == []


def test_values_come_in_the_order_asked_for_even_if_a_page_cannot_hold_them(monkeypatch):
    monkeypatch.setattr("factmill.streams.embedded.blocks._PAGE_BYTES", 1000)
    records = [(b"%03d" % number, b"%d" % number * 200) for number in random.Random(0).sample(range(200), 200)]
    with engine_with() as engine:
        engine.send(Delivery(records={NOTES: records}))

    with closing(sqlite3.connect(STORE)) as db:
        assert list(Blocks(db).load_all(db.execute('SELECT key, value FROM "topic:notes" ORDER BY key'))) == sorted(
            records
        )


@pytest.mark.parametrize("count", [0, 1, 99, 100, 101, 250])
def test_rows_go_in_and_are_found_however_many_there_are(count):
    rows = [(number, f"text {number}") for number in range(count)]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE texts (number INTEGER PRIMARY KEY, text TEXT)")

        insert_rows(db, "INSERT INTO texts VALUES {rows}", rows)

        query = "SELECT number, text FROM {keys} CROSS JOIN texts ON number = column1"
        assert list(select_for_each(db, query, list(range(-1, count + 1)))) == rows
