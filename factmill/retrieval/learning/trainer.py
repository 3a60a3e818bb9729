"""Decides when a model is due to be tried, and reports how learning goes."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import fmean, pstdev

import msgspec

from factmill.errors import UsageError
from factmill.models.feedback import LearningStatus
from factmill.processors.topics import JUDGMENTS
from factmill.retrieval.learning.judgments import FORMAT, Choice, Judgment, choices_of
from factmill.retrieval.learning.rankers import Ranker, Rankers
from factmill.retrieval.learning.training import try_model
from factmill.settings.learning import Learning
from factmill.streams.engine import Engine, read_to_end_or_restart

log = logging.getLogger(__name__)

_MIN_NEW_SHARE = 0.2
"""The share of the feedback that must be new for another trial. Trying at every click would promote by luck."""
_ALWAYS_ENOUGH_NEW = 1000
"""This many new judgments are enough for another trial, whatever their share."""
_RECENT = 200
"""How many of the latest choices or ratings the status describes."""
_STATUS_JUDGMENTS = 10 * _RECENT
_MIN_FOR_DRIFT = 50
_MIN_DEVIATION = 0.05
"""This floor keeps a feature that hardly varies from looking as if it had leapt."""


class Trainer:
    """Keeps each scope's latest judgments, trains models on them, and publishes the outcome of each trial."""

    def __init__(self, engine: Engine, rankers: Rankers, settings: Learning) -> None:
        self._reader = engine.reader([JUDGMENTS])
        self._rankers = rankers
        self._settings = settings
        self._judgments: dict[str, deque[Judgment]] = {}
        self._decoder = msgspec.json.Decoder(Judgment)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._reader.close()

    def scopes(self) -> list[str]:
        """Return the scopes that have feedback."""
        with self._lock:
            self._catch_up()
            return sorted(self._judgments)

    def learn(self, scope: str, users: Sequence[str]) -> None:
        """Try a new model for the scope and for each of these users, where one is due."""
        with self._lock:
            self._catch_up()
            for user in (None, *users):
                self._try_if_due(scope, user)

    def roll_back(self, scope: str, user: str | None) -> None:
        """Withdraw the user's model in force, or the scope's. Raises UsageError if there is none."""
        with self._lock:
            self._rankers.refresh()
            ranker = self._rankers.get(scope, user)
            if not ranker.versions:
                owner = f"the user {user!r}" if user else f"the scope {scope!r}"
                raise UsageError(f"{owner} has no learned model to roll back")
            self._rankers.publish(scope, user, ranker.rolled_back(datetime.now(UTC).timestamp()))

    def status(self, scope: str, user: str | None) -> LearningStatus:
        """Describe the user's model and feedback, or the scope's."""
        with self._lock:
            self._catch_up()
            judgments = self._judgments_of(scope, user)
        ranker = self._rankers.get(scope, user)
        choices = choices_of(judgments[-_STATUS_JUDGMENTS:])
        drift, feature = _drift(choices)
        return LearningStatus(
            scope=scope,
            user=user,
            version=ranker.versions[0].number if ranker.versions else 0,
            weights=dict(ranker.weights),
            earlier_versions=[version.number for version in ranker.versions[1:]],
            last_trial=ranker.last_trial,
            promotions=ranker.promotions,
            rejections=ranker.rejections,
            rollbacks=ranker.rollbacks,
            users=self._rankers.users(scope),
            feedback=len(judgments),
            queries=len({judgment.query for judgment in judgments}),
            reciprocal_rank=_mean_reciprocal_rank(choices[-_RECENT:]),
            rating=_mean_recent_rating(judgments),
            drift=drift,
            drifted_feature=feature,
        )

    def _catch_up(self) -> None:
        self._rankers.refresh()
        for run in read_to_end_or_restart(self._reader, self._judgments.clear):
            for record in run.records:
                self._keep(record.key or b"", record.value or b"")

    def _keep(self, key: bytes, value: bytes) -> None:
        try:
            judgment = self._decoder.decode(value)
        except msgspec.DecodeError:
            return
        if judgment.format == FORMAT:
            scope = key.decode(errors="replace")
            self._judgments.setdefault(scope, deque(maxlen=self._settings.window)).append(judgment)

    def _judgments_of(self, scope: str, user: str | None) -> list[Judgment]:
        judgments = self._judgments.get(scope, ())
        return [judgment for judgment in judgments if user is None or judgment.user == user]

    def _try_if_due(self, scope: str, user: str | None) -> None:
        ranker = self._rankers.get(scope, user)
        judgments = self._judgments_on_current_ranking(scope, user, ranker)
        if not _has_enough_new(judgments, ranker):
            return
        choices = choices_of(judgments)
        if not user:
            choices = _limit_busiest_user(choices)
        if len(choices) < self._settings.min_feedback:
            return
        current_weights, _ = self._rankers.in_force(scope, user)
        weights, trial = try_model(choices, current_weights, datetime.now(UTC))
        self._rankers.refresh()
        if self._rankers.get(scope, user) != ranker:
            # Another node has promoted or rolled back meanwhile, and its change stands.
            return
        self._rankers.publish(scope, user, ranker.after(trial, weights))
        if trial.promoted and user is None:
            log.info("The scope %s ranks by a new learned model, version %d.", scope, ranker.promotions + 1)

    def _judgments_on_current_ranking(self, scope: str, user: str | None, ranker: Ranker) -> list[Judgment]:
        since = ranker.learns_from
        if not ranker.versions:
            # A user with no model of their own sees the scope's ranking.
            since = max(since, self._rankers.get(scope, None).learns_from)
        return [judgment for judgment in self._judgments_of(scope, user) if judgment.time > since]


def _has_enough_new(judgments: Sequence[Judgment], ranker: Ranker) -> bool:
    """Return whether enough of the judgments have come since the last trial to call for another."""
    if not judgments:
        return False
    last_tried = ranker.last_trial.time.timestamp() if ranker.last_trial else 0
    new = sum(1 for judgment in judgments if judgment.time > last_tried)
    return new >= min(_MIN_NEW_SHARE * len(judgments), _ALWAYS_ENOUGH_NEW)


def _limit_busiest_user(choices: list[Choice]) -> list[Choice]:
    """Drop one user's oldest choices, so that nobody has more say in the scope's model than all the others together."""
    if not choices:
        return choices
    [(busiest, count)] = Counter(choice.user for choice in choices).most_common(1)
    excess = count - (len(choices) - count)
    if busiest is None or excess <= 0:
        return choices
    theirs = [choice for choice in choices if choice.user == busiest]
    others = [choice for choice in choices if choice.user != busiest]
    return others + theirs[excess:]


def _mean_recent_rating(judgments: Sequence[Judgment]) -> float | None:
    ratings = [judgment.value for judgment in judgments if judgment.kind == "rating" and judgment.value]
    if not ratings:
        return None
    return round(fmean(ratings[-_RECENT:]), 2)


def _mean_reciprocal_rank(choices: Sequence[Choice]) -> float | None:
    reciprocal_ranks = [_reciprocal_rank(choice) for choice in choices if choice.liked_rows]
    if not reciprocal_ranks:
        return None
    return round(fmean(reciprocal_ranks), 4)


def _reciprocal_rank(choice: Choice) -> float:
    """Return 1 over the rank of the first result that the user liked, or 0 if that result was not shown."""
    ranks = [row.place for row in choice.liked_rows if row.place is not None]
    if not ranks:
        return 0.0
    return 1 / (min(ranks) + 1)


def _drift(choices: Sequence[Choice]) -> tuple[float | None, str | None]:
    """Find the feature whose mean among the liked results has moved most between earlier and recent feedback.

    Returns the shift in standard deviations and the feature's name. Both are None if there is too little feedback.
    """
    liked = [row.features for choice in choices for row in choice.liked_rows]
    recent = min(_RECENT, len(liked) // 2)
    if recent < _MIN_FOR_DRIFT:
        return None, None
    shifts = {}
    for name in sorted({name for features in liked for name in features}):
        values = [features.get(name, 0.0) for features in liked]
        shift = abs(fmean(values[-recent:]) - fmean(values[:-recent]))
        shifts[name] = shift / max(pstdev(values), _MIN_DEVIATION)
    name = max(shifts, key=shifts.__getitem__)
    return round(shifts[name], 3), name
