"""The part of the application object that answers questions."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from factmill.application.searching import Searching
from factmill.errors import UsageError
from factmill.models.answers import Answer, Event, Question, Report, ReportRequest, Turn
from factmill.models.fields import MAX_QUERY
from factmill.processors.topics import QUESTIONS

if TYPE_CHECKING:
    from factmill.answers.drafter import Drafter
    from factmill.answers.evidence.protocol import Evidence, FilterValues
    from factmill.answers.question.task import Task
    from factmill.answers.sessions import Sessions
    from factmill.answers.workflows.registry import WorkflowRegistry
    from factmill.answers.writing.draft import Draft
    from factmill.retrieval.searcher import SearchRun

OnEvent = Callable[[Event], None]


class Answering(Searching):
    def ask(self, query: str, *, on_event: OnEvent | None = None, **options: Any) -> Answer:
        """A cited answer, or a refusal. Keyword arguments are the options in docs/answers.md, and `scope`.

        `on_event` gets each step, and an LLM's sentences as they pass the check.
        """
        from factmill.answers.drafter import parse_request

        question = parse_request(Question, query=query, **options)
        return self._answer(question, self._evidence(question.scope, question.user), on_event)

    def report(self, query: str, *, on_event: OnEvent | None = None, **options: Any) -> Report:
        """As `ask`, but thorough: laid out by a template, or made by the `workflow` of that name from its `inputs`."""
        from factmill.answers.drafter import parse_request

        request = parse_request(ReportRequest, query=query, **options)
        return self._report(request, self._evidence(request.scope, request.user), on_event)

    def history(self, query: str = "", *, session: str | None = None, scope: str | None = None) -> list[Turn]:
        """The turns of one session or of all, oldest first; with a query, those that match it, best first."""
        return self._sessions(scope).turns(session, query)

    def forget(self, session: str, *, scope: str | None = None) -> int:
        """Erase a session, and return how many turns it had."""
        return self._sessions(scope).forget(session)

    def _answer(
        self, question: Question, evidence: "Evidence", on_event: OnEvent | None = None, intent: str | None = None
    ) -> Answer:
        """But for a session's turns, it reads nothing except through `evidence`."""
        from factmill.answers.drafter import announce, conclude
        from factmill.answers.question.task import Task
        from factmill.answers.sessions import standalone
        from factmill.answers.workflows.compound import Coordination, route
        from factmill.retrieval.learning.query_ids import query_id

        history = self.history(session=question.session, scope=question.scope) if question.session else []
        task = Task.of(question.query, question, datetime.now(UTC), intent)
        task = replace(task, query=standalone(task.query, history, evidence.named)[:MAX_QUERY])
        self._desk.vet(task, question.filters)
        self._profiles.get(question.profile)
        way = route(task, question, self._profiles.choose, is_report=intent is not None)
        announce(on_event, task)
        run = Coordination(self._desk, way, task, question, evidence, history)
        answer = run.answer(on_event)
        self._coordination.update([("strategy", way.strategy), *(("part", part.status) for part in run.results)])
        self._remember(question, task, run.drafts)
        cited = (citation.fact_id for citation in answer.citations if citation.fact_id)
        answer = answer.model_copy(update={"query_id": query_id(self._scope(question.scope), task.query, cited)})
        conclude(on_event, answer)
        return answer

    def _report(self, request: ReportRequest, evidence: "Evidence", on_event: OnEvent | None = None) -> Report:
        from factmill.answers.question.task import Task
        from factmill.answers.workflows.run import WorkflowRun

        if not request.workflow:
            if request.inputs:
                raise UsageError("inputs: are for a workflow, and none is named")
            return Report(**dict(self._answer(request, evidence, on_event, intent="research")))
        task = Task.of(request.query, request, datetime.now(UTC), "research")
        self._desk.vet(task, request.filters)
        if request.profile or request.strategy != "auto" or request.explain:
            raise UsageError("profile, strategy and explain are not for a workflow: it is its own plan; see `nodes`")
        deadline = None if request.deadline is None else time.monotonic() + request.deadline
        run = WorkflowRun(self._desk, self._workflows().plan(request.workflow), task, request, evidence, deadline)
        report = run.report(on_event)
        self._remember(request, task, run.drafts)
        return report

    def _evidence(self, scope: str | None, user: str | None = None) -> "Evidence":
        from factmill.answers.evidence.from_index import IndexEvidence
        from factmill.retrieval.ranking import PRESETS

        def find(query: str, filters: "FilterValues", limit: int, profile: str | None) -> "SearchRun":
            # An answer reads time phrases itself, to tell when a thing was resolved from when it was last touched.
            search = self.settings.search.model_copy(update={"time_phrases": False})
            ranking = {"preset": profile} if profile in PRESETS else None
            request = self._request(query, limit, filters, ranking=ranking, scope=scope, user=user)
            return self._find(replace(request, search=search, profile=None if ranking else profile))

        return IndexEvidence(self._index(scope), find, self.settings)

    def _workflows(self) -> "WorkflowRegistry":
        from factmill.answers.workflows.registry import WorkflowRegistry

        return WorkflowRegistry(self.settings.answers.templates, self._desk.templates.names())

    def _sessions(self, scope: str | None) -> "Sessions":
        from factmill.answers.sessions import Sessions

        def supports(refs: Sequence[str]) -> dict[str, str]:
            return {ref: record["fact_id"] for ref, record in self._index(scope).records(set(refs)).items()}

        return Sessions(self.settings.data, self._scope(scope), supports)

    def _remember(self, question: Question, task: "Task", drafts: Sequence["Draft"]) -> None:
        from factmill.answers.writing.render import NumberedText

        if question.session and (text := NumberedText(task, drafts)).cited:
            cited = {passage.ref or "": passage.fact_id or "" for passage in text.cited.values()}
            turn = Turn(
                session=question.session,
                time=task.now,
                query=task.query,
                answer=text.written(),
                refs=list(cited),
                fact_ids=list(cited.values()),
            )
            self._sessions(question.scope).add(turn, self.settings.answers.history)

    def _run_answer_agent(self, stop: threading.Event) -> None:
        from factmill.answers import agent

        def ask(question: Question) -> Answer:
            return self._answer(question, self._evidence(question.scope, question.user))

        self._engine.respond(agent.NAME, QUESTIONS, partial(agent.respond, settings=self.settings, ask=ask), stop)

    @cached_property
    def _coordination(self) -> Counter[tuple[str, str]]:
        """How many answers were computed by each strategy, and how their parts ended."""
        return Counter()

    @cached_property
    def _desk(self) -> "Drafter":
        from factmill.answers.drafter import Drafter

        desk = Drafter(self.settings)
        self._owned.callback(desk.close)
        self._owned.callback(self.__dict__.pop, "_desk", None)
        return desk
