"""What each type of node does, and the report that a run makes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from factmill.answers.drafter import Drafter
from factmill.answers.events import OnEvent, announce, conclude
from factmill.answers.evidence.labels import values_of
from factmill.answers.evidence.protocol import Evidence
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief, Excerpt
from factmill.answers.workflows.definition import Node
from factmill.answers.workflows.executor import Outcome, Output, execute
from factmill.answers.workflows.plan import Plan
from factmill.answers.writing import markdown
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.llm import LlmFailed, Usage
from factmill.answers.writing.markdown import Block
from factmill.answers.writing.templates import sandbox
from factmill.errors import FactmillError, UsageError
from factmill.models.answers import Event, NodeResult, Report, ReportRequest
from factmill.text.tokens import count_tokens

_OTHERS = "*"
_SECTIONS = "sections"


class WorkflowRun:
    def __init__(
        self,
        desk: Drafter,
        plan: Plan,
        task: Task,
        request: ReportRequest,
        evidence: Evidence,
        deadline: float | None = None,
    ) -> None:
        self._desk, self._plan, self._task, self._request = desk, plan, task, request
        self._evidence, self._deadline = evidence, deadline
        self._values = _inputs(plan, request.inputs) | {"query": task.query, "today": f"{task.now:%Y-%m-%d}"}
        self._spent: dict[str, Usage] = {}
        self.drafts: list[Draft] = []

    def report(self, on_event: OnEvent | None = None) -> Report:
        plan, results = self._plan, dict[str, NodeResult]()

        def on_outcome(name: str, outcome: Outcome) -> None:
            results[name] = result = self._result(name, outcome)
            for event in _events(result, len(results), len(plan.order)) if on_event else ():
                on_event(event)  # type: ignore[misc]

        announce(on_event, self._task, workflow=plan.name, nodes=list(plan.order))
        outcomes = execute(plan, self._step, on_outcome, self._deadline)
        failures = {name: outcome.error for name, outcome in outcomes.items() if outcome.status != "done"}
        if failures.keys() >= set(plan.outputs) and self._deadline is None:
            raise FactmillError("; ".join(f"{plan.name}: {name}: {error}" for name, error in failures.items()))
        opening = Draft(
            [Brief()], self._heading(plan.workflow.title, "#"), degraded=[f"node:{name}" for name in failures]
        )
        opening.usage = sum(self._spent.values(), Usage())
        opening.warnings = [f"the node {name} was left out: {error}" for name, error in failures.items()]
        self.drafts = [opening, *(draft for name in plan.outputs if (draft := outcomes[name].output.draft))]
        _drop_repeats(self.drafts)
        answer = self._desk.renderer.publish(self._task, self.drafts)
        nodes = [results[name] for name in plan.order]
        totals = {"tokens_used": sum(node.tokens_used for node in nodes), "max_tokens": self._budget()}
        fields = dict(answer) | {"metadata": answer.metadata.model_copy(update=totals)}
        report = Report(**fields, workflow=plan.name, nodes=nodes)
        conclude(on_event, report)
        return report

    def _step(self, name: str, briefs: Sequence[Brief], is_last_try: bool) -> Output:
        node = self._plan.workflow.nodes[name]
        if node.type == "synthesize":
            return Output(briefs, self._synthesize(name, node, briefs, is_last_try))
        if node.by:
            return Output(list(_split(briefs, node.by, node.groups)))
        if node.over:
            return Output([self._retrieve(name, node, item) for item in node.over])
        return Output([self._retrieve(name, node)])

    def _retrieve(self, name: str, node: Node, item: str | None = None) -> Brief:
        filters = {
            key: self._text(value, item) if isinstance(value, str) else value for key, value in node.filters.items()
        }
        filters = {key: value for key, value in filters.items() if value != ""} | self._request.filters
        task = replace(self._task, max_tokens=node.max_tokens or self._share(name))
        research = self._desk.research(task, self._evidence, filters, self._request.limit or node.limit)
        research = replace(
            research, profile=node.profile, adds_links=node.links, appetite=task.appetite(len(node.over) or 1)
        )
        query, title = self._text(node.query, item), self._text(node.title, item) or item or ""
        if item and "query" not in node.model_fields_set:
            return replace(research.area(query, item), title=title)
        return replace(research.brief(query, only_list=node.listing), title=title)

    def _synthesize(self, name: str, node: Node, briefs: Sequence[Brief], is_last_try: bool) -> Draft:
        options = self._task.options
        changes = {
            "synthesis_template": node.template or _SECTIONS,
            "tier": node.tier or options.tier,
            "llm": node.llm and options.llm,
        }
        task = replace(
            self._task,
            query=self._text(node.query),
            options=options.model_copy(update=changes),
            style=node.style or self._task.style,
            max_tokens=self._allowance(name),
        )
        briefs = _within(briefs, task.max_tokens)
        briefs = list(briefs) if briefs and not briefs[0].title else [Brief(), *briefs]
        draft = self._desk.writer.write(task, briefs, deadline=self._deadline)
        self._spent[name], draft.usage = self._spent.get(name, Usage()) + draft.usage, Usage()
        if "llm" in draft.degraded and not is_last_try:
            raise LlmFailed(draft.warnings[-1])
        if not draft.blocks:
            intros = [markdown.escape(brief.intro) for brief in briefs if brief.intro] or ["No evidence was found."]
            draft.blocks = [Block("paragraph", " ".join(intros))]
        draft.blocks[:0] = self._heading(node.title, "##")
        return draft

    def _budget(self) -> int:
        return self._request.max_tokens or self._plan.workflow.max_tokens or sum(self._wishes().values())

    def _wishes(self) -> dict[str, int]:
        nodes = self._plan.workflow.nodes.items()
        return {name: node.max_tokens or self._task.max_tokens for name, node in nodes if node.type == "synthesize"}

    def _allowance(self, name: str) -> int:
        """If the nodes together ask for more than the workflow may write, each gets its share."""
        wishes = self._wishes()
        return max(16, min(wishes[name], wishes[name] * self._budget() // sum(wishes.values())))

    def _share(self, name: str) -> int:
        """What a retrieval may gather: its part of the node that it feeds."""
        nodes = self._plan.workflow.nodes
        fed = (self._allowance(w) // len(nodes[w].depends_on) for w in self._wishes() if name in nodes[w].depends_on)
        return max(fed, default=self._task.max_tokens)

    def _heading(self, title: str, mark: str) -> list[Block]:
        return [Block("heading", markdown.escape(text), mark)] if (text := self._text(title)) else []

    def _text(self, template: str, item: str | None = None) -> str:
        try:
            return sandbox().from_string(template).render(self._values, item=item).strip()
        except (TemplateError, ArithmeticError, TypeError) as error:
            raise UsageError(f"{self._plan.name}: {template!r} cannot be filled in: {error}") from None

    def _result(self, name: str, outcome: Outcome) -> NodeResult:
        draft, usage = outcome.output.draft, self._spent.get(name, Usage())
        bare = (
            [b if b.kind == "code" else b._replace(text=markdown.without_markers(b.text)) for b in draft.blocks]
            if draft
            else []
        )
        return NodeResult(
            id=name,
            type=self._plan.workflow.nodes[name].type,
            status=outcome.status,
            attempts=outcome.attempts,
            passages=sum(len(brief.findings) for brief in outcome.output.briefs),
            output=(text := markdown.write(bare)) or None,
            error=outcome.error,
            tokens_used=usage.tokens or count_tokens(text),
            cost=usage.cost,
            started_ms=round(outcome.started * 1000, 3),
            duration_ms=round(outcome.duration * 1000, 3),
        )


def _inputs(plan: Plan, given: Mapping[str, str]) -> dict[str, Any]:
    declared = plan.workflow.inputs
    if unknown := sorted(given.keys() - declared.keys()):
        raise UsageError(f"{plan.name} has no input {unknown[0]!r}; it has {', '.join(declared) or 'none'}")
    values = {name: given.get(name, entry.default) for name, entry in declared.items()}
    if missing := [name for name, value in values.items() if value is None]:
        raise UsageError(f"{plan.name} needs the input {missing[0]!r}. {declared[missing[0]].description}".strip())
    return values


def _events(result: NodeResult, done: int, of: int) -> Iterator[Event]:
    yield Event(type="progress", node=result.id, data={"status": result.status, "done": done, "of": of})
    if result.output:
        yield Event(type="output", node=result.id, data={"text": result.output})
        yield Event(type="tokens", node=result.id, data={"tokens_used": result.tokens_used, "cost": result.cost})


def _drop_repeats(drafts: Sequence[Draft]) -> None:
    """Parts are written at once, so each introduces the subject and its conflicts again. Listings stay whole."""
    said, disputes = "", set[str]()
    for draft in drafts:
        kept, bare = [], [markdown.without_markers(block.text) for block in draft.blocks]
        for block, text in zip(draft.blocks, bare, strict=True):
            is_headline = "**" in text and text.split("**")[1] in said and text.partition("): ")[2] in said
            dispute = text.partition(", because")[0] if text.startswith("Sources disagree") else None
            if block.kind != "paragraph" or not (is_headline or dispute in disputes):
                kept.append(block)
            disputes.add(dispute or "")
        said += " ".join(bare)
        is_emptied = all(block.kind == "heading" for block in kept) and kept != draft.blocks
        draft.blocks = [*kept[:1], Block("paragraph", "The sources say nothing more on this.")] if is_emptied else kept


def _split(briefs: Sequence[Brief], name: str, groups: Mapping[str, Sequence[str]]) -> Iterator[Brief]:
    """The first brief keeps the counts and the conflicts, and each other has one group's findings."""
    titles = {value.casefold(): title for title, values in groups.items() for value in values}
    split: dict[str, list[Excerpt]] = {title: [] for title in groups}
    for finding in (finding for brief in briefs for finding in brief.findings):
        own = {"type": [finding.passage.type], "source": [finding.passage.source]}.get(name)
        values = own or values_of(finding.passage, name)
        title = next((titles[value.casefold()] for value in values if value.casefold() in titles), titles.get(_OTHERS))
        split.setdefault(title or (values[0] if values else "Other"), []).append(finding)
    yield Brief(
        intro=" ".join(brief.intro for brief in briefs).strip(),
        disagreements=[found for brief in briefs for found in brief.disagreements],
        degraded=[name for brief in briefs for name in brief.degraded],
    )
    relevance = max((brief.relevance for brief in briefs), default=0)
    yield from (
        Brief(title, findings=found, relevance=relevance, total=len(found)) for title, found in split.items() if found
    )


def _within(briefs: Sequence[Brief], tokens: int) -> list[Brief]:
    """Without repeats of earlier briefs. Over the budget, each is cut in proportion, and a listing says so."""
    seen: set[tuple[object, ...]] = set()
    fresh = []
    for brief in briefs:
        findings = [f for f in brief.findings if brief.total is not None or (f.passage.ref, *f.units) not in seen]
        seen.update((finding.passage.ref, *finding.units) for finding in findings)
        fresh.append(replace(brief, findings=findings))
    cost = sum(
        count_tokens(unit.text) + 15 / len(f.units) for brief in fresh for f in brief.findings for unit in f.units
    )
    for brief in fresh:
        if (kept := max(1, int(len(brief.findings) * tokens / max(cost, 1)))) < len(brief.findings):
            brief.findings = brief.findings[:kept]
            brief.intro += f" Only {kept} of {brief.total:,} fit here." if brief.total else ""
    return fresh
