"""A mistake gives one clear line, which never has the password."""

import subprocess
import sys
from pathlib import Path

import pytest

from factmill import FactmillError, UsageError
from factmill.sink.urls import database_at
from tests.sink.databases import PASSWORD, Database
from tests.sink.sinks import sink_once
from tests.support import factmill


@pytest.mark.parametrize(
    "url",
    [
        "ada:hunter2@127.0.0.1/facts",
        "mysql://ada:hunter2@127.0.0.1/facts",
        "postgresql://ada:hunter2/facts",
        "postgresql://ada:x@hunter2@127.0.0.1/facts",
        "postgresql://ada:hunter2@/facts?host=127.0.0.1&port=first",
        "sqlite://",
        "sqlite://tables.db",
        "sqlite:///:memory:",
    ],
)
def test_a_wrong_url_is_refused_without_being_quoted(url):
    with pytest.raises(UsageError, match="URL") as raised:
        database_at(url)

    assert "hunter2" not in str(raised.value)


def test_a_wrong_url_creates_no_store():
    factmill("sink", "tables.db", status=2)

    assert list(Path().iterdir()) == []


def test_a_wrong_password_ends_the_command(on_postgres):
    done = factmill("sink", on_postgres.url.replace(PASSWORD, "hunter2"), status=1)

    [line] = done.stderr.splitlines()
    assert 'password authentication failed for user "ada"' in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("_typo", "does not exist"),
        (f"?password={PASSWORD}&sslmod=require", 'invalid connection option "sslmod"'),
        ("?sslmode=sometimes", "invalid sslmode"),
        ("?connect_timeout=soon", "connect_timeout"),
        ("?options=-csearch_path=nowhere", "no schema has been selected"),
    ],
)
def test_what_waiting_cannot_mend_is_an_error(store, on_postgres, ending, cause):
    with pytest.raises(FactmillError, match=cause) as raised:
        sink_once(store.mill, Database(on_postgres.url + ending))

    assert "gave up" not in str(raised.value)
    assert PASSWORD not in str(raised.value)


def test_a_file_that_is_no_database_is_left_alone(store):
    Path("notes.txt").write_text("Not a database. " * 20)

    with pytest.raises(FactmillError, match=r"notes\.txt: file is not a database"):
        sink_once(store.mill, Database("sqlite:///notes.txt"))

    assert Path("notes.txt").read_text() == "Not a database. " * 20


def test_a_row_that_the_database_refuses_is_not_quoted(store, on_postgres):
    sink_once(store.mill, on_postgres)
    on_postgres.run("ALTER TABLE factmill_facts ADD CONSTRAINT short CHECK (length(content) < 5)")
    store.send({"id": 1, "source": "wiki", "content": "Salaries are private"})

    with pytest.raises(FactmillError, match='violates check constraint "short"') as raised:
        sink_once(store.mill, on_postgres)

    assert "Salaries" not in str(raised.value)


def test_without_the_extra_it_says_what_to_install():
    script = "import sys; sys.modules['sqlalchemy'] = None; from factmill.cli.main import main; main()"

    done = subprocess.run([sys.executable, "-c", script, "sink", "sqlite:///t.db"], capture_output=True, check=False)

    [line] = done.stderr.decode().splitlines()
    assert done.returncode == 2
    assert "the extra `sink`" in line
