"""The unweighted mean of an arm's scores on several data sets."""

from collections.abc import Sequence

import numpy as np

from kurabe.stats.resample import pseudo_size
from kurabe.stats.scores import Counted, Floats, Ints, Scores

_PSEUDO_WEIGHT = 0.75  # Chosen by simulation: 2 to 12 data sets, of 10 groups to 2,000 cases.


class _Average(Counted, frozen=True):
    worst: Floats
    best: Floats

    def extremes(self, *, best: bool) -> tuple[Floats, float]:
        return np.pad(self.best if best else self.worst, ((0, 0), (0, 3))), _PSEUDO_WEIGHT


def average(parts: Sequence[tuple[Scores, Ints]]) -> Scores:
    """The mean of some scores, each given with its cases' independent units, numbered from 0.

    Each data set has totals of its own, so re-weighting the units is a stratified bootstrap.
    """
    totals = [scores.totals(units, int(units.max()) + 1) for scores, units in parts]
    starts, edges = np.cumsum([(0, 0), *(rows.shape for rows in totals)], axis=0).T
    found = [(*rows.nonzero(), rows[rows != 0]) for rows in totals]
    unit = np.concatenate([each[0] + start for each, start in zip(found, starts, strict=False)])
    column = np.concatenate([each[1] + edge for each, edge in zip(found, edges, strict=False)])
    amount = np.concatenate([each[2] for each in found]).astype(float)

    def mean(sums: Floats) -> Floats:
        blocks = zip(parts, np.split(sums, edges[1:-1], axis=-1), strict=True)
        return np.asarray(np.mean([scores.score(block) for (scores, _), block in blocks], axis=0))

    # The data sets' pseudo-cases are shared out as their standard errors add up, in quadrature.
    spreads = np.diff(starts) ** -0.5
    shares = spreads / np.linalg.norm(spreads)

    def extremes(*, best: bool) -> Floats:
        blocks = []
        for index, (scores, units) in enumerate(parts):
            rows, weight = scores.extremes(best=best)
            rows = rows * 2 * weight * shares[index] * pseudo_size(scores, units)
            blocks.append(np.pad(rows, ((0, 0), (edges[index], edges[-1] - edges[index + 1]))))
        return np.vstack(blocks)

    ends = extremes(best=False), extremes(best=True)
    return _Average(np.arange(starts[-1]), unit, column, amount, int(edges[-1]), mean, *ends)
