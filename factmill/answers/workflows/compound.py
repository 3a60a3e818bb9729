"""A compound question as a workflow: a retrieval and a text for each part, merged into one checked answer."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from factmill.answers.drafter import Drafter
from factmill.answers.events import OnEvent
from factmill.answers.evidence.protocol import Evidence
from factmill.answers.question.splitting import points_back, split
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.workflows.definition import Node, Workflow
from factmill.answers.workflows.executor import Outcome, Output, execute
from factmill.answers.workflows.plan import Plan
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.markdown import Block, escape, without_markers
from factmill.answers.writing.templates import DEFAULT
from factmill.models.answers import Answer, Event, Question, Turn
from factmill.models.fields import MAX_QUERY
from factmill.models.plans import AnswerPlan, PlanEstimate, PlanPart
from factmill.retrieval.context.profiles import DEFAULT as NO_PROFILE
from factmill.retrieval.query import analyse
from factmill.text.tokens import count_tokens
from factmill.text.words import words

_FEWEST_TOKENS = 16
_GAPS = {
    "refused": "No source answers this part.",
    "timed_out": "This part was not finished by the deadline.",
    "skipped": "This part depends on one that was not finished.",
    "failed": "This part failed.",
}


@dataclass(frozen=True)
class SubQuestion:
    id: str
    query: str
    profile: str
    needs: str | None
    max_tokens: int


@dataclass(frozen=True)
class Route:
    """How a question will be answered."""

    strategy: Literal["single", "parallel", "hierarchical"]
    reason: str
    parts: Sequence[SubQuestion]

    def plan(self) -> Plan:
        nodes: dict[str, Node] = {}
        for part in self.parts:
            needs = [part.needs] if part.needs else []
            nodes[part.id] = Node(type="retrieve", depends_on=needs, profile=part.profile)
            nodes[f"{part.id}-text"] = Node(type="synthesize", depends_on=[part.id])
        return Plan.of(Workflow(name="coordination", version="1", nodes=nodes))


def route(task: Task, question: Question, choose: Callable[[str], str], is_report: bool) -> Route:
    """`choose` names the profile that suits a query."""
    wanted = question.strategy
    is_laid_out = is_report or question.research_areas or question.synthesis_template_override
    queries = [task.query] if wanted == "single" or task.small_talk else split(task.query)
    if wanted == "single":
        reason = "a single pass was asked for"
    elif len(queries) == 1:
        reason = "it is one question"
    elif question.research_areas or (wanted == "auto" and is_laid_out):
        reason = "the report has a layout of its own"
    else:
        needs = [n > 0 and (wanted == "hierarchical" or points_back(query)) for n, query in enumerate(queries)]
        needs = [need and wanted != "parallel" for need in needs]
        parts = [
            SubQuestion(
                f"part-{n + 1}", query, question.profile or choose(query), f"part-{n}" if need else None, tokens
            )
            for n, (query, need) in enumerate(zip(queries, needs, strict=True))
            for tokens in [_share(task, query, len(queries))]
        ]
        how = ", and some build on the one before" if any(needs) else ", which run side by side"
        return Route("hierarchical" if any(needs) else "parallel", f"it holds {len(parts)} questions{how}", parts)
    return Route(
        "single", reason, [SubQuestion("part-1", task.query, question.profile or NO_PROFILE, None, task.max_tokens)]
    )


def _share(task: Task, query: str, parts: int) -> int:
    """The caller's budget is shared, headings included. Without one, each part has what it would have alone."""
    if task.options.max_tokens:
        return max(_FEWEST_TOKENS, task.max_tokens // parts - count_tokens(query))
    return Task.of(query, task.options, task.now).max_tokens


class Coordination:
    """One run. A single pass with no deadline stays on the caller's thread, and starts no executor."""

    def __init__(
        self, desk: Drafter, way: Route, task: Task, question: Question, evidence: Evidence, history: Sequence[Turn]
    ) -> None:
        self._desk, self._route, self._task, self._question = desk, way, task, question
        self._evidence, self._history = evidence, history
        self._parts = {part.id: part for part in way.parts}
        self._queries = {part.id: part.query for part in way.parts}
        self._deadline = None if question.deadline is None else time.monotonic() + question.deadline
        self.drafts: list[Draft] = []
        self.results: list[PlanPart] = []

    def answer(self, on_event: OnEvent | None) -> Answer:
        is_single = self._route.strategy == "single"
        outcomes = self._in_one_pass(on_event) if is_single and not self._deadline else self._by_plan(on_event)
        self.results = [self._result(part, outcomes) for part in self._route.parts]
        drafts = [outcomes[f"{part.id}-text"].output.draft or Draft([Brief()]) for part in self._route.parts]
        for draft, result in zip(drafts, self.results, strict=True):
            if result.status not in ("answered", "refused"):
                draft.degraded.append(f"part:{result.id}")
                cause = outcomes[result.id].error or outcomes[f"{result.id}-text"].error
                draft.warnings.append(f"“{self._parts[result.id].query}” was left out: {cause}")
        self.drafts = drafts if is_single else self._merged(drafts)
        total = self._task.options.max_tokens or sum(part.max_tokens for part in self._route.parts)
        publisher = self._desk.renderer
        if any(result.status == "timed_out" for result in self.results):
            # That nothing was found would be untrue.
            late = publisher.settings.model_copy(update={"refusal": "No answer was finished by the deadline."})
            publisher = replace(publisher, settings=late)
        answer = publisher.publish(replace(self._task, max_tokens=total), self.drafts)
        return answer.model_copy(update={"plan": self._explained()}) if self._question.explain else answer

    def _in_one_pass(self, on_event: OnEvent | None) -> dict[str, Outcome]:
        [part], began = self._route.parts, time.monotonic()
        research = self._desk.research(self._task, self._evidence, self._question.filters, self._question.limit)
        draft = self._desk.draft(self._task, replace(research, profile=self._question.profile), self._history, on_event)
        written = Outcome("done", Output(draft=draft), duration=time.monotonic() - began)
        return {part.id: Outcome("done"), f"{part.id}-text": written}

    def _by_plan(self, on_event: OnEvent | None) -> dict[str, Outcome]:
        plan, settled = self._route.plan(), list[str]()

        def on_outcome(name: str, outcome: Outcome) -> None:
            settled.append(name)
            if on_event:
                data = {"status": outcome.status, "done": len(settled), "of": len(plan.order)}
                on_event(Event(type="progress", node=name, data=data))

        return execute(plan, self._step, on_outcome, self._deadline)

    def _step(self, name: str, briefs: Sequence[Brief], is_last_try: bool) -> Output:
        part, question = self._parts[name.removesuffix("-text")], self._question
        if name == part.id:
            self._queries[name] = self._resolved(part, briefs)
        task = self._task
        if self._route.strategy != "single":
            task = Task.of(self._queries[part.id], question, task.now)
            # One answer has one manner of citing, and a layout with a title would be repeated for each part.
            task = replace(task, max_tokens=part.max_tokens, citations=self._task.citations)
            task = replace(
                task, options=question.model_copy(update={"synthesis_template": question.synthesis_template or DEFAULT})
            )
        if name != part.id:
            return Output(briefs, self._desk.write(task, briefs, self._history, deadline=self._deadline))
        research = self._desk.research(task, self._evidence, question.filters, question.limit)
        profile = None if part.profile == NO_PROFILE else part.profile
        return Output(self._desk.briefs(task, replace(research, profile=profile)))

    def _resolved(self, part: SubQuestion, earlier: Sequence[Brief]) -> str:
        """With what its pronoun stands for: the issue that the part before names or found, or else its words."""
        at = self._route.parts.index(part)
        if not at or not points_back(part.query):
            return part.query
        before = self._queries[part.needs] if part.needs else self._route.parts[at - 1].query
        found = [finding.passage for brief in earlier for finding in brief.findings]
        records = [p.artifact_id for p in found[:1] if p.artifact_id and (p.status or p.type == "commit")]
        keys = analyse(before, self._task.now).analysis.keys
        subject = (keys if " that " not in f"{part.query} " else []) or records or keys
        named = " ".join(subject or [word.text for word in words(before) if word.is_content])
        return f"{part.query} ({named})"[:MAX_QUERY]

    def _merged(self, drafts: Sequence[Draft]) -> list[Draft]:
        """Each part under its question. A disagreement that two parts meet is settled once."""
        verdicts: set[str] = set()
        for draft, result in zip(drafts, self.results, strict=True):
            blocks = [block for block in draft.blocks if _verdict(block) not in verdicts]
            verdicts.update(filter(None, map(_verdict, draft.blocks)))
            # A part's own headings go under its question, which takes the place of the first.
            blocks = [b._replace(mark="###") if b.kind == "heading" else b for b in blocks]
            blocks = blocks[1:] if blocks and blocks[0].kind == "heading" else blocks
            if result.status != "answered":
                counted = draft.briefs[0].intro if draft.briefs[0].total == 0 else ""
                blocks = [Block("paragraph", escape(counted or _GAPS[result.status]))]
            draft.blocks = [Block("heading", escape(self._parts[result.id].query), "##"), *blocks]
        if answered := next((draft for draft in drafts if draft.statements), None):
            # As for a research area, a part without an answer lowers the confidence of the whole.
            gaps = [Brief(result.query) for result in self.results if result.status != "answered"]
            answered.briefs = [*answered.briefs, *gaps]
        return list(drafts)

    def _result(self, part: SubQuestion, outcomes: Mapping[str, Outcome]) -> PlanPart:
        found, written = outcomes[part.id], outcomes[f"{part.id}-text"]
        draft, ended = written.output.draft, found if found.status != "done" else written
        is_answered = self._task.small_talk or (draft and draft.statements)
        return PlanPart(
            id=part.id,
            query=self._queries[part.id],
            profile=part.profile,
            depends_on=[part.needs] if part.needs else [],
            max_tokens=part.max_tokens,
            status=ended.status if ended.status != "done" else "answered" if is_answered else "refused",
            started_ms=round(found.started * 1000, 3),
            duration_ms=round((found.duration + written.duration) * 1000, 3),
        )

    def _explained(self) -> AnswerPlan:
        task, parts, llm = self._task, () if self._task.small_talk else self._route.parts, self._desk.writer.llm
        written, read, cost = sum(part.max_tokens for part in parts), 0, 0.0
        if llm and task.options.llm:
            read = max(0, len(parts) * llm.settings.window - written)
            prices = llm.settings.prices.get(llm.model_for(task.options.tier, task.intent) or "", (0, 0))
            cost = (read * prices[0] + written * prices[1]) / 1e6
        estimate = PlanEstimate(
            retrievals=len(parts) * (1 + len(task.options.research_areas)),
            llm_calls=len(parts) if llm and task.options.llm else 0,
            tokens=read + written,
            cost=round(cost, 9),
        )
        return AnswerPlan(
            strategy=self._route.strategy, reason=self._route.reason, estimate=estimate, parts=self.results
        )


def _verdict(block: Block) -> str | None:
    """Without its markers, which each draft numbers for itself."""
    is_verdict = block.kind == "paragraph" and block.text.startswith("Sources disagree")
    return without_markers(block.text).partition(", because")[0] if is_verdict else None
