"""A data folder survives a killed ingest, a full disk, a second process and a bug in a processor."""

import random
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest

from factmill import FactmillError, Mill
from factmill.processors.dedup import stage as dedup
from factmill.processors.track import support
from factmill.streams.embedded.blocks import Blocks
from factmill.streams.embedded.state import SqliteRows
from factmill.testing import commit, deleted
from tests.faults import saboteur
from tests.faults.workload import IS_LONG, SEED, Workload, assert_same, check_content_updates
from tests.support import COMMAND, exports, factmill, json_lines


@pytest.fixture
def stream(request):
    stream = Workload(request.node.name, things=600)
    stream.take(12_000)
    Path("all.jsonl").write_bytes(json_lines(stream.artifacts))
    return stream


def check(stream):
    with Mill() as mill:
        assert_same(exports(mill), stream.undisturbed())
        check_content_updates(mill)
        assert mill.status().dead_letters == 0


@pytest.mark.slow
def test_an_ingest_that_was_killed_can_be_run_again(stream):
    dice = random.Random(SEED)
    for attempt in range(10 if IS_LONG else 2):
        # Each attempt has new input, so that there is something to tear.
        stream.take(3000)
        Path("all.jsonl").write_bytes(json_lines(stream.artifacts))
        fault = saboteur.command(killed_ingest={"nth": 2 + attempt % 2 * dice.randrange(1, 4)})
        assert subprocess.run([*fault, "ingest", "all.jsonl"], check=False).returncode == -signal.SIGKILL
        with Mill() as mill:
            check_content_updates(mill)
            supporters = sum(fact.supporter_count for fact in mill.facts(scope="red"))
            assert supporters == len(list(mill.provenance(scope="red")))

    factmill("ingest", "all.jsonl")

    check(stream)


@pytest.mark.slow
def test_a_full_disk_is_one_line_and_loses_nothing(stream):
    Path("small").mkdir()
    on_small_disk = 'mount -t tmpfs -o size=2m tmpfs small && "$@" --data small; s=$?; cp -r small .factmill; exit $s'
    shell = ["unshare", "--map-root-user", "--mount", "sh", "-c", on_small_disk]
    if subprocess.run(["sh", "-c", "unshare --map-root-user --mount true"], check=False).returncode:
        # Where we may not mount a disk of our own, a limit on file size fails the same writes.
        shell = ["sh", "-c", 'ulimit -f 2048; "$@"']

    full = subprocess.run([*shell, "sh", *COMMAND, "ingest", "all.jsonl"], capture_output=True, text=True, check=False)

    [line] = full.stderr.splitlines()
    assert full.returncode == 1
    assert "factmill.db" in line
    assert "disk" in line
    factmill("ingest", "all.jsonl")
    check(stream)


@pytest.mark.slow
@pytest.mark.long
def test_two_processes_share_a_new_folder(stream):
    for half in range(2):
        Path(f"{half}.jsonl").write_bytes(json_lines(stream.artifacts[half::2]))

    rivals = [subprocess.Popen([*COMMAND, "ingest", f"{half}.jsonl"]) for half in range(2)]

    assert [rival.wait() for rival in rivals] == [0, 0]
    check(stream)


@pytest.mark.parametrize(
    ("module", "name", "stage"), [(support, "fact_text", "track"), (dedup, "read_support", "dedup")]
)
def test_a_record_that_a_processor_fails_on_is_set_aside_and_can_be_replayed(embedded, module, name, stage):
    sound = getattr(module, name)

    def buggy(value):
        return 1 / 0 if "cursed" in repr(value) else sound(value)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, buggy)
        report = embedded.send(
            *(commit(n, f"Change {n}") for n in range(9)), commit("x", "cursed"), commit("y", "Last")
        )

    [letter] = embedded.dead_letters()
    assert (report.rejected, letter.reason, letter.stage) == (1, "processor_failed", stage)
    assert [knowledge.count for knowledge in embedded.knowledge("source")] == [10]

    assert embedded.mill.replay().accepted == 1
    assert [knowledge.count for knowledge in embedded.knowledge("source")] == [11]
    assert embedded.dead_letters() == []


def test_a_failed_withdrawal_is_finished_by_replay(embedded):
    embedded.send(commit("x", "Soon gone"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dedup, "read_support", None)
        embedded.send(deleted("gitlab", "x"))
    embedded.send(commit("x", "Something else"))

    embedded.mill.replay()

    assert [fact.content for fact in embedded.facts()] == ["Something else"]


def test_a_storage_error_blames_no_record(embedded):
    create = SqliteRows.__init__

    def on_closed_file(self, blocks, *rest):
        closed = sqlite3.connect(":memory:")
        create(self, Blocks(closed), *rest)
        closed.close()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SqliteRows, "__init__", on_closed_file)
        with pytest.raises(FactmillError, match="cannot read state"):
            embedded.send(commit("a", "Fine"))

    assert embedded.dead_letters() == embedded.facts() == []
