"""What happens to a data folder's store from outside: it is copied, put back, and gets older."""

import shutil
import sqlite3
from contextlib import closing


def save_store(data, copy):
    with closing(sqlite3.connect(data / "factmill.db")) as store, closing(sqlite3.connect(copy)) as saved:
        store.backup(saved)


def put_back_the_file(copy, data):
    for file in data.glob("factmill.db*"):
        file.unlink()
    shutil.copyfile(copy, data / "incoming").rename(data / "factmill.db")


def put_back_through_sqlite(copy, data):
    """This is what `.restore` does in SQLite's shell."""
    with closing(sqlite3.connect(copy)) as saved, closing(sqlite3.connect(data / "factmill.db")) as store:
        saved.backup(store)


def age_store(data, days):
    """Make everything in the store have been written so many days earlier."""
    with closing(sqlite3.connect(data / "factmill.db")) as db, db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE name LIKE 'topic:%' OR name = 'commits'").fetchall()
        for (table,) in tables:
            db.execute(f'UPDATE "{table}" SET time = time - ?', (int(days * 86_400_000),))
