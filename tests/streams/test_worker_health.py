"""A worker's probes, its cure for a stall, and its limit on open files."""

import signal

import httpx
import pytest

from factmill.streams.kafka import table
from factmill.testing import commit
from ops.local_kafka import free_port
from tests.faults import saboteur
from tests.support import COMMAND, Deployment, until

pytestmark = pytest.mark.services


def commits(name, count):
    return [commit(f"{name}{number}", f"Change {number} of {name}") for number in range(count)]


def get(port, path):
    try:
        response = httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False)
    except httpx.TransportError:
        return None, ""
    return response.status_code, response.text


def under_ulimit(limit):
    return ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *COMMAND]


@pytest.fixture
def impatient(broker, tmp_path):
    with Deployment(broker.address, tmp_path, kafka={"timeout": 3}, links={"enabled": False}) as deployment:
        yield deployment


def test_a_consumer_that_stops_in_silence_is_noticed_and_replaced(impatient):
    port = free_port()
    worker = impatient.start_worker(saboteur.command(deaf_consumer={"nth": 1}), FACTMILL_METRICS_PORT=str(port))
    until(lambda: get(port, "/readyz") == (200, "ok\n"))

    impatient.mill.ingest(commits("a", 20), wait=True)

    assert impatient.mill.status().facts == 20
    assert "has input waiting, and has stopped moving; connecting again" in worker.log.read_text()
    assert "factmill_stalls_total 0.0" not in get(port, "/metrics")[1]
    until(lambda: get(port, "/readyz") == (200, "ok\n"))


def test_a_stall_that_cannot_be_cured_shows_in_status_and_in_the_probe(impatient):
    port = free_port()
    fault = saboteur.command(deaf_consumer={"nth": 1, "for_good": True})
    impatient.start_worker(fault, FACTMILL_METRICS_PORT=str(port))
    impatient.mill.ingest(commits("a", 20))

    until(lambda: get(port, "/readyz")[1].endswith("has stopped moving\n"))
    assert get(port, "/healthz") == (200, "ok\n")
    status = until(lambda: (found := impatient.mill.status()).health == "stalled" and found)

    assert {fault.kind for fault in status.faults} == {"stalled"}
    assert "track has input waiting in" in " ".join(fault.detail for fault in status.faults)


@pytest.mark.long
def test_a_backlog_in_many_partitions_times_no_commit_out_and_is_no_stall(broker, tmp_path):
    settings = {"kafka": {"timeout": 4, "partitions": 32}, "links": {"enabled": False}}
    with Deployment(broker.address, tmp_path, **settings) as deployment:
        worker = deployment.start_worker(saboteur.command(slow_batches={"stage": "track", "seconds": 1}))

        deployment.mill.ingest(commits("a", 500), wait=True)

        assert deployment.mill.status().facts == 500
        assert "may not have been committed" not in worker.log.read_text()
        assert "has stopped moving" not in worker.log.read_text()


@pytest.mark.parametrize(
    ("message", "is_kept"),
    [
        ("IO error: While open a file: 7.sst: Too many open files", True),
        ("Invalid argument: Found options incompatible with filesystem: IO error: CURRENT: Too many open files", True),
        ("Permission denied (os error 13)", True),
        ("No such file or directory (os error 2)", False),
        ("Corruption: IO error: While open a file for random read: 7.sst: No such file or directory", False),
        ("Corruption: CURRENT file does not end with newline", False),
    ],
)
def test_a_copy_that_fails_to_open_is_kept_unless_it_is_damaged(message, is_kept):
    assert table._is_the_machines_fault(Exception(message)) == is_kept


def test_a_worker_raises_its_limit_on_open_files_or_names_it_and_wipes_nothing(broker, tmp_path):
    with Deployment(broker.address, tmp_path, kafka={"partitions": 6}) as deployment:
        soft_limited = deployment.start_worker(under_ulimit("-Sn 128"))
        deployment.mill.ingest(commits("a", 40), wait=True)
        soft_limited.send_signal(signal.SIGTERM)
        assert soft_limited.wait(60) == 0
        tables = set(tmp_path.rglob("*.sst"))

        hard_limited = deployment.start_worker(under_ulimit("-n 128"))

        assert hard_limited.wait(120) == 1
        assert "may open only 128 files" in hard_limited.log.read_text().splitlines()[-1]
        assert "rebuilding" not in hard_limited.log.read_text()
        assert tables
        assert tables <= set(tmp_path.rglob("*.sst"))
