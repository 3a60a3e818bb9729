import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import COMMAND, until


@contextmanager
def serving(env=None):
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
