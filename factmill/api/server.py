"""Listens on a port."""

import logging
import socket
from types import FrameType

import uvicorn

from factmill.api.app import create_app
from factmill.api.guard import is_loopback
from factmill.api.streaming import GRACE_SECONDS
from factmill.application.mill import Mill, services_of
from factmill.errors import FactmillError, UsageError
from factmill.settings.server import Server

log = logging.getLogger(__name__)


def serve(mill: Mill) -> None:
    """Serve the HTTP API until SIGINT or SIGTERM."""
    with _listen(mill.settings.server) as listener:
        # The index is opened first, so that a bad folder or broker is one line and not a traceback.
        services_of(mill).open_index()
        app = create_app(mill)

        class Stoppable(uvicorn.Server):
            def handle_exit(self, sig: int, frame: FrameType | None) -> None:
                # uvicorn's own would raise the signal again, which ends the process before the index is closed.
                is_second_signal = self.should_exit
                self.force_exit = is_second_signal
                self.should_exit = True
                app.state.stop.set()

        host, port = listener.getsockname()[:2]
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=GRACE_SECONDS
        )
        server = Stoppable(config)
        server.run([listener])
        if not server.started and not app.state.stop.is_set():
            raise FactmillError("the server did not start; the lines above say why")


def _listen(settings: Server) -> socket.socket:
    host, port = settings.host.strip("[]"), settings.port
    if not settings.tokens and not is_loopback(host):
        raise UsageError(f"others could reach {host or 'every address'}, so it needs tokens: set server.tokens")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FactmillError(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
    # Connections inherit this. Without it each reply's body waits 40 ms for the ack of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
