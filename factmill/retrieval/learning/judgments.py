"""Feedback with the features of what was shown. A judgment holds no text, so a deletion leaves nothing in one."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from factmill.errors import UsageError
from factmill.models.feedback import Feedback
from factmill.retrieval.learning.features import Features, features_of
from factmill.retrieval.learning.query_ids import MAX_SHOWN, Impression
from factmill.retrieval.request import Candidate

FORMAT = 1
_MAX_RIVALS = 19
_BOUNCE_SECONDS = 5
_READ_SECONDS = 30
_RATING_GAINS = {1: -1.0, 2: -0.5, 3: 0.0, 4: 1.0, 5: 2.0}
_CORRECTION_GAIN = 2.0
_READ_GAIN = 1.5
_CLICK_GAIN = 1.0
_STORED_DIGITS = 4


class FeatureRow(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One result, as a model is trained on it."""

    place: int | None
    """Its rank from 0, or None if it was not shown."""
    score: float
    """Its score before any learned model."""
    features: Features


class Judgment(msgspec.Struct, frozen=True, gc=False):
    """One piece of feedback, as the `judgments` topic stores it."""

    format: int
    time: float
    query: str
    """A digest of the query's words, which decides whether the judgment is held out."""
    showing: str
    """A digest of the query id, which names the impression."""
    user: str | None
    kind: str
    value: float | None
    """The seconds of a dwell, or the rating."""
    place: int | None
    """The rank of the result that the feedback is about, or None if it was not shown."""
    rows: list[FeatureRow]
    """The results that were shown. For a correction that was not shown, that fact and then others that were not."""
    fact_id: str | None = None


class Choice(NamedTuple):
    """All that one user made of one impression, which is the list of results that one search showed."""

    query: str
    user: str | None
    rows: Sequence[FeatureRow]
    gains: Sequence[float]
    """How much the user liked each row. Under 0, they were against it."""

    @property
    def liked_rows(self) -> list[FeatureRow]:
        """The rows whose gain is above 0."""
        return [row for row, gain in zip(self.rows, self.gains, strict=True) if gain > 0]


def judge(feedback: Feedback, impression: Impression, candidates: Sequence[Candidate], now: datetime) -> Judgment:
    """Join feedback with the features of the results that it compares. Raises UsageError if its fact was not shown.

    `candidates` are the query's, best first, as a search without a learned model scores them now.
    """
    rank = _rank_of_fact(feedback, impression)
    rows_by_fact = _feature_rows(impression, candidates, now)
    if rank is not None:
        rows = _shown_rows(rows_by_fact)
    elif feedback.kind == "correction" and feedback.fact_id in rows_by_fact:
        rows = _correction_rows(feedback.fact_id, rows_by_fact)
    else:
        rows = []
    return Judgment(
        format=FORMAT,
        time=now.timestamp(),
        query=_digest(" ".join(impression.query.casefold().split())),
        showing=_digest(feedback.query_id),
        user=feedback.user,
        kind=feedback.kind,
        value=feedback.seconds if feedback.kind == "dwell" else feedback.rating,
        place=rank,
        rows=rows,
        fact_id=feedback.fact_id,
    )


def _rank_of_fact(feedback: Feedback, impression: Impression) -> int | None:
    if not feedback.fact_id:
        return None
    rank = impression.rank(feedback.fact_id)
    lists_every_result = len(impression) < MAX_SHOWN
    if rank is None and feedback.kind != "correction" and lists_every_result:
        raise UsageError(f"fact_id: {feedback.fact_id} was not among those results; a correction may name any fact")
    return rank


def _feature_rows(impression: Impression, candidates: Sequence[Candidate], now: datetime) -> dict[str, FeatureRow]:
    rows = {}
    for candidate, features in zip(candidates, features_of(candidates, now), strict=True):
        fact_id = candidate.fact.record["id"]
        nonzero = {name: round(value, _STORED_DIGITS) for name, value in features.items() if value}
        rows[fact_id] = FeatureRow(impression.rank(fact_id), round(candidate.score, _STORED_DIGITS), nonzero)
    return rows


def _shown_rows(rows_by_fact: dict[str, FeatureRow]) -> list[FeatureRow]:
    """Return a row for each rank. An impression has only the start of each id, so the better of two that fit wins."""
    by_rank = {row.place: row for row in reversed(rows_by_fact.values()) if row.place is not None}
    return list(by_rank.values())


def _correction_rows(fact_id: str, rows_by_fact: dict[str, FeatureRow]) -> list[FeatureRow]:
    """Return the row of a fact that was not shown, and then its rivals, which are spread over the other unshown ones.

    Set against the shown ones, it would only teach that what ranks low is good.
    """
    unshown = [row for other_id, row in rows_by_fact.items() if other_id != fact_id and row.place is None]
    stride = max(1, math.ceil(len(unshown) / _MAX_RIVALS))
    return [rows_by_fact[fact_id], *unshown[::stride]]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def choices_of(judgments: Iterable[Judgment]) -> list[Choice]:
    """Group judgments into choices, oldest first. Saying the same again adds nothing, so feedback may be retried."""
    groups: dict[object, list[Judgment]] = {}
    for judgment in judgments:
        if judgment.rows:
            unshown_fact = judgment.fact_id if judgment.place is None else None
            groups.setdefault((judgment.showing, judgment.user, unshown_fact), []).append(judgment)
    choices = [_choice(group) for group in groups.values()]
    return [choice for choice in choices if len(choice.gains) > 1 and any(choice.gains)]


def _choice(group: Sequence[Judgment]) -> Choice:
    signals_by_rank: dict[int | None, dict[str, float | None]] = {}
    for judgment in group:
        signals_by_rank.setdefault(judgment.place, {})[judgment.kind] = judgment.value
    last = group[-1]
    gains = [0.0] * len(last.rows)
    if last.place is None:
        gains[0] = _gain(signals_by_rank[None])
    else:
        for index, row in enumerate(last.rows):
            if row.place in signals_by_rank:
                gains[index] = _gain(signals_by_rank[row.place])
    return Choice(last.query, last.user, last.rows, gains)


def _gain(signals: dict[str, float | None]) -> float:
    """Weigh one user's signals on one result, which are given by kind. What they say outright beats what they did."""
    if "correction" in signals:
        return _CORRECTION_GAIN
    rating = signals.get("rating")
    if rating:
        return _RATING_GAINS[int(rating)]
    seconds = signals.get("dwell")
    if seconds is None:
        return _CLICK_GAIN
    if seconds < _BOUNCE_SECONDS:
        return 0.0
    if seconds >= _READ_SECONDS:
        return _READ_GAIN
    return _CLICK_GAIN
