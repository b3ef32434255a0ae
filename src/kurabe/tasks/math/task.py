"""How the `math` task poses a problem, and reads and scores the reply."""

import asyncio
import re
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.text import as_text
from kurabe.reading.formulas import as_latex, last_box, plain_form, read_formula
from kurabe.reading.jsontext import strict_json
from kurabe.reading.reasoning import visible_text
from kurabe.reading.statements import scan
from kurabe.scoring.base import Metric, Rate, Score, Scorer, ScoringContext
from kurabe.tasks.base import Reading, Reply, Style, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.math import algebra
from kurabe.tasks.questions import Question, bad_expected, split_working
from kurabe.tasks.wording import wording

_INTEGER = re.compile(r"-?[1-9]\d{0,99}|0")
_BASE = re.compile(r"[\d.]+_\{?(\d+)\}?")
_JSON_ANSWER = re.compile(r'"answer": ?"[^"\n]*+')
_COMMAND = re.compile(r"(?<!\\)\\(?=[bfrt][a-z]|neq?\b)")
"""A command such as \\frac, which JSON would read as a control character and "rac"."""
_PROSE = re.compile(r"(?:[A-Za-z]{2,}[ ,.]+){6}|[ぁ-ん].{0,40}。")


class Math(Question, frozen=True, kw_only=True):
    """An answer is LaTeX, and is right if Math-Verify finds it equivalent to the expected one."""

    name: ClassVar[str] = "math"
    section: ClassVar[str] = "math"
    default_strategies: ClassVar[tuple[str, ...]] = (
        "zero",
        "cot",
        "cot(shots=4)",
        "vote(cot, n=5, stop=decided)",
    )
    display: ClassVar[Display] = Display()

    @property
    def words(self) -> dict[str, Any]:
        own = wording("structured", self.language)[self.section]
        return {**super().words, self.section: own}

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        algebra.require_library()
        return cls(language=options.language)

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        value = case.expected
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if type(value) not in (str, int, float):
            raise bad_expected(case, "is not one formula")
        text, solution = as_text(value), case.solution
        if (boxed := last_box(text)) is not None:
            text, solution = boxed, solution or text
        elif "\\boxed" in text or text.count("{") - text.count("\\{") != text.count(
            "}"
        ) - text.count("\\}"):
            raise bad_expected(case, "has a brace or a box that is not closed")
        elif _PROSE.search(re.sub(r"\\text\w* ?\{[^{}]*\}", "", text)):
            raise bad_expected(case, r"is a text with no \boxed{} answer")
        latex = as_latex(text)
        if fault := algebra.past_limits(latex) if latex else "is empty":
            raise bad_expected(case, fault)
        return replace(case, expected=latex, solution=solution)

    def reply_format(self, style: Style) -> str:
        if style.constrained or style.bare:
            return super().reply_format(style)
        form = self.words[self.section]["last_boxed" if style.thinking == "visible" else "boxed"]
        return (" " if self.language == "en" else "").join((self.words[style.thinking], form))

    def show_answer(self, case: Case, style: Style) -> str:
        if style.constrained or style.bare:
            return super().show_answer(case, style)
        working = case.solution if style.thinking == "visible" else ""
        boxed = rf"\boxed{{{case.expected}}}"
        return working if last_box(working) else f"{working}\n{boxed}".lstrip()

    def max_tokens(self, fields: Fields, style: Style) -> int:
        return 2048 if style.thinking == "visible" else 256

    def answer_end(self, style: Style) -> str:
        return r"\\boxed\{.*\}.*\n"

    def read(self, reply: Reply) -> Reading | None:
        escaped = _JSON_ANSWER.sub(lambda found: _COMMAND.sub(r"\\\\", found[0]), reply.text)
        if (answer := read_formula(scan(escaped, cut=reply.cut))) is None:
            return None
        text, style = visible_text(reply.text), reply.style
        if style.constrained:
            members = strict_json(text)
            return Reading(answer, isinstance(members, dict) and "answer" in members)
        lines = text.rstrip("$\\] \n").split("\n")
        kept = style.thinking == "visible" or len(text.strip("$\\[] \n").split("\n")) == 1
        return Reading(answer, kept and (style.bare or last_box(lines[-1]) is not None))

    def key(self, answer: Any) -> Hashable:
        latex = as_text(answer)
        return hex(int(latex)) if _INTEGER.fullmatch(latex) else algebra.fingerprint(latex)

    def scorers(self) -> Sequence[Scorer]:
        return (_Equivalence(),)

    def score(self, answer: Any, case: Case) -> Score:
        return _at_sight(answer, case.expected) or _by_algebra(answer, case.expected)


class _Equivalence(Scorer):
    """Waits for the algebra in a thread, so that calls go on meanwhile."""

    name = "math"
    identity = None
    reusable = True

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        plain = _at_sight(answer, case.expected)
        return plain or await asyncio.to_thread(_by_algebra, answer, case.expected)

    def metrics(self) -> Sequence[Metric]:
        return (Rate("accuracy"),)


def _at_sight(answer: Any, expected: str) -> Score | None:
    """The score, where it takes no algebra."""
    if answer is None:
        return Score(0.0)
    if plain_form(given := as_text(answer)) == plain_form(expected):
        return Score(1.0)
    bases = [_BASE.fullmatch(each) for each in (given, expected)]
    if bases[0] and bases[1] and bases[0][1] != bases[1][1]:  # Math-Verify drops the base.
        return Score(0.0)
    return Score(0.0) if _INTEGER.fullmatch(given) and _INTEGER.fullmatch(expected) else None


def _by_algebra(answer: Any, expected: str) -> Score:
    try:
        return Score(float(algebra.equivalent(expected, as_text(answer))))
    except algebra.TooHard as fault:
        return Score(0.0, detail={"failures": [f"the answer {fault}, so it counts as wrong"]})
