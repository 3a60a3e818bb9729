"""A data folder that may only be read can still be exported and backed up, with its last commit."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from factmill import Mill, Settings
from factmill.application.backups import restore
from factmill.testing import issue
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="gives up Linux capabilities")]

DATA = Path("data")
# Root ignores mode bits through the capabilities 1 and 2. It gives them up here for every program that it then runs.
OBEYING_MODES = """
import ctypes, os, sys
PR_CAPBSET_DROP = 24
if os.geteuid() == 0:
    for capability in (1, 2):
        assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0
os.execv(sys.executable, [sys.executable, "-m", "factmill", *sys.argv[1:]])
"""


def command(*arguments, stdin="", status=0):
    Path("temporary").mkdir(exist_ok=True)
    done = subprocess.run(
        [sys.executable, "-c", OBEYING_MODES, *arguments, "--data", DATA],
        input=stdin,
        env=os.environ | {"TMPDIR": str(Path("temporary").absolute())},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    assert not list(Path("temporary").iterdir())
    return done


def make_read_only():
    for path in DATA.iterdir():
        path.chmod(0o555 if path.is_dir() else 0o444)
    DATA.chmod(0o555)


def copy_of_a_folder_in_use(*left_out):
    """The first fact is in the database's file, and the second only in its log."""
    settings = Settings.alone(data="live", embedder="none")
    with Mill(settings) as mill:
        mill.ingest([issue("A-1", "Checkpointed")])
    with Mill(settings) as mill:
        mill.ingest([issue("A-2", "Only in the log")])
        mill.ask("What is in the log?", session="ada")
        subprocess.run(["cp", "-r", "live", DATA], check=True)
    assert b"Only in the log" not in (DATA / "factmill.db").read_bytes()
    for name in left_out:
        (DATA / name).unlink()


def closed_folder():
    copy_of_a_folder_in_use()
    shutil.rmtree(DATA)
    shutil.copytree("live", DATA)
    assert not (DATA / "factmill.db-wal").exists()


def exported():
    return sorted(json.loads(line)["content"] for line in command("export", "facts").stdout.splitlines())


@pytest.mark.parametrize(
    "make",
    [closed_folder, copy_of_a_folder_in_use, lambda: copy_of_a_folder_in_use("factmill.db-shm")],
    ids=["closed", "with its log", "with its log but not the log's index"],
)
def test_export_and_backup_have_every_commit(make):
    make()
    make_read_only()

    assert exported() == ["Checkpointed", "Only in the log"]
    command("backup", "saved.zip")

    with Mill(Settings.alone(data="restored", embedder="none")) as mill:
        restore(mill, Path("saved.zip"))
        assert sorted(fact.content for fact in mill.facts()) == ["Checkpointed", "Only in the log"]
        assert len(mill.history(session="ada")) == 1


def test_a_write_is_refused_and_not_lost_in_a_copy():
    closed_folder()
    make_read_only()

    refusal = command("ingest", "-", stdin=json.dumps(issue("A-3", "New")), status=1)

    assert "data is read-only" in refusal.stderr.splitlines()[-1]


def test_a_log_that_cannot_be_read_is_not_passed_over():
    copy_of_a_folder_in_use("factmill.db-shm")
    make_read_only()
    (DATA / "factmill.db-wal").chmod(0)

    assert "factmill.db-wal" in command("export", "facts", status=1).stderr


def test_a_released_folder_is_exported_though_it_cannot_be_migrated():
    [saved, *_] = sorted((ROOT / "tests" / "released" / "releases").glob("*/embedded-folder.zip"))
    with zipfile.ZipFile(saved) as archive:
        archive.extractall("unpacked")
    [database] = Path("unpacked").rglob("factmill.db")
    shutil.copytree(database.parent, DATA)
    make_read_only()
    with Mill(Settings.alone(data=database.parent, embedder="none")) as mill:
        facts = sorted(fact.content for fact in mill.facts())

    assert facts and exported() == facts
