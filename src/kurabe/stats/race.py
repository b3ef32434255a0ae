"""Successive elimination of arms, by pairwise betting e-processes. See docs/statistics.md."""

from collections.abc import Mapping
from math import log

import numpy as np

from kurabe.core.race import Checkpoint, Drop, Ending, RaceLog, Standing
from kurabe.stats.anytime import BETS, STAKES
from kurabe.stats.exact import ALPHA, FEWEST_GROUPS
from kurabe.stats.scores import Floats

_CHECKPOINT_GROWTH = 1.05
_BOLDEST_BET = 0.9


class Race:
    """Arms that meet the same cases in random order. Decisions depend only on the scores fed in.

    The chance of ever dropping the best arm is under 5%. So is the chance of stopping
    "within margin" with both the best arm and one that trails it by more than the margin.

    Cases that are not independent come a whole group at a time, and `largest_group` is the most
    that one holds. A group is then one bet, staked in proportion to its size.
    """

    def __init__(self, arms: int, *, margin: float, largest_group: int | None = None) -> None:
        self.alive = list(range(arms))
        self.margin = margin
        self._cases = 0
        self._largest = largest_group or 1
        self._groups_lacking = FEWEST_GROUPS if largest_group else 0
        self._ended: Ending | None = "winner" if arms == 1 else None
        self._drops: list[Drop] = []
        self._course: list[Checkpoint] = []
        self._totals = np.zeros(arms)
        self._scored = np.zeros(arms)
        # Bonferroni's correction over the ordered pairs of arms. That is stricter than
        # protecting the best arm needs, but makes a drop and the pair's verdict one statement.
        self._enough = max(arms * (arms - 1), 1) / ALPHA
        # The rest are indexed [i, j] by place in `alive`.
        self._wealth = np.ones((arms, arms, len(BETS)))  # Won by betting that i beats j.
        self._closeness = np.ones((arms, arms))  # Won by betting that i leads by under the margin.
        self._squares = np.full((arms, arms), 0.25)
        self._pairs = np.full((arms, arms), 2.0)

    @property
    def finished(self) -> bool:
        """Whether one arm is left, or those left are shown to be within the margin."""
        return self._ended is not None

    def update(self, *cases: Mapping[int, float | None]) -> None:
        """Take a case's or a group's scores, from 0 to 1, for each arm in; None is an error."""
        rows = np.array([[scores.get(arm) for arm in self.alive] for scores in cases], dtype=float)
        scored = (rows == rows).astype(float)
        rows = np.where(scored, rows, 0.0)
        earned, both = rows.T @ scored, scored.T @ scored
        self._cases += len(cases)
        self._groups_lacking -= 1
        self._totals[self.alive] += earned.diagonal()
        self._scored[self.alive] += both.diagonal()
        if self.finished:
            return
        leads = (earned - earned.T) / self._largest
        self._bet_on_closeness(leads, both / self._largest)
        if changed := leads.any():
            self._wealth *= 1 + leads[:, :, None] * BETS
        if self._groups_lacking == 0 or (changed and self._groups_lacking < 0):
            self._drop_the_beaten()
        if len(self.alive) == 1:
            self._ended = "winner"
        elif self._groups_lacking <= 0 and self._all_close():
            self._ended = "within margin"
        if not self._course or self._cases >= self._course[-1].cases * _CHECKPOINT_GROWTH:
            self._course = self._course_so_far()

    def standings(self) -> list[Standing]:
        """Every arm: those still in by score, then those dropped, the latest first."""
        against = (self._wealth @ STAKES).max(axis=0)
        danger = np.clip(np.log(against) / log(self._enough), 0, 1).tolist()
        alive = [self._standing(arm, risk) for arm, risk in zip(self.alive, danger, strict=True)]
        alive.sort(key=lambda standing: -(standing.score or 0))
        return alive + [self._standing(drop.arm, 1.0) for drop in reversed(self._drops)]

    def log(self) -> RaceLog:
        """What has been decided so far."""
        course = tuple(self._course_so_far()) if self._cases else ()
        return RaceLog(
            self.margin, self._cases, tuple(self._drops), self._ended, course, self._largest
        )

    def _bet_on_closeness(self, leads: Floats, both: Floats) -> None:
        if self.margin <= 0:
            return
        # The Kelly bet if two arms are equal, given how much they have disagreed so far.
        spread = self._squares / self._pairs
        bet = 2 * self.margin / (spread + np.hypot(spread, 2 * self.margin))
        # A pair that is shown close stops betting, so that it keeps its proof while others finish.
        betting = self._closeness < self._close_enough()
        self._closeness *= 1 + betting * np.minimum(bet, _BOLDEST_BET) * (
            self.margin * both - leads
        )
        self._squares += leads * leads
        self._pairs += both

    def _close_enough(self) -> float:
        # An intersection-union test: a wrong stop needs every trailing arm to look close at once.
        # So only drops, which choose who must pass, add to the risk; the number of arms does not.
        return (len(self._drops) + 1) / ALPHA

    def _all_close(self) -> bool:
        np.fill_diagonal(self._closeness, np.finfo(float).max)
        return bool(self._closeness.min() >= self._close_enough())

    def _drop_the_beaten(self) -> None:
        while (evidence := self._wealth @ STAKES).max() >= self._enough:
            # The weakest goes first, so that the arm that beat it is still in.
            beaten = np.flatnonzero(evidence.max(axis=0) >= self._enough)
            loser = min(beaten, key=lambda place: self._mean(self.alive[place]) or 0)
            winner = self.alive[evidence[:, loser].argmax()]
            self._course = self._course_so_far()
            self._drops.append(Drop(self.alive[loser], winner, self._cases))
            kept = [place for place in range(len(self.alive)) if place != loser]
            self.alive = [self.alive[place] for place in kept]
            pairs = np.ix_(kept, kept)
            self._wealth, self._closeness = self._wealth[pairs], self._closeness[pairs]
            self._squares, self._pairs = self._squares[pairs], self._pairs[pairs]

    def _mean(self, arm: int) -> float | None:
        return float(self._totals[arm] / self._scored[arm]) if self._scored[arm] else None

    def _standing(self, arm: int, danger: float) -> Standing:
        return Standing(arm, int(self._scored[arm]), self._mean(arm), arm in self.alive, danger)

    def _course_so_far(self) -> list[Checkpoint]:
        if self._course and self._course[-1].cases == self._cases:
            return self._course
        arms = range(len(self._totals))
        scores = tuple(self._mean(arm) if arm in self.alive else None for arm in arms)
        return [*self._course, Checkpoint(self._cases, scores)]
