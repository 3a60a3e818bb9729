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

BUILT_IN = Path(__file__).resolve().parents[2] / "templates"
DEFAULT = "normal_default"
COMPREHENSIVE = "research_comprehensive"
_SUFFIX = ".md.j2"
_OURS = "builtin/"

TemplateBlock = Literal["prompt", "layout", "closing", "appendix"]


@dataclass(frozen=True)
class PromptPassage:
    """A passage as an LLM is shown it."""

    n: int
    label: str
    text: str


@dataclass(frozen=True)
class Area:
    """Each text is Markdown with its markers, checked and escaped."""

    title: str
    intro: str
    findings: Sequence[str]
    total: int | None = None


@dataclass(frozen=True)
class Variables:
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
    """Only in the appendix."""


class _Loader(BaseLoader):
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def paths(self) -> dict[str, Path]:
        folders = [BUILT_IN, *([self._folder] if self._folder else [])]
        return {path.name.removesuffix(_SUFFIX): path for folder in folders for path in folder.glob(f"*{_SUFFIX}")}

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        path, stamp = self._find(template)
        source = path.read_text(encoding="utf-8-sig")
        if path.suffixes[-2:] == [".md", ".j2"] and not re.search(r"\{%-?\s*extends\b", source):
            # What a template leaves out comes from the base, and one with no blocks at all is just a prompt.
            is_bare = not re.search(r"\{%-?\s*block\b", source)
            source = '{% extends "base" %}' + ("{% block prompt %}" + source + "{% endblock %}" if is_bare else source)
        return source, str(path), lambda: self._find(template) == (path, stamp)

    def _find(self, template: str) -> tuple[Path, tuple[int, int]]:
        name = template.removesuffix(_SUFFIX)
        if name in ("base", "contract"):
            path = BUILT_IN / f"{name}.j2"
        else:
            path = (_Loader(None) if name.startswith(_OURS) else self).paths().get(name.removeprefix(_OURS), Path())
        if not path.is_file():
            raise TemplateNotFound(template)
        return path, ((stat := path.stat()).st_mtime_ns, stat.st_size)


def sandbox(loader: BaseLoader | None = None) -> Environment:
    environment = ImmutableSandboxedEnvironment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["bullet"] = lambda text: text if re.match(r"(-|\d+[.)]) ", text) else f"- {text}"
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return environment


class Templates:
    """Compiled once, and again whenever a file changes. Safe to share between threads."""

    def __init__(self, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise UsageError(f"answers.templates: {folder} is not a folder")
        self._loader = _Loader(folder)
        self._environment = sandbox(self._loader)

    def names(self) -> list[str]:
        return sorted(self._loader.paths())

    def choose(self, options: AnswerOptions) -> str:
        """The first rule that applies. Raises UsageError for a name that no template has."""
        known = self.names()
        if options.synthesis_template:
            name = options.synthesis_template.removesuffix(_SUFFIX)
        elif options.workflow_type == "research" or options.force_research:
            name = COMPREHENSIVE
        elif style := options.synthesis_style:
            name = next((name for name in (f"research_{style}", f"normal_{style}") if name in known), style)
        else:
            name = COMPREHENSIVE if options.research_areas else DEFAULT
        if name not in known:
            raise UsageError(f"unknown template {name!r}; choose from {', '.join(known)}")
        return name

    def contract(self, variables: Variables) -> str:
        return self._environment.get_template("contract").render(vars(variables)).strip()

    def render(self, name: str, part: TemplateBlock, variables: Variables, warnings: list[str]) -> str:
        """A template that fails gives way to the built-in default, and says why in `warnings`."""
        try:
            return self._environment.get_template(name).render(vars(variables), part=part).strip()
        except Exception as error:  # A user's template can raise anything.
            line = f" on line {error.lineno}" if hasattr(error, "lineno") else ""
            if (warning := f"the template {name} failed{line}, so {DEFAULT} was used: {error}") not in warnings:
                warnings.append(warning)
            return self._environment.get_template(_OURS + DEFAULT).render(vars(variables), part=part).strip()
