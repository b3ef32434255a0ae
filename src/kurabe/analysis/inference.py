"""Choosing the right interval and test for a score, and judging a family of comparisons."""

from collections.abc import Sequence
from math import isnan
from statistics import NormalDist
from typing import Self

import numpy as np
from msgspec import Struct, structs

from kurabe.analysis.summary import Comparison, Estimate, Verdict
from kurabe.core.scale import FRACTION, Scale
from kurabe.core.text import counted
from kurabe.stats import anytime, exact, resample
from kurabe.stats.exact import ALPHA, FEWEST_GROUPS
from kurabe.stats.scores import (
    Correlated,
    Counted,
    Floats,
    Ints,
    Scores,
    Stratified,
    Sums,
    paired,
    value,
)

_SMALLEST_GAP = 0.005


class Inference(Struct, frozen=True):
    """Gives a run's intervals and paired tests, by the method that fits each kind of score."""

    margin: float = 0.02
    raced: bool = False
    """The results decided when to stop, so only anytime-valid methods are true."""
    groups: Ints | None = None
    """By position, each case's group, if cases are not independent."""
    largest_group: int = 1
    """The size against which a race scaled its bets."""
    scale: Scale = FRACTION
    """That of the results and the margin. `Scores` always run from 0 to 1."""

    def on(self, scale: Scale) -> Self:
        """The same for a metric with another range or direction."""
        return structs.replace(self, scale=scale)

    def grouped_by(self, names: Sequence[str]) -> Self:
        """The same for cases, numbered from 0, in these groups. One with no name stands alone."""
        if not any(names):
            return self
        numbers: dict[str | int, int] = {}
        groups = [numbers.setdefault(name or case, len(numbers)) for case, name in enumerate(names)]
        return structs.replace(self, groups=np.array(groups))

    def units(self, scores: Scores) -> Ints:
        """Each case's independent unit, numbered from 0: its group, or else itself."""
        if self.groups is None:
            return np.arange(len(scores.positions))
        return np.unique(self.groups[scores.positions], return_inverse=True)[1]

    def resampled(self, scores: Scores) -> Scores:
        """A score in the form whose units can be resampled freely."""
        return (
            scores.within_subjects(self.units(scores)) if isinstance(scores, Stratified) else scores
        )

    def rate(self, right: float, cases: float) -> Estimate:
        """A share of cases, with Wilson's interval. Fractional ones make it conservative."""
        share = min(max(right / cases, 0.0), 1.0)
        if self.groups is not None:  # A bare count does not tell how its cases were grouped.
            return Estimate(share, None, None, max(round(cases), 1))
        if self.raced:
            counts = np.array([1 - share, share]) * cases
            low, high = anytime.confidence_sequence(np.array([0.0, 1.0]), counts)
        else:
            low, high = exact.wilson(share * cases, cases)
        return Estimate(share, low, high, max(round(cases), 1))

    def estimate(self, scores: Scores) -> Estimate | None:
        """A score with its interval, or None when no case bears on it."""
        if (found := self._estimate(scores)) is None:
            return None
        low, high = (None if x is None else self.scale.value(x) for x in (found.low, found.high))
        return Estimate(self.scale.value(found.value), low, high, found.cases)

    def _estimate(self, scores: Scores) -> Estimate | None:
        cases = len(scores.positions)
        if _is_empty(scores):
            return None
        values, units = _per_case(scores), self._clusters(scores)
        if units is None and values is not None and _is_binary(values):
            return self.rate(float(values.sum()), cases)
        if not self.raced:
            return Estimate(value(scores), *resample.interval(self.resampled(scores), units), cases)
        if values is None:
            return Estimate(value(scores), None, None, cases)
        bounds = anytime.confidence_sequence(*self._bets(values, units))
        return Estimate(value(scores), *bounds, cases)

    def compare(
        self, a: int, b: int, of_a: Scores, of_b: Scores, alpha: float = ALPHA
    ) -> Comparison:
        """Arm b against arm a, still undecided: `judge` gives the verdict."""
        of_a, of_b = paired(of_a, of_b)
        cases, width = len(of_a.positions), self.scale.width
        if _is_empty(of_a) or _is_empty(of_b):
            return Comparison(a, b, None, -width, width, 1.0, 1.0, "undecided", 0)
        left, right, units = _per_case(of_a), _per_case(of_b), self._clusters(of_a)
        groups = None if self.groups is None or units is None else int(units.max()) + 1
        gaps = None if left is None or right is None else right - left
        gap = value(of_b) - value(of_a) if gaps is None else float(gaps.mean())
        losses, wins = (0 if gaps is None else int((s * gaps > 1e-12).sum()) for s in (-1, 1))
        if too_few(groups):
            method, low, high, p = "", -1.0, 1.0, 1.0
        elif self.raced:
            assert gaps is not None, "a race compares scores that are means over cases"
            method, bets = "anytime-valid", self._bets(gaps, units)
            low, high = anytime.confidence_sequence(*bets, -1.0, alpha)
            p = anytime.p_value(*bets)
        elif units is None and all(each is not None and _is_binary(each) for each in (left, right)):
            method, p = "McNemar and Tango", exact.mcnemar(losses, wins)
            low, high = exact.tango(losses, wins, cases, alpha)
        else:
            method = "cluster bootstrap" if groups else "bootstrap"
            method = f"stratified {method}" if isinstance(of_a, Stratified) else method
            both = self.resampled(of_a), self.resampled(of_b)
            low, high, p = resample.difference(*both, alpha, units)
        if not self.scale.higher_is_better:
            losses, wins = wins, losses
        return Comparison(
            a,
            b,
            gap * width,
            low * width,
            high * width,
            p,
            p,
            "undecided",
            cases,
            "arms",
            method,
            losses,
            wins,
            groups=groups,
        )

    def judge(self, family: Sequence[Comparison]) -> list[Comparison]:
        """Apply Holm's adjustment, and give each pair its verdict or the cases that it needs."""
        testable = [p.p for p in family if p.difference is not None and not too_few(p.groups)]
        adjusted = iter(exact.holm(testable))
        judged = []
        for pair in family:
            if pair.difference is None or too_few(pair.groups):
                judged.append(pair)
            elif (p := next(adjusted)) < ALPHA:
                verdict: Verdict = "better" if self.scale.gain(pair.difference) > 0 else "worse"
                judged.append(structs.replace(pair, p_adjusted=p, verdict=verdict))
            else:
                gap = max(abs(pair.difference), self.margin, _SMALLEST_GAP * self.scale.width)
                needed = self._cases_needed(pair, gap, len(testable))
                judged.append(structs.replace(pair, p_adjusted=p, gap=gap, cases_needed=needed))
        return judged

    def _clusters(self, scores: Scores) -> Ints | None:
        """The units, where they differ in size or in weight."""
        plain = self.groups is None and not isinstance(scores, Stratified)
        return None if plain else self.units(scores)

    def _bets(self, values: Floats, units: Ints | None) -> tuple[Floats, Floats, Floats | float]:
        if units is None:
            return *_distinct(values), 1.0
        return anytime.group_means(values, units, self.largest_group)

    def _cases_needed(self, pair: Comparison, gap: float, family: int) -> int:
        # The interval's width, unlike the raw variance, allows for how little a few cases show.
        z = 3.1 if self.raced else NormalDist().inv_cdf(1 - ALPHA / 2)
        variance = pair.cases * ((pair.high - pair.low) / (2 * z * self.scale.width)) ** 2
        gap /= self.scale.width
        if pair.method == "McNemar and Tango":
            variance = max((pair.a_wins + pair.b_wins) / pair.cases, gap) - gap**2
        size = pair.cases / pair.groups if pair.groups else 1
        units = exact.cases_to_decide(gap, max(variance, 0) / size, family, anytime=self.raced)
        return max(exact.round_up(units * size), exact.round_up(pair.cases * 1.2))


def too_few(groups: int | None) -> bool:
    """Whether cases are grouped, and in too few groups for any verdict."""
    return groups is not None and groups < FEWEST_GROUPS


def few_groups(groups: int) -> str:
    """The sentence that says so."""
    return (
        f"The cases are in only {counted(groups, 'group')}, and it takes {FEWEST_GROUPS} to show "
        "any difference to be real. Add cases from new groups."
    )


def reverse(pair: Comparison) -> Comparison:
    """The same comparison, said of the other arm."""
    opposite: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}
    return structs.replace(
        pair,
        a=pair.b,
        b=pair.a,
        difference=pair.difference and -pair.difference,
        low=-pair.high,
        high=-pair.low,
        verdict=opposite.get(pair.verdict, pair.verdict),
        a_wins=pair.b_wins,
        b_wins=pair.a_wins,
    )


def _is_empty(scores: Scores) -> bool:
    if isinstance(scores, Correlated):
        return not (len(scores.positions) and np.ptp(scores.expected))
    if isinstance(scores, Counted):
        return not (len(scores.positions) and scores.columns) or isnan(scores.unclipped())
    if isinstance(scores, Sums) and scores.bottom is not None:
        return not scores.bottom.any()
    return not len(scores.positions)


def _per_case(scores: Scores) -> Floats | None:
    return scores.top if isinstance(scores, Sums) and scores.bottom is None else None


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _distinct(values: Floats) -> tuple[Floats, Floats]:
    distinct, counts = np.unique(values.round(12 if len(values) < 2000 else 4), return_counts=True)
    return distinct, counts.astype(float)
