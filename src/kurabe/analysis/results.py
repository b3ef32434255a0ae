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
_TEXTS = ("id", "case_hash", "output", "cause")  # A spreadsheet may have made numbers of these.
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


class _RowKey(Struct):
    """The columns of a row that say whose result it is, and in which format."""

    id: str
    arm: Annotated[int, Meta(ge=0)] = 0
    repeat: Annotated[int, Meta(ge=0)] = 0
    version: int = 0


def gather(name: str, rows: Iterable[dict[str, Any]]) -> Results:
    """Validate some rows, and group them by arm and case."""
    attempts: dict[int, dict[str, dict[int, CaseResult]]] = {}
    parts: dict[int, tuple[str, ...]] = {}
    task = ""
    for number, row in enumerate(rows, 1):
        place = f"{name}, row {number}"
        key, result = _read_row(row, place)
        named = tuple([as_text(row.get(part) or "") for part in ARM_PARTS])
        repeats = attempts.setdefault(key.arm, {}).setdefault(key.id, {})
        if parts.setdefault(key.arm, named) != named or key.repeat in repeats:
            raise KurabeError(
                f"{place}: case {key.id!r} of arm {key.arm} clashes with an earlier row. "
                "A rows file must hold one run."
            )
        repeats[key.repeat], task = result, as_text(row.get("task") or task)
    if not attempts:
        raise KurabeError(f"{name}: it holds no results. {_HINT}")
    arms = [
        ArmResults(arm, parts[arm], {id_: _merged([*each.values()]) for id_, each in cases.items()})
        for arm, cases in sorted(attempts.items())
    ]
    return Results(name, arms, task)


def _read_row(row: dict[str, Any], place: str) -> tuple[_RowKey, CaseResult]:
    empty = {name for name, value in row.items() if value in (None, "")} - {"answer", "expected"}
    values = {name: value for name, value in row.items() if name not in empty}
    values |= {name: as_text(values[name]) for name in _TEXTS if name in values}
    try:
        key = msgspec.convert(values, _RowKey, strict=False)
        if key.version > ROWS_VERSION:
            raise KurabeError(
                f"{place}: it is in version {key.version} of the rows format, and this kurabe "
                f"reads up to {ROWS_VERSION}. Upgrade kurabe."
            )
        result = msgspec.convert(
            {"score": None} | values | {"repeats": 1}, CaseResult, strict=False
        )
    except msgspec.ValidationError as error:
        raise KurabeError(f"{place}: this is not a row of results: {error}. {_HINT}") from None
    if result.score is None and result.status != "error":
        raise KurabeError(f"{place}: its status is {result.status!r}, but it has no score.")
    score = None if result.status == "error" else result.score
    failures = [] if score == 1 else _reasons(result, values.get("cause", ""))
    tags = {axis: as_text(value) for axis, value in result.tags.items()}
    return key, replace(result, score=score, failures=failures, passes=int(score == 1), tags=tags)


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
