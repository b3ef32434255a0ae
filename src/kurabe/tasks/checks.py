"""The `checks` task: a free reply, held to what each case says it must and must not contain."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Self

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text
from kurabe.data.source import Columns
from kurabe.reading.whole import read_whole
from kurabe.scoring.base import Score, Scorer
from kurabe.scoring.checks import CaseChecks, given_to, place_of, with_functions_found
from kurabe.scoring.rules import checked_all, meant_check
from kurabe.tasks.base import Reading, Reply, Style, Task, TaskOptions
from kurabe.tasks.wording import wording

_SCORER = CaseChecks()
_USES_OF_EXPECTED = {
    None: "the reply must include it",
    "text": "it is a model answer, of which the case's checks say what the reply must have",
    "equals": "the reply must equal it",
    "function": "it is given to the case's function",
    "rubric": "the judge holds the reply to it as the reference",
}


class Checks(Task, frozen=True, kw_only=True):
    """A reply passes when it meets every check of its case."""

    name: ClassVar[str] = "checks"
    column_kinds: ClassVar[Columns] = Columns(checks=True)
    free_text: ClassVar[bool] = True
    whole_reply: ClassVar[bool] = True
    # An eval set tests the prompt as it is deployed.
    default_strategies: ClassVar[tuple[str, ...]] = ("zero",)
    reusable: ClassVar[bool] = False

    has_judge: bool = False
    has_checks: bool | UnsetType = UNSET
    """The run has checks for every case. Unset is not stored, so older runs' settings match."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        has_checks = options.has_checks or UNSET
        return cls(language=options.language, has_judge=options.has_judge, has_checks=has_checks)

    def prepare(self, case: Case) -> Case:
        """Validate the checks, and move an `expected` reply out of the input."""
        where = place_of(case)
        for field in (*case.fields, *case.extra, *case.withheld):
            if meant := meant_check(field):
                raise KurabeError(
                    f"{where}: there is no check {field!r}. Did you mean {meant!r}? "
                    "If it is an input, give it another name."
                )
        fields = dict(case.fields)
        expected = fields.pop("expected", None)
        expected = expected if case.expected is None else case.expected
        expected = None if expected is None or not as_text(expected).strip() else as_text(expected)
        checks = checked_all(case.checks, where)
        if not checks and not self.has_checks:
            checks = checked_all({"must_include": expected}, where)
            if not checks:
                raise KurabeError(
                    f"{where}: it has no check, so any reply would pass. Add one such as "
                    "must_include, or mark the case `draft: true`."
                )
        if "rubric" in checks and not self.has_judge:
            raise KurabeError(f"{where}: a rubric needs a model to judge it. Add --judge MODEL.")
        case = replace(case, fields=fields, expected=expected, checks=checks)
        return with_functions_found(case) if "function" in checks else case

    def remarks(self, profile: Profile) -> Iterator[str]:
        uses = set()
        for case in profile.sample:
            with suppress(KurabeError):  # It is refused later, if it is drawn.
                if (case := self.prepare(case)).expected is not None:
                    uses.add(given_to(case))
        if uses:
            how = ", or ".join(text for use, text in _USES_OF_EXPECTED.items() if use in uses)
            unless = ", unless one of the run's checks is given it" if self.has_checks else ""
            yield f"Where a case has an expected answer, {how}{unless if None in uses else ''}."

    def instruction(self) -> str:
        return ""

    def reply_format(self, style: Style) -> str:
        return str(wording("checks", self.language)[style.thinking])

    def show_answer(self, case: Case, style: Style) -> str:
        if case.expected is None:
            raise KurabeError(
                f"{case.place}: to serve as an example, a case needs an `expected` reply to show."
            )
        if style.thinking != "visible":
            return as_text(case.expected)
        marker = wording("checks", self.language)["marker"]
        return f"{case.solution}\n{marker}: {case.expected}".lstrip()

    def max_tokens(self, fields: Fields, style: Style) -> int:
        return 1536 if style.thinking == "visible" else 1024

    def read(self, reply: Reply) -> Reading | None:
        """The reply less any reasoning. None if cut off: its end might have broken a check."""
        found = None if reply.cut else read_whole(reply.text, reply.style.thinking == "visible")
        return Reading(found.answer, found.marked, reason=found.reason) if found else None

    def score(self, answer: Any, case: Case) -> Score:
        """Score on the text checks alone; the scorer adds functions and rubrics."""
        return _SCORER.score_text(answer, case)

    def scorers(self) -> Sequence[Scorer]:
        return (_SCORER,)
