"""Feedback with the features of what was shown. A judgment holds no text, so a deletion leaves nothing in one."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from factmill.errors import UsageError
from factmill.models.feedback import Feedback
from factmill.retrieval.learning.features import Features, features_of
from factmill.retrieval.learning.query_ids import MOST_SHOWN, Impression
from factmill.retrieval.request import Candidate

FORMAT = 1
_RIVALS = 19
_BOUNCE_SECONDS = 5
_READ_SECONDS = 30
_GAINS = {1: -1.0, 2: -0.5, 3: 0.0, 4: 1.0, 5: 2.0}


class FeatureRow(msgspec.Struct, frozen=True, array_like=True, gc=False):
    place: int | None
    """None if it was not shown."""
    score: float
    """Before any learned model."""
    features: Features


class Judgment(msgspec.Struct, frozen=True, gc=False):
    format: int
    time: float
    query: str
    """A digest of its words, which decides whether it is held out."""
    showing: str
    user: str | None
    kind: str
    value: float | None
    place: int | None
    rows: list[FeatureRow]
    """What was shown. For a correction that was not, it and then others that were not."""
    fact_id: str | None = None


class Choice(NamedTuple):
    """All that one user made of one showing."""

    query: str
    user: str | None
    rows: Sequence[FeatureRow]
    gains: Sequence[float]
    """For each row. Under 0, the user was against it."""


def judge(feedback: Feedback, showing: Impression, candidates: Sequence[Candidate], now: datetime) -> Judgment:
    """`candidates` are the query's, best first, as a search without a learned model scores them now."""
    place = showing.place(feedback.fact_id) if feedback.fact_id else None
    if feedback.fact_id and place is None and feedback.kind != "correction" and len(showing) < MOST_SHOWN:
        raise UsageError(f"fact_id: {feedback.fact_id} was not among those results; a correction may name any fact")
    rows = {
        fact_id: FeatureRow(
            showing.place(fact_id), round(one.score, 4), {n: round(v, 4) for n, v in features.items() if v}
        )
        for one, features in zip(candidates, features_of(candidates, now), strict=True)
        if (fact_id := one.head.record["id"])
    }
    if place is not None:
        kept = list({row.place: row for row in reversed(rows.values()) if row.place is not None}.values())
    elif feedback.kind == "correction" and (corrected := rows.pop(feedback.fact_id or "", None)):
        # Against the shown ones it would only teach that what ranks low is good. Its rivals are spread over the rest.
        unshown = [row for row in rows.values() if row.place is None]
        kept = [corrected, *unshown[:: -(-len(unshown) // _RIVALS) or 1]]
    else:
        kept = []
    return Judgment(
        format=FORMAT,
        time=now.timestamp(),
        query=_digest(" ".join(showing.query.casefold().split())),
        showing=_digest(feedback.query_id),
        user=feedback.user,
        kind=feedback.kind,
        value=feedback.seconds if feedback.kind == "dwell" else feedback.rating,
        place=place,
        rows=kept,
        fact_id=feedback.fact_id,
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def choices_of(judgments: Iterable[Judgment]) -> list[Choice]:
    """Oldest first. Saying the same again adds nothing, so feedback may be retried."""
    groups: dict[object, list[Judgment]] = {}
    for judgment in judgments:
        if judgment.rows:
            unshown = judgment.fact_id if judgment.place is None else None
            groups.setdefault((judgment.showing, judgment.user, unshown), []).append(judgment)
    return [choice for group in groups.values() for choice in _choice(group)]


def _choice(group: Sequence[Judgment]) -> Iterator[Choice]:
    last = group[-1]
    said: dict[int | None, dict[str, float | None]] = {}
    for judgment in group:
        said.setdefault(judgment.place, {})[judgment.kind] = judgment.value
    if last.place is None:
        gains = [_gain(said[None]), *[0.0] * (len(last.rows) - 1)]
    else:
        gains = [_gain(said[row.place]) if row.place in said else 0.0 for row in last.rows]
    if len(gains) > 1 and any(gains):
        yield Choice(last.query, last.user, last.rows, gains)


def _gain(said: dict[str, float | None]) -> float:
    """What a user says outright beats what they did."""
    if "correction" in said:
        return 2.0
    if rating := said.get("rating"):
        return _GAINS[int(rating)]
    if (seconds := said.get("dwell")) is not None:
        return 0.0 if seconds < _BOUNCE_SECONDS else 1.5 if seconds >= _READ_SECONDS else 1.0
    return 1.0
