"""Exact and closed-form methods: intervals and tests of rates, sample sizes, and stopping votes."""

from collections.abc import Callable, Sequence
from heapq import nlargest
from math import ceil, comb, exp, floor, lgamma, log, log1p, log10, sqrt
from statistics import NormalDist

ALPHA = 0.05
FEWEST_GROUPS = 10
"""With fewer groups of cases than this, no comparison is decided."""
_POWER = 0.8
_quantile = NormalDist().inv_cdf


def wilson(right: float, cases: float) -> tuple[float, float]:
    """Wilson's 95% interval for a rate."""
    z = _quantile(1 - ALPHA / 2)
    wrong = max(cases - right, 0)
    centre = (right + z * z / 2) / (cases + z * z)
    half = z * sqrt(right * wrong / cases + z * z / 4) / (cases + z * z)
    return max(centre - half, 0.0) if right else 0.0, min(centre + half, 1.0) if wrong else 1.0


def binomial_tail(most: int, trials: int, rate: float) -> float:
    """The binomial CDF at `most`, for a `rate` inside (0, 1). Importing SciPy's takes 0.2 s."""
    if most >= trials or most < 0:
        return float(most >= 0)
    if most > trials * rate:
        return 1 - binomial_tail(trials - most - 1, trials, 1 - rate)
    ways = lgamma(trials + 1) - lgamma(most + 1) - lgamma(trials - most + 1)
    total = term = 1.0
    for events in range(most, 0, -1):
        term *= events * (1 - rate) / ((trials - events + 1) * rate)
        total += term
        if term < 1e-17:
            break
    return total * exp(ways + most * log(rate) + (trials - most) * log1p(-rate))


def mcnemar(a_wins: int, b_wins: int) -> float:
    """McNemar's exact two-sided p-value, from the cases on which two arms disagree."""
    if abs(a_wins - b_wins) <= 1:
        return 1.0
    return 2 * binomial_tail(min(a_wins, b_wins), a_wins + b_wins, 0.5)


def tango(a_wins: int, b_wins: int, cases: int, alpha: float = ALPHA) -> tuple[float, float]:
    """Tango's score interval for the paired difference of two rates, b minus a."""
    z = _quantile(1 - alpha / 2)

    def lower(losses: int, wins: int) -> float:
        def too_low(gap: float) -> bool:
            linear = -wins - losses + (2 * cases - wins + losses) * gap
            root = sqrt(max(linear**2 + 8 * cases * losses * gap * (1 - gap), 0))
            loss_rate = (root - linear) / (4 * cases)
            variance = cases * (2 * loss_rate + gap * (1 - gap))
            return wins - losses - cases * gap > z * sqrt(max(variance, 0))

        return bisect(too_low, -1.0, (wins - losses) / cases)

    return lower(a_wins, b_wins), -lower(b_wins, a_wins)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, which controls the family-wise error rate."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = highest
    return adjusted


def cases_to_decide(gap: float, variance: float, family: int, *, anytime: bool = False) -> int:
    """The paired cases for 80% power at `gap`, with Bonferroni's correction for `family` tests.

    `variance` is that of one case's difference.
    """
    level = ALPHA / (2 * family)
    # Spreading the stake over many bets costs an anytime-valid test about a factor of five.
    z = sqrt(2 * log(5 / level)) if anytime else _quantile(1 - level)
    spread = z * sqrt(variance + gap**2) + _quantile(_POWER) * sqrt(variance)
    return round_up((spread / gap) ** 2 + 2 / gap)


def round_up(cases: float) -> int:
    """Round up to two significant figures."""
    step: int = 10 ** max(floor(log10(max(cases, 1))) - 1, 0)
    return ceil(cases / step) * step


def bisect(holds: Callable[[float], bool], low: float, high: float) -> float:
    """The last point at which a condition holds, given that it does at `low` and not at `high`."""
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def is_decided(counts: Sequence[int], remaining: int) -> bool:
    """Whether no outcome of the remaining samples, a tie included, can change the winner."""
    first, second = _top_two(counts)
    return remaining <= 0 or first > second + remaining


def is_confident(counts: Sequence[int], level: float = 0.95) -> bool:
    """Whether the leading answer is likelier than the runner-up with probability `level`.

    The probability is that of Beta(first + 1, second + 1) above one half.
    """
    first, second = _top_two(counts)
    draws = first + second + 1
    doubt = sum(comb(draws, wins) for wins in range(second + 1)) / (1 << draws)
    return first > second and 1 - doubt >= level


def _top_two(counts: Sequence[int]) -> list[int]:
    return nlargest(2, (*counts, 0, 0))
