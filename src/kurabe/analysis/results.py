"""Reading rows as one result for each arm and case: the input of a diff or a gate."""

from collections import defaultdict
from collections.abc import Iterable
from math import fsum, nan
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from kurabe.analysis.rows import ROWS_VERSION
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import Judging
from kurabe.core.outcome import Status
from kurabe.core.text import as_text
from kurabe.scoring.base import Metric
from kurabe.scoring.described import restore_metric

ARM_PARTS = ("model", "prompt", "strategy", "noise")
_HINT = "A rows file is written by `kurabe run --out FILE` or `kurabe export`."


class CaseResult(Struct, frozen=True):
    """How one arm did on one case. The reply shown is that of its worst repeat."""

    status: Status
    score: float | None
    """The mean over its repeats; None if any of them was an error."""
    output: str = ""
    answer: Any = None
    expected: Any = None
    failures: list[str] = []
    """Why it did not pass, in words."""
    passes: int = 0
    repeats: int = 1
    case_hash: str = ""
    tags: dict[str, Any] = {}
    group: str = ""
    attempts: list[tuple[float | None, dict[str, float]]] | UnsetType = UNSET
    """Each repeat's score and counts."""

    @property
    def passed(self) -> bool:
        """It had full marks on every repeat."""
        return self.passes == self.repeats

    @property
    def failed(self) -> bool:
        """It was scored, and did not pass. An error is neither."""
        return self.score is not None and not self.passed


class ArmResults(Struct, frozen=True):
    """One arm's result for each case, by id."""

    index: int
    parts: tuple[str, ...]
    """Its value of each of `ARM_PARTS`; "" for those that it lacks."""
    cases: dict[str, CaseResult]
    seconds: list[float] = []
    """What each scored attempt took; NaN where that is not known."""

    @property
    def name(self) -> str:
        return " ".join(filter(None, self.parts)) or f"arm {self.index}"

    @property
    def scores(self) -> list[float]:
        """The score of each case that has one."""
        return [case.score for case in self.cases.values() if case.score is not None]


class Results(Struct, frozen=True):
    """A run's rows, gathered so that a case counts once."""

    name: str
    arms: list[ArmResults]
    task: str = ""
    raced: bool = False
    largest_group: int = 1
    """The size against which a race scaled its bets."""
    drawn: int = 0
    """How many cases the run drew; 0 for a rows file, which does not say."""
    gap: str = ""
    """If the run did not reach its end, a sentence that says so."""
    rejected: bool = False
    """The run had a gate of its own, which it did not pass."""
    resumed: bool = False
    """The run kept replies that the user's code gave in an earlier invocation."""
    metric: Metric | None = None
    """What the run compared, unless that is the mean of the scores."""
    judging: Judging | None = None
    """None if no judge was called, or the rows do not say."""

    @property
    def ids(self) -> set[str]:
        """The cases that any arm ran."""
        return {id_ for arm in self.arms for id_ in arm.cases}

    @property
    def errors(self) -> list[str]:
        """The cases that had an error, once for each arm on which they did."""
        return [id_ for arm in self.arms for id_, case in arm.cases.items() if case.score is None]


class _Row(Struct):
    """The columns that are read. A spreadsheet may have emptied a cell, or made text a number."""

    id: str | int | float | bool
    status: Status
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    arm: Annotated[int, Meta(ge=0)] | None = None
    repeat: Annotated[int, Meta(ge=0)] | None = None
    failures: list[str] | None = None
    tags: dict[str, Any] | None = None
    output: Any = None
    answer: Any = None
    expected: Any = None
    cause: Any = None
    case_hash: Any = None
    group: Any = None
    counts: dict[str, float] | None = None
    metric: dict[str, Any] | None = None
    seconds: float | None = None


def gather(name: str, rows: Iterable[dict[str, Any]]) -> Results:
    """Validate some rows, and group them by arm and case."""
    attempts: dict[int, dict[str, dict[int, CaseResult]]] = {}
    parts: dict[int, tuple[str, ...]] = {}
    seconds: dict[int, list[float]] = defaultdict(list)
    task, metric, judging = "", None, None
    for number, values in enumerate(rows, 1):
        row = _validated(values, f"{name}, row {number}")
        arm, repeat = row.arm or 0, row.repeat or 0
        named = tuple([as_text(values.get(part) or "") for part in ARM_PARTS])
        repeats = attempts.setdefault(arm, {}).setdefault(as_text(row.id), {})
        if parts.setdefault(arm, named) != named or repeat in repeats:
            raise KurabeError(
                f"{name}, row {number}: case {row.id!r} of arm {arm} clashes with an earlier row. "
                "A rows file must hold one run."
            )
        if row.metric and metric is None:
            metric = restore_metric(row.metric, f"{name}, row {number}")
        if values.get("judge") and judging is None:
            judging = Judging(as_text(values["judge"]), as_text(values.get("rubrics") or ""))
        if row.status != "error":
            seconds[arm].append(nan if row.seconds is None else row.seconds)
        repeats[repeat], task = _result(row), as_text(values.get("task") or task)
    if not attempts:
        raise KurabeError(f"{name}: it holds no results. {_HINT}")
    arms = [
        ArmResults(
            arm,
            parts[arm],
            {id_: _merged([*each.values()]) for id_, each in cases.items()},
            seconds[arm],
        )
        for arm, cases in sorted(attempts.items())
    ]
    return Results(name, arms, task, metric=metric, judging=judging)


def _validated(values: dict[str, Any], place: str) -> _Row:
    try:
        version = msgspec.convert(values.get("version") or 0, int, strict=False)
        if version > ROWS_VERSION:
            raise KurabeError(
                f"{place}: it is in version {version} of the rows format, and this kurabe reads "
                f"up to {ROWS_VERSION}. Upgrade kurabe."
            )
        row = msgspec.convert(values, _Row, strict=False)
    except msgspec.ValidationError as error:
        raise KurabeError(f"{place}: this is not a row of results: {error}. {_HINT}") from None
    if row.score is None and row.status != "error":
        raise KurabeError(f"{place}: its status is {row.status!r}, but it has no score.")
    return row


def _result(row: _Row) -> CaseResult:
    score = None if row.status == "error" else row.score
    return CaseResult(
        row.status,
        score,
        "" if row.output is None else as_text(row.output),
        row.answer,
        row.expected,
        failures=[] if score == 1 else _reasons(row),
        passes=int(score == 1),
        case_hash=as_text(row.case_hash or ""),
        tags={axis: as_text(value) for axis, value in (row.tags or {}).items()},
        group="" if row.group is None else as_text(row.group),
        attempts=[(score, row.counts or {})],
    )


def _reasons(row: _Row) -> list[str]:
    if row.status != "answered":
        return [f"{row.status}: {row.cause}" if row.cause else row.status]
    if row.failures or row.expected is None:
        return row.failures or []
    return [f"answered {as_text(row.answer)}, expected {as_text(row.expected)}"]


def _merged(repeats: list[CaseResult]) -> CaseResult:
    """A case's worst repeat, with the mean score and the number of passes."""
    if len(repeats) == 1:
        return repeats[0]
    scores = [-1.0 if each.score is None else each.score for each in repeats]
    mean = None if min(scores) < 0 else fsum(scores) / len(scores)
    worst = repeats[scores.index(min(scores))]
    attempts = [attempt for each in repeats for attempt in each.attempts or ()]
    return replace(
        worst, score=mean, passes=scores.count(1), repeats=len(scores), attempts=attempts
    )
