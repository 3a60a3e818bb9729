"""Runs the route of any question: a retrieval and a text for each of its parts, which are merged into one answer."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from factmill.answers.drafter import Drafter
from factmill.answers.events import OnEvent
from factmill.answers.evidence.protocol import Evidence
from factmill.answers.question.splitting import points_back
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.workflows.executor import Outcome, Output, execute, progress_event
from factmill.answers.workflows.merging import merge_parts
from factmill.answers.workflows.routing import Route, SubQuestion
from factmill.answers.writing.completions import Usage
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.render import COST_DIGITS, Renderer
from factmill.answers.writing.templates import DEFAULT as DEFAULT_TEMPLATE
from factmill.models.answers import Answer, Question, Turn
from factmill.models.fields import MAX_QUERY
from factmill.models.plans import AnswerPlan, PlanEstimate, PlanPart
from factmill.retrieval.context.profiles import DEFAULT as DEFAULT_PROFILE
from factmill.retrieval.query import analyse
from factmill.text.words import content_words


class RouteRun:
    """One run of a route. A single pass with no deadline stays on the caller's thread, and starts no executor.

    After `answer`, `results` says how each part ended, and `drafts` holds what was written.
    """

    def __init__(
        self,
        drafter: Drafter,
        chosen: Route,
        task: Task,
        question: Question,
        evidence: Evidence,
        history: Sequence[Turn],
    ) -> None:
        self._drafter = drafter
        self._route = chosen
        self._task = task
        self._question = question
        self._evidence = evidence
        self._history = history
        self._resolved_queries = {part.id: part.query for part in chosen.parts}
        self._deadline = None
        if question.deadline is not None:
            self._deadline = time.monotonic() + question.deadline
        self.drafts: list[Draft] = []
        self.results: list[PlanPart] = []

    def answer(self, on_event: OnEvent | None) -> Answer:
        """Answer each part, and return one answer that names the parts which were left out."""
        parts = self._route.parts
        outcomes = self._run(on_event)
        self.results = [self._result(part, outcomes) for part in parts]
        self.drafts = [_draft_of(part, outcomes) for part in parts]
        if self._route.strategy != "single":
            merge_parts(self.drafts, parts, self.results)

        max_tokens = self._task.options.max_tokens or sum(part.max_tokens for part in parts)
        answer = self._renderer().render(replace(self._task, max_tokens=max_tokens), self.drafts)
        if not self._question.explain:
            return answer
        plan = AnswerPlan(
            strategy=self._route.strategy, reason=self._route.reason, estimate=self._estimate(), parts=self.results
        )
        return answer.model_copy(update={"plan": plan})

    def _renderer(self) -> Renderer:
        renderer = self._drafter.renderer
        if all(result.status != "timed_out" for result in self.results):
            return renderer
        # The usual refusal says that nothing was found, which would be untrue.
        settings = renderer.settings.model_copy(update={"refusal": "No answer was finished by the deadline."})
        return replace(renderer, settings=settings)

    def _run(self, on_event: OnEvent | None) -> dict[str, Outcome]:
        if self._route.strategy == "single" and self._deadline is None:
            return self._run_in_one_pass(on_event)
        return self._run_plan(on_event)

    def _run_in_one_pass(self, on_event: OnEvent | None) -> dict[str, Outcome]:
        [part] = self._route.parts
        began = time.monotonic()
        options = self._drafter.research_options(
            self._task, self._evidence, self._question.filters, self._question.limit
        )
        options = replace(options, profile=self._question.profile)
        draft = self._drafter.draft(self._task, options, self._history, on_event)
        written = Outcome("done", Output(draft=draft), duration=time.monotonic() - began)
        return {part.id: Outcome("done"), part.text_node: written}

    def _run_plan(self, on_event: OnEvent | None) -> dict[str, Outcome]:
        plan = self._route.plan()
        settled = 0

        def on_outcome(name: str, outcome: Outcome) -> None:
            nonlocal settled
            settled += 1
            if on_event:
                on_event(progress_event(plan, name, outcome, settled))

        return execute(plan, self._run_node, on_outcome, self._deadline)

    def _run_node(self, name: str, briefs: Sequence[Brief], is_last_try: bool) -> Output:
        [part] = [part for part in self._route.parts if name in (part.id, part.text_node)]
        if name == part.id:
            return Output(self._retrieve(part, briefs))
        draft = self._drafter.write(self._task_for(part), briefs, self._history, deadline=self._deadline)
        return Output(briefs, draft)

    def _retrieve(self, part: SubQuestion, earlier: Sequence[Brief]) -> list[Brief]:
        if part is not self._route.parts[0] and points_back(part.query):
            self._resolved_queries[part.id] = f"{part.query} ({self._antecedent(part, earlier)})"[:MAX_QUERY]
        task = self._task_for(part)
        options = self._drafter.research_options(task, self._evidence, self._question.filters, self._question.limit)
        profile = None if part.profile == DEFAULT_PROFILE else part.profile
        return self._drafter.briefs(task, replace(options, profile=profile))

    def _task_for(self, part: SubQuestion) -> Task:
        if self._route.strategy == "single":
            return self._task
        # A report's layout has a title, which would be repeated for each part.
        template = self._question.synthesis_template or DEFAULT_TEMPLATE
        return replace(
            Task.of(self._resolved_queries[part.id], self._question, self._task.now),
            options=self._question.model_copy(update={"synthesis_template": template}),
            max_tokens=part.max_tokens,
            # All the parts of one answer cite in the same way.
            citations=self._task.citations,
        )

    def _antecedent(self, part: SubQuestion, earlier: Sequence[Brief]) -> str:
        """Return what a part's pronoun stands for: the issue that the part before names or found, or else its words."""
        previous = self._route.parts[self._route.parts.index(part) - 1]
        previous_query = self._resolved_queries[previous.id] if part.depends_on else previous.query
        named = " ".join(analyse(previous_query, self._task.now).analysis.keys)
        found = _best_record(earlier)
        # "It" is what was asked about, and "that commit" is what was found.
        if found and " that " in f"{part.query} ":
            return found
        return named or found or content_words(previous_query)

    def _result(self, part: SubQuestion, outcomes: Mapping[str, Outcome]) -> PlanPart:
        retrieved = outcomes[part.id]
        written = outcomes[part.text_node]
        return PlanPart(
            id=part.id,
            query=self._resolved_queries[part.id],
            profile=part.profile,
            depends_on=part.depends_on,
            max_tokens=part.max_tokens,
            status=self._status(retrieved, written),
            started_ms=round(retrieved.started * 1000, 3),
            duration_ms=round((retrieved.duration + written.duration) * 1000, 3),
        )

    def _status(
        self, retrieved: Outcome, written: Outcome
    ) -> Literal["answered", "refused", "failed", "skipped", "timed_out"]:
        for outcome in (retrieved, written):
            if outcome.status != "done":
                return outcome.status
        draft = written.output.draft
        if self._task.small_talk or (draft and draft.statements):
            return "answered"
        return "refused"

    def _estimate(self) -> PlanEstimate:
        """Return the most that the route can take: each call of an LLM is counted as a full window."""
        task = self._task
        parts = () if task.small_talk else self._route.parts
        retrievals = len(parts) * (1 + len(task.options.research_areas))
        completion_tokens = sum(part.max_tokens for part in parts)
        llm = self._drafter.writer.llm
        if not llm or not task.options.llm:
            return PlanEstimate(retrievals=retrievals, llm_calls=0, tokens=completion_tokens, cost=0.0)
        prompt_tokens = max(0, len(parts) * llm.settings.window - completion_tokens)
        model = llm.model_for(task.options.tier, task.intent)
        usage = Usage.priced(prompt_tokens, completion_tokens, llm.settings.prices.get(model or "", (0, 0)))
        return PlanEstimate(
            retrievals=retrievals, llm_calls=len(parts), tokens=usage.tokens, cost=round(usage.cost, COST_DIGITS)
        )


def _draft_of(part: SubQuestion, outcomes: Mapping[str, Outcome]) -> Draft:
    """Return a part's draft, or an empty one that says why the part was not finished."""
    written = outcomes[part.text_node]
    if written.output.draft:
        return written.output.draft
    error = outcomes[part.id].error or written.error
    return Draft([Brief()], degraded=[f"part:{part.id}"], warnings=[f"“{part.query}” was left out: {error}"])


def _best_record(briefs: Sequence[Brief]) -> str | None:
    """Return the id of the best match, if that is an issue or a commit."""
    passages = [excerpt.passage for brief in briefs for excerpt in brief.excerpts]
    if passages and (passages[0].status or passages[0].type == "commit"):
        return passages[0].artifact_id
    return None
