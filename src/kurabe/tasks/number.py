"""The `number` task: problems whose answer is one number, compared exactly."""

from collections.abc import Hashable
from typing import Any, ClassVar

import msgspec

from kurabe.core.case import Case, Fields, Language
from kurabe.core.text import as_text
from kurabe.reading.numbers import exact_number, read_number
from kurabe.reading.statements import Scanned, scan
from kurabe.tasks.base import Reply
from kurabe.tasks.display import Display
from kurabe.tasks.questions import Question, bad_expected, split_working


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
    instructions: ClassVar[dict[Language, str]] = {
        "en": "Solve the problem. Its answer is a single number.",
        "ja": "問題を解いてください。答えは一つの数です。",
    }
    answer_is: ClassVar[dict[Language, str]] = {"en": "the number, in digits", "ja": "答えの数字"}

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        if (number := expected_number(case.expected)) is not None:
            return msgspec.structs.replace(case, expected=number)
        # A worked solution that ends by stating its answer, as in "... The answer is 18."
        if isinstance(case.expected, str) and (worked := scan(case.expected)).statements:
            last = worked.statements[0]
            if (number := exact_number(last.text)) is not None:
                solution = case.solution or worked.text
                return msgspec.structs.replace(case, expected=number, solution=solution)
        raise bad_expected(case, "is not a number; for answers in words use --task qa")

    def find_answer(self, scanned: Scanned, reply: Reply) -> str | None:
        return read_number(scanned)

    def is_only(self, written: str, answer: str) -> bool:
        return exact_number(written) == answer

    def answer_schema(self, fields: Fields) -> dict[str, Any]:
        return {"type": "number"}

    def answer_json(self, expected: Any) -> Any:
        return msgspec.Raw(expected)

    def key(self, answer: Any) -> Hashable:
        return expected_number(answer) or as_text(answer)


def expected_number(value: Any) -> str | None:
    """The decimal string of a value that is one number, alone or as a list's only item."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return exact_number(as_text(value)) if type(value) in (str, int, float) else None
