"""How a task declares its metrics. `kurabe.analysis` computes them, with intervals."""

from typing import Literal

from msgspec import Struct


class Rate(Struct, frozen=True):
    """The share of cases that got a right-or-wrong count right."""

    name: str
    count: str | None = None
    """A key of each record's counts, or None for its score. Records without it are left out."""


class Mean(Struct, frozen=True):
    """The mean over cases of a count graded from 0 to 1."""

    name: str
    count: str | None = None


class Ratio(Struct, frozen=True):
    """A corpus score: one weighted sum of counts, over all cases, divided by another."""

    name: str
    numerator: dict[str, float]
    denominator: dict[str, float]


class Macro(Struct, frozen=True):
    """A per-label score, averaged over the labels that were expected or answered."""

    name: str
    of: Literal["precision", "recall", "f1"]


Metric = Rate | Mean | Ratio | Macro
