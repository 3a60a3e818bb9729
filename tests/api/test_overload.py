"""Overload is refused at once. The Mill is held at a gate, so that the tests decide what is in flight."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from factmill.api import overload
from factmill.application.mill import services_of
from factmill.testing import Harness, issue
from tests.serving import served
from tests.support import until

pytestmark = pytest.mark.slow

LIMIT = 4
SEARCH = {"query": "checkout"}


@contextmanager
def serving(**server):
    with Harness(server=server) as harness, served(harness.mill) as address:
        harness.send(issue("PAY-12", "Checkout times out"))
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        with httpx.Client(base_url=address, timeout=60, limits=limits, trust_env=False) as http:
            yield harness.mill, http


@contextmanager
def stalled(owner, method, send, count):
    """`count` requests, all stuck in a method of `owner` until the block ends. Yields their futures."""
    gate, inside, real = threading.Event(), [], getattr(owner, method)

    def held(*arguments, **options):
        inside.append(None)
        gate.wait()
        return real(*arguments, **options)

    setattr(owner, method, held)
    with ThreadPoolExecutor(count) as pool:
        try:
            replies = [pool.submit(send) for _ in range(count)]
            until(lambda: len(inside) == count, 60)
            yield replies
        finally:
            gate.set()


def test_queries_over_the_limit_are_refused_and_the_rest_are_answered():
    with serving(max_requests=LIMIT) as (mill, http):
        with stalled(mill, "search", lambda: http.post("/v1/search", json=SEARCH), LIMIT) as replies:
            refused = http.post("/v1/ask", json=SEARCH)

            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert "server.max_requests" in refused.json()["detail"]
            assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/")] == [200] * 3
            assert http.post("/v1/artifacts", json=issue("PAY-13", "Refunds are late")).status_code == 200

        assert {reply.result().status_code for reply in replies} == {200}
        assert http.post("/v1/search", json=SEARCH).status_code == 200


def test_stalled_writes_leave_queries_alone_and_a_refused_write_stores_nothing():
    with serving() as (mill, http):
        with stalled(
            services_of(mill).ingestion, "take", lambda: http.post("/v1/artifacts", json=issue("A-1", "Let in")), 64
        ):
            assert http.post("/v1/artifacts", json=issue("A-2", "Refused")).status_code == 429
            assert http.post("/v1/search", json=SEARCH).json()["results"]

        assert {fact.content for fact in mill.facts()} == {"Checkout times out", "Let in"}


def test_32_clients_are_not_overload_and_failures_give_their_places_back():
    def client(number):
        return [http.post("/v1/search", json=body).status_code for body in (SEARCH, {"limit": 0}) * 3]

    with serving() as (_, http), ThreadPoolExecutor(32) as pool:
        assert list(pool.map(client, range(32))) == [[200, 422] * 3] * 32


def test_the_bodies_held_at_once_are_bounded():
    big = issue("A-1", "x" * 3900)
    with serving(max_body=4096) as (mill, http):
        with stalled(services_of(mill).ingestion, "take", lambda: http.post("/v1/artifacts", json=big), 8):
            refused = http.post("/v1/artifacts", json=big)

        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert http.post("/v1/artifacts", json=big).status_code == 200


@pytest.mark.parametrize("path", ["/v1/search", "/v1/artifacts"])
def test_a_client_that_stops_sending_loses_its_place(monkeypatch, path):
    monkeypatch.setattr(overload, "BODY_SECONDS", 0.2)
    with serving() as (_, http), socket.create_connection((http.base_url.host, http.base_url.port), 30) as silent:
        silent.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{{".encode())

        assert silent.recv(4096).startswith(b"HTTP/1.1 408")
