"""The commands of the tutorial and of the backup page, run as they are written."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from factmill import Mill, Settings
from tests.console.site import sample
from tests.support import ROOT, exports

pytestmark = pytest.mark.slow

_NEXT = "-- next block --"


def blocks(text):
    """Each block of commands, with the lines that the page shows it printing."""
    found = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.DOTALL)
    return [(commands, shown.splitlines()) for commands, shown in found]


def run(commands, env=None):
    """In one shell that stops at the first failure. Returns what each block printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "no_proxy": "localhost"} | (env or {})
    script, log = f"echo '{_NEXT}'\n".join(commands) + "wait\n", Path("shell.log")
    with log.open("wb") as out:
        shell = subprocess.Popen(["bash", "-ec", script], env=env, stdout=out, stderr=out, process_group=0)
    try:
        assert shell.wait(280) == 0, log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return log.read_text().split(_NEXT)


def test_the_tutorial_prints_what_it_says():
    # The one change: a free port, since something else may have 8080.
    with socket.create_server(("127.0.0.1", 0)) as free:
        page = blocks((ROOT / "docs/tutorial.md").read_text().replace("8080", str(free.getsockname()[1])))

    printed = run([commands for commands, _ in page])

    assert sum(len(shown) for _, shown in page) > 10
    for (commands, shown), output in zip(page, printed, strict=True):
        assert [line for line in shown if line not in output] == [], f"{commands}\n{output}"


def test_the_backup_page_leaves_four_equal_stores(deployment):
    back_up, restore, move, rebuild = (commands for commands, _ in blocks((ROOT / "docs/backup.md").read_text()))
    deployment.start_worker()
    with Mill(Settings.alone(embedder="none")) as original:
        original.ingest([*sample("week.jsonl"), *sample("later.jsonl")])

        run([back_up, restore])
        run([move, rebuild], deployment.env)

        assert exports(deployment.mill) == exports(original)
        for folder in ("restored", "rebuilt"):
            with Mill(Settings.alone(data=folder, embedder="none")) as copy:
                assert exports(copy) == exports(original)
