"""Rules of the code's layout that no linter holds."""

import ast
from collections import defaultdict

from factmill.application import jobs
from factmill.cli import late
from tests.support import ROOT

PACKAGE = ROOT / "factmill"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}


def type_names(source):
    """The classes and type aliases that a module defines. A type variable means the same everywhere."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            name = node.targets[0].id.lstrip("_")
            if name[:1].isupper() and not name.isupper() and "TypeVar" not in ast.unparse(node.value):
                yield name


def test_a_type_name_has_one_meaning():
    homes = defaultdict(list)
    for path, source in SOURCES.items():
        for name in type_names(source):
            homes[name].append(path)

    shared = {name: sorted(paths) for name, paths in homes.items() if len(paths) > 1}

    # These names are released, in the schemas.
    assert shared == {name: ["models/answers.py", "models/views.py"] for name in ("Conflict", "Event")} | {
        "Evidence": ["answers/evidence/protocol.py", "models/records.py"]
    }


def test_every_background_thread_is_listed_with_the_jobs():
    for_one_request = {"api/streaming.py", "application/metrics.py"}
    starting = {path for path, source in SOURCES.items() if "threading.Thread(" in source}

    unlisted = {path for path in starting if path not in jobs.__doc__}

    assert unlisted == for_one_request | {"application/jobs.py"}


def test_every_late_import_of_the_commands_is_found_and_type_checked():
    imports = [node for node in ast.walk(ast.parse(SOURCES["cli/late.py"])) if isinstance(node, ast.ImportFrom)]
    checked = {
        alias.name: node.module.removeprefix("factmill.")
        for node in imports
        for alias in node.names
        if node.module.startswith("factmill.")
    }

    assert checked == late._HOMES
    assert all(getattr(late, name) for name in checked)
