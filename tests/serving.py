"""Three ways to reach the HTTP API: with no socket, in a thread, and as a process."""

import os
import re
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from fastapi.testclient import TestClient

from factmill.api.app import create_app
from tests.support import COMMAND, until


def token(name, scopes, *rights):
    return {"token": name.ljust(16, "-"), "scopes": scopes, "rights": rights}


def bearer(token):
    return {"Authorization": f"Bearer {token['token']}"}


def client_of(mill, base_url="http://localhost"):
    """The server's background jobs run only inside `with`."""
    return TestClient(create_app(mill), base_url=base_url)


@contextmanager
def served(mill):
    """A real server in a thread, so that a test can reach into its Mill. Yields the address, once it is ready."""
    app = create_app(mill)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started and app.state.ready.is_set())
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            app.state.stop.set()
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(env=None):
    """`factmill serve` in the working folder, once it is ready, and a client of it."""
    log = Path("serve.log")
    with log.open("wb") as out:
        server = subprocess.Popen([*COMMAND, "serve", "--port", "0"], env=os.environ | (env or {}), stderr=out)
    try:
        until(lambda: "Serving on" in log.read_text() or server.poll() is not None)
        with httpx.Client(base_url=re.search(r"http://\S+", log.read_text())[0], timeout=60, trust_env=False) as http:
            until(lambda: http.get("/readyz").status_code == 200)
            yield server, http
    finally:
        server.kill()
        server.wait()
        print(log.read_text())
