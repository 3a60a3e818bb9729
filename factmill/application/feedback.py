"""Takes feedback on results, turns it into judgments, and has the trainer learn a ranking from them."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec
from pydantic import ValidationError

from factmill.application.arguments import checked_scope, checked_user
from factmill.application.requests import SearchRequests
from factmill.errors import UsageError
from factmill.models.feedback import Feedback, FeedbackReceipt, LearningStatus
from factmill.models.fields import explain
from factmill.models.records import Origin
from factmill.processors.dead_letters import InvalidInput, dead_letter, letter_record
from factmill.processors.normalize.decode import decode
from factmill.processors.step import Outgoing, Record
from factmill.processors.topics import DEAD_LETTERS, JUDGMENTS, Topic
from factmill.retrieval.learning.judgments import judge
from factmill.retrieval.learning.query_ids import read_query_id
from factmill.retrieval.learning.trainer import Trainer
from factmill.retrieval.request import Candidate
from factmill.settings import Settings
from factmill.streams.engine import Delivery, Engine

if TYPE_CHECKING:
    from factmill.application.search import SearchService

_TRAINING_SECONDS = 1

_ScopeAndUser = tuple[str, str | None]
_CandidatesByQuery = dict[tuple[str, str], Sequence[Candidate]]


class FeedbackService:
    """Only feedback that names a fact needs the index, so `search` is opened when such feedback comes."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        trainer: Trainer,
        requests: SearchRequests,
        search: Callable[[], "SearchService"],
    ) -> None:
        self._settings = settings
        self._engine = engine
        self._trainer = trainer
        self._requests = requests
        self._search = search
        self._unlearned: set[_ScopeAndUser] = set()
        self._trains_in_background = False

    def record(self, signals: Sequence[object], scope: str | None) -> FeedbackReceipt:
        """Store a judgment for each signal, and learn from them. If one is wrong, none is stored."""
        delivery = Delivery()
        authors: set[_ScopeAndUser] = set()
        searched: _CandidatesByQuery = {}
        for number, signal in enumerate(signals, 1):
            try:
                feedback = _parse(signal)
                own_scope = checked_scope(self._settings, feedback.scope or scope)
                delivery.add(JUDGMENTS, self._judgment(feedback, own_scope, searched))
            except UsageError as error:
                if len(signals) == 1:
                    raise
                raise UsageError(f"feedback {number}: {error}") from None
            authors.add((own_scope, feedback.user))
        if signals:
            self._engine.send(delivery)
        self._unlearned.update(authors)
        if not self._trains_in_background:
            self._learn(self._take_unlearned())
        return FeedbackReceipt(accepted=len(signals))

    def respond(self, record: Record, origin: Origin) -> list[tuple[Topic, Outgoing]]:
        """Turn a record of the `feedback` topic into a judgment, or into a dead letter."""
        scope, limits = self._settings.scope, self._settings.limits
        try:
            feedback = _parse(decode(record.value or b"null", limits))
            scope = feedback.scope or scope
            judgment = self._judgment(feedback, scope, {})
        except (InvalidInput, UsageError) as error:
            if isinstance(error, UsageError):
                error = InvalidInput("invalid_feedback", str(error))
            letter = dead_letter(error, origin, record.value or b"", scope, limits.size)
            return [(DEAD_LETTERS, letter_record(letter))]
        self._unlearned.add((scope, feedback.user))
        return [(JUDGMENTS, judgment)]

    def status(self, scope: str | None, user: str | None) -> LearningStatus:
        return self._trainer.status(checked_scope(self._settings, scope), checked_user(user))

    def roll_back(self, scope: str | None, user: str | None) -> LearningStatus:
        self._trainer.roll_back(checked_scope(self._settings, scope), checked_user(user))
        return self.status(scope, user)

    def keep_training(self, stop: threading.Event) -> None:
        """Learn from new feedback until `stop` is set. Meanwhile no caller of `record` waits for training."""
        self._trains_in_background = True
        earlier: set[_ScopeAndUser] = set()
        try:
            while not stop.wait(_TRAINING_SECONDS):
                fresh = self._take_unlearned()
                # `respond` notes a record before its judgment is committed, so each is looked at twice.
                self._learn(fresh | earlier)
                earlier = fresh
        finally:
            self._trains_in_background = False

    def _judgment(self, feedback: Feedback, scope: str, searched: _CandidatesByQuery) -> Outgoing:
        """The query is searched again for its candidates' features, unless `searched` already has them."""
        impression = read_query_id(scope, feedback.query_id)
        request = self._requests.build(impression.query, scope, limit=1)
        key = (scope, impression.query)
        if feedback.fact_id and key not in searched and impression.query.strip():
            searched[key] = self._search().candidates(request)
        judgment = judge(feedback, impression, searched.get(key, ()), request.now)
        return scope.encode(), msgspec.json.encode(judgment)

    def _take_unlearned(self) -> set[_ScopeAndUser]:
        taken = self._unlearned.copy()
        self._unlearned.difference_update(taken)
        return taken

    def _learn(self, due: set[_ScopeAndUser]) -> None:
        if not self._settings.learning.enabled:
            return
        for scope in sorted({scope for scope, _ in due}):
            users = sorted(user for own_scope, user in due if own_scope == scope and user)
            self._trainer.learn(scope, users)


def _parse(signal: object) -> Feedback:
    try:
        return Feedback.model_validate(signal)
    except ValidationError as error:
        raise UsageError(explain(error)) from None
