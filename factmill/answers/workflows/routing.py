"""Decides whether a question is split into parts, and which parts wait for which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from factmill.answers.question.splitting import points_back, split
from factmill.answers.question.task import Task
from factmill.answers.workflows.definition import MIN_TOKENS, Node, Workflow
from factmill.answers.workflows.plan import Plan
from factmill.models.answers import Question
from factmill.models.plans import Strategy
from factmill.retrieval.context.profiles import DEFAULT as DEFAULT_PROFILE
from factmill.text.tokens import count_tokens


@dataclass(frozen=True)
class SubQuestion:
    """One part of a question. Its `id` is also the name of the node that retrieves for it."""

    id: str
    query: str
    profile: str
    depends_on: list[str]
    """It holds the id of the part before, if this one builds on it."""
    max_tokens: int

    @property
    def text_node(self) -> str:
        """The name of the node that writes this part."""
        return f"{self.id}-text"


@dataclass(frozen=True)
class Route:
    """How a question will be answered, and why."""

    strategy: Literal["single", "parallel", "hierarchical"]
    reason: str
    parts: Sequence[SubQuestion]

    def plan(self) -> Plan:
        """Return a workflow that retrieves and then writes for each part."""
        nodes = {}
        for part in self.parts:
            nodes[part.id] = Node(type="retrieve", depends_on=part.depends_on, profile=part.profile)
            nodes[part.text_node] = Node(type="synthesize", depends_on=[part.id])
        return Plan.of(Workflow(name="coordination", version="1", nodes=nodes))


def route(task: Task, question: Question, choose: Callable[[str], str], is_report: bool) -> Route:
    """Decide how to answer a question. `choose` names the profile that suits a query."""
    if question.strategy == "single":
        return _single(task, question, "a single pass was asked for")
    queries = split(task.query)
    if task.small_talk or len(queries) == 1:
        return _single(task, question, "it is one question")
    has_layout = is_report or question.synthesis_template_override
    if question.research_areas or (has_layout and question.strategy == "auto"):
        return _single(task, question, "the report has a layout of its own")

    parts: list[SubQuestion] = []
    for number, query in enumerate(queries, 1):
        depends_on = []
        if parts and _builds_on_previous(query, question.strategy):
            depends_on = [parts[-1].id]
        profile = question.profile or choose(query)
        parts.append(SubQuestion(f"part-{number}", query, profile, depends_on, _part_tokens(task, query, len(queries))))
    if any(part.depends_on for part in parts):
        return Route("hierarchical", f"it holds {len(parts)} questions, and some build on the one before", parts)
    return Route("parallel", f"it holds {len(parts)} questions, which run side by side", parts)


def _single(task: Task, question: Question, reason: str) -> Route:
    whole = SubQuestion("part-1", task.query, question.profile or DEFAULT_PROFILE, [], task.max_tokens)
    return Route("single", reason, [whole])


def _builds_on_previous(query: str, strategy: Strategy) -> bool:
    if strategy == "auto":
        return points_back(query)
    return strategy == "hierarchical"


def _part_tokens(task: Task, query: str, part_count: int) -> int:
    """The caller's budget is shared, headings included. Without one, each part has what it would have alone."""
    if task.options.max_tokens:
        return max(MIN_TOKENS, task.max_tokens // part_count - count_tokens(query))
    return Task.of(query, task.options, task.now).max_tokens
