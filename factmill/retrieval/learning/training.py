"""Fitting weights to choices, and trying them on the queries that were held out.

The model is a conditional logit: among the results of one impression, each is chosen with odds
exp(scale * score + weights . features + bias of its position). The biases are fitted with the rest, so a feature gets
credit only for what position does not explain. That is why clicks that follow position alone, in any pattern, teach
nothing. A new model is a correction of the one that made the impressions, and the corrections end when results at one
position are chosen equally often, whatever their features.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from factmill.models.feedback import Trial
from factmill.retrieval.learning.judgments import Choice, FeatureRow

Array = NDArray[np.float64]

_HELD_OUT_ONE_IN = 3
_MIN_HELD_OUT_QUERIES = 8
_MIN_CERTAINTY_TO_ADD = 2.5
"""The evidence that a feature needs on the training queries before its weight is changed, in standard errors."""
_MIN_CERTAINTY_TO_PROMOTE = 2.0
"""The evidence that the whole change needs on the held-out queries, in standard errors."""
_MAX_CHANGED_FEATURES = 5
_MAX_FEATURES = 60
_BAND_STARTS = np.array([1, 2, 3, 4, 5, 7, 10, 14, 20, 30])
"""Positions share one bias within a band. These are where the bands after the first begin."""
_BIASES = len(_BAND_STARTS)
_MIN_SCALE = 6.0
"""Position hides most of the score's effect, and a low estimate would let the features overrule relevance."""
# These two are the precisions of normal priors: one for the features' weights, and one for the biases and the scale.
_FEATURE_PRIOR = 2.0
_OTHER_PRIOR = 0.05
_MAX_CHOICES_PER_QUERY = 5
"""However many choose on one query, they weigh no more than this many."""
_MIN_PROPENSITY = 0.1
_MAX_NEWTON_STEPS = 50
_MAX_STEP_SIZE = 2
_CONVERGED_STEP_SIZE = 1e-5


class _ChoiceArrays:
    """Choices as arrays, with a row for each result.

    The rows of one choice form a group. A vote against a result is a group of its own, with the scores reversed.
    """

    def __init__(self, choices: Sequence[Choice], names: Sequence[str]) -> None:
        groups, signs = _signed_groups(choices)
        rows = [row for choice in groups for row in choice.rows]
        sizes = np.array([len(choice.rows) for choice in groups])
        self.group_starts = np.cumsum(sizes) - sizes
        self.group_of_row = np.repeat(np.arange(len(sizes)), sizes)
        self.sign = np.array(signs, dtype=float)[self.group_of_row]

        queries = [choice.query for choice in groups]
        _, query_of_group, groups_per_query = np.unique(queries, return_inverse=True, return_counts=True)
        self.query_of_row = query_of_group[self.group_of_row]
        query_weights = np.minimum(1, _MAX_CHOICES_PER_QUERY / groups_per_query)
        gains = np.array([gain for choice in groups for gain in choice.gains])
        self.gains = np.maximum(0, self.sign * gains) * query_weights[self.query_of_row]

        self.score = np.array([row.score for row in rows])
        self.features = np.array([[row.features.get(name, 0.0) for name in names] for row in rows])
        self.bands = _band_columns(rows)

    def design(self, weights: Array, picked: Sequence[int] = ()) -> Array:
        """Return the design matrix. Its columns are the bands, the score under `weights`, and the picked features."""
        sign = self.sign[:, None]
        score = self._scores_under(weights)[:, None]
        features = self.features[:, list(picked)]
        return np.hstack([self.bands, score * sign, features * sign])

    def fit(self, design: Array) -> Array:
        """Find a coefficient for each column by Newton's method: the biases, the scale, and any features' weights."""
        columns = design.shape[1]
        prior = np.where(np.arange(columns) > _BIASES, _FEATURE_PRIOR, _OTHER_PRIOR)
        total_gains = self._group_sums(self.gains)
        coefficients = np.zeros(columns)
        for _ in range(_MAX_NEWTON_STEPS):
            chances = self._chances(design @ coefficients)
            expected = chances * total_gains
            centred = design - self._group_sums(design * chances[:, None])
            curvature = (centred * expected[:, None]).T @ centred + np.diag(prior)
            gradient = design.T @ (self.gains - expected) - prior * coefficients
            step = np.linalg.solve(curvature, gradient)
            step_size = np.abs(step).max()
            coefficients += step / max(1.0, step_size / _MAX_STEP_SIZE)
            if step_size < _CONVERGED_STEP_SIZE:
                break
        return coefficients

    def residuals(self, design: Array, coefficients: Array) -> Array:
        """Return how much more each result was liked than the fit expects."""
        expected = self._chances(design @ coefficients) * self._group_sums(self.gains)
        residuals: Array = self.sign * (self.gains - expected)
        return residuals

    def certainty(self, values: Array) -> float:
        """Return the values' sum in standard errors. A query is one observation, since its users see the same list."""
        sums = np.bincount(self.query_of_row, values)
        return float(sums.sum() / (np.sqrt((sums**2).sum()) + 1e-6))

    def dcg(self, weights: Array, biases: Array) -> float:
        """Return the discounted gain, had the results been ordered by these weights.

        A choice far down counts for more, as it was less likely.
        """
        order = np.lexsort((-self._scores_under(weights), self.group_of_row))
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order)) - self.group_starts[self.group_of_row]
        propensities = np.clip(np.exp(self.bands @ biases), _MIN_PROPENSITY, 1)
        return float((self.sign * self.gains / propensities / np.log2(ranks + 2)).sum())

    def _scores_under(self, weights: Array) -> Array:
        scores: Array = self.score + self.features @ weights
        return scores

    def _chances(self, log_odds: Array) -> Array:
        """Return each row's chance of being the one chosen in its group."""
        # Taking off each group's maximum keeps `exp` from overflowing.
        log_odds = log_odds - np.maximum.reduceat(log_odds, self.group_starts)[self.group_of_row]
        chances: Array = np.exp(log_odds - np.log(self._group_sums(np.exp(log_odds))))
        return chances

    def _group_sums(self, values: Array) -> Array:
        """Return, for each row, the sum of the values over its group."""
        sums: Array = np.add.reduceat(values, self.group_starts)[self.group_of_row]
        return sums


def _signed_groups(choices: Sequence[Choice]) -> tuple[list[Choice], list[int]]:
    """List each choice with the sign 1 if it is for some result, and with the sign -1 if it is against one."""
    groups = []
    signs = []
    for choice in choices:
        for sign in (1, -1):
            if any(sign * gain > 0 for gain in choice.gains):
                groups.append(choice)
                signs.append(sign)
    return groups, signs


def _band_columns(rows: Sequence[FeatureRow]) -> Array:
    """Mark each row's band of positions with a 1. The first band has no column, since its bias is fixed at 0."""
    bands = np.searchsorted(_BAND_STARTS, [row.place or 0 for row in rows], side="right")
    return np.eye(_BIASES + 1)[bands][:, 1:]


def try_model(choices: Sequence[Choice], current: Mapping[str, float], now: datetime) -> tuple[dict[str, float], Trial]:
    """Fit new weights, starting from the current ones. Returns them, and the trial that says if they are better."""
    training_choices, held_out_choices = _split(choices)
    held_out_queries = len({choice.query for choice in held_out_choices})
    if held_out_queries < _MIN_HELD_OUT_QUERIES or not training_choices:
        reason = "there are too few different queries"
        return {}, Trial(time=now, promoted=False, reason=reason, held_out=held_out_queries, certainty=0, gain=0)

    names = _feature_names(training_choices, current)
    training = _ChoiceArrays(training_choices, names)
    held_out = _ChoiceArrays(held_out_choices, names)
    old = np.array([current.get(name, 0.0) for name in names])
    picked, coefficients = _select_features(training, old)
    biases = coefficients[:_BIASES]
    scale = coefficients[_BIASES]
    change = np.zeros(len(names))
    change[picked] = coefficients[_BIASES + 1 :] / max(scale, _MIN_SCALE)
    new = np.round(old + change, 4)

    # The certainty says whether the held-out choices that the current model gets wrong lean the way of the change.
    residuals = held_out.residuals(held_out.design(old), training.fit(training.design(old)))
    certainty = held_out.certainty(residuals * (held_out.features @ change))
    old_dcg = held_out.dcg(old, biases)
    gain = (held_out.dcg(new, biases) - old_dcg) / (abs(old_dcg) or 1)
    objection = _objection(picked, certainty, gain)
    trial = Trial(
        time=now,
        promoted=objection is None,
        reason=objection or "it beat the model in force on held-out feedback",
        held_out=held_out_queries,
        certainty=round(certainty, 2),
        gain=round(gain, 4),
    )
    return {name: float(weight) for name, weight in zip(names, new, strict=True) if weight}, trial


def _split(choices: Sequence[Choice]) -> tuple[list[Choice], list[Choice]]:
    """Return the choices to train on, and those to hold out. A query's digest decides, so it never changes sides."""
    training = []
    held_out = []
    for choice in choices:
        if int(choice.query, 16) % _HELD_OUT_ONE_IN == 0:
            held_out.append(choice)
        else:
            training.append(choice)
    return training, held_out


def _feature_names(choices: Sequence[Choice], current: Mapping[str, float]) -> list[str]:
    """Return the commonest features of the choices, and those that have a weight already."""
    counts = Counter(name for choice in choices for row in choice.rows for name in row.features)
    commonest = [name for name, _ in counts.most_common(_MAX_FEATURES)]
    return sorted({*commonest, *current})


def _select_features(training: _ChoiceArrays, current: Array) -> tuple[list[int], Array]:
    """Add features one by one, while the training queries agree on another. The rest would only add noise.

    Returns the picked features' indexes, and the coefficients of the fit with them.
    """
    picked: list[int] = []
    while True:
        design = training.design(current, picked)
        coefficients = training.fit(design)
        residuals = training.residuals(design, coefficients)
        evidence = np.array([abs(training.certainty(residuals * column)) for column in training.features.T])
        evidence[picked] = 0
        if len(picked) == _MAX_CHANGED_FEATURES or evidence.max() < _MIN_CERTAINTY_TO_ADD:
            return picked, coefficients
        picked.append(int(evidence.argmax()))


def _objection(picked: Sequence[int], certainty: float, gain: float) -> str | None:
    """Return why the new weights should not be promoted, or None if they should."""
    if not picked:
        return "no feature explains more of the feedback"
    if certainty < _MIN_CERTAINTY_TO_PROMOTE:
        return "it did not predict held-out feedback clearly better"
    if gain <= 0:
        return "it did not rank held-out choices higher"
    return None
