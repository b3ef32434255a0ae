"""The `qa` task: questions with a short answer, scored as HotpotQA scores them."""

import re
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import msgspec

from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold, is_japanese, shorten
from kurabe.data.columns import own_check_advice
from kurabe.reading.found import Found
from kurabe.reading.jsontext import json_values
from kurabe.reading.numbers import exact_number
from kurabe.reading.short import find_short_answer
from kurabe.reading.statements import Scanned
from kurabe.scoring.base import Mean, Metric, Rate, Score
from kurabe.tasks.base import Reply, TaskOptions
from kurabe.tasks.questions import Question, bad_expected, split_working

NO_ANSWER = "noanswer"
"""HotpotQA's word for the answer to a question that has none."""

_UNPUNCTUATED = str.maketrans("", "", string.punctuation + "、。・「」『』【】〈〉《》")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_NEGATIVE = re.compile(r"\s*+-\$?\d")
_ALL_OR_NOTHING = ("yes", "no", NO_ANSWER)
_MEANINGFUL_MARK = re.compile(
    r"(?<=\d)[./:](?=\d)|(?<![\w.])\.(?=\d)"  # 3.5, 1/2, 10:45, .5
    r"|(?<=\d)(?<!\d{3})-(?=\d)|(?<=\d)-(?=\d\d?\b)"  # 2-1, but not a telephone number
    r"|(?<=\d),(?=\d)(?!\d{3})|(?<=[\s(\[,])-(?=\d)"  # 1,2 and the sign in 3, -4
    r"|(?<=[a-z])[+#]|(?<=\b[a-z])-\Z|(?<=\bab)-\Z|[<>]=?(?= ?-?\d)"  # C++, A-, >5
)
_MAY_HAVE_MARK = re.compile(r"[-+#./:,<>](?: ?\d|\Z)|[+#=]")
_DATE = re.compile(r"\b(\d{1,4})[-./](\d\d?)[-./](\d{1,4})\b")
_SYMBOL = re.compile(r"[-+*/=<>^\\(\[{$&|:√π∞≤≥]|SELECT")
_LONGEST_SCANNED = 300
_SYMBOLIC = {
    "JSON objects": re.compile(r"""\A\[?\s*\{\s*["'][^\n]{1,200}["']\s*:"""),
    "formulas": re.compile(
        r"\\[a-z]{2,20} ?[{(]|\\(?:pi|infty|cdot|times|pm|[lg]eq?|d?frac|sqrt|sin|cos|log)(?![a-z])"
        r"|[\w)}]\^[-\w({\\]|[√π∞≤≥]|\A\$[^$]+\$\Z"
        r"|\A[(\[]-?[\d.]+, ?-?[\d.]+[)\]]\Z"  # A point or an interval.
        r"|\d\)? ?[+*] ?\(?\d|\A-\d*[a-z]\Z|\b[A-Z] ?\+ ?[A-Z\d]\b|\\in\b"
        # One-letter variables and an operator, as in 2x - 1.
        r"|\A(?=.*[a-z])(?=.*[\w)] ?[-+*/=<>])(?!.*[a-z]{2}|.*0s|n/a)[-+*/=<>()\da-z.,| ]+[\w)|]\Z"
    ),
    "code": re.compile(
        r"\b(?:def \w+\(|lambda \w+:|return [^\n]*[-+*/=<>(\[]|SELECT )"
        r"|(?i:\bselect\b.{1,200}\bfrom\b.*[*=<>(;])|[=!<>]=|=>|&&|\|\||\);|\w ?= ?\S"
        r"|[a-z_]\((?!s\))[ -~]{0,200}\)|[a-z_]\[\S{0,40}\]"
        r"|\A[a-z]{2,10}(?: \S+){0,3} --?[a-zA-Z]"  # A shell command.
    ),
}
_OTHER_TASKS = {
    "JSON objects": "Give --task extract, or write a check. ",
    "formulas": "Give --task math, or write a check. ",
}
_MOST_SYMBOLIC = 0.1
"""Beyond this share of the answers that are not numbers, the data is of another kind."""
_FEWEST_LABEL_SETS = 4


class QA(Question, frozen=True, kw_only=True):
    """`accuracy` is exact match after normalising; `f1` gives credit for shared words."""

    name: ClassVar[str] = "qa"
    free_text: ClassVar[bool] = True
    section: ClassVar[str] = "qa"

    unanswerable: bool = False
    """Some questions have no answer, as in SQuAD 2.0."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        _refuse_symbolic(profile)
        if len(shared := overlapping_lists(profile.sample)) >= _FEWEST_LABEL_SETS:
            raise KurabeError(
                f"{shared[0].place}: the expected answers are sets of labels, and qa would take "
                f"any one label for the whole answer. Give --task multilabel."
            )
        answers = (accepted(case.expected) for case in profile.sample)
        return cls(language=options.language, unanswerable=[NO_ANSWER] in answers)

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        if not (answers := accepted(case.expected)):
            raise bad_expected(case, "is not a text or a list of texts")
        return msgspec.structs.replace(case, expected=answers if len(answers) > 1 else answers[0])

    def instruction(self) -> str:
        return super().instruction() + str(self.words["qa"]["unanswerable"]) * self.unanswerable

    def answer_json(self, expected: Any) -> Any:
        return expected[0] if isinstance(expected, list) else expected

    def find_answer(self, scanned: Scanned, reply: Reply) -> Found | None:
        return find_short_answer(scanned, reasoned=reply.style.thinking == "visible")

    def is_only(self, written: str, answer: str) -> bool:
        return "\n" not in written and normalise_answer(written) == normalise_answer(answer)

    def key(self, answer: Any) -> Hashable:
        return normalise_answer(as_text(self.answer_json(answer)))

    def score(self, answer: Any, case: Case) -> Score:
        if answer is None:
            return Score(0.0, {"f1": 0.0})
        given = normalise_answer(as_text(answer))
        expected = case.expected if isinstance(case.expected, list) else [case.expected]
        wanted = [normalise_answer(as_text(each)) for each in expected]
        if given in wanted:
            return Score(1.0, {"f1": 1.0})
        return Score(0.0, {"f1": max(self._f1(given, each) for each in wanted)})

    def metrics(self) -> Sequence[Metric]:
        return (Rate("accuracy"), Mean("f1", "f1"))

    def _f1(self, given: str, wanted: str) -> float:
        if given in _ALL_OR_NOTHING or wanted in _ALL_OR_NOTHING:
            return 0.0
        by_character = is_japanese(wanted) or (self.language == "ja" and not given.isascii())
        ours, theirs = (
            Counter(text.replace(" ", "") if by_character else text.split())
            for text in (given, wanted)
        )
        shared = (ours & theirs).total()
        return 2 * shared / (ours.total() + theirs.total()) if shared else 0.0


def normalise_answer(text: str) -> str:
    """Lower case, without punctuation or articles, and in Japanese without spaces.

    An answer that is nothing else, such as "A" or "?", keeps them: it must not equal "the".
    Signs that change the meaning stay, as in -8, 3.5, C++ and any formula or code.
    """
    symbolic = _symbolic_kind(text)
    plain = text = fold(text).replace("−", "-")
    if symbolic:
        return "".join(text.split()).strip("$`.")
    if _MAY_HAVE_MARK.search(text):  # Few answers do, and the full search is slow.
        plain = _MEANINGFUL_MARK.sub(_escaped, _DATE.sub(r"\1/\2/\3", text))
    plain = plain.translate(_UNPUNCTUATED)
    words = _ARTICLES.sub(" ", plain).split() or plain.split() or text.split()
    sign = "-" if _NEGATIVE.match(text) else ""
    return sign + ("" if is_japanese(plain) else " ").join(words)


def _escaped(marks: re.Match[str]) -> str:
    """The marks in full width, so that removing ASCII punctuation leaves them."""
    return "".join(chr(ord(mark) + 0xFEE0) for mark in marks[0])


def _symbolic_kind(text: str) -> str | None:
    text = text.strip()[:_LONGEST_SCANNED]
    if not _SYMBOL.search(text):
        return None
    return next((kind for kind, form in _SYMBOLIC.items() if form.search(text)), None)


def _refuse_symbolic(profile: Profile) -> None:
    """Refuse data whose answers can be equal in ways that a comparison of words cannot see."""
    found, worded = [], 0
    for case in profile.sample:
        answer = next(iter(accepted(case.expected)), as_text(case.expected)).rpartition("####")[2]
        if case.expected is not None and exact_number(answer.strip()) is None:
            worded += 1
            if kind := _symbolic_kind(answer):
                found.append((case, kind, answer))
    # One odd answer among words, such as "m/s", says little about the data.
    if len(found) > _MOST_SYMBOLIC * worded and (len(found) > 1 or worded <= 2):
        case, kind, answer = found[0]
        raise KurabeError(
            f"{case.place}: expected answers such as {shorten(answer, 40)!r} are {kind}, which qa "
            f"cannot compare. {_OTHER_TASKS.get(kind, '')}{own_check_advice(profile.expected)}"
        )


def overlapping_lists(cases: Sequence[Case]) -> list[Case]:
    """A case for each different list that shares an item with another, if most lists do.

    Labels recur in new combinations, whereas the ways to write one answer stay together.
    """
    lists = {frozenset(map(fold, accepted(case.expected))): case for case in cases}
    uses = Counter(item for items in lists for item in items)
    shared = [items for items in lists if any(uses[item] > 1 for item in items)]
    several = [items for items in lists if len(items) > 1]
    most = several and 2 * len(set(several).intersection(shared)) > len(several)
    return [lists[items] for items in shared] if most and len(uses) <= 2 * len(cases) else []


def accepted(expected: Any) -> list[str]:
    """The distinct right answers in a text, a list, or SQuAD's or TriviaQA's mapping."""
    if isinstance(expected, str) and re.fullmatch(r"""\s*[\[{]["'].*[\]}]\s*""", expected, re.S):
        expected = next(iter(json_values(expected.strip())), expected)  # A list in a table's cell.
    if isinstance(expected, dict):
        aliases = expected.get("aliases")
        if "value" in expected and isinstance(aliases, list):
            expected = [expected["value"], *aliases]
        else:
            expected = expected.get("text")
    if expected == []:
        return [NO_ANSWER]
    items = expected if isinstance(expected, list) else [expected]
    items = [item.get("text") if isinstance(item, dict) else item for item in items]
    texts = [_text(item) for item in items if isinstance(item, str | int | float)]
    return list(dict.fromkeys(filter(None, texts)))


def _text(value: str | float) -> str:
    """A spreadsheet's 1932.0 is the year 1932."""
    whole = isinstance(value, float) and value.is_integer()
    return as_text(int(value) if whole else value).strip()
