"""The metrics of ratings and of repeats, and any metric's range and direction."""

from dataclasses import dataclass
from math import inf

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.scale import FRACTION, Scale
from kurabe.scoring.base import Mean, Metric


@dataclass(frozen=True)
class Passes(Mean):
    """The share of cases with full marks on any of their repeats, or on `every` one."""

    count: str | None = "passes"
    """The tally's own, which no record has."""
    every: bool = False


@dataclass(frozen=True)
class Loss(Mean):
    """The mean score as an error in its own units: 0 for full marks, and the most for none."""

    higher_is_better: bool = False
    bounds: tuple[float, float] = (0.0, 1.0)


@dataclass(frozen=True)
class Correlation(Metric):
    """Pearson's correlation of the counts `expected` and `answered`, or if `ranked` Spearman's."""

    name: str
    ends: tuple[float, float]
    """The lowest and the highest answer."""
    ranked: bool = False
    bounds: tuple[float, float] = (-1.0, 1.0)

    def worst(self, expected: float) -> float:
        """What stands for no answer: the end that is farther from the expected one."""
        return max(self.ends, key=lambda end: abs(end - expected))


PASSES = (Passes("pass_at_k"), Passes("pass_all_k", every=True))


def scale_of(metric: Metric) -> Scale:
    """A metric's range and direction."""
    try:
        low, high = msgspec.convert(metric.bounds, tuple[float, float])
    except msgspec.ValidationError:
        low = high = 0
    if not 0 < high - low < inf:
        raise KurabeError(
            f"The `bounds` of the metric {metric.name} are {metric.bounds!r:.60}. They must be "
            "two finite numbers, the lower first."
        )
    percent = (low, high) == (0, 1) and not isinstance(metric, Loss)
    return Scale(low, high, bool(metric.higher_is_better), percent)


def require_direction(metric: Metric | None, least: float | None, most: float | None) -> None:
    """Refuse a gate's limit on the wrong side of a metric; None is the mean of the scores."""
    name, scale = (metric.name, scale_of(metric)) if metric else ("the score", FRACTION)
    higher, low, high = scale.higher_is_better, scale.low, scale.high
    if (most if higher else least) is not None:
        better, wrong, right = ("Higher", "max", "min") if higher else ("Lower", "min", "max")
        raise KurabeError(
            f"{better} is better for {name}, so --{wrong}-score would fail the best results. "
            f"Give the worst that may pass with --{right}-score."
        )
    if most is not None and not low <= most <= high:
        raise KurabeError(f"--max-score cannot be {most:g}: {name} runs from {low:g} to {high:g}.")
