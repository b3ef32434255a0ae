"""What each point adds to the sums that give Pearson's or Spearman's correlation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.floating[Any]]


def moments(first: _Floats, second: _Floats, weights: _Floats, *, ranked: bool) -> list[_Floats]:
    """Each point's 1, x, y, x², y² and xy, in standard units.

    Re-weighting a point also moves the ranks of those above it. With `ranked`, the squares and
    products include that part of its influence, which sums to 0, so nothing need be ranked again.
    """
    x, x_unit = _standard(first, weights, ranked=ranked)
    y, y_unit = _standard(second, weights, ranked=ranked)
    xx, yy, xy = x * x, y * y, x * y
    if ranked:
        xx += 2 * _pushed(first, x / x_unit, weights)
        yy += 2 * _pushed(second, y / y_unit, weights)
        xy += _pushed(first, y / x_unit, weights) + _pushed(second, x / y_unit, weights)
    return [np.ones(len(x)), x, y, xx, yy, xy]


def _standard(values: _Floats, weights: _Floats, *, ranked: bool) -> tuple[_Floats, float]:
    """Values or their mid-ranks in standard units, and the standard deviation divided by."""
    if not np.ptp(values):
        return np.zeros(len(values)), 1.0
    values = -_above(values, weights) if ranked else values
    centred = values - np.average(values, weights=weights)
    deviation = float(np.sqrt(np.average(centred**2, weights=weights)))
    return centred / deviation, deviation


def _above(values: _Floats, weights: _Floats, amounts: _Floats | float = 1.0) -> _Floats:
    """For each value, the weighted share of `amounts` at greater values. Ties count half."""
    level = np.unique(values, return_inverse=True)[1]
    at = np.bincount(level, weights * amounts) / weights.sum()
    return np.asarray((at.sum() - np.cumsum(at) + at / 2)[level])


def _pushed(values: _Floats, amounts: _Floats, weights: _Floats) -> _Floats:
    above = _above(values, weights, amounts)
    return np.asarray(above - np.average(above, weights=weights))
