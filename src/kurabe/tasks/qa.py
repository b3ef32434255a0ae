"""The `qa` task: questions with a short answer, scored as HotpotQA scores them."""

import re
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import msgspec

from kurabe.core.case import Case, Language, Profile
from kurabe.core.text import as_text, fold, is_japanese
from kurabe.reading.jsontext import json_values
from kurabe.reading.short import read_short_answer
from kurabe.reading.statements import Scanned
from kurabe.scoring.base import Score
from kurabe.scoring.metrics import Mean, Metric, Rate
from kurabe.tasks.base import Reply, TaskOptions
from kurabe.tasks.questions import Question, bad_expected, split_working

NO_ANSWER = "noanswer"
"""HotpotQA's word for the answer to a question that has none."""

_UNPUNCTUATED = str.maketrans("", "", string.punctuation + "、。・「」『』【】〈〉《》")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_NEGATIVE = re.compile(r"\s*+-\$?\d")
_ALL_OR_NOTHING = ("yes", "no", NO_ANSWER)
_WHEN_UNANSWERABLE: dict[Language, str] = {
    "en": f" If the text does not hold the answer, the answer is {NO_ANSWER}.",
    "ja": f"本文に答えがないときは {NO_ANSWER} と答えてください。",
}


class QA(Question, frozen=True, kw_only=True):
    """`accuracy` is exact match after normalising; `f1` gives credit for shared words."""

    name: ClassVar[str] = "qa"
    free_text: ClassVar[bool] = True
    instructions: ClassVar[dict[Language, str]] = {
        "en": "Answer the question as briefly as you can: a name, a phrase, a number, yes or no.",
        "ja": "質問にできるだけ短く、語句だけで答えてください。",
    }
    answer_is: ClassVar[dict[Language, str]] = {"en": "the short answer", "ja": "短い答え"}

    unanswerable: bool = False
    """Some questions have no answer, as in SQuAD 2.0."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        answers = (accepted(case.expected) for case in profile.sample)
        return cls(language=options.language, unanswerable=[NO_ANSWER] in answers)

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        if not (answers := accepted(case.expected)):
            raise bad_expected(case, "is not a text or a list of texts")
        return msgspec.structs.replace(case, expected=answers if len(answers) > 1 else answers[0])

    def instruction(self) -> str:
        return super().instruction() + (_WHEN_UNANSWERABLE[self.language] * self.unanswerable)

    def answer_json(self, expected: Any) -> Any:
        return expected[0] if isinstance(expected, list) else expected

    def find_answer(self, scanned: Scanned, reply: Reply) -> str | None:
        return read_short_answer(scanned, reasoned=reply.style.thinking == "visible")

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
    A negative number keeps its sign.
    """
    text = fold(text).replace("−", "-")
    plain = text.translate(_UNPUNCTUATED)
    words = _ARTICLES.sub(" ", plain).split() or plain.split() or text.split()
    sign = "-" if _NEGATIVE.match(text) else ""
    return sign + ("" if is_japanese(plain) else " ").join(words)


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
