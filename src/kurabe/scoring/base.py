"""Scorers, which score one answer, and metrics, which add scores up over cases."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any, Literal

import msgspec
from msgspec import Struct

from kurabe.core import usercode
from kurabe.core.case import Case
from kurabe.core.objects import state_hash
from kurabe.core.record import Record
from kurabe.core.registry import Registry
from kurabe.core.request import Completion, Request
from kurabe.core.secrets import scrub
from kurabe.core.text import encodable, shorten

METRICS = Registry("metric", {})
SCORERS = Registry("scorer", {})
Judge = Callable[[Request], Awaitable[Completion]]
_ROUNDING = 1e-6


class Metric:
    """A figure within its `bounds` that is a function of counts added up over cases.

    That form lets whole cases be resampled, which gives it an interval and a paired test.

    Example:
        class Recall(kurabe.Metric):
            name = "recall"

            def value(self, totals):
                return totals["found"] / totals["wanted"]
    """

    name: str
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    """The least and the most that it can be. With other bounds it is shown in its own units."""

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


@dataclass(frozen=True)
class SubjectMean(Metric):
    """The mean over subjects of each one's mean score, so that every subject weighs the same."""

    name: str


MEAN_SCORE = Mean("mean_score")
SUBJECT_MEAN = SubjectMean("subject_mean")
FORMAT_RATE = Rate("format_rate", "formatted")
"""Read from `Record.formatted`, not from its counts."""


def is_mean_score(metric: Metric) -> bool:
    """Whether a metric is the mean of each case's score, which is what races use."""
    return isinstance(metric, Mean) and metric.count is None


class Score(Struct, frozen=True):
    """How good an answer is."""

    value: float
    """From 0 to 1."""
    counts: dict[str, float] = {}
    """What metrics add up over cases."""
    detail: dict[str, Any] = {}
    """JSON data that explains it. Reports show `failures`, a list of reasons in words."""


class ScoringError(Exception):
    """An answer could not be scored, so the result is missing rather than wrong."""


class ScoringContext(Struct, frozen=True):
    """What a scorer may use besides the answer and the case."""

    judge: Judge | None = None
    """Calls the run's judging model, if it has one."""
    final: bool = True
    """False for a baseline, a vote's sample or a fallback's part, on which no judge is called."""
    output: str = ""
    """The raw reply that the answer was read from, if there was one."""
    context: tuple[Any, ...] | None = None
    """The passages that the application reported; else, unless the case has a column `context`,
    what its tools gave. None if neither is known."""
    tool_calls: tuple[dict[str, Any], ...] | None = None
    """Each call's `name`, `args` and any `result`, in order. None if they are not known."""
    steps: tuple[dict[str, Any], ...] | None = None
    """Each model and tool call's `kind`, `name`, `args`, `output` and `seconds`, in order."""
    conversation: tuple[dict[str, str], ...] = ()
    """For a case with `turns`, each `role` and `content` before the reply that is scored."""


class Scorer:
    """Scores one answer. It is the only part that sees the expected answer.

    Example:
        class Prefix(kurabe.Scorer):
            name = "prefix"

            async def __call__(self, answer, case, context):
                return kurabe.Score(answer is not None and answer.startswith(case.expected))
    """

    name: str
    """The name of the metric that is the mean of its scores."""
    uses_expected: bool = False
    """As one of a run's `checks`, it stands in for the task's own comparison with `expected`."""
    reusable: bool = False
    """Whether it runs no code of the user's, so that a finished run's scores may be replayed."""

    @property
    def identity(self) -> Any:
        """JSON data that changes when it could score differently."""
        return [self.name, state_hash(self)]

    def validate(self, case: Case) -> None:
        """Raise `KurabeError` if it could not score this case. Called before any model is."""

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        """Score an answer from 0 to 1. It is None when the arm gave none, which scores 0."""
        raise NotImplementedError

    def metrics(self) -> Sequence[Metric]:
        """What to report. Arms are compared on the first."""
        return (Mean(self.name),)


async def call_scorer(scorer: Scorer, answer: Any, case: Case, context: ScoringContext) -> Score:
    """Call a scorer that may be the user's. A crash or an invalid score raises `ScoringError`."""
    try:
        result = scorer(answer, case, context)
        score: Any = await result if inspect.isawaitable(result) else result
    except (Exception, SystemExit) as error:
        if type(error).__module__.startswith("kurabe."):  # Such as a judge's call failing.
            raise
        when = " on the answer None, which means that the arm gave none" if answer is None else ""
        raise ScoringError(f"{scorer.name} raised {said(usercode.describe(error))}{when}") from None
    if not isinstance(score, Score):
        raise ScoringError(f"{scorer.name} returned {said(repr(score))}, not a kurabe.Score")
    if (value := as_fraction(score.value)) is None:
        raise ScoringError(
            f"{scorer.name} gave the score {said(repr(score.value))}; it must be from 0 to 1"
        )
    try:
        counts = {str(name): float(count) for name, count in score.counts.items()}
        detail = msgspec.to_builtins(score.detail) if score.detail else {}
        valid = all(map(isfinite, counts.values())) and isinstance(detail, dict)
    except (TypeError, ValueError, AttributeError):
        valid = False
    if not valid:
        raise ScoringError(
            f"{scorer.name} returned {said(repr(score))}; its counts must be a dictionary of "
            "finite numbers, and its detail one of JSON data"
        )
    return Score(0.0 if answer is None else value, counts, detail)


def as_fraction(value: Any) -> float | None:
    """A boolean or a number from 0 to 1 as a float, or None for anything else, NaN included."""
    if getattr(value, "shape", None) == ():  # NumPy has its own booleans and numbers.
        value = value.item()
    if isinstance(value, Real) and -_ROUNDING <= float(value) <= 1 + _ROUNDING:
        return min(max(float(value), 0.0), 1.0)
    return None


def said(text: str) -> str:
    """Text from the user's code, made safe to store: short, encodable and free of keys."""
    return shorten(scrub(encodable(text)), 300)
