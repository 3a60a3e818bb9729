"""The steps from one question to its draft: research, and then writing. A workflow calls them for each of its nodes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from factmill.answers.events import OnEvent, announce, conclude
from factmill.answers.evidence.from_caller import CallerEvidence
from factmill.answers.evidence.protocol import Evidence, FilterValues
from factmill.answers.question.task import Task
from factmill.answers.research.brief import Brief
from factmill.answers.research.options import ResearchOptions
from factmill.answers.research.router import research, research_area
from factmill.answers.writing.draft import Draft
from factmill.answers.writing.numbering import NumberedText
from factmill.answers.writing.render import Renderer
from factmill.answers.writing.templates import Templates
from factmill.answers.writing.writer import Writer
from factmill.models.answers import Answer, Event, SynthesisRequest, Turn
from factmill.retrieval.filters import Filters
from factmill.settings import Settings

_TOKENS_PER_LISTED = 45
_CALLER_RELEVANCE = 0.25
"""The caller has chosen its own contexts, so they need only this share of the relevance that a search's hits need."""


class Drafter:
    """Holds the templates and the LLM client that every answer uses. It is safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.templates = Templates(settings.answers.templates)
        llm = None
        if settings.llm.url:
            # httpx is slow to import, and most answers need no LLM.
            from factmill.answers.writing.llm import LlmClient

            llm = LlmClient(settings.llm)
        self.writer = Writer(self.templates, llm)
        self.renderer = Renderer(settings.answers, self.templates)

    def close(self) -> None:
        if self.writer.llm:
            self.writer.llm.close()

    def check(self, task: Task, filters: FilterValues) -> None:
        """Raise UsageError for a wrong name or filter, before any work is done or any event is sent."""
        self.templates.choose(task.options)
        Filters.parse(filters)
        if self.writer.llm:
            self.writer.llm.model_for(task.options.tier, task.intent)

    def research_options(
        self, task: Task, evidence: Evidence, filters: FilterValues | None = None, limit: int | None = None
    ) -> ResearchOptions:
        """Return the options that a task is researched with. `limit` is how many matches a listing shows."""
        sections = 1 + len(task.options.research_areas)
        return ResearchOptions(
            evidence,
            task.now,
            task.budget(sections),
            self.settings.answers.min_relevance,
            limit or self._listing_length(task, sections),
            filters or {},
            for_llm=bool(self.writer.llm and task.options.llm),
        )

    def draft(
        self, task: Task, options: ResearchOptions, history: Sequence[Turn] = (), on_event: OnEvent | None = None
    ) -> Draft:
        """Research a task, and write its draft."""
        if task.small_talk:
            return Draft([Brief()])
        briefs = self.briefs(task, options)
        if on_event:
            passages = {passage for brief in briefs for passage in brief.passages}
            on_event(Event(type="progress", data={"passages": len(passages)}))
        return self.write(task, briefs, history, on_event)

    def briefs(self, task: Task, options: ResearchOptions) -> list[Brief]:
        """Return a brief for the question, and one for each research area."""
        if task.small_talk:
            return [Brief()]
        areas = dict.fromkeys(task.options.research_areas)
        return [research(task.query, options), *(research_area(task.query, area, options) for area in areas)]

    def write(
        self,
        task: Task,
        briefs: Sequence[Brief],
        history: Sequence[Turn] = (),
        on_event: OnEvent | None = None,
        deadline: float | None = None,
    ) -> Draft:
        """Write a draft from briefs. `on_event` gets an LLM's text as it passes the citation check."""
        are_listings = all(brief.total is not None for brief in briefs)
        if are_listings:
            # An LLM could only make a complete list less so.
            task = replace(task, options=task.options.model_copy(update={"llm": False}))
        on_draft = _as_output_events(task, on_event) if on_event else None
        return self.writer.write(task, briefs, history, on_draft, deadline)

    def synthesize(self, request: SynthesisRequest, on_event: OnEvent | None = None) -> Answer:
        """Answer from the contexts that the request holds."""
        task = Task.of(request.query, request, datetime.now(UTC), usual_intent="general")
        evidence = CallerEvidence(request.contexts, self.settings)
        options = self.research_options(task, evidence)
        options = replace(options, min_relevance=options.min_relevance * _CALLER_RELEVANCE, reads_conditions=False)
        self.check(task, {})
        announce(on_event, task)
        draft = self.draft(task, options, on_event=on_event)
        answer = self.renderer.render(task, [draft], evidence.dropped)
        conclude(on_event, answer)
        return answer

    def _listing_length(self, task: Task, sections: int) -> int:
        """A listing is as long as the setting says, unless the caller's number of tokens holds fewer."""
        length = self.settings.answers.listed
        if task.options.max_tokens:
            fitting = task.options.max_tokens // (sections * _TOKENS_PER_LISTED) - 1
            length = min(length, max(1, fitting))
        return length


def _as_output_events(task: Task, on_event: OnEvent) -> Callable[[Draft], None]:
    """Return a callback that sends what a growing draft has gained since its last call."""
    sent = ""

    def on_draft(draft: Draft) -> None:
        nonlocal sent
        text = NumberedText(task, [draft]).written()
        if text != sent:
            on_event(Event(type="output", data={"text": text.removeprefix(sent), "restart": not text.startswith(sent)}))
            sent = text

    return on_draft
