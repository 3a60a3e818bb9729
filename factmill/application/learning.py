"""The part of the application object that takes feedback and learns to rank."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import ValidationError

from factmill.application.answering import Answering
from factmill.errors import Unavailable, UsageError
from factmill.models.feedback import Feedback, FeedbackReceipt, LearningStatus
from factmill.models.fields import explain
from factmill.models.records import Origin
from factmill.processors.dead_letters import InvalidInput, dead_letter, letter_record
from factmill.processors.normalize.decode import decode
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import DEAD_LETTERS, FEEDBACK, JUDGMENTS, Topic
from factmill.streams.engine import Delivery

if TYPE_CHECKING:
    from factmill.retrieval.embedding.reranker import CrossEncoder
    from factmill.retrieval.learning.rankers import Rankers
    from factmill.retrieval.learning.trainer import Trainer
    from factmill.retrieval.request import Candidate, SearchRequest
    from factmill.retrieval.searcher import SearchRun

_TRAINING_SECONDS = 1


class Learning(Answering):
    _opened_rankers: "Rankers | None" = None
    _opened_school: "Trainer | None" = None
    _has_trainer = False

    def feedback(self, *signals: Feedback | Mapping[str, Any], scope: str | None = None) -> FeedbackReceipt:
        """Record clicks, dwell times, ratings and corrections, and learn from them. If one is wrong, none is kept."""
        delivery, pools = Delivery(), dict[tuple[str, str], Sequence["Candidate"]]()
        parsed = []
        for number, signal in enumerate(signals, 1):
            try:
                parsed.append(feedback := self._parsed(signal, scope))
                delivery.add(JUDGMENTS, self._judged(feedback, pools))
            except UsageError as error:
                raise UsageError(f"feedback {number}: {error}" if len(signals) > 1 else str(error)) from None
        if parsed:
            self._engine.send(delivery)
        self._unlearned.update((feedback.scope or "", feedback.user) for feedback in parsed)
        if not self._has_trainer:
            self._learn()
        return FeedbackReceipt(accepted=len(parsed))

    def learning(self, *, user: str | None = None, scope: str | None = None) -> LearningStatus:
        """The scope's learned model or a user's own, its last trial, and what feedback says of the ranking."""
        return self._school.status(self._scope(scope), self._user(user))

    def roll_back_ranking(self, *, user: str | None = None, scope: str | None = None) -> LearningStatus:
        """Return to the model before, or to none, on every node. Only later feedback trains the next one."""
        self._school.roll_back(self._scope(scope), self._user(user))
        return self.learning(user=user, scope=scope)

    def _learning_figures(self) -> list[LearningStatus]:
        return [self._school.status(scope, None) for scope in self._school.scopes()]

    def _ranking_edition(self, scope: str | None, user: str | None = None) -> str:
        """Names the learned model in force, alike on every node. Empty if there is none."""
        return self._rankers.in_force(self._scope(scope), user)[1] if self.settings.learning.enabled else ""

    def _prepared(self, request: "SearchRequest") -> "SearchRequest":
        from factmill.retrieval.learning.features import adjustment, features_of

        request = super()._prepared(request)
        if request.rerank or not self.settings.learning.enabled:
            return request
        if not (weights := self._rankers.in_force(request.scope, request.user)[0]):
            return request

        def rerank(candidates: Sequence["Candidate"]) -> list[float]:
            learned = [adjustment(weights, features) for features in features_of(candidates, request.now)]
            # Only differences matter, and a score under zero would turn a context's proportions round.
            least = min(learned)
            for candidate, value in zip(candidates, learned, strict=True):
                candidate.scores["learned"] = value - least
            return [candidate.score + candidate.scores["learned"] for candidate in candidates]

        return replace(request, rerank=rerank)

    def _find(self, request: "SearchRequest") -> "SearchRun":
        if not self.settings.reranker.model:
            return super()._find(request)
        prepared = self._prepared(request)
        reorder = self._cross_encoder.reordering(self._searcher.analyse(request).words, self._index(request.scope))
        degraded = set[str]()

        def rerank(candidates: Sequence["Candidate"]) -> Sequence[float]:
            scores = prepared.rerank(candidates) if prepared.rerank else [one.score for one in candidates]
            try:
                return reorder(candidates, scores)
            except Unavailable:
                degraded.add("reranker")
                return scores

        found = super()._find(replace(request, rerank=rerank))
        found.degraded += degraded
        found.results = found.results.model_copy(update={"degraded": found.degraded})
        return found

    def _parsed(self, signal: object, scope: str | None) -> Feedback:
        try:
            feedback = Feedback.model_validate(signal)
        except ValidationError as error:
            raise UsageError(explain(error)) from None
        return feedback.model_copy(update={"scope": self._scope(feedback.scope or scope)})

    def _judged(self, feedback: Feedback, pools: dict[tuple[str, str], Sequence["Candidate"]]) -> Outgoing:
        """The query is searched again for its candidates' features. `pools` remembers them."""
        from factmill.retrieval.learning.judgments import judge
        from factmill.retrieval.learning.query_ids import read_query_id

        scope = self._scope(feedback.scope)
        showing = read_query_id(scope, feedback.query_id)
        request = self._request(showing.query, 1, scope=scope)

        def capture(candidates: Sequence["Candidate"]) -> list[float]:
            pools[scope, showing.query] = sorted(candidates, key=lambda one: (-one.score, one.head.record["id"]))
            return [one.score for one in candidates]

        if feedback.fact_id and (scope, showing.query) not in pools and showing.query.strip():
            self._searcher.find(replace(request, rerank=capture))
        judgment = judge(feedback, showing, pools.get((scope, showing.query), ()), request.now)
        return scope.encode(), msgspec.json.encode(judgment)

    def _run_feedback_agent(self, stop: threading.Event) -> None:
        def respond(record: Record, origin: Origin) -> list[tuple[Topic, Outgoing]]:
            scope, limits = self.settings.scope, self.settings.limits
            try:
                feedback = self._parsed(decode(record.value or b"null", limits), None)
                scope = feedback.scope or scope
                judgment = self._judged(feedback, {})
            except (InvalidInput, UsageError) as error:
                refusal = error if isinstance(error, InvalidInput) else InvalidInput("invalid_feedback", str(error))
                letter = dead_letter(refusal, origin, record.value or b"", scope, limits.size)
                return [(DEAD_LETTERS, letter_record(letter))]
            self._unlearned.add((scope, feedback.user))
            return [(JUDGMENTS, judgment)]

        self._engine.respond("feedback", FEEDBACK, respond, stop)

    def _run_trainer(self, stop: threading.Event) -> None:
        """While this runs, no caller of `feedback` waits for training."""
        self._has_trainer, earlier = True, set[tuple[str, str | None]]()
        try:
            while not stop.wait(_TRAINING_SECONDS):
                # The agent notes a record before it is committed, so each is looked at twice.
                earlier = self._learn(earlier)
        finally:
            self._has_trainer = False

    def _learn(self, also: set[tuple[str, str | None]] | None = None) -> set[tuple[str, str | None]]:
        """Returns the scopes and users that had new feedback."""
        fresh = self._unlearned.copy()
        self._unlearned.difference_update(fresh)
        due = fresh | (also or set())
        for scope in sorted({scope for scope, _ in due}) if self.settings.learning.enabled else ():
            self._school.learn(scope, sorted(user for own, user in due if own == scope and user))
        return fresh

    @cached_property
    def _unlearned(self) -> set[tuple[str, str | None]]:
        return set()

    @cached_property
    def _cross_encoder(self) -> "CrossEncoder":
        from factmill.retrieval.embedding.reranker import CrossEncoder

        return CrossEncoder(self.settings.reranker, self.settings.embedding.threads)

    @property
    def _rankers(self) -> "Rankers":
        if rankers := self._opened_rankers:
            return rankers
        from factmill.retrieval.learning.rankers import Rankers

        engine = self._engine
        with self._opening:
            if self._opened_rankers is None:
                self._opened_rankers = self._owned.enter_context(closing(Rankers(engine)))
                self._owned.callback(setattr, self, "_opened_rankers", None)
            return self._opened_rankers

    @property
    def _school(self) -> "Trainer":
        from factmill.retrieval.learning.trainer import Trainer

        engine, rankers = self._engine, self._rankers
        with self._opening:
            if self._opened_school is None:
                self._opened_school = self._owned.enter_context(
                    closing(Trainer(engine, rankers, self.settings.learning))
                )
                self._owned.callback(setattr, self, "_opened_school", None)
            return self._opened_school
