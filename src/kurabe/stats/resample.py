"""Intervals and tests for graded and corpus scores, by re-weighting whole cases.

This is Rubin's Bayesian bootstrap, with Gaffke's correction for small samples: each bound also
weighs pseudo-cases that count against it. For right-or-wrong scores that gives the Clopper-Pearson
interval and McNemar's exact test, where a percentile bootstrap covers far too little.

Given each case's independent unit, it is a cluster bootstrap: whole units are re-weighted, and a
pseudo-case is as large as a unit.
"""

from collections.abc import Callable
from math import exp

import numpy as np

from kurabe.stats.exact import ALPHA
from kurabe.stats.scores import Floats, Ints, Labelled, Scores, Sums

_DRAWS = 2000
_TEST_DRAWS = 4000
_BINS = 200
_BATCHES = 1000

Statistic = Callable[[Floats], Floats]


def interval(scores: Scores, units: Ints | None = None) -> tuple[float, float]:
    """A 95% interval for a score."""
    rng = np.random.default_rng(0)
    groups, counts = _group(rng, scores) if units is None else _batched(rng, units)
    rows = scores.totals(groups, len(counts)) / counts[:, None]
    total = counts @ rows
    drawn = _draw(rows, counts, _DRAWS, rng)
    influence = _influence(scores.score, total, rows)
    bounds = []
    for best, seen in ((False, influence.argmin()), (True, influence.argmax())):
        pseudo = _pseudo_cases(rows[seen], *_extremes(scores, units, best=best))
        draws = scores.score(drawn + _draw(*pseudo, _DRAWS, rng))
        bounds.append(float(np.quantile(draws, 1 - ALPHA / 2 if best else ALPHA / 2)))
    centre = float(scores.score(total))
    # Bias correction: a macro score over rare labels is biased, and its draws twice as much.
    shift = 2 * (centre - float(scores.score(drawn).mean()))
    low, high = bounds[0] + min(shift, 0), bounds[1] + max(shift, 0)
    return min(max(low, 0.0), centre), max(min(high, 1.0), centre)


def difference(
    a: Scores, b: Scores, alpha: float = ALPHA, units: Ints | None = None
) -> tuple[float, float, float]:
    """The bounds and the two-sided p-value for b's score minus a's, on the same cases."""
    rng = np.random.default_rng(0)
    groups, counts = _group(rng, a, b) if units is None else _batched(rng, units)
    rows = np.hstack([arm.totals(groups, len(counts)) for arm in (a, b)]) / counts[:, None]
    half = rows.shape[1] // 2

    def gap(totals: Floats) -> Floats:
        return b.score(totals[..., half:]) - a.score(totals[..., :half])

    total = counts @ rows
    centre = float(gap(total))
    drawn = _draw(rows, counts, _TEST_DRAWS, rng)
    # Under the null hypothesis, each case is as likely with its two arms swapped.
    swings = np.vstack([rows, np.roll(rows, half, axis=1)])
    influence = _influence(gap, total, swings)
    bounds, tails = [], []
    for sign in (1, -1):
        of_a, weight = _extremes(a, units, best=sign > 0)
        of_b, _ = _extremes(b, units, best=sign < 0)
        against = swings[(sign * influence).argmin()]
        extra, weights = _pseudo_cases(against, np.hstack([of_a, of_b]), weight)
        draws = sign * gap(drawn + _draw(extra, weights, _TEST_DRAWS, rng))
        bounds.append(sign * min(float(np.quantile(draws, alpha / 2)), sign * centre))
        linear = centre + counts.sum() * _influence(gap, total, np.vstack([rows, extra]))
        tails.append(_tail(draws, sign * linear, np.concatenate([counts, weights])))
    return bounds[0], bounds[1], min(1.0, 2 * min(tails))


def _group(rng: np.random.Generator, a: Scores, b: Scores | None = None) -> tuple[Ints, Floats]:
    """Each case's group, and how many independent units each group is."""
    if isinstance(a, Sums):
        keys = a.keys() if b is None else b.keys() - a.keys()
        keys = ((keys - keys.min()) / max(np.ptp(keys), 1e-9) * _BINS).round()
    else:
        keys = a.keys() if b is None else a.keys() + b.keys() * np.e
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) <= _BATCHES:
        return np.searchsorted(distinct, keys), counts.astype(float)
    return _batched(rng, np.arange(len(keys)))


def _batched(rng: np.random.Generator, units: Ints) -> tuple[Ints, Floats]:
    """Resampling random batches of units gives the same variance, and bounds the work."""
    count = int(units.max()) + 1
    return rng.permutation(count)[units] % _BATCHES, np.ones(min(count, _BATCHES))


def pseudo_size(scores: Scores, units: Ints) -> float:
    """How many cases a pseudo-case stands for: the units' size, weighted by variance."""

    def typical(sizes: Floats | Ints) -> float:
        shares = sizes / sizes.sum()
        return float(np.average(shares, weights=shares**2)) * len(units)

    size = typical(np.bincount(units, scores.bottom if isinstance(scores, Sums) else None))
    if not isinstance(scores, Labelled):
        return size
    # Each label has a pseudo-case, so many labels can share a unit between them.
    _, cells = np.unique(units[scores.case] * scores.labels + scores.expected, return_counts=True)
    return min(size, max(typical(cells), size * 5 / len(np.unique(scores.expected))))


def _extremes(scores: Scores, units: Ints | None, *, best: bool) -> tuple[Floats, float]:
    rows, weight = scores.extremes(best=best)
    return rows if units is None else rows * pseudo_size(scores, units), weight


def _draw(rows: Floats, counts: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Totals under Dirichlet weights, left unnormalised because scores are ratios."""
    return rng.standard_gamma(counts, (draws, len(counts))) @ rows


def _pseudo_cases(seen: Floats, extremes: Floats, weight: float) -> tuple[Floats, Floats]:
    """The rows added against a bound, and their weights: the extremes, and the worst row seen."""
    return np.vstack([extremes, seen]), np.array([weight] * len(extremes) + [0.5])


def _influence(statistic: Statistic, total: Floats, rows: Floats) -> Floats:
    """Each row's influence on a statistic, by finite differences."""
    step = 1e-3
    return (statistic(total + step * rows) - statistic(total)) / step


def _tail(draws: Floats, linear: Floats, counts: Floats) -> float:
    """The chance of a draw at or below zero."""
    hits = int((draws <= 0).sum())
    counted = (hits + 1) / (len(draws) + 1)
    if hits >= 10:
        return counted
    # Counting cannot reach the small values that Holm's method needs; Chernoff's bound can.
    bets = np.geomspace(1e-4, 0.99, 64) / max(-linear.min(), 1e-3)
    return min(counted, exp(-max((counts @ np.log1p(np.outer(linear, bets))).max(), 0)))
