"""A real server in a thread, so that a test can reach into its Mill."""

import socket
import threading
from contextlib import contextmanager
from importlib import resources

import uvicorn

from factmill.api.app import create_app
from tests.support import until


def sample(name):
    return resources.files("factmill").joinpath("sample", name).read_bytes().splitlines()


def token(name, scopes, *rights):
    return {"token": name.ljust(16, "-"), "scopes": scopes, "rights": rights}


def bearer(token):
    return {"Authorization": f"Bearer {token['token']}"}


@contextmanager
def served(mill, port=0):
    """Yields the address, once the server is ready."""
    app = create_app(mill)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            until(lambda: server.started and app.state.ready.is_set())
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            app.state.stop.set()
            server.should_exit = True
            thread.join()
