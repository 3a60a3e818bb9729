"""Finds workflows by `name@version`, in the package and in the user's folder."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from factmill.answers.workflows.compiler import compile_plan
from factmill.answers.workflows.definition import VERSION, InvalidWorkflow
from factmill.answers.workflows.files import WorkflowFile, read_workflow_file
from factmill.answers.workflows.plan import Plan
from factmill.answers.writing.templates import BUILT_IN
from factmill.errors import UsageError


class WorkflowKey(NamedTuple):
    """A workflow's name and version. Keys of one name sort as their versions do."""

    name: str
    version: tuple[int, ...]

    def has_version(self, prefix: str) -> bool:
        """Return whether the version starts with these whole numbers. Every version starts with none."""
        dotted = ".".join(map(str, self.version))
        return not prefix or f"{dotted}.".startswith(f"{prefix}.")


class WorkflowRegistry:
    """The workflows as their files were when it was made. A broken file spoils only itself and what extends it."""

    def __init__(self, folder: Path | None, templates: Collection[str]) -> None:
        self._templates = templates
        self._files: dict[WorkflowKey, WorkflowFile] = {}
        self._unreadable: dict[str, InvalidWorkflow] = {}
        self._read_folder(BUILT_IN)
        if folder:
            self._read_folder(folder)

    def names(self) -> list[str]:
        """Return each workflow as `name@version`."""
        return [f"{key.name}@{self._files[key].values['version']}" for key in sorted(self._files)]

    def plan(self, wanted: str) -> Plan:
        """Compile the highest version of `name`, or the highest that starts with the one in `name@version`.

        Raises UsageError if there is none, and InvalidWorkflow if it is wrong.
        """
        return self._compile(self._find(wanted))

    def problems(self) -> list[str]:
        """Return what is wrong with any of the files."""
        problems = self._reading_problems()
        for key in self._files:
            try:
                self._compile(key)
            except InvalidWorkflow as error:
                problems += error.problems
        return list(dict.fromkeys(problems))

    def _read_folder(self, folder: Path) -> None:
        for path in sorted([*folder.glob("*.y*ml"), *folder.glob("workflows/*.y*ml")]):
            try:
                file = read_workflow_file(path)
                self._files[self._key(file)] = file
            except InvalidWorkflow as error:
                self._unreadable[path.stem] = error

    def _key(self, file: WorkflowFile) -> WorkflowKey:
        name = file.values.get("name")
        version = str(file.values.get("version"))
        if not isinstance(name, str) or not re.fullmatch(VERSION, version):
            # The compiler refuses such a file, and lists its other problems too.
            compile_plan(file, self._templates)
        return WorkflowKey(str(name), tuple(map(int, version.split("."))))

    def _reading_problems(self) -> list[str]:
        return [problem for error in self._unreadable.values() for problem in error.problems]

    def _compile(self, key: WorkflowKey) -> Plan:
        return compile_plan(self._with_parents(key, descendants=[]), self._templates)

    def _find(self, wanted: str, excluded: Collection[WorkflowKey] = ()) -> WorkflowKey:
        name, _, version = wanted.partition("@")
        if name in self._unreadable and not version:
            raise self._unreadable[name]
        matches = [key for key in self._files if key.name == name and key.has_version(version) and key not in excluded]
        if not matches:
            unknown = f"unknown workflow {wanted!r}; choose from {', '.join(self.names())}"
            raise UsageError("; ".join([unknown, *self._reading_problems()]))
        return max(matches)

    def _with_parents(self, key: WorkflowKey, descendants: list[WorkflowKey]) -> WorkflowFile:
        """Return a file laid over all that it extends. `descendants` are those that have led here."""
        file = self._files[key]
        wanted = file.values.get("extends")
        if not isinstance(wanted, str):
            return file
        location = f"{file.line_of(('extends',))}: extends"
        # A workflow may extend its own name, which then means an earlier version.
        same_or_later = [other for other in self._files if other.name == key.name and other.version >= key.version]
        try:
            parent = self._find(wanted, excluded=same_or_later)
        except UsageError as error:
            raise InvalidWorkflow([f"{location}: {error}"]) from None
        chain = [*descendants, key]
        if parent in chain:
            cycle = " → ".join(member.name for member in [*chain, parent])
            raise InvalidWorkflow([f"{location}: is in a cycle: {cycle}"])
        return file.extending(self._with_parents(parent, chain))
