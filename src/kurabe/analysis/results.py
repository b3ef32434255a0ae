"""Reading rows as one result for each arm and case: the input of a diff or a gate."""

from collections.abc import Iterable
from math import fsum
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from kurabe.analysis.rows import ROWS_VERSION
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Status
from kurabe.core.text import as_text

ARM_PARTS = ("model", "prompt", "strategy", "noise")
_HINT = "A rows file is written by `kurabe run --out FILE` or `kurabe export`."


class CaseResult(Struct, frozen=True):
    """How one arm did on one case. The reply shown is that of its worst repeat."""

    status: Status
    score: Annotated[float, Meta(ge=0, le=1)] | None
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
    drawn: int = 0
    """How many cases the run drew; 0 for a rows file, which does not say."""
    gap: str = ""
    """If the run did not reach its end, a sentence that says so."""
    rejected: bool = False
    """The run had a gate of its own, which it did not pass."""

    @property
    def ids(self) -> set[str]:
        """The cases that any arm ran."""
        return {id_ for arm in self.arms for id_ in arm.cases}

    @property
    def errors(self) -> list[str]:
        """The cases that had an error, once for each arm on which they did."""
        return [id_ for arm in self.arms for id_, case in arm.cases.items() if case.score is None]


def gather(name: str, rows: Iterable[dict[str, Any]]) -> Results:
    """Validate some rows, and group them by arm and case."""
    attempts: dict[int, dict[str, dict[int, CaseResult]]] = {}
    parts: dict[int, tuple[str, ...]] = {}
    task = ""
    for number, row in enumerate(rows, 1):
        try:
            arm, repeat = _index(row, "arm"), _index(row, "repeat")
            result = _attempt(row)
        except ValueError as error:
            raise KurabeError(f"{name}, row {number}: {error}") from None
        named = tuple([as_text(row.get(part) or "") for part in ARM_PARTS])
        repeats = attempts.setdefault(arm, {}).setdefault(_text(row, "id"), {})
        if parts.setdefault(arm, named) != named or repeat in repeats:
            raise KurabeError(
                f"{name}, row {number}: case {row['id']!r} of arm {arm} clashes with an earlier "
                "row. A rows file must hold one run."
            )
        repeats[repeat], task = result, _text(row, "task") or task
    if not attempts:
        raise KurabeError(f"{name}: it holds no results. {_HINT}")
    arms = [
        ArmResults(arm, parts[arm], {id_: _merged([*each.values()]) for id_, each in cases.items()})
        for arm, cases in sorted(attempts.items())
    ]
    return Results(name, arms, task)


def _text(row: dict[str, Any], column: str) -> str:
    return "" if (value := row.get(column)) is None else as_text(value)


def _index(row: dict[str, Any], column: str) -> int:
    """A column's whole number, which a spreadsheet may have written as 1.0. It is 0 if absent."""
    if type(value := row.get(column)) is int and value >= 0:
        return value
    if not (text := _text(row, column).removesuffix(".0") or "0").isdecimal():
        raise ValueError(f"this is not a row of results: its {column} is {text[:40]!r}. {_HINT}")
    return int(text)


def _attempt(row: dict[str, Any]) -> CaseResult:
    """The result of one row. A row that is not one raises `ValueError`."""
    if (version := _index(row, "version")) > ROWS_VERSION:
        raise ValueError(
            f"it is in version {version} of the rows format, and this kurabe reads up to "
            f"{ROWS_VERSION}. Upgrade kurabe."
        )
    if row.get("id") is None or row.get("status") is None:
        raise ValueError(f"this is not a row of results: it needs an id and a status. {_HINT}")
    values = row | {
        "score": row.get("score"),
        "output": _text(row, "output"),
        "case_hash": _text(row, "case_hash"),
        "failures": row.get("failures") or [],
        "tags": row.get("tags") or {},
        "repeats": 1,
    }
    try:
        result = msgspec.convert(values, CaseResult, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"this is not a row of results: {error}. {_HINT}") from None
    if result.score is None and result.status != "error":
        raise ValueError(f"its status is {result.status!r}, but it has no score.")
    score = None if result.status == "error" else result.score
    failures = [] if score == 1 else _reasons(result, _text(row, "cause"))
    tags = {axis: as_text(value) for axis, value in result.tags.items()}
    return replace(result, score=score, failures=failures, passes=int(score == 1), tags=tags)


def _reasons(result: CaseResult, cause: str) -> list[str]:
    if result.status != "answered":
        return [f"{result.status}: {cause}" if cause else result.status]
    if result.failures or result.expected is None:
        return result.failures
    return [f"answered {as_text(result.answer)}, expected {as_text(result.expected)}"]


def _merged(repeats: list[CaseResult]) -> CaseResult:
    """A case's worst repeat, with the mean score and the number of passes."""
    if len(repeats) == 1:
        return repeats[0]
    scores = [-1.0 if each.score is None else each.score for each in repeats]
    mean = None if min(scores) < 0 else fsum(scores) / len(scores)
    worst = repeats[scores.index(min(scores))]
    return replace(worst, score=mean, passes=scores.count(1), repeats=len(scores))
