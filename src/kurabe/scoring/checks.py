"""Running a mapping of checks: those on the text, the user's functions and a judge's rubrics."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.core import usercode
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.judgement import JUDGED, UNGRADED
from kurabe.core.objects import state_hash
from kurabe.core.text import as_text
from kurabe.data.columns import column_key
from kurabe.reading.reasoning import visible_text
from kurabe.scoring.base import (
    Metric,
    Rate,
    Score,
    Scorer,
    ScoringContext,
    ScoringError,
    as_fraction,
    said,
)
from kurabe.scoring.rubrics import rubrics_of
from kurabe.scoring.rules import require_workable
from kurabe.scoring.text import NO_REPLY, is_model_answer, score_text
from kurabe.scoring.tool_calls import CALL_CHECKS, call_failures, unreported

FUNCTION_SECONDS = 60
_FOLDER = "_cases_folder"
_OF_THE_ATTEMPT = ("context", "tool_calls", "steps", "conversation")
BEYOND_TEXT = CALL_CHECKS | {"function", "rubric"}


class CheckFunction:
    """The user's function, which takes the reply and then whatever it names."""

    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self.function, self.label = function, label
        try:
            signature = inspect.signature(function)
            signature.bind_partial("reply")
        except (TypeError, ValueError):
            raise KurabeError(
                f"The check {label} must be a function whose first parameter takes the reply."
            ) from None
        first, *rest = signature.parameters.values()
        self._first = first.name
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in rest)
        named = [each for each in rest if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self.names = {each.name for each in named}
        self._required = [each.name for each in named if each.default is each.empty]

    def validate(self, case: Case, *, needs_expected: bool) -> None:
        """Refuse a case that has nothing for one of the function's parameters."""
        given = self._arguments(case, "")
        if needs_expected and given.get("expected") is None:
            given.pop("expected", None)
        if missing := [n for n in self._required if n not in given and n not in _OF_THE_ATTEMPT]:
            columns = case.fields | case.extra | case.withheld
            known = [*(name for name in columns if name != _FOLDER), "output"]
            known += ["expected"] if case.expected is not None else []
            known += [name for name in _OF_THE_ATTEMPT if name not in known]
            raise KurabeError(
                f"{place_of(case)}: the check {self.label} takes {missing[0]!r}, which this case "
                f"does not have. After the reply, a check may name: {', '.join(known)}. "
                "Give a parameter a default if only some cases have it."
            )

    def needs(self, case: Case) -> set[str]:
        """What an arm must report for it, because the case has no such column."""
        return {"context", "tool_calls"} & {*self._required} - self._arguments(case, "").keys()

    async def __call__(
        self, answer: Any, case: Case, output: str, context: ScoringContext
    ) -> tuple[float, str]:
        """The function's score, and why it is not 1."""
        arguments = self._arguments(case, output)
        for name in self.names.intersection(_OF_THE_ATTEMPT):
            # A column of the same name keeps its place, unless the application gives a context.
            known = getattr(context, name)
            if known is not None and (name == "context" or name not in arguments):
                arguments[name] = list(known)
            elif name in self._required and name not in arguments:
                raise ScoringError(unreported(self.label, name))
        # Copies, so that a function that changes its arguments cannot change the case.
        answer, arguments = msgspec.to_builtins((answer, arguments))
        try:
            async with asyncio.timeout(FUNCTION_SECONDS):
                verdict = await usercode.call(self.function, answer, **arguments)
        except AssertionError as error:
            verdict = str(error) or False
        except (Exception, SystemExit) as error:
            raise ScoringError(f"{self.label} raised {said(usercode.describe(error))}") from None
        if isinstance(verdict, str) and verdict.strip():
            return 0.0, f"is rejected by {self.label}: {said(verdict)}"
        if (value := as_fraction(verdict)) is None:
            raise ScoringError(
                f"{self.label} returned {said(repr(verdict))}; "
                "it must return True, False, a reason or a number from 0 to 1"
            )
        return value, f"{f'gets {value:.3g} from' if value else 'is rejected by'} {self.label}"

    def _arguments(self, case: Case, output: str) -> dict[str, Any]:
        columns = case.withheld | case.extra | case.fields
        offered = {"output": output, "expected": case.expected}
        offered |= {column_key(name): value for name, value in columns.items()} | columns
        return {
            name: value
            for name, value in offered.items()
            if name in self.names
            or (self._takes_any and name in case.fields and name != self._first)
        }


class CaseChecks(Scorer):
    """Each case's own checks. `expected` is one more, unless a check is given it."""

    name = "accuracy"
    identity = None

    def __init__(self, *, includes_expected: bool = True) -> None:
        self._includes_expected = includes_expected

    def applies(self, case: Case) -> bool:
        """Whether the case has anything to check."""
        return bool(case.checks) or (self._includes_expected and case.expected is not None)

    def validate(self, case: Case) -> None:
        require_workable(case.checks, place_of(case))
        for function in functions_of(case):
            function.validate(case, needs_expected=False)
        _validate(case.checks, case)

    def score_text(self, answer: Any, case: Case) -> Score:
        """The score on all but the functions and rubrics."""
        includes = self._includes_expected and case.expected is not None and not given_to(case)
        return score_text(_text(answer), case, case.expected if includes else None)

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        score = self.score_text(answer, case)
        if not context.final or case.checks.keys().isdisjoint(BEYOND_TEXT):
            return score
        reply = _text(answer)
        if case.expected is None and _calls_suffice(answer, case, functions_of(case), context):
            score = Score(1.0)
        return await _with_calls(self.name, score, reply, reply, functions_of(case), case, context)

    def metrics(self) -> Sequence[Metric]:
        return (
            Rate("accuracy"),
            Rate("made_up_rate", "made_up", higher_is_better=False),
            Rate("needless_refusal_rate", "needless_refusal", higher_is_better=False),
        )


class SetChecks(Scorer):
    """One entry of a run's `checks`, which applies to every case."""

    def __init__(
        self, name: str, checks: dict[str, Any], functions: Sequence[CheckFunction], *, raw: bool
    ) -> None:
        """With `raw`, text checks and rubrics see the whole reply, not the answer read from it."""
        self.name, self._checks, self._functions, self._raw = name, checks, functions, raw
        self.rubrics = rubrics_of(checks)
        self.uses_expected = _given_expected(checks, functions) is not None
        self.reusable = not functions and "rubric" not in checks

    @property
    def identity(self) -> Any:
        hashes = [state_hash(each.function) for each in self._functions]
        return [self.name, self._checks, hashes]

    def validate(self, case: Case) -> None:
        for function in self._functions:
            function.validate(case, needs_expected=True)
        _validate(self._checks, case)

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        if "rubric" in self._checks and not context.final:
            raise ScoringError("a rubric judges only an arm's final reply")
        if not (context.final or CALL_CHECKS.isdisjoint(self._checks)):
            raise ScoringError("tool calls are checked only for a whole attempt")
        case = replace(case, checks=self._checks)
        if answer is None:
            return await _with_calls(self.name, NO_REPLY, None, "", (), case, context)
        reply = judged_reply(answer, context.output, raw=self._raw)
        score = score_text(reply, case) if self._checks or not reply else Score(1.0)
        score = Score(score.value, detail=score.detail)
        if _calls_suffice(answer, case, self._functions, context):
            score = Score(1.0)
        return await _with_calls(self.name, score, answer, reply, self._functions, case, context)


def judged_reply(answer: Any, output: str, *, raw: bool) -> str:
    """What a rubric is about: the answer, or with `raw` the reply that it was read from."""
    return _text(output if raw and output and answer is not None else answer)


def place_of(case: Case) -> str:
    """A case as messages name it."""
    return f"{case.place} (case {case.id!r})" if case.place else f"Case {case.id!r}"


def given_to(case: Case) -> str | None:
    """Which of a prepared case's own checks stand in for its expected answer, if any do."""
    given = _given_expected(case.checks, functions_of(case))
    return given or ("text" if is_model_answer(case) else None)


def _given_expected(checks: dict[str, Any], functions: Sequence[CheckFunction]) -> str | None:
    if checks.get("equals") is True:
        return "equals"
    if "rubric" in checks and any(rubric.uses_expected for rubric in rubrics_of(checks)):
        return "rubric"
    return "function" if any("expected" in each.names for each in functions) else None


def _validate(checks: dict[str, Any], case: Case) -> None:
    """Refuse a case that lacks what some checks need."""
    if checks.get("equals") is True and case.expected is None:
        raise KurabeError(
            f"{place_of(case)}: `equals: true` needs an expected answer, and this case has none."
            " Name its column with --expected."
        )
    for rubric in rubrics_of(checks):
        rubric.validate(case, place_of(case))


def with_functions_found(case: Case) -> Case:
    """Check that a case's functions load, from beside its file or else the working directory."""
    folder = Path(case.place.rpartition(", ")[0]).parent
    if any((folder / each.rpartition(":")[0]).is_file() for each in case.checks["function"]):
        # Not among the checks: their hash must be the same from any working directory.
        case = replace(case, extra={_FOLDER: str(folder)} | case.extra)
    try:
        functions_of(case)
    except KurabeError as error:
        raise KurabeError(f"{place_of(case)}: function cannot be loaded: {error}") from None
    return case


def functions_of(case: Case) -> list[CheckFunction]:
    """The functions that a prepared case names."""
    found = []
    for reference in case.checks.get("function", ()):
        file, _, name = reference.rpartition(":")
        beside = Path(case.extra.get(_FOLDER, ""), file)
        function = usercode.load_object(f"{beside}:{name}" if beside.is_file() else reference)
        found.append(CheckFunction(function, reference))
    return found


def _calls_suffice(
    answer: Any, case: Case, functions: Sequence[CheckFunction], context: ScoringContext
) -> bool:
    """Whether a reply is only tool calls, and its checks are about nothing else."""
    if (
        answer != ""
        or not context.tool_calls
        or not case.checks.keys() <= CALL_CHECKS | {"function"}
    ):
        return False
    return all(not each.names.isdisjoint(("tool_calls", "steps")) for each in functions)


async def _with_calls(
    name: str,
    score: Score,
    answer: Any,
    reply: str,
    functions: Sequence[CheckFunction],
    case: Case,
    context: ScoringContext,
) -> Score:
    """The lowest of a score, the tool calls', the functions' and the rubrics' of the reply."""
    rubrics, results = rubrics_of(case.checks), []
    replied = bool(reply or score.value)
    if not CALL_CHECKS.isdisjoint(case.checks) and (replied or context.tool_calls is not None):
        results = [(0.0, why) for why in call_failures(case.checks, context.tool_calls)]
    if replied:
        output = context.output or reply
        results += [await function(answer, case, output, context) for function in functions]
    counts = score.counts
    if "scale" in case.checks:
        counts = counts | {UNGRADED: min([score.value, *(value for value, _ in results)])}
    if replied:
        judged = [await rubric.judge(reply, case, context) for rubric in rubrics]
        results += [(j.score, rubric.failure(j)) for rubric, j in zip(rubrics, judged, strict=True)]
    else:
        judged = [rubric.unanswered() for rubric in rubrics]
    detail = score.detail | ({JUDGED + name: msgspec.to_builtins(judged)} if judged else {})
    if short := [(value, why) for value, why in results if value < 1]:
        detail["failures"] = [*detail.get("failures", ()), *(why for _, why in short)]
    return Score(min([score.value, *(value for value, _ in short)]), counts, detail)


def _text(answer: Any) -> str:
    return "" if answer is None else visible_text(as_text(answer))
