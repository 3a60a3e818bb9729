"""Runs the first release beside this checkout, with the same interpreter and libraries."""

import compileall
import os
import subprocess
from functools import cache

from ops.local_kafka import TOOLS
from tests.support import ROOT

RELEASE = "c6356c8"
NOW = "now"
CONTENDERS = (RELEASE, NOW)


def environment_of(contender):
    """The variables under which `python -m factmill` is that contender, with no settings of the developer's."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FACTMILL_")}
    return inherited | {"PYTHONPATH": str(_source_of(contender)), "PYTHONSAFEPATH": "1"}


@cache
def _source_of(contender):
    folder = ROOT
    if contender == RELEASE:
        folder = TOOLS / f"release-{RELEASE}"
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "factmill"], check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder / "factmill", quiet=1)
    return folder
