"""Fitting weights to choices, and trying them on the queries that were held out.

The model is a conditional logit: among the results of one showing, each is chosen with odds
exp(scale * score + weights . features + bias of its position). The biases are fitted with the rest, so a feature gets
credit only for what position does not explain. That is why clicks that follow position alone, in any pattern, teach
nothing. A new model is a correction of the one that made the showings, and the corrections end when results at one
position are chosen equally often, whatever their features.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from factmill.models.feedback import Trial
from factmill.retrieval.learning.judgments import Choice

Array = NDArray[np.float64]

_HELD_OUT = 3
"""One query in this many."""
_FEWEST_HELD_OUT = 8
_WORTH_TRYING = 2.5
_CERTAIN = 2.0
_MOST_CHANGED = 5
_MOST_FEATURES = 60
_POSITIONS = np.array([1, 2, 3, 4, 5, 7, 10, 14, 20, 30])
"""Where each band of positions with one bias begins, after the first."""
_WEAKEST_SCALE = 6.0
"""Position hides most of the score's effect, and a low estimate would let the features overrule relevance."""
_FEATURE_PRIOR, _OTHER_PRIOR = 2.0, 0.05
"""Precisions of the normal priors."""
_FULL_QUERY = 5
"""However many choose on one query, they weigh no more than this many."""
_LEAST_PROPENSITY = 0.1


class _ChoiceArrays:
    """Choices as arrays, a row for each result. A vote against a result is a choice with the scores reversed."""

    def __init__(self, choices: Sequence[Choice], names: Sequence[str]) -> None:
        signed = [(one, sign) for one in choices for sign in (1, -1) if any(sign * gain > 0 for gain in one.gains)]
        rows = [row for one, _ in signed for row in one.rows]
        sizes = np.array([len(one.rows) for one, _ in signed])
        _, self.query, repeats = np.unique([one.query for one, _ in signed], return_inverse=True, return_counts=True)
        self.starts, self.group = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        self.sign = np.array([sign for _, sign in signed], dtype=float)[self.group]
        gains = np.maximum(0, self.sign * np.array([gain for one, _ in signed for gain in one.gains]))
        self.gains = gains * np.minimum(1, _FULL_QUERY / repeats)[self.query][self.group]
        self.score = np.array([row.score for row in rows])
        self.features = np.array([[row.features.get(name, 0.0) for name in names] for row in rows])
        bands = np.searchsorted(_POSITIONS, [row.place or 0 for row in rows], side="right")
        self.positions = np.eye(len(_POSITIONS) + 1)[bands][:, 1:]

    def design(self, weights: Array, picked: Sequence[int] = ()) -> Array:
        ranked = [(self.score + self.features @ weights)[:, None], self.features[:, list(picked)]]
        return np.hstack([self.positions, *(columns * self.sign[:, None] for columns in ranked)])

    def log_chances(self, odds: Array) -> Array:
        odds = odds - np.maximum.reduceat(odds, self.starts)[self.group]
        chances: Array = odds - np.log(np.add.reduceat(np.exp(odds), self.starts))[self.group]
        return chances

    def fit(self, design: Array) -> Array:
        """Newton's method. Gives the positions' biases, the scale, and the features' weights if they are in."""
        prior = np.where(np.arange(design.shape[1]) > len(_POSITIONS), _FEATURE_PRIOR, _OTHER_PRIOR)
        totals, found = np.add.reduceat(self.gains, self.starts), np.zeros(design.shape[1])
        for _ in range(50):
            chances = np.exp(self.log_chances(design @ found))
            expected = chances * totals[self.group]
            centred = design - np.add.reduceat(design * chances[:, None], self.starts)[self.group]
            curvature = (centred * expected[:, None]).T @ centred + np.diag(prior)
            step = np.linalg.solve(curvature, design.T @ (self.gains - expected) - prior * found)
            found += step / max(1.0, np.abs(step).max() / 2)
            if np.abs(step).max() < 1e-5:
                break
        return found

    def surprises(self, design: Array, fitted: Array) -> Array:
        """How much more each result was liked than the fit expects."""
        expected = np.exp(self.log_chances(design @ fitted)) * np.add.reduceat(self.gains, self.starts)[self.group]
        surprises: Array = self.sign * (self.gains - expected)
        return surprises

    def certainty(self, values: Array) -> float:
        """Their sum in standard errors. A query is one observation, since its users all see the same results."""
        sums = np.bincount(self.query[self.group], values)
        return float(sums.sum() / (np.sqrt((sums**2).sum()) + 1e-6))

    def dcg(self, weights: Array, biases: Array) -> float:
        """Had the results been ordered by these weights. A choice far down counts for more, as it was less likely."""
        order = np.lexsort((-(self.score + self.features @ weights), self.group))
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order)) - self.starts[self.group]
        propensities = np.clip(np.exp(self.positions @ biases), _LEAST_PROPENSITY, 1)
        return float((self.sign * self.gains / propensities / np.log2(ranks + 2)).sum())


def _select(table: _ChoiceArrays, current: Array) -> tuple[list[int], Array]:
    """Add features one by one, while the training queries agree on another. The rest would only add noise."""
    picked: list[int] = []
    while True:
        fitted = table.fit(design := table.design(current, picked))
        surprises = table.surprises(design, fitted)
        evidence = np.array([abs(table.certainty(surprises * column)) for column in table.features.T])
        evidence[picked] = 0
        if len(picked) == _MOST_CHANGED or evidence.max() < _WORTH_TRYING:
            return picked, fitted
        picked.append(int(evidence.argmax()))


def try_model(choices: Sequence[Choice], current: Mapping[str, float], now: datetime) -> tuple[dict[str, float], Trial]:
    """New weights, which start from the current ones, and whether they beat those."""
    training = [one for one in choices if int(one.query, 16) % _HELD_OUT]
    held_out = [one for one in choices if not int(one.query, 16) % _HELD_OUT]
    queries = len({one.query for one in held_out})
    if queries < _FEWEST_HELD_OUT or not training:
        reason = "there are too few different queries"
        return {}, Trial(time=now, promoted=False, reason=reason, held_out=queries, certainty=0, gain=0)
    common = Counter(name for one in training for row in one.rows for name in row.features).most_common(_MOST_FEATURES)
    names = sorted({*dict(common), *current})
    learned, tested = _ChoiceArrays(training, names), _ChoiceArrays(held_out, names)
    old = np.array([current.get(name, 0.0) for name in names])
    picked, fitted = _select(learned, old)
    biases, (scale, *changes) = np.split(fitted, [len(_POSITIONS)])
    change = np.zeros(len(names))
    change[picked] = np.array(changes) / max(scale, _WEAKEST_SCALE)
    new = np.round(old + change, 4)

    # Whether the held-out choices that the current model gets wrong lean the way of the change.
    surprises = tested.surprises(tested.design(old), learned.fit(learned.design(old)))
    certainty = tested.certainty(surprises * (tested.features @ change))
    was = tested.dcg(old, biases)
    gain = (tested.dcg(new, biases) - was) / (abs(was) or 1)
    objections = {
        "no feature explains more of the feedback": not picked,
        "it did not predict held-out feedback clearly better": certainty < _CERTAIN,
        "it did not rank held-out choices higher": gain <= 0,
    }
    objection = next((text for text, holds in objections.items() if holds), None)
    trial = Trial(
        time=now,
        promoted=objection is None,
        reason=objection or "it beat the model in force on held-out feedback",
        held_out=queries,
        certainty=round(certainty, 2),
        gain=round(gain, 4),
    )
    return {name: float(weight) for name, weight in zip(names, new, strict=True) if weight}, trial
