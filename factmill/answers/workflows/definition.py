"""What a workflow file may say, and reading one with the line of everything in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field

from factmill.errors import UsageError
from factmill.models.answers import Style
from factmill.models.fields import Section

VERSION = r"\d+(\.\d+)*"
_MAX_BYTES = 2**18

YamlPath = tuple[str | int, ...]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")]


class Node(Section):
    """Texts are Jinja2, over the workflow's inputs, `query` and `today`; in a fan-out over items, `item` too."""

    type: Literal["retrieve", "fan_out", "synthesize"]
    depends_on: Annotated[list[str], BeforeValidator(lambda ids: [ids] if isinstance(ids, str) else ids)] = []
    title: str = ""
    retries: int = Field(0, ge=0, le=10)
    max_tokens: int | None = Field(None, ge=16, le=32_000)
    optional: bool = False
    """If it fails, what depends on it still runs."""

    query: str = "{{ query }}"
    filters: dict[str, Any] = {}
    listing: bool = False
    """Only by filter, never by search."""
    limit: int | None = Field(None, ge=1, le=1000)
    profile: str | None = None
    links: bool = True
    """About a named artifact, add its fixes, blockers and causes."""

    over: list[str] = []
    """A retrieval for each of these."""
    by: str | None = None
    """Or: split what the dependencies found by this metadata name."""
    groups: dict[str, list[str]] = {}
    """Titles for the values of `by`. `*` is all the others."""

    template: str | None = None
    style: Style | None = None
    tier: str | None = None
    llm: bool = True


FIELDS = {
    "retrieve": {"query", "filters", "listing", "limit", "profile", "links"},
    "fan_out": {"query", "filters", "listing", "limit", "profile", "links", "over", "by", "groups"},
    "synthesize": {"query", "template", "style", "tier", "llm"},
}
"""What only some types of node take."""


class Input(Section):
    description: str = ""
    default: str | None = None
    """Without one, the input is required."""


class Workflow(Section):
    name: Identifier
    version: str = Field(pattern=f"^{VERSION}$")
    description: str = ""
    title: str = ""
    extends: str | None = None
    inputs: dict[Identifier, Input] = {}
    max_tokens: int | None = Field(None, ge=16)
    """For all that the synthesize nodes write."""
    nodes: dict[Identifier, Node] = Field(min_length=1, max_length=100)


class InvalidWorkflow(UsageError):
    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


@dataclass(frozen=True)
class WorkflowFile:
    """A file's values, before they are checked."""

    values: dict[str, Any]
    lines: dict[YamlPath, str]
    """`file:line` for each place."""
    problems: list[tuple[YamlPath, str]]

    def where(self, place: YamlPath) -> str:
        return next(self.lines[place[:size]] for size in range(len(place), -1, -1) if place[:size] in self.lines)

    def over(self, parent: "WorkflowFile") -> "WorkflowFile":
        """A node or an input of the same name is laid over the parent's, and a null one removes it."""
        merged = parent.values | self.values
        for name in ("nodes", "inputs"):
            theirs, ours = parent.values.get(name) or {}, self.values.get(name) or {}
            if isinstance(theirs, dict) and isinstance(ours, dict):
                both = {
                    key: theirs[key] | own for key, own in ours.items() if type(theirs.get(key)) is type(own) is dict
                }
                merged[name] = {key: entry for key, entry in (theirs | ours | both).items() if entry is not None}
        return WorkflowFile(merged, parent.lines | self.lines, parent.problems + self.problems)


def read_source(path: Path) -> WorkflowFile:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InvalidWorkflow([f"{path}:1: is over {_MAX_BYTES:,} bytes"])
        text = path.read_text(encoding="utf-8-sig")
        root, values = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InvalidWorkflow([f"{path}:{line}: not YAML: {error.problem}"]) from None
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidWorkflow([f"{path}:1: cannot be read: {error}"]) from None
    if root is None or not isinstance(values, dict):
        raise InvalidWorkflow([f"{path}:1: a workflow is a map with a name, a version and nodes"])
    source = WorkflowFile(values, {(): f"{path}:1"}, [])
    _note_lines(root, (), path, source, set())
    for key, value in root.value:
        # As a number, YAML would read the version 1.10 as 1.1.
        if key.value == "version" and isinstance(value, yaml.ScalarNode):
            values["version"] = value.value
    return source


def _note_lines(node: yaml.Node, place: YamlPath, path: Path, source: WorkflowFile, seen: set[int]) -> None:
    if isinstance(node, yaml.ScalarNode) or id(node) in seen:
        return
    seen.add(id(node))
    is_map = isinstance(node, yaml.MappingNode)
    for number, entry in enumerate(node.value):
        start, child = entry if is_map else (entry, entry)
        inner = (*place, str(start.value) if is_map else number)
        if inner in source.lines:
            source.problems.append((inner, "is given twice"))
        source.lines[inner] = f"{path}:{start.start_mark.line + 1}"
        _note_lines(child, inner, path, source, seen)
