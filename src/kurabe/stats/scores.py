"""One arm's results on one metric, in a form whose whole cases can be re-weighted.

Each case adds something to a row of totals, and the score is a function of those totals.
"""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from kurabe.stats.moments import moments

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
_CORNER = 1.2
"""How many standard deviations out a correlation's pseudo-cases lie. Chosen by simulation."""


class Sums(Struct, frozen=True):
    """One sum over cases divided by another. Without `bottom` it is the mean of `top`."""

    positions: Ints
    """Identifies each case; ascending."""
    top: Floats
    bottom: Floats | None = None

    def take(self, cases: Ints) -> Self:
        """The same for some of the cases, given by ascending index."""
        bottom = None if self.bottom is None else self.bottom[cases]
        return type(self)(self.positions[cases], self.top[cases], bottom)

    def keys(self) -> Floats:
        """Each case's influence value. Cases with equal ones can be resampled as a group."""
        if self.bottom is None:
            return self.top
        return np.asarray((self.top - value(self) * self.bottom) / self.bottom.mean())

    def totals(self, groups: Ints, size: int) -> Floats:
        """A row of totals for each group of cases."""
        columns = [np.bincount(groups, column, size) for column in (self.top, self.bottom)]
        return np.stack(columns, axis=1).astype(float)

    def score(self, totals: Floats) -> Floats:
        """The score of each row of totals."""
        return _divide(totals[..., 0], totals[..., 1])

    def extremes(self, *, best: bool) -> tuple[Floats, float]:
        """Rows of totals for the best or worst possible cases, and each one's prior weight."""
        size = 1.0 if self.bottom is None else float(self.bottom.mean())
        return np.array([[size * best, size]]), 0.5


class Stratified(Sums, frozen=True, kw_only=True):
    """The mean of the subjects' means: a case's weight is one over the size of its subject."""

    values: Floats
    subjects: Ints

    @classmethod
    def of(cls, positions: Ints, values: Floats, subjects: Ints) -> Self:
        weights = 1 / np.bincount(subjects)[subjects]
        return cls(positions, values * weights, weights, values=values, subjects=subjects)

    def take(self, cases: Ints) -> Self:
        return self.of(self.positions[cases], self.values[cases], self.subjects[cases])

    def within_subjects(self, units: Ints) -> Sums:
        """The same score, with only the spread that lies within subjects left to resample.

        Residuals are scaled for their unit's leverage (Bell and McCaffrey). A subject of one unit
        shows no spread of its own, so it is set against the overall mean (collapsed strata).
        """
        assert self.bottom is not None
        overall, means = value(self), np.bincount(self.subjects, self.top)[self.subjects]
        _, cells = np.unique(units * (self.subjects.max() + 1) + self.subjects, return_inverse=True)
        rest = 1 - np.bincount(cells, self.bottom)[cells]
        scaled = (self.values - means) / np.sqrt(rest.clip(1e-9))
        residuals = np.where(rest > 1e-9, scaled, self.values - overall)
        residuals -= np.average(residuals, weights=self.bottom)
        return structs.replace(self, top=(overall + residuals) * self.bottom)

    def extremes(self, *, best: bool) -> tuple[Floats, float]:
        # A small subject whose cases all agree leaves no bad case seen, so the extreme weighs more.
        return super().extremes(best=best)[0], 0.75


class Labelled(Struct, frozen=True):
    """A per-label score, averaged over the labels that were expected or answered."""

    positions: Ints
    case: Ints
    """For each attempt, its case's index in `positions`. A case's attempts share a weight of 1."""
    expected: Ints
    answered: Ints
    """-1 for no answer, which is a miss but not a label."""
    labels: int
    of: Literal["precision", "recall", "f1"] = "f1"

    def take(self, cases: Ints) -> Self:
        kept = np.isin(self.case, cases)
        return structs.replace(
            self,
            positions=self.positions[cases],
            case=np.searchsorted(cases, self.case[kept]),
            expected=self.expected[kept],
            answered=self.answered[kept],
        )

    def keys(self) -> Floats:
        """A number for each case, equal only for cases with the same labels and answers."""
        salt = np.random.default_rng(0).random((2, self.labels + 1))
        cells = salt[0, self.expected] * salt[1, self.answered]
        return np.bincount(self.case, cells * self._share).astype(float)

    def totals(self, groups: Ints, size: int) -> Floats:
        """For each group: every label's hits, then how often expected, then how often answered."""
        start, share = groups[self.case] * self.labels, self._share
        blocks = [
            np.bincount(start + label.clip(0), share * counted, size * self.labels)
            for label, counted in (
                (self.expected, self.expected == self.answered),
                (self.expected, True),
                (self.answered, self.answered >= 0),
            )
        ]
        return np.hstack([block.reshape(size, self.labels) for block in blocks])

    def score(self, totals: Floats) -> Floats:
        hits, expected, answered = np.split(totals, 3, axis=-1)
        bottom = {"precision": answered, "recall": expected, "f1": (expected + answered) / 2}
        seen = (expected + answered > 0).sum(axis=-1)
        return _divide(_divide(hits, bottom[self.of]).sum(axis=-1), seen)

    def extremes(self, *, best: bool) -> tuple[Floats, float]:
        seen = np.bincount(np.concatenate([self.expected, self.answered]) + 1)[1:].nonzero()[0]
        own = np.zeros((self.labels, self.labels))
        own[seen, seen] = 1
        rows = np.hstack([own, own, own] if best else [own * 0, own, own])
        # One row for each label. This weight gives 95% coverage in simulation, 2 labels to 50.
        return rows, 0.2

    @property
    def _share(self) -> Floats:
        return 1 / np.bincount(self.case)[self.case]


class Counted(Struct, frozen=True):
    """Any function, from 0 to 1, of counts that are summed over cases. The counts are sparse.

    Its worst possible case is unknown, so a row of totals ends in three more columns, which mix
    the function's value with 0 or 1: the weight of real cases, of pseudo-cases, and of those at 1.
    """

    positions: Ints
    case: Ints
    """For each entry, its case's index in `positions`."""
    column: Ints
    amount: Floats
    columns: int
    function: Callable[[Floats], Floats]
    """Takes totals with the counts on their last axis."""

    def take(self, cases: Ints) -> Self:
        kept = np.isin(self.case, cases)
        case, column = np.searchsorted(cases, self.case[kept]), self.column[kept]
        positions, amount = self.positions[cases], self.amount[kept]
        return type(self)(positions, case, column, amount, self.columns, self.function)

    def keys(self) -> Floats:
        """A random projection of each case's counts, equal only for equal counts."""
        salt = np.random.default_rng(0).random(self.columns)[self.column]
        return np.bincount(self.case, salt * self.amount, len(self.positions)).astype(float)

    def totals(self, groups: Ints, size: int) -> Floats:
        width = self.columns + 3
        cells = np.bincount(groups[self.case] * width + self.column, self.amount, size * width)
        rows = cells.reshape(size, width).astype(float)
        rows[:, -3] = np.bincount(groups[np.unique(self.case)], minlength=size)
        return rows

    def unclipped(self) -> float:
        """The function's own value on these cases: NaN where it is undefined."""
        totals = np.bincount(self.column, self.amount, self.columns).astype(float)
        return float(self.function(totals[None])[0])

    def score(self, totals: Floats) -> Floats:
        own = self.function(totals.reshape(-1, self.columns + 3)[:, :-3])
        own = np.nan_to_num(own).clip(0, 1).reshape(totals.shape[:-1])
        real, pseudo, perfect = np.moveaxis(totals[..., -3:], -1, 0)
        return _divide(real * own + perfect, real + pseudo)

    def extremes(self, *, best: bool) -> tuple[Floats, float]:
        """A pseudo-case at 0 or 1, and one with only the count that moves the score most.

        The second covers a metric that rests on a few of the cases, such as a rare label's recall.
        """
        total = self.totals(np.zeros(len(self.positions), int), 1)
        entries = np.bincount(self.column, minlength=self.columns)
        usual = np.abs(self.amount).mean() if len(self.amount) else 1.0
        sizes = np.where(entries > 0, _divide(total[0, :-3], entries.astype(float)), usual)
        single = np.eye(self.columns, self.columns + 3) * sizes[:, None]
        moved = self.score(total + single)
        bound = [0.0] * (self.columns + 1) + [1.0, float(best)]
        return np.vstack([bound, single[moved.argmax() if best else moved.argmin()]]), 0.5


class Correlated(Struct, frozen=True):
    """The correlation of answers with expected values, rescaled to run from 0 to 1.

    Every attempt is a point of its own: averaging a case's repeats first would score an ensemble.
    """

    positions: Ints
    case: Ints
    """For each attempt, its case's index in `positions`. A case's attempts share a weight of 1."""
    expected: Floats
    answered: Floats
    ranked: bool = False

    def take(self, cases: Ints) -> Self:
        kept = np.isin(self.case, cases)
        return structs.replace(
            self,
            positions=self.positions[cases],
            case=np.searchsorted(cases, self.case[kept]),
            expected=self.expected[kept],
            answered=self.answered[kept],
        )

    def keys(self) -> Floats:
        """A number for each case, equal only for cases with the same points."""
        points = np.unique(self.expected + 1j * self.answered, return_inverse=True)[1]
        salt = np.random.default_rng(0).random(len(points))[points]
        return np.bincount(self.case, salt * self._share).astype(float)

    def totals(self, groups: Ints, size: int) -> Floats:
        """For each group: its weight, then the sums of x, y, x², y² and xy, in standard units."""
        share = self._share
        columns = moments(self.expected, self.answered, share, ranked=self.ranked)
        sums = [np.bincount(groups[self.case], share * column, size) for column in columns]
        return np.stack(sums, axis=1).astype(float)

    def score(self, totals: Floats) -> Floats:
        """Answers that never vary have a correlation of 0."""
        n, x, y, xx, yy, xy = np.moveaxis(totals, -1, 0)
        spread = np.sqrt((n * xx - x * x).clip(0) * (n * yy - y * y).clip(0))
        correlation = (n * xy - x * y) / np.where(spread > 0, spread, np.inf)
        return np.asarray((correlation.clip(-1, 1) + 1) / 2)

    def extremes(self, *, best: bool) -> tuple[Floats, float]:
        """A pseudo-case at each end of the diagonal, or of the opposite one."""
        x = np.array([-_CORNER, _CORNER])
        y = x if best else -x
        return np.stack([np.ones(2), x, y, x * x, y * y, x * y], axis=1), 0.25

    @property
    def _share(self) -> Floats:
        return 1 / np.bincount(self.case)[self.case]


Scores = Sums | Labelled | Counted | Correlated


def value(scores: Scores) -> float:
    """The score itself."""
    return float(scores.score(scores.totals(np.zeros(len(scores.positions), int), 1))[0])


def paired(a: Scores, b: Scores) -> tuple[Scores, Scores]:
    """Both arms' scores on the cases that both have."""
    if np.array_equal(a.positions, b.positions):
        return a, b
    _, in_a, in_b = np.intersect1d(a.positions, b.positions, True, return_indices=True)
    return a.take(in_a), b.take(in_b)


def _divide(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, 1))
