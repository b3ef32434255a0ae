"""Correcting a judge's mean score by a few human labels: prediction-powered inference.

The estimate is PPI++ (Angelopoulos, Duchi and Zrnic 2023): the labels' mean, plus a weight times
how far the judge's mean on all the replies is from its mean on the labelled ones. The weight is
the one of least variance, so a useless judge gets none.

Its usual normal interval covers too little with few labels, and has no width when the judge has
agreed with every one. So the interval is a score interval: the variance is taken at the bound, by
exponential tilting of the residuals. With a weight of 0 and labels of 0 or 1, that is Wilson's.
"""

from math import erfc, hypot, sqrt
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from kurabe.stats.exact import ALPHA
from kurabe.stats.scores import Floats, Ints

_LEAST_UNSEEN = 0.05
"""The least weight of the pseudo-label that stands for large residuals not yet seen."""
_MOST_TILT = 60.0
_STEPS = 24


class Corrected(NamedTuple):
    """An estimate of the mean that people would give, with each unit's influence on it."""

    value: float
    residuals: Floats
    """Through its labels, less what the judge predicts of them."""
    predictions: Floats
    """Through the judge's scores."""
    labelled: Floats
    """Its share of the labels."""
    below: float
    """How far below the estimate the residual of a label of 0 would be."""
    above: float
    least: float = 0.0

    @classmethod
    def of(cls, judge: Floats, human: Floats, units: Ints, size: int) -> Self:
        """From each reply's scores, NaN where it has no label, and its unit among `size`."""
        known = ~np.isnan(human)
        centred, labels = judge - judge.mean(), human[known]
        scored, count = centred[known], len(labels)
        weight, held_out = (0.0, 0.0) if known.all() else _weights(scored, labels)
        value = float(labels.mean() - weight * scored.mean())
        # Each residual is by a weight fitted without it, or a few labels would fit too well.
        residuals = labels - held_out * scored
        spread = float(centred.std())
        return cls(
            value,
            np.bincount(units[known], residuals - residuals.mean(), size) / count,
            np.bincount(units, weight * centred, size) / len(judge),
            np.bincount(units[known], minlength=size) / count,
            max(value + weight * min(float(centred.max()), spread), 0.0),
            max(1 - value + weight * min(-float(centred.min()), spread), 0.0),
        )

    @classmethod
    def known(cls, value: float, size: int) -> Self:
        """A value that needs no estimating."""
        return cls(value, np.zeros(size), np.zeros(size), np.zeros(size), 0.0, 0.0)

    def minus(self, other: Self) -> Self:
        """The difference between two arms. It is paired, as far as they share labelled units."""
        return type(self)(
            self.estimate - other.estimate,
            self.residuals - other.residuals,
            self.predictions - other.predictions,
            np.maximum(self.labelled, other.labelled),
            max(self.below, other.above),
            max(self.above, other.below),
            least=-1.0,
        )

    @property
    def estimate(self) -> float:
        """The value, kept within what a score can be."""
        return min(max(self.value, self.least), 1.0)

    @property
    def units(self) -> int:
        """How many units have a label."""
        return int(np.count_nonzero(self.labelled))

    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        z = NormalDist().inv_cdf(1 - ALPHA / 2)
        down, up = (self._tilted(sign, 0, z)[1] for sign in (-1, 1))
        return max(self.estimate - down, self.least), min(self.estimate + up, 1.0)

    def p_value(self) -> float:
        """The two-sided p-value against a true value of 0. It agrees with the interval."""
        if abs(self.value) < 1e-12:
            return 1.0
        z, _ = self._tilted(-1 if self.value > 0 else 1, 1, abs(self.estimate))
        return erfc(z / sqrt(2))

    def _tilted(self, sign: int, which: int, target: float) -> tuple[float, float]:
        """The z-score and the distance from the estimate, where `which` of them meets a target."""
        known = self.labelled > 0
        count, shares = int(known.sum()), self.labelled[known]
        # A pseudo-label is as large as a unit, and larger where two arms share few units.
        farthest = (
            (self.above if sign > 0 else self.below) * count * float(shares @ shares / shares.sum())
        )
        seen = sign * count * self.residuals[known]
        values = np.append(seen, max(farthest, seen.max()))
        # The fewer residuals bear the variance, the more it weighs, up to a whole label.
        squares = seen**2
        bearing = float(squares.sum() ** 2 / max(squares @ squares, 1e-300))
        weights = np.append(np.ones(count), max(1 - 2 * bearing / count, _LEAST_UNSEEN))
        both = float(self.residuals @ self.predictions)
        judge_variance = float(self.predictions @ self.predictions) + 2 * max(both, 0.0)
        if values[-1] < 1e-9:  # The estimate is at the end of the scale.
            return (target, target * sqrt(judge_variance)) if which == 0 else (0.0, target)

        def at(tilt: float) -> tuple[float, float]:
            tilted = weights * np.exp(tilt * (values / values[-1] - 1))
            shift = float(tilted @ values / tilted.sum())
            variance = float(tilted @ (values - shift) ** 2 / tilted.sum())
            z = shift / sqrt(max(variance, 1e-18) / max(count - 3, 0.5))
            return z, hypot(shift, z * sqrt(judge_variance))

        low, high = 0.0, _MOST_TILT
        for _ in range(_STEPS):
            middle = (low + high) / 2
            low, high = (middle, high) if at(middle)[which] < target else (low, middle)
        return at(high)


def _weights(scored: Floats, labels: Floats) -> tuple[float, Floats]:
    """The slope of the labels on the judge's scores, from 0 to 1; and without each in turn."""
    x, y, count = scored - scored.mean(), labels - labels.mean(), len(labels)
    own = count / max(count - 1, 1)
    products = np.append(x @ y - own * x * y, x @ y)
    squares = np.append(x @ x - own * x * x, x @ x)
    slopes = np.where(squares > 1e-9, products / np.maximum(squares, 1e-9), 0.0).clip(0, 1)
    return float(slopes[-1]), slopes[:-1]


def kappa(judge: Floats, human: Floats) -> float | None:
    """Cohen's kappa, with quadratic weights for grades. None if both gave one score throughout."""
    by_chance = float(judge.var() + human.var() + (judge.mean() - human.mean()) ** 2)
    return 1 - float(np.mean((judge - human) ** 2)) / by_chance if by_chance > 1e-12 else None
