"""The Dice to expect of a contour, learnt from contours of scans that the network had not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from glandfit.geometry import Array

if TYPE_CHECKING:
    from glandfit.network.prediction import Prediction

GOOD_DICE = 0.85
RISK = 0.075
"""A contour passes only if the chance that its Dice is under `GOOD_DICE` is less than this."""
RANGE = (0.05, 0.95)
"""The quantiles that bound an expected Dice."""
PENALTY = 0.01
"""Of the ridge regression, for each result, on features of unit variance."""


class ExpectedDice(NamedTuple):
    """The Dice that a contour is likely to have against an expert's.

    Attributes:
        value: The median estimate.
        low: One contour in twenty with this estimate is worse than this.
        high: One in twenty is better than this.

    Example:
        >>> ExpectedDice(0.91, 0.86, 0.94).low
        0.86
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Calibration:
    """A linear model of log(1 - Dice) on the features of a prediction.

    Attributes:
        weights: A constant, and then one for each of `features`.
        misses: What to add to its answer for the median, the low end and the high end.
        review_below: The expected Dice under which a contour does not pass.
        cases: How many cases it was learnt from, each both as it is and degraded.
    """

    weights: tuple[float, ...]
    misses: tuple[float, ...]
    review_below: float
    cases: int

    @classmethod
    def learn(cls, features: Array, dices: Array, cases: Sequence[object]) -> Calibration:
        """From (results, features) and each result's true Dice and case.

        The range comes from each case's misses when it is left out of the regression.
        """
        errors = np.log(np.clip(1 - dices, 0.01, 1))
        names, missed = np.array(cases), np.empty(len(errors))
        for name in set(names):
            own = names == name
            weights = _regression(features[~own], errors[~own])
            missed[own] = errors[own] - weights[0] - features[own] @ weights[1:]
        *misses, risky = np.quantile(missed, [0.5, *RANGE[::-1], 1 - RISK])
        return cls(
            tuple(_regression(features, errors).round(5).tolist()),
            tuple(np.round(misses, 5).tolist()),
            round(float(1 - (1 - GOOD_DICE) * np.exp(misses[0] - risky)), 3),
            len(set(names)),
        )

    def shifted(self, change: Array) -> Calibration:
        """For a network that is as accurate, and whose features are higher by `change`."""
        constant = round(float(self.weights[0] - change @ self.weights[1:]), 5)
        return replace(self, weights=(constant, *self.weights[1:]))

    def expected(self, features: Array) -> ExpectedDice:
        """For a prediction with these `features`."""
        error = self.weights[0] + features @ self.weights[1:] + np.array(self.misses)
        return ExpectedDice(*(1 - np.exp(np.minimum(error, 0))).round(3).tolist())


def features(prediction: Prediction) -> Array:
    """The logarithm of the error that a prediction's own probabilities expect.

    It is the only one: a dozen others, such as how far the two close-ups differ, added nothing.
    """
    return np.log([1.005 - prediction.mean.confidence])


def mismatch(first: Array, second: Array) -> float:
    """One less the Dice of two masks."""
    return np.count_nonzero(first ^ second) / max(int(first.sum() + second.sum()), 1)


def _regression(features: Array, errors: Array) -> Array:
    mean, spread = features.mean(0), features.std(0) + 1e-6
    unit = (features - mean) / spread
    penalty = PENALTY * len(unit) * np.eye(unit.shape[1])
    slopes = np.linalg.solve(unit.T @ unit + penalty, unit.T @ errors) / spread
    return np.array([errors.mean() - mean @ slopes, *slopes])
