"""Choosing the right interval and test for a score, and judging a family of comparisons."""

from collections.abc import Sequence
from math import isnan
from statistics import NormalDist

import numpy as np
from msgspec import Struct, structs

from kurabe.analysis.summary import Comparison, Estimate, Verdict
from kurabe.stats import anytime, exact, resample
from kurabe.stats.exact import ALPHA
from kurabe.stats.scores import Counted, Floats, Scores, Sums, paired, value

_SMALLEST_GAP = 0.005


class Inference(Struct, frozen=True):
    """Gives a run's intervals and paired tests, by the method that fits each kind of score."""

    margin: float = 0.02
    raced: bool = False
    """The results decided when to stop, so only anytime-valid methods are true."""

    def rate(self, right: float, cases: float) -> Estimate:
        """A share of cases, with Wilson's interval. Fractional ones make it conservative."""
        share = min(max(right / cases, 0.0), 1.0)
        if self.raced:
            counts = np.array([1 - share, share]) * cases
            low, high = anytime.confidence_sequence(np.array([0.0, 1.0]), counts)
        else:
            low, high = exact.wilson(share * cases, cases)
        return Estimate(share, low, high, max(round(cases), 1))

    def estimate(self, scores: Scores) -> Estimate | None:
        """A score with its interval, or None when no case bears on it."""
        cases = len(scores.positions)
        if _is_empty(scores):
            return None
        values = _per_case(scores)
        if values is not None and _is_binary(values):
            return self.rate(float(values.sum()), cases)
        if not self.raced:
            return Estimate(value(scores), *resample.interval(scores), cases)
        if values is None:
            return Estimate(value(scores), None, None, cases)
        return Estimate(value(scores), *anytime.confidence_sequence(*_distinct(values)), cases)

    def compare(
        self, a: int, b: int, of_a: Scores, of_b: Scores, alpha: float = ALPHA
    ) -> Comparison:
        """Arm b against arm a, still undecided: `judge` gives the verdict."""
        of_a, of_b = paired(of_a, of_b)
        cases = len(of_a.positions)
        if _is_empty(of_a) or _is_empty(of_b):
            return Comparison(a, b, None, -1.0, 1.0, 1.0, 1.0, "undecided", 0)
        left, right = _per_case(of_a), _per_case(of_b)
        if left is None or right is None:
            assert not self.raced, "a race compares scores that are means over cases"
            low, high, p = resample.difference(of_a, of_b, alpha)
            gap = value(of_b) - value(of_a)
            return Comparison(a, b, gap, low, high, p, p, "undecided", cases, method="bootstrap")
        gaps = right - left
        losses, wins = int((gaps < -1e-12).sum()), int((gaps > 1e-12).sum())
        if self.raced:
            method, distinct = "anytime-valid", _distinct(gaps)
            low, high = anytime.confidence_sequence(*distinct, -1.0, alpha)
            p = anytime.p_value(*distinct)
        elif _is_binary(left) and _is_binary(right):
            method, p = "McNemar and Tango", exact.mcnemar(losses, wins)
            low, high = exact.tango(losses, wins, cases, alpha)
        else:
            method = "bootstrap"
            low, high, p = resample.difference(of_a, of_b, alpha)
        gap = float(gaps.mean())
        return Comparison(
            a, b, gap, low, high, p, p, "undecided", cases, "arms", method, losses, wins
        )

    def judge(self, family: Sequence[Comparison]) -> list[Comparison]:
        """Apply Holm's adjustment, and give each pair its verdict or the cases that it needs."""
        testable = [pair.p for pair in family if pair.difference is not None]
        adjusted = iter(exact.holm(testable))
        judged = []
        for pair in family:
            if pair.difference is None:
                judged.append(pair)
            elif (p := next(adjusted)) < ALPHA:
                verdict: Verdict = "better" if pair.difference > 0 else "worse"
                judged.append(structs.replace(pair, p_adjusted=p, verdict=verdict))
            else:
                gap = max(abs(pair.difference), self.margin, _SMALLEST_GAP)
                needed = self._cases_needed(pair, gap, len(testable))
                judged.append(structs.replace(pair, p_adjusted=p, gap=gap, cases_needed=needed))
        return judged

    def _cases_needed(self, pair: Comparison, gap: float, family: int) -> int:
        # The interval's width, unlike the raw variance, allows for how little a few cases show.
        z = 3.1 if self.raced else NormalDist().inv_cdf(1 - ALPHA / 2)
        variance = pair.cases * ((pair.high - pair.low) / (2 * z)) ** 2
        if pair.method == "McNemar and Tango":
            variance = max((pair.a_wins + pair.b_wins) / pair.cases, gap) - gap**2
        needed = exact.cases_to_decide(gap, max(variance, 0), family, anytime=self.raced)
        return max(needed, exact.round_up(pair.cases * 1.2))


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
