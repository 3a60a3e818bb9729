"""Answers questions from the index: each is counted, looked up in the cache, and only then given to the Answerer."""

from dataclasses import replace
from functools import partial

from factmill.answers.answerer import Answerer
from factmill.answers.events import OnEvent
from factmill.answers.evidence.from_index import IndexEvidence
from factmill.answers.evidence.protocol import Evidence, FilterValues
from factmill.answers.recorded import RecordedEvidence
from factmill.application.cached import ResultCache
from factmill.application.metrics import measured_answer
from factmill.application.requests import SearchRequests
from factmill.application.search import SearchService
from factmill.cache.recording import FootprintRecorder
from factmill.errors import UsageError
from factmill.models.answers import Answer, Question, Report, ReportRequest
from factmill.retrieval.follower import IndexFollower
from factmill.retrieval.ranking import PRESETS
from factmill.retrieval.searcher import SearchRun
from factmill.settings import Settings


class AnswerService:
    """Gives the Answerer (answers/answerer.py) its evidence, and wraps it in the cache and the metrics."""

    def __init__(
        self,
        settings: Settings,
        answerer: Answerer,
        follower: IndexFollower,
        requests: SearchRequests,
        search: SearchService,
        cache: ResultCache,
    ) -> None:
        self._settings = settings
        self._answerer = answerer
        self._follower = follower
        self._requests = requests
        self._search = search
        self._cache = cache
        # An answer reads time phrases itself, to tell when a thing was resolved from when it was last touched.
        self._search_settings = settings.search.model_copy(update={"time_phrases": False})

    def ask(self, question: Question, on_event: OnEvent | None = None, intent: str | None = None) -> Answer:
        """Answer a question, or refuse it. An `intent` overrides the usual one."""
        evidence = self.evidence(question.scope, question.user)
        compute = partial(self._answerer.answer, question, intent=intent)
        return measured_answer(
            "answer", question.query, lambda: self._cache.answer(Answer, question, intent, evidence, on_event, compute)
        )

    def report(self, request: ReportRequest, on_event: OnEvent | None = None) -> Report:
        """Run the workflow that the request names. With none, a report is an answer with the intent `research`."""
        if not request.workflow:
            if request.inputs:
                raise UsageError("inputs: are for a workflow, and none is named")
            return Report(**dict(self.ask(request, on_event, intent="research")))
        evidence = self.evidence(request.scope, request.user)
        compute = partial(self._answerer.run_workflow, request)
        return measured_answer(
            "report", request.query, lambda: self._cache.answer(Report, request, None, evidence, on_event, compute)
        )

    def ask_recorded(self, question: Question, recorder: FootprintRecorder) -> Answer:
        """Answer a watch's question without the cache, and add all that it reads to the recorder's footprint."""
        evidence = RecordedEvidence(self.evidence(question.scope, question.user), recorder, question)
        return measured_answer("answer", question.query, lambda: self._answerer.answer(question, evidence))

    def evidence(self, scope: str | None, user: str | None = None) -> Evidence:
        """Return a scope's index as evidence, ranked for a user."""

        def find(query: str, filters: FilterValues, limit: int, profile: str | None, embeds: bool) -> SearchRun:
            if profile in PRESETS:
                request = self._requests.build(query, scope, user, filters, ranking={"preset": profile}, limit=limit)
            else:
                request = self._requests.build(query, scope, user, filters, limit=limit, profile=profile)
            return self._search.find(replace(request, search=self._search_settings, embeds_candidates=embeds))

        index = self._follower.scope(scope or self._settings.scope)
        return IndexEvidence(index, find, self._search.cosines, self._settings)
