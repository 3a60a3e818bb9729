"""Prints what the pyproject.toml of the working folder requires, for pip to install before the source is there.

python list_dependencies.py [EXTRA ...]
"""

import sys
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    print(*project["dependencies"], sep="\n")
    for extra in sys.argv[1:]:
        print(*project["optional-dependencies"][extra], sep="\n")
