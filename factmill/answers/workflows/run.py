"""Runs a workflow: what each type of node does, and the report that their texts make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from factmill.answers.drafter import Drafter
from factmill.answers.events import OnEvent, announce, conclude
from factmill.answers.evidence.protocol import Evidence
from factmill.answers.question.task import Task
from factmill.answers.reports.parts import ReportParts
from factmill.answers.research.brief import Brief
from factmill.answers.research.router import research, research_area
from factmill.answers.workflows.definition import MIN_TOKENS, Node
from factmill.answers.workflows.executor import Outcome, Output, execute, progress_event
from factmill.answers.workflows.line_writer import has_lines, write_lines
from factmill.answers.workflows.merging import drop_repeats
from factmill.answers.workflows.plan import Plan
from factmill.answers.workflows.reshaping import fit_to_budget, group_findings
from factmill.answers.writing.blocks import Block, write_blocks
from factmill.answers.writing.completions import LlmFailed, Usage
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.markdown import escape
from factmill.answers.writing.templates import sandbox
from factmill.errors import FactmillError, UsageError
from factmill.models.answers import Event, NodeResult, Report, ReportRequest
from factmill.text.tokens import count_tokens

_DEFAULT_TEMPLATE = "sections"


class WorkflowRun:
    """One run of a plan. Raises UsageError for a wrong input. After `report`, `drafts` holds what was written."""

    def __init__(
        self,
        drafter: Drafter,
        plan: Plan,
        task: Task,
        request: ReportRequest,
        evidence: Evidence,
        deadline: float | None = None,
    ) -> None:
        self._drafter = drafter
        self._plan = plan
        self._task = task
        self._request = request
        self._evidence = evidence
        self._deadline = deadline
        self._variables = _input_values(plan, request.inputs) | {"query": task.query, "today": f"{task.now:%Y-%m-%d}"}
        self._requested_tokens = {
            name: node.max_tokens or task.max_tokens
            for name, node in plan.workflow.nodes.items()
            if node.type == "synthesize"
        }
        self._max_tokens = request.max_tokens or plan.workflow.max_tokens or sum(self._requested_tokens.values())
        self._usage_by_node: dict[str, Usage] = {}
        self._parts = ReportParts()
        self.drafts: list[Draft] = []

    def report(self, on_event: OnEvent | None = None) -> Report:
        """Run every node, and return the report, which names the nodes that were left out.

        Raises FactmillError if no text could be written, unless there is a deadline.
        """
        plan = self._plan
        results: dict[str, NodeResult] = {}

        def on_outcome(name: str, outcome: Outcome) -> None:
            results[name] = self._result(name, outcome)
            if on_event:
                on_event(progress_event(plan, name, outcome, len(results)))
                _send_output(on_event, results[name])

        announce(on_event, self._task, workflow=plan.name, nodes=list(plan.order))
        outcomes = execute(plan, self._run_node, on_outcome, self._deadline)
        self.drafts = self._collect_drafts(outcomes)
        answer = self._drafter.renderer.render(self._task, self.drafts)

        nodes = [results[name] for name in plan.order]
        totals = {"tokens_used": sum(node.tokens_used for node in nodes), "max_tokens": self._max_tokens}
        fields = dict(answer) | {"metadata": answer.metadata.model_copy(update=totals)}
        report = Report(**fields, workflow=plan.name, nodes=nodes)
        conclude(on_event, report)
        return report

    def _collect_drafts(self, outcomes: Mapping[str, Outcome]) -> list[Draft]:
        """Return the report's drafts. The first has the title, and carries the usage and the failures of the run."""
        plan = self._plan
        errors = {name: outcome.error for name, outcome in outcomes.items() if outcome.status != "done"}
        if self._deadline is None and all(name in errors for name in plan.outputs):
            raise FactmillError("; ".join(f"{plan.name}: {name}: {error}" for name, error in errors.items()))
        opening = Draft(
            [Brief()],
            blocks=self._heading(plan.workflow.title, "#"),
            usage=sum(self._usage_by_node.values(), Usage()),
            degraded=[f"node:{name}" for name in errors],
            warnings=[f"the node {name} was left out: {error}" for name, error in errors.items()],
        )
        drafts = [opening]
        for name in plan.outputs:
            draft = outcomes[name].output.draft
            if draft:
                drafts.append(draft)
        if not any(draft.statements for draft in drafts):
            return [_as_refusal(drafts)]
        drop_repeats(drafts)
        return drafts

    def _run_node(self, name: str, briefs: Sequence[Brief], is_last_try: bool) -> Output:
        node = self._plan.workflow.nodes[name]
        if node.type == "synthesize":
            return Output(briefs, self._synthesize(name, node, briefs, is_last_try))
        if node.by:
            return Output(group_findings(briefs, node.by, node.groups))
        if node.over:
            return Output([self._retrieve(name, node, item) for item in node.over])
        return Output([self._retrieve(name, node)])

    def _retrieve(self, name: str, node: Node, item: str | None = None) -> Brief:
        task = replace(self._task, max_tokens=node.max_tokens or self._retrieval_tokens(name))
        limit = self._request.limit or node.limit
        options = replace(
            self._drafter.research_options(task, self._evidence, self._filters(node, item), limit),
            profile=node.profile,
            adds_links=node.links,
            budget=task.budget(len(node.over) or 1),
        )
        query = self._fill(node.query, item)
        title = self._fill(node.title, item) or item or ""
        has_own_query = "query" in node.model_fields_set
        if node.part:
            brief = self._parts.gather(node.part, query, options, self._variables)
        elif item and not has_own_query:
            brief = research_area(query, item, options)
        else:
            brief = research(query, options, only_list=node.listing)
        return replace(brief, title=title)

    def _filters(self, node: Node, item: str | None) -> dict[str, Any]:
        """Return a node's filters, but for those that an empty input leaves empty. The caller's own beat them."""
        filters = {}
        for name, value in node.filters.items():
            filled = self._fill(value, item) if isinstance(value, str) else value
            if filled != "":
                filters[name] = filled
        return filters | self._request.filters

    def _synthesize(self, name: str, node: Node, briefs: Sequence[Brief], is_last_try: bool) -> Draft:
        task = self._writing_task(name, node)
        briefs = fit_to_budget(briefs, task.max_tokens)
        if not briefs or briefs[0].title:
            # The writer takes the first brief for the question itself, and only the others for titled sections.
            briefs.insert(0, Brief())
        writer = self._drafter.writer
        if has_lines(briefs) and not (writer.llm and task.options.llm):
            draft = write_lines(writer.templates, task, briefs)
        else:
            draft = writer.write(task, briefs, deadline=self._deadline)

        # The run counts the usage, since a try that is thrown away has been paid for too.
        self._usage_by_node[name] = self._usage_by_node.get(name, Usage()) + draft.usage
        draft.usage = Usage()
        if draft.llm_failure and not is_last_try:
            raise LlmFailed(draft.llm_failure)

        if not draft.blocks and node.skip_empty:
            return draft
        if not draft.blocks:
            intros = " ".join(escape(brief.intro) for brief in briefs if brief.intro)
            draft.blocks = [Block("paragraph", intros or "No evidence was found.")]
        draft.blocks = self._heading(node.title, "##") + draft.blocks
        return draft

    def _writing_task(self, name: str, node: Node) -> Task:
        options = self._task.options
        overrides = {
            "synthesis_template": node.template or _DEFAULT_TEMPLATE,
            "tier": node.tier or options.tier,
            "llm": node.llm and options.llm,
        }
        return replace(
            self._task,
            query=self._fill(node.query),
            options=options.model_copy(update=overrides),
            style=node.style or self._task.style,
            max_tokens=self._writing_tokens(name),
        )

    def _writing_tokens(self, name: str) -> int:
        """Return what a node may write. If the nodes together ask for more than the workflow may, each gets a share."""
        requested = self._requested_tokens[name]
        share = requested * self._max_tokens // sum(self._requested_tokens.values())
        return max(MIN_TOKENS, min(requested, share))

    def _retrieval_tokens(self, name: str) -> int:
        """Return what a retrieval may gather, which is its share of the node that it feeds."""
        shares = []
        for writer in self._requested_tokens:
            dependencies = self._plan.workflow.nodes[writer].depends_on
            if name in dependencies:
                shares.append(self._writing_tokens(writer) // len(dependencies))
        return max(shares, default=self._task.max_tokens)

    def _heading(self, title: str, mark: str) -> list[Block]:
        text = self._fill(title)
        if not text:
            return []
        return [Block("heading", escape(text), mark)]

    def _fill(self, template: str, item: str | None = None) -> str:
        try:
            return sandbox().from_string(template).render(self._variables, item=item).strip()
        except (TemplateError, ArithmeticError, TypeError) as error:
            raise UsageError(f"{self._plan.name}: {template!r} cannot be filled in: {error}") from None

    def _result(self, name: str, outcome: Outcome) -> NodeResult:
        usage = self._usage_by_node.get(name, Usage())
        text = ""
        if outcome.output.draft:
            text = write_blocks([block.without_markers() for block in outcome.output.draft.blocks])
        return NodeResult(
            id=name,
            type=self._plan.workflow.nodes[name].type,
            status=outcome.status,
            attempts=outcome.attempts,
            passages=sum(len(brief.excerpts) for brief in outcome.output.briefs),
            output=text or None,
            error=outcome.error,
            tokens_used=usage.tokens or count_tokens(text),
            cost=usage.cost,
            started_ms=round(outcome.started * 1000, 3),
            duration_ms=round(outcome.duration * 1000, 3),
        )


def _as_refusal(drafts: Sequence[Draft]) -> Draft:
    """Return one draft for a report that cites nothing. It says what the first retrieval found missing."""
    briefs = [brief for draft in drafts for brief in draft.briefs]
    reason = next((brief.intro for brief in briefs if brief.intro), "")
    return Draft(
        [Brief(intro=reason, degraded=[name for brief in briefs for name in brief.degraded])],
        unsupported=[failure for draft in drafts for failure in draft.unsupported],
        template=drafts[-1].template,
        usage=drafts[0].usage,
        degraded=[name for draft in drafts for name in draft.degraded],
        warnings=[warning for draft in drafts for warning in draft.warnings],
    )


def _input_values(plan: Plan, given: Mapping[str, str]) -> dict[str, str]:
    declared = plan.workflow.inputs
    unknown = given.keys() - declared.keys()
    if unknown:
        raise UsageError(f"{plan.name} has no input {min(unknown)!r}; it has {', '.join(declared) or 'none'}")
    values = {}
    for name, declaration in declared.items():
        value = given.get(name, declaration.default)
        if value is None:
            raise UsageError(f"{plan.name} needs the input {name!r}. {declaration.description}".strip())
        values[name] = value
    return values


def _send_output(on_event: OnEvent, result: NodeResult) -> None:
    if result.output:
        on_event(Event(type="output", node=result.id, data={"text": result.output}))
        on_event(Event(type="tokens", node=result.id, data={"tokens_used": result.tokens_used, "cost": result.cost}))
