"""The `number` task: problems whose answer is one number, compared exactly or with a tolerance."""

import re
from collections.abc import Hashable
from fractions import Fraction
from typing import Any, ClassVar, Self

import msgspec
from msgspec import UNSET, UnsetType

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.text import as_text
from kurabe.reading.found import Found
from kurabe.reading.numbers import exact_number, find_number, read_number
from kurabe.reading.statements import Scanned, scan
from kurabe.scoring.base import Score
from kurabe.tasks.base import Reply, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.questions import Question, bad_expected, split_working

_UNIT_IN_BRACKETS = re.compile(r" ?[(（][^\d()（）]{1,30}[)）]\Z")
_UNIT_IN_WORDS = re.compile(r"\W?\d[\d,.]{0,30}(?: [a-z/]{1,20}){2,4}")


class Number(Question, frozen=True, kw_only=True):
    """Answers are decimal strings, so that no digit is lost to a float."""

    name: ClassVar[str] = "number"
    default_strategies: ClassVar[tuple[str, ...]] = (
        "zero",
        "cot",
        "cot(shots=4)",
        "vote(cot, n=5, stop=decided)",
    )
    display: ClassVar[Display] = Display(exact=True)
    section: ClassVar[str] = "number"
    takes: ClassVar[tuple[str, ...]] = ("tolerance",)

    tolerance: float | UnsetType = UNSET
    """How far an answer may be from the expected one, as a share of that."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        return cls(language=options.language, tolerance=options.tolerance or UNSET)

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        if (number := expected_number(case.expected)) is not None:
            return msgspec.structs.replace(case, expected=number)
        if has_unit_in_words(case.expected) and (number := read_number(scan(case.expected))):
            return msgspec.structs.replace(case, expected=number)
        # A worked solution that ends by stating its answer, as in "... The answer is 18."
        if isinstance(case.expected, str) and (worked := scan(case.expected)).statements:
            last = worked.statements[0]
            if (number := exact_number(last.text)) is not None:
                solution = case.solution or worked.text
                return msgspec.structs.replace(case, expected=number, solution=solution)
        raise bad_expected(case, "is not a number; for answers in words use --task qa")

    def find_answer(self, scanned: Scanned, reply: Reply) -> Found | None:
        return find_number(scanned, reply.fields.values())

    def is_only(self, written: str, answer: str) -> bool:
        return exact_number(written) == answer

    def answer_schema(self, fields: Fields) -> dict[str, Any]:
        return {"type": "number"}

    def answer_json(self, expected: Any) -> Any:
        return msgspec.Raw(expected)

    def key(self, answer: Any) -> Hashable:
        return expected_number(answer) or as_text(answer)

    def score(self, answer: Any, case: Case) -> Score:
        if self.tolerance is UNSET or (given := expected_number(answer)) is None:
            return super().score(answer, case)
        wanted, share = Fraction(case.expected), Fraction(repr(self.tolerance))
        return Score(float(abs(Fraction(given) - wanted) <= share * abs(wanted)))


def expected_number(value: Any) -> str | None:
    """The decimal string of a value that is one number, alone or as a list's only item."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if type(value) not in (str, int, float):
        return None
    return exact_number(text := as_text(value)) or exact_number(_UNIT_IN_BRACKETS.sub("", text))


def has_unit_in_words(value: Any) -> bool:
    """Whether a value is a number and a few words, as "5 square metres" is."""
    return isinstance(value, str) and _UNIT_IN_WORDS.fullmatch(value) is not None
