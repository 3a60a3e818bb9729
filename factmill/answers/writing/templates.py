"""Templates: sandboxed Jinja2, from the user's folder first and then from the package.

A template has up to four blocks. `prompt` instructs an LLM and `layout` lays out the findings when there is none;
`closing` and `appendix` follow either. The contract that goes before every prompt is not a template's to change.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

from jinja2 import BaseLoader, Environment, StrictUndefined, TemplateNotFound
from jinja2.sandbox import ImmutableSandboxedEnvironment

from factmill.errors import UsageError
from factmill.models.answers import AnswerOptions
from factmill.sources.decoding import decode_file

BUILT_IN = Path(__file__).resolve().parents[2] / "templates"
DEFAULT = "normal_default"
COMPREHENSIVE = "research_comprehensive"
_SUFFIX = ".md.j2"
_BUILT_IN_PREFIX = "builtin/"
"""A name that starts with this is looked up in the package alone."""
_FIXED_TEMPLATES = ("base", "contract")
"""No file of a user's replaces these."""
_EXTENDS_TAG = re.compile(r"\{%-?\s*extends\b")
_BLOCK_TAG = re.compile(r"\{%-?\s*block\b")
_LIST_ITEM = re.compile(r"(-|\d+[.)]) ")

TemplateBlock = Literal["prompt", "layout", "closing", "appendix"]


@dataclass(frozen=True)
class PromptPassage:
    """A passage as an LLM is shown it."""

    n: int
    label: str
    text: str


@dataclass(frozen=True)
class Area:
    """One section's findings. Each text is Markdown with its markers, checked and escaped."""

    title: str
    intro: str
    findings: Sequence[str]
    total: int | None = None


@dataclass(frozen=True)
class Variables:
    """What a template can use. The names are public, and docs/ describes each."""

    query: str
    query_language: str
    language_instruction: str
    research_areas: Sequence[str]
    available_citations: str
    citation_count: int
    min_citations: int
    results: Sequence[PromptPassage]
    target_words: int
    is_research: bool
    style: str
    inline_citations: bool
    current_date: date
    headings: bool = True
    lists: bool = True
    code_blocks: bool = True
    main: Area = Area("", "", ())
    """The findings for the question itself."""
    areas: Sequence[Area] = ()
    """One for each research area, or else the main findings after the first, by kind of source."""
    conflicts: Sequence[str] = ()
    gaps: Sequence[str] = ()
    """The research areas that have no evidence."""
    limitations: Sequence[str] = ()
    facts: Sequence[dict[str, Any]] = field(default_factory=tuple)
    """The answer's statements as data. Only the appendix has them."""


class _Loader(BaseLoader):
    """Finds a template by its name, and tells Jinja2 when its file has changed or another has taken its place."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def paths(self) -> dict[str, Path]:
        paths = _templates_in(BUILT_IN)
        if self._folder:
            paths |= _templates_in(self._folder)
        return paths

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        path = self._find(template)
        version = _file_version(path)
        source = decode_file(path.read_bytes(), path)
        if path.name.endswith(_SUFFIX):
            source = _extending_base(source)

        def is_up_to_date() -> bool:
            return self._find(template) == path and _file_version(path) == version

        return source, str(path), is_up_to_date

    def _find(self, template: str) -> Path:
        name = template.removesuffix(_SUFFIX)
        path: Path | None
        if name in _FIXED_TEMPLATES:
            path = BUILT_IN / f"{name}.j2"
        elif name.startswith(_BUILT_IN_PREFIX):
            path = _templates_in(BUILT_IN).get(name.removeprefix(_BUILT_IN_PREFIX))
        else:
            path = self.paths().get(name)
        if path is None or not path.is_file():
            raise TemplateNotFound(template)
        return path


def _templates_in(folder: Path) -> dict[str, Path]:
    return {path.name.removesuffix(_SUFFIX): path for path in folder.glob(f"*{_SUFFIX}")}


def _file_version(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_mtime_ns, stat.st_size


def _extending_base(source: str) -> str:
    """What a template leaves out comes from the base, and one with no blocks at all is just a prompt."""
    if _EXTENDS_TAG.search(source):
        return source
    if not _BLOCK_TAG.search(source):
        source = "{% block prompt %}" + source + "{% endblock %}"
    return '{% extends "base" %}' + source


def sandbox(loader: BaseLoader | None = None) -> Environment:
    """Return a Jinja2 environment in which a user's template can change nothing and reach nothing of Python's."""
    environment = ImmutableSandboxedEnvironment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["bullet"] = _bullet
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return environment


def _bullet(text: str) -> str:
    if _LIST_ITEM.match(text):
        return text
    return f"- {text}"


class Templates:
    """The built-in templates and the user's. It is safe to share between threads.

    Each is compiled once, and again whenever its file changes.
    """

    def __init__(self, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise UsageError(f"answers.templates: {folder} is not a folder")
        self._loader = _Loader(folder)
        self._environment = sandbox(self._loader)

    def names(self) -> list[str]:
        return sorted(self._loader.paths())

    def choose(self, options: AnswerOptions) -> str:
        """Return the name of the template that the options ask for. Raises UsageError if there is no such template."""
        known = self.names()
        name = _requested_name(options, known)
        if name not in known:
            raise UsageError(f"unknown template {name!r}; choose from {', '.join(known)}")
        return name

    def contract(self, variables: Variables) -> str:
        """Return the rules that go before every prompt."""
        return self._environment.get_template("contract").render(vars(variables)).strip()

    def render(self, name: str, part: TemplateBlock, variables: Variables, warnings: list[str]) -> str:
        """Render one block. A template that fails gives way to the built-in default, and `warnings` gets the reason."""
        try:
            return self._render(name, part, variables)
        except Exception as error:  # A user's template can raise anything.
            line = f" on line {error.lineno}" if hasattr(error, "lineno") else ""
            warning = f"the template {name} failed{line}, so {DEFAULT} was used: {error}"
            if warning not in warnings:
                warnings.append(warning)
            return self._render(_BUILT_IN_PREFIX + DEFAULT, part, variables)

    def _render(self, name: str, part: TemplateBlock, variables: Variables) -> str:
        return self._environment.get_template(name).render(vars(variables), part=part).strip()


def _requested_name(options: AnswerOptions, known: Sequence[str]) -> str:
    """The first rule that applies chooses."""
    if options.synthesis_template:
        return options.synthesis_template.removesuffix(_SUFFIX)
    if options.workflow_type == "research" or options.force_research:
        return COMPREHENSIVE
    if options.synthesis_style:
        for name in (f"research_{options.synthesis_style}", f"normal_{options.synthesis_style}"):
            if name in known:
                return name
        return options.synthesis_style
    if options.research_areas:
        return COMPREHENSIVE
    return DEFAULT
