"""Turns a workflow file into a plan, or into a list of all its problems.

The checks here read values that pydantic has not seen yet, so that one mistake does not hide the others.
"""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jinja2 import TemplateSyntaxError, meta
from pydantic import ValidationError

from factmill.answers.workflows.definition import FIELDS, InvalidWorkflow, Workflow
from factmill.answers.workflows.files import WorkflowFile, WorkflowProblem, YamlPath
from factmill.answers.workflows.plan import Plan
from factmill.answers.writing.templates import sandbox
from factmill.models.fields import reworded

_TYPED_FIELDS = frozenset().union(*FIELDS.values())


def compile_plan(file: WorkflowFile, templates: Collection[str]) -> Plan:
    """Return a file's plan. Raises InvalidWorkflow with every problem, each as `file:line: key: what is wrong`."""
    problems = [*file.problems, *_workflow_problems(file.values, templates)]
    try:
        workflow = Workflow.model_validate(file.values)
    except ValidationError as error:
        problems += [(detail["loc"], reworded(detail)) for detail in error.errors()]
    if problems:
        problems.sort(key=lambda problem: file.line_of(problem[0]).number)
        raise InvalidWorkflow([_describe(file, problem) for problem in problems])
    return Plan.of(workflow)


def _describe(file: WorkflowFile, problem: WorkflowProblem) -> str:
    yaml_path, message = problem
    dotted = ".".join(map(str, yaml_path))
    return f"{file.line_of(yaml_path)}: {dotted}: {message}"


def _workflow_problems(values: Mapping[str, Any], templates: Collection[str]) -> Iterator[WorkflowProblem]:
    entries = values.get("nodes")
    if not isinstance(entries, dict):
        return
    nodes = {name: node for name, node in entries.items() if isinstance(node, dict)}
    variables = {"query", "today", *_as_dict(values.get("inputs"))}
    yield from _text_problems(("title",), values.get("title"), variables)
    for name, node in nodes.items():
        node_path = ("nodes", name)
        yield from _dependency_problems(node_path, node, entries)
        yield from _field_problems(node_path, node, templates)
        yield from _node_text_problems(node_path, node, variables)
    yield from _graph_problems(nodes)


def _dependency_problems(
    node_path: YamlPath, node: Mapping[str, Any], names: Collection[str]
) -> Iterator[WorkflowProblem]:
    for index, dependency in enumerate(_dependencies(node)):
        if dependency not in names:
            yield (*node_path, "depends_on", index), f"there is no node {dependency!r}"


def _field_problems(
    node_path: YamlPath, node: Mapping[str, Any], templates: Collection[str]
) -> Iterator[WorkflowProblem]:
    kind = str(node.get("type"))
    foreign_fields = _TYPED_FIELDS - FIELDS.get(kind, _TYPED_FIELDS)
    for name in sorted(foreign_fields.intersection(node)):
        yield (*node_path, name), f"is not for a node of the type {kind}"
    if kind == "fan_out" and bool(node.get("over")) == bool(node.get("by")):
        yield node_path, "a fan_out takes either `over` or `by`"
    needs_input = kind == "synthesize" or node.get("by")
    if needs_input and not node.get("depends_on"):
        yield node_path, "needs depends_on, to have something to work on"
    template = node.get("template")
    if isinstance(template, str) and template not in templates:
        yield (*node_path, "template"), f"unknown template {template!r}; choose from {', '.join(templates)}"


def _node_text_problems(node_path: YamlPath, node: Mapping[str, Any], variables: set[str]) -> Iterator[WorkflowProblem]:
    if node.get("over"):
        variables = variables | {"item"}
    for name in ("query", "title"):
        yield from _text_problems((*node_path, name), node.get(name), variables)
    for name, value in _as_dict(node.get("filters")).items():
        yield from _text_problems((*node_path, "filters", name), value, variables)


def _text_problems(yaml_path: YamlPath, text: object, variables: set[str]) -> Iterator[WorkflowProblem]:
    if not isinstance(text, str):
        return
    try:
        used = meta.find_undeclared_variables(sandbox().parse(text))
    except TemplateSyntaxError as error:
        yield yaml_path, f"is not a valid template: {error.message}"
        return
    for name in sorted(used - variables):
        yield yaml_path, f"{name!r} is not an input; there are {', '.join(sorted(variables))}"


def _graph_problems(nodes: Mapping[str, Mapping[str, Any]]) -> Iterator[WorkflowProblem]:
    try:
        TopologicalSorter({name: _dependencies(node) for name, node in nodes.items()}).prepare()
    except CycleError as error:
        _, cycle = error.args
        yield ("nodes", cycle[0], "depends_on"), "is in a cycle: " + " → ".join(cycle)
    if all(node.get("type") != "synthesize" for node in nodes.values()):
        yield ("nodes",), "none is of the type synthesize, so nothing would be written"


def _dependencies(node: Mapping[str, Any]) -> list[str]:
    names = node.get("depends_on")
    if not isinstance(names, list):
        names = [names]
    return [name for name in names if isinstance(name, str)]


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
