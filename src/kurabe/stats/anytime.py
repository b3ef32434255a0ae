"""Anytime-valid intervals and p-values, which hold however often one looks and whenever one stops.

The evidence is a betting e-process: wealth from staking, case by case, that the mean is above some
value. If it is not, the chance that the wealth ever grows x-fold is at most 1/x (Ville's
inequality). It is a mixture over fixed bets, so it does not depend on the order of the cases.

A value may be a group's mean. Its `sizes` entry, as a share of the largest that a group can be,
then scales the stake, so that the bet is about the mean over cases.
"""

from math import exp, log

import numpy as np

from kurabe.stats.exact import ALPHA, bisect
from kurabe.stats.scores import Floats, Ints

# A uniform mixture, with finer steps near zero for the small gaps that only long runs can find.
_EDGES = np.concatenate([[0, 0.002, 0.004, 0.008, 0.016, 0.03], np.linspace(0.05, 1, 20)])
BETS = (_EDGES[1:] + _EDGES[:-1]) / 2
STAKES = np.diff(_EDGES)


def log_wealth(
    values: Floats, counts: Floats, mean: float, floor: float, sizes: Floats | float = 1.0
) -> float:
    """The log e-value for a mean above `mean`, of values that cannot go below `floor`."""
    logs = counts @ np.log1p(np.outer(sizes * (values - mean) / (mean - floor), BETS))
    top = logs.max()
    return float(top + log(STAKES @ np.exp(logs - top)))


def confidence_sequence(
    values: Floats,
    counts: Floats,
    sizes: Floats | float = 1.0,
    floor: float = 0.0,
    alpha: float = ALPHA,
) -> tuple[float, float]:
    """A betting confidence sequence for the mean of values that lie between `floor` and 1."""

    def lower(values: Floats, floor: float) -> float:
        mean = float(np.average(values, weights=counts * sizes))
        if mean - floor < 1e-6:
            return floor
        enough = log(2 / alpha)
        return bisect(
            lambda at: log_wealth(values, counts, at, floor, sizes) >= enough, floor, mean
        )

    return lower(values, floor), -lower(-values, -1.0)


def p_value(differences: Floats, counts: Floats, sizes: Floats | float = 1.0) -> float:
    """The two-sided p-value for a mean of zero, among differences from -1 to 1."""
    evidence = max(log_wealth(sign * differences, counts, 0.0, -1.0, sizes) for sign in (1, -1))
    return min(1.0, 2 * exp(-max(evidence, 0.0)))


def group_means(values: Floats, units: Ints, largest: int) -> tuple[Floats, Floats, Floats]:
    """The `values`, `counts` and `sizes` of cases in groups of at most `largest`."""
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    scale = sizes.max(initial=largest)
    return np.bincount(units, values) / sizes, np.ones(len(sizes)), sizes / scale
