"""Where a node keeps the latest judgments, and decides when a model is due to be tried."""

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
from factmill.retrieval.learning.rankers import Rankers
from factmill.retrieval.learning.training import try_model
from factmill.settings.learning import Learning
from factmill.streams.engine import Engine, read_to_end

log = logging.getLogger(__name__)

_GROWTH = 0.2
"""The share of the feedback that must be new for another trial. Trying at every click would promote by luck."""
_ALWAYS_ENOUGH = 1000
_RECENT = 200
_FEWEST_FOR_DRIFT = 50


class Trainer:
    def __init__(self, engine: Engine, rankers: Rankers, settings: Learning) -> None:
        self._reader, self._rankers, self._settings = engine.reader([JUDGMENTS]), rankers, settings
        self._judgments: dict[str, deque[Judgment]] = {}
        self._decoder = msgspec.json.Decoder(Judgment)
        self._lock = threading.Lock()

    def close(self) -> None:
        self._reader.close()

    def scopes(self) -> list[str]:
        with self._lock:
            self._read()
            return sorted(self._judgments)

    def learn(self, scope: str, users: Sequence[str]) -> None:
        """Try the scope's model and these users', where one is due."""
        with self._lock:
            self._read()
            for user in (None, *users):
                self._try(scope, user)

    def roll_back(self, scope: str, user: str | None) -> None:
        with self._lock:
            self._rankers.refresh()
            if not (ranker := self._rankers.get(scope, user)).versions:
                owner = f"the user {user!r}" if user else f"the scope {scope!r}"
                raise UsageError(f"{owner} has no learned model to roll back")
            self._rankers.publish(scope, user, ranker.rolled_back(datetime.now(UTC).timestamp()))

    def status(self, scope: str, user: str | None) -> LearningStatus:
        with self._lock:
            self._read()
            judgments = self._of(scope, user)
        ranker, choices = self._rankers.get(scope, user), choices_of(judgments[-10 * _RECENT :])
        firsts = [_first_chosen(one) for one in choices[-_RECENT:] if max(one.gains) > 0]
        ratings = [one.value for one in judgments if one.kind == "rating" and one.value][-_RECENT:]
        drift, feature = _drift(choices)
        return LearningStatus(
            scope=scope,
            user=user,
            version=ranker.versions[0].number if ranker.versions else 0,
            weights=dict(ranker.weights),
            earlier_versions=[version.number for version in ranker.versions[1:]],
            **{name: getattr(ranker, name) for name in ("last_trial", "promotions", "rejections", "rollbacks")},
            users=self._rankers.users(scope),
            feedback=len(judgments),
            queries=len({one.query for one in judgments}),
            reciprocal_rank=round(fmean(firsts), 4) if firsts else None,
            rating=round(fmean(ratings), 2) if ratings else None,
            drift=drift,
            drifted_feature=feature,
        )

    def _read(self) -> None:
        self._rankers.refresh()
        for record in (record for run in read_to_end(self._reader) for record in run.records):
            try:
                judgment = self._decoder.decode(record.value or b"")
            except msgspec.DecodeError:
                continue
            if judgment.format == FORMAT:
                scope = (record.key or b"").decode(errors="replace")
                self._judgments.setdefault(scope, deque(maxlen=self._settings.window)).append(judgment)

    def _of(self, scope: str, user: str | None) -> list[Judgment]:
        return [one for one in self._judgments.get(scope, ()) if user in (None, one.user)]

    def _try(self, scope: str, user: str | None) -> None:
        ranker = self._rankers.get(scope, user)
        since = max(ranker.learns_from, 0 if ranker.versions else self._rankers.get(scope, None).learns_from)
        judgments = [one for one in self._of(scope, user) if one.time > since]
        tried = ranker.last_trial.time.timestamp() if ranker.last_trial else 0
        if not judgments or sum(one.time > tried for one in judgments) < min(_GROWTH * len(judgments), _ALWAYS_ENOUGH):
            return
        choices = choices_of(judgments) if user else _evened(choices_of(judgments))
        if len(choices) < self._settings.min_feedback:
            return
        weights, trial = try_model(choices, self._rankers.in_force(scope, user)[0], datetime.now(UTC))
        self._rankers.refresh()
        # Another node may have promoted or rolled back meanwhile, and its word stands.
        if self._rankers.get(scope, user) == ranker:
            self._rankers.publish(scope, user, ranker.after(trial, weights))
            if trial.promoted and user is None:
                log.info("The scope %s ranks by a new learned model, version %d.", scope, ranker.promotions + 1)


def _evened(choices: Sequence[Choice]) -> list[Choice]:
    """No one user has more of a say in the scope's model than all the others together."""
    [(loudest, count)] = Counter(one.user for one in choices).most_common(1) or [(None, 0)]
    if loudest is None or count <= (others := len(choices) - count):
        return list(choices)
    theirs = [one for one in choices if one.user == loudest]
    return [one for one in choices if one.user != loudest] + theirs[count - others :]


def _first_chosen(choice: Choice) -> float:
    places = [row.place for row, gain in zip(choice.rows, choice.gains, strict=True) if gain > 0]
    return max(0.0 if place is None else 1 / (place + 1) for place in places)


def _drift(choices: Sequence[Choice]) -> tuple[float | None, str | None]:
    """The feature whose mean among the chosen results has moved most, between earlier and recent feedback."""
    chosen = [row.features for one in choices for row, gain in zip(one.rows, one.gains, strict=True) if gain > 0]
    if (recent := min(_RECENT, len(chosen) // 2)) < _FEWEST_FOR_DRIFT:
        return None, None
    shifts = {}
    for name in sorted({name for features in chosen for name in features}):
        values = [features.get(name, 0.0) for features in chosen]
        # The floor keeps a feature that hardly varies from looking as if it had leapt.
        shifts[name] = abs(fmean(values[-recent:]) - fmean(values[:-recent])) / max(pstdev(values), 0.05)
    name = max(shifts, key=shifts.__getitem__)
    return round(shifts[name], 3), name
