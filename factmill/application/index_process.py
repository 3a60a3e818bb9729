"""A process that builds the search index on another core, while this one ingests.

The parent writes the settings to its standard input, and later one more byte to ask it to catch up and end. If the
input ends without that byte, the parent has failed or died, and the process ends at once.
"""

import pickle
import subprocess
import sys
from contextlib import closing, suppress

from factmill.application.heap import collect_cycles_rarely
from factmill.application.services import Services
from factmill.errors import FactmillError
from factmill.settings import Settings

_FINISH = b"."


class IndexProcess:
    """The parent's handle. It starts the process, and must be closed."""

    def __init__(self, settings: Settings) -> None:
        # `-P` keeps the working folder off the import path. In its own session, the process gets no Ctrl-C.
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        self._send(pickle.dumps(settings))

    def finish(self) -> bool:
        """Wait until all that is stored has been indexed. Returns False if the process has failed."""
        self._send(_FINISH)
        return self._process.wait() == 0

    def close(self) -> None:
        self._process.communicate()

    def _send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(data)


def _follow_the_store() -> None:
    collect_cycles_rarely()
    with closing(Services(pickle.load(sys.stdin.buffer))) as services:
        follower = services.follower
        if sys.stdin.buffer.read(1) == _FINISH:
            follower.catch_up()


if __name__ == "__main__":
    try:
        _follow_the_store()
    except FactmillError:
        # The parent then builds the index itself, and reports what is wrong.
        sys.exit(1)
