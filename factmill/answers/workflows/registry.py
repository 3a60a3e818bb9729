"""Workflows by `name@version`, from the package and from the user's folder."""

import re
from collections.abc import Collection
from pathlib import Path

from factmill.answers.workflows.definition import VERSION, InvalidWorkflow, WorkflowFile, read_source
from factmill.answers.workflows.plan import Plan, compile_plan
from factmill.answers.writing.templates import BUILT_IN
from factmill.errors import UsageError

WorkflowKey = tuple[str, tuple[int, ...]]


class WorkflowRegistry:
    """Reads the files when it is made. A broken file spoils only itself and what extends it."""

    def __init__(self, folder: Path | None, templates: Collection[str]) -> None:
        self._templates = templates
        self._sources: dict[WorkflowKey, WorkflowFile] = {}
        self._unreadable: dict[str, InvalidWorkflow] = {}
        for root in filter(None, (BUILT_IN, folder)):
            for path in sorted(path for pattern in ("*.y*ml", "workflows/*.y*ml") for path in root.glob(pattern)):
                try:
                    source = read_source(path)
                    self._sources[self._key(source)] = source
                except InvalidWorkflow as error:
                    self._unreadable[path.stem] = error

    def names(self) -> list[str]:
        return [f"{name}@{self._sources[name, version].values['version']}" for name, version in sorted(self._sources)]

    def plan(self, wanted: str) -> Plan:
        """The highest version of `name`, or the highest that starts with the one in `name@version`."""
        return compile_plan(self._extended([self._find(wanted)]), self._templates)

    def problems(self) -> list[str]:
        problems = [problem for error in self._unreadable.values() for problem in error.problems]
        for key in self._sources:
            try:
                compile_plan(self._extended([key]), self._templates)
            except InvalidWorkflow as error:
                problems += error.problems
        return list(dict.fromkeys(problems))

    def _key(self, source: WorkflowFile) -> WorkflowKey:
        name, version = source.values.get("name"), str(source.values.get("version"))
        if not isinstance(name, str) or not re.fullmatch(VERSION, version):
            compile_plan(source, self._templates)
        return str(name), tuple(map(int, version.split(".")))

    def _find(self, wanted: str, but: Collection[WorkflowKey] = ()) -> WorkflowKey:
        name, _, version = wanted.partition("@")
        if name in self._unreadable and not version:
            raise self._unreadable[name]
        parts = version.split(".") if version else []
        found = [key for key in self._sources if key[0] == name and list(map(str, key[1]))[: len(parts)] == parts]
        if not (found := [key for key in found if key not in but]):
            unread = [problem for error in self._unreadable.values() for problem in error.problems]
            raise UsageError(
                "; ".join([f"unknown workflow {wanted!r}; choose from {', '.join(self.names())}", *unread])
            )
        return max(found)

    def _extended(self, chain: list[WorkflowKey]) -> WorkflowFile:
        """A workflow may extend an earlier version of itself."""
        source = self._sources[chain[-1]]
        if not isinstance(wanted := source.values.get("extends"), str):
            return source
        where = f"{source.where(('extends',))}: extends"
        try:
            parent = self._find(
                wanted, but=[key for key in self._sources if key[0] == chain[-1][0] and key >= chain[-1]]
            )
        except UsageError as error:
            raise InvalidWorkflow([f"{where}: {error}"]) from None
        if parent in chain:
            raise InvalidWorkflow([f"{where}: is in a cycle: " + " → ".join(key[0] for key in (*chain, parent))])
        return source.over(self._extended([*chain, parent]))
