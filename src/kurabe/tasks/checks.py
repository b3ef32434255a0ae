"""The `checks` task: a free reply, held to what each case says it must and must not contain."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text
from kurabe.data.source import Columns
from kurabe.reading.reasoning import visible_text
from kurabe.scoring.base import Judge, Score, ScoringError
from kurabe.scoring.metrics import Metric, Rate
from kurabe.tasks.base import Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.check_reply import score_text
from kurabe.tasks.check_review import function_failure, rubric_failure, with_functions_found
from kurabe.tasks.check_rules import checked, meant_check

_FORMATS = {
    ("en", "visible"): (
        'First think it through step by step. Then start a new line with "Reply:" and write your '
        "reply. Only what follows it will be seen."
    ),
    ("en", "silent"): "Think it through step by step, but write only your reply.",
    ("ja", "visible"): (
        "まず順を追って考えてください。そのあと改行して「回答:」と書き、続けて回答を書いてください。"
        "相手に見えるのは「回答:」より後だけです。"
    ),
    ("ja", "silent"): "順を追って考えたうえで、回答だけを書いてください。",
}
_MARKER = re.compile(
    r"(?:^[ \t>#*]{0,8}+|(?<=[.!?。]) ?\*{0,2})"
    r"(?:final |最終)?(?:reply|answer|response|回答|答え|返答)"
    r"\*{0,2} ?[:：]\*{0,2}",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_SENTENCE = re.compile(r"\n|[.!?]\s|[。！？].")


class Checks(Task, frozen=True, kw_only=True):
    """A reply passes when it meets every check of its case."""

    name: ClassVar[str] = "checks"
    column_kinds: ClassVar[Columns] = Columns(checks=True)
    free_text: ClassVar[bool] = True
    # An eval set tests the prompt as it is deployed.
    default_strategies: ClassVar[tuple[str, ...]] = ("zero",)
    reusable: ClassVar[bool] = False

    has_judge: bool = False

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        return cls(language=options.language, has_judge=options.has_judge)

    def prepare(self, case: Case) -> Case:
        """Validate the checks. An `expected` reply is hidden, and stands in if there are none."""
        where = f"{case.place} (case {case.id!r})" if case.place else f"Case {case.id!r}"
        for field in (*case.fields, *case.extra):
            if meant := meant_check(field):
                raise KurabeError(
                    f"{where}: there is no check {field!r}. Did you mean {meant!r}? "
                    "If it is an input, give it another name."
                )
        fields = dict(case.fields)
        expected = fields.pop("expected", None)
        expected = expected if case.expected is None else case.expected
        expected = None if expected in (None, "") else as_text(expected)
        checks = _checked(case.checks, where) or _checked({"must_include": expected}, where)
        if not checks:
            raise KurabeError(
                f"{where}: it has no check, so any reply would pass. Add one such as must_include, "
                "or mark the case `draft: true`."
            )
        if "rubric" in checks and not self.has_judge:
            raise KurabeError(f"{where}: a rubric needs a model to judge it. Add --judge MODEL.")
        case = replace(case, fields=fields, expected=expected, checks=checks)
        return with_functions_found(case, where) if "function" in checks else case

    def instruction(self) -> str:
        return ""

    def reply_format(self, style: Style) -> str:
        return _FORMATS.get((self.language, style.thinking), "")

    def show_answer(self, case: Case, style: Style) -> str:
        if case.expected is None:
            raise KurabeError(
                f"{case.place}: to serve as an example, a case needs an `expected` reply to show."
            )
        if style.thinking != "visible":
            return as_text(case.expected)
        marker = "回答" if self.language == "ja" else "Reply"
        return f"{case.solution}\n{marker}: {case.expected}".lstrip()

    def max_tokens(self, fields: Fields, style: Style) -> int:
        return 1536 if style.thinking == "visible" else 1024

    def read(self, reply: Reply) -> Reading | None:
        """The reply less any reasoning. One that was cut off could pass only by luck."""
        text = visible_text(reply.text)
        if reply.cut or not text:
            return None
        if reply.style.thinking != "visible":
            return Reading(text, formatted=True)
        if markers := list(_MARKER.finditer(text)):
            reason, answer = text[: markers[-1].start()], text[markers[-1].end() :].strip()
            return Reading(answer, formatted=True, reason=reason.strip()) if answer else None
        # Unmarked, it is known to be free of reasoning only if that had its own block, or no room.
        apart = text != reply.text.strip() or not _NEXT_SENTENCE.search(text)
        return Reading(text, formatted=False) if apart else None

    def score(self, answer: Any, case: Case) -> Score:
        """Score on the text checks alone; `review` adds functions and rubrics."""
        if not (reply := _reply(answer)):
            return Score(0.0, detail={"failures": ["gives no reply to check"]})
        return score_text(reply, case)

    async def review(self, answer: Any, case: Case, judge: Judge | None) -> Score:
        score = self.score(answer, case)
        if not (reply := _reply(answer)):
            return score
        found = [await function_failure(f, reply, case) for f in case.checks.get("function", ())]
        for rubric in case.checks.get("rubric", ()):
            if judge is None:
                raise ScoringError("a rubric needs a model to judge it; add --judge MODEL")
            found.append(await rubric_failure(rubric, reply, case, judge))
        if not any(found):
            return score
        failures = [*score.detail.get("failures", ()), *filter(None, found)]
        return Score(0.0, score.counts, {"failures": failures})

    def metrics(self) -> Sequence[Metric]:
        return (
            Rate("accuracy"),
            Rate("made_up_rate", "made_up"),
            Rate("needless_refusal_rate", "needless_refusal"),
        )


def _checked(checks: dict[str, Any], where: str) -> dict[str, Any]:
    kept = {}
    for name, value in checks.items():
        try:
            kept[name] = checked(name, value)
        except ValueError as error:
            raise KurabeError(f"{where}: {name} {error}") from None
    return {name: value for name, value in kept.items() if value is not None}


def _reply(answer: Any) -> str:
    return "" if answer is None else visible_text(as_text(answer))
