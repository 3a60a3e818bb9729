"""The compiler: a definition becomes a plan with a fixed order, or a list of all its problems."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jinja2 import TemplateSyntaxError, meta
from pydantic import ValidationError

from factmill.answers.workflows.definition import FIELDS, InvalidWorkflow, Workflow, WorkflowFile, YamlPath
from factmill.answers.writing.templates import sandbox
from factmill.models.fields import reworded

PlanProblem = tuple[YamlPath, str]

_ANY_TYPE = frozenset().union(*FIELDS.values())


@dataclass(frozen=True)
class Plan:
    workflow: Workflow
    order: tuple[str, ...]
    """Each node after its dependencies, and otherwise as the definition has them."""

    @classmethod
    def of(cls, workflow: Workflow) -> "Plan":
        """For a workflow that is known to be valid."""
        order: list[str] = []
        while len(order) < len(workflow.nodes):
            waiting = {name: node for name, node in workflow.nodes.items() if name not in order}
            order.append(next(name for name, node in waiting.items() if not waiting.keys() & node.depends_on))
        return cls(workflow, tuple(order))

    @property
    def name(self) -> str:
        return f"{self.workflow.name}@{self.workflow.version}"

    @property
    def outputs(self) -> list[str]:
        """The synthesize nodes that no other builds on. Their texts make the report, in the definition's order."""
        nodes = self.workflow.nodes
        used = {dependency for node in nodes.values() for dependency in node.depends_on}
        return [name for name, node in nodes.items() if node.type == "synthesize" and name not in used]


def compile_plan(source: WorkflowFile, templates: Collection[str]) -> Plan:
    """Raises InvalidWorkflow with every problem, each as `file:line: place: what is wrong`."""
    problems = [*source.problems, *_graph_problems(source.values, templates)]
    try:
        workflow = Workflow.model_validate(source.values)
    except ValidationError as error:
        problems += [(found["loc"], reworded(found)) for found in error.errors()]
    if problems:
        problems.sort(key=lambda problem: int(source.where(problem[0]).rpartition(":")[2]))
        raise InvalidWorkflow([f"{source.where(at)}: {'.'.join(map(str, at))}: {message}" for at, message in problems])
    return Plan.of(workflow)


def _graph_problems(values: Mapping[str, Any], templates: Collection[str]) -> Iterator[PlanProblem]:
    """Reads unchecked values, so that one mistake does not hide the others."""
    given, inputs = values.get("nodes"), values.get("inputs")
    if not isinstance(given, dict):
        return
    nodes = {name: node for name, node in given.items() if isinstance(node, dict)}
    known = {"query", "today", *(inputs if isinstance(inputs, dict) else ())}
    yield from _text_problems(("title",), values.get("title"), known)
    graph = {name: _dependencies(node) for name, node in nodes.items()}
    for name, node in nodes.items():
        for number, dependency in enumerate(graph[name]):
            if dependency not in given:
                yield ("nodes", name, "depends_on", number), f"there is no node {dependency!r}"
        for field, message in _node_problems(node, templates):
            yield ("nodes", name, *field), message
        filters = node["filters"] if isinstance(node.get("filters"), dict) else {}
        texts = {("query",): node.get("query"), ("title",): node.get("title")} | {
            ("filters", k): v for k, v in filters.items()
        }
        for field, text in texts.items():
            yield from _text_problems(("nodes", name, *field), text, known | ({"item"} if node.get("over") else set()))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as cycle:
        yield ("nodes", cycle.args[1][0], "depends_on"), "is in a cycle: " + " → ".join(cycle.args[1])
    if all(node.get("type") != "synthesize" for node in nodes.values()):
        yield ("nodes",), "none is of the type synthesize, so nothing would be written"


def _dependencies(node: Mapping[str, Any]) -> list[str]:
    listed = node.get("depends_on")
    return [name for name in (listed if isinstance(listed, list) else [listed]) if isinstance(name, str)]


def _node_problems(node: Mapping[str, Any], templates: Collection[str]) -> Iterator[PlanProblem]:
    kind = str(node.get("type"))
    for name in sorted(node.keys() & _ANY_TYPE - FIELDS.get(kind, _ANY_TYPE)):
        yield (name,), f"is not for a node of the type {kind}"
    if kind == "fan_out" and bool(node.get("over")) == bool(node.get("by")):
        yield (), "a fan_out takes either `over` or `by`"
    if (kind == "synthesize" or node.get("by")) and not node.get("depends_on"):
        yield (), "needs depends_on, to have something to work on"
    if isinstance(template := node.get("template"), str) and template not in templates:
        yield ("template",), f"unknown template {template!r}; choose from {', '.join(templates)}"


def _text_problems(place: YamlPath, text: object, known: set[str]) -> Iterator[PlanProblem]:
    try:
        unknown = meta.find_undeclared_variables(sandbox().parse(text)) - known if isinstance(text, str) else set()
    except TemplateSyntaxError as error:
        yield place, f"is not a valid template: {error.message}"
    else:
        yield from (
            (place, f"{name!r} is not an input; there are {', '.join(sorted(known))}") for name in sorted(unknown)
        )
