"""Metrics: functions of per-case counts. `kurabe.analysis` computes them, with intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from kurabe.core.record import Record
from kurabe.core.registry import Registry

METRICS = Registry("metric", {})


class Metric:
    """A figure from 0 to 1 that is a function of counts added up over cases.

    That form lets whole cases be resampled, which gives it an interval and a paired test.

    Example:
        class Recall(kurabe.Metric):
            name = "recall"

            def value(self, totals):
                return totals["found"] / totals["wanted"]
    """

    name: str
    higher_is_better: bool = True

    def counts(self, record: Record) -> Mapping[str, float] | None:
        """What one record adds to the totals, or None to leave it out. By default, its counts."""
        return record.counts

    def value(self, totals: Mapping[str, Any]) -> Any:
        """The metric, given each count's total as a NumPy array with one item for each resample."""
        raise NotImplementedError


@dataclass(frozen=True)
class Mean(Metric):
    """The mean over cases of a count graded from 0 to 1."""

    name: str
    count: str | None = None
    """A key of each record's counts, or None for its score. Records without it are left out."""
    higher_is_better: bool = True


class Rate(Mean):
    """The share of cases with a count of 1, where each has 0 or 1. It has exact tests."""


@dataclass(frozen=True)
class Ratio(Metric):
    """A corpus score: one weighted sum of counts, over all cases, divided by another."""

    name: str
    numerator: dict[str, float]
    denominator: dict[str, float]


@dataclass(frozen=True)
class Macro(Metric):
    """A per-label score, averaged over the labels that were expected or answered."""

    name: str
    of: Literal["precision", "recall", "f1"]


MEAN_SCORE = Mean("mean_score")
FORMAT_RATE = Rate("format_rate", "formatted")
"""Read from `Record.formatted`, not from its counts."""


def is_mean_score(metric: Metric) -> bool:
    """Whether a metric is the mean of each case's score, which is what gates and races use."""
    return isinstance(metric, Mean) and metric.count is None
