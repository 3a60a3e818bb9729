"""Where a question is answered: research, writing and publishing over one Evidence."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from factmill.answers.evidence.from_caller import CallerEvidence
from factmill.answers.evidence.protocol import Evidence, FilterValues
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.research.router import Research
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.llm import LlmClient
from factmill.answers.writing.render import NumberedText, Renderer
from factmill.answers.writing.templates import Templates
from factmill.answers.writing.writer import Writer
from factmill.errors import UsageError
from factmill.models.answers import Answer, Dropped, Event, GivenContext, SynthesisRequest, Turn
from factmill.models.fields import explain
from factmill.retrieval.filters import Filters as IndexFilters
from factmill.settings import Settings

OnEvent = Callable[[Event], None]
RequestT = TypeVar("RequestT", bound=BaseModel)

_TOKENS_PER_LISTED = 45


def parse_request(kind: type[RequestT], /, **given: Any) -> RequestT:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise UsageError(explain(error)) from None


class Drafter:
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.templates = Templates(settings.answers.templates)
        self.writer = Writer(self.templates, LlmClient(settings.llm) if settings.llm.url else None)
        self.publisher = Renderer(settings.answers, self.templates)

    def close(self) -> None:
        if self.writer.llm:
            self.writer.llm.close()

    def vet(self, task: Task, filters: FilterValues) -> None:
        """Raises UsageError for a wrong name or filter, before any work is done or any event is sent."""
        self.templates.choose(task.options)
        IndexFilters.parse(filters)
        if self.writer.llm:
            self.writer.llm.model_for(task.options.tier, task.intent)

    def research(
        self, task: Task, evidence: Evidence, filters: FilterValues | None = None, limit: int | None = None
    ) -> Research:
        """A listing is as long as the setting says, unless the caller has set a number of tokens."""
        settings, shares = self.settings.answers, 1 + len(task.options.research_areas)
        fitting = max(1, (task.options.max_tokens or 10**6) // (shares * _TOKENS_PER_LISTED) - 1)
        listed = limit or min(settings.listed, fitting)
        appetite, for_llm = task.appetite(shares), bool(self.writer.llm and task.options.llm)
        return Research(evidence, task.now, appetite, settings.min_relevance, listed, filters or {}, for_llm=for_llm)

    def draft(
        self, task: Task, research: Research, history: Sequence[Turn] = (), on_event: OnEvent | None = None
    ) -> Draft:
        if task.small_talk:
            return Draft([Brief()])
        briefs = self.briefs(task, research)
        if on_event:
            on_event(Event(type="progress", data={"passages": len({p for brief in briefs for p in brief.passages})}))
        return self.write(task, briefs, history, on_event)

    def briefs(self, task: Task, research: Research) -> list[Brief]:
        if task.small_talk:
            return [Brief()]
        areas = dict.fromkeys(task.options.research_areas)
        return [research.brief(task.query), *(research.area(task.query, area) for area in areas)]

    def write(
        self,
        task: Task,
        briefs: Sequence[Brief],
        history: Sequence[Turn] = (),
        on_event: OnEvent | None = None,
        deadline: float | None = None,
    ) -> Draft:
        if all(brief.total is not None for brief in briefs):
            # An LLM could only make a complete list less so.
            task = replace(task, options=task.options.model_copy(update={"llm": False}))
        return self.writer.write(task, briefs, history, _as_output(task, on_event) if on_event else None, deadline)

    def synthesize(self, request: SynthesisRequest, on_event: OnEvent | None = None) -> Answer:
        """The caller has chosen the contexts, so they need be far less relevant than those of a search."""
        task = Task.of(request.query, request, datetime.now(UTC), usual_intent="general")
        evidence = CallerEvidence(request.contexts, self.settings)
        research = self.research(task, evidence)
        research = replace(research, min_relevance=research.min_relevance / 4, reads_conditions=False)
        self.vet(task, {})
        announce(on_event, task)
        return self.finish(task, [self.draft(task, research, on_event=on_event)], on_event, evidence.dropped)

    def finish(
        self, task: Task, drafts: Sequence[Draft], on_event: OnEvent | None, dropped: Sequence[Dropped] = ()
    ) -> Answer:
        answer = self.publisher.publish(task, drafts, dropped)
        conclude(on_event, answer)
        return answer


def announce(on_event: OnEvent | None, task: Task, **more: Any) -> None:
    if on_event:
        on_event(Event(type="started", data={"query": task.query, "intent": task.intent, **more}))


def conclude(on_event: OnEvent | None, answer: Answer) -> None:
    if on_event:
        on_event(Event(type="tokens", data={"tokens_used": answer.metadata.tokens_used, "cost": answer.metadata.cost}))
        on_event(Event(type="completed", data=answer.model_dump(mode="json")))


def _as_output(task: Task, on_event: OnEvent) -> Callable[[Draft], None]:
    sent = ""

    def on_draft(draft: Draft) -> None:
        nonlocal sent
        if (text := NumberedText(task, [draft]).written()) != sent:
            data = {"text": text.removeprefix(sent), "restart": not text.startswith(sent)}
            on_event(Event(type="output", data=data))
            sent = text

    return on_draft


def synthesize(
    query: str,
    contexts: Sequence[GivenContext | dict[str, Any] | str],
    intent: str | None = None,
    *,
    settings: Settings | None = None,
    **options: Any,
) -> Answer:
    """A cited answer from the caller's own contexts, each a text or `{"text": ..., "metadata": {...}}`.

    It stores nothing and needs no index. Keyword arguments are the options in docs/answers.md. Settings come from the
    environment unless they are given. Raises UsageError for a bad option; a failing LLM only degrades the answer.
    """
    request = parse_request(SynthesisRequest, query=query, contexts=contexts, intent=intent, **options)
    with closing(Drafter(settings or Settings())) as desk:
        return desk.synthesize(request)
