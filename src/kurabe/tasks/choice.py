"""The `choice` task: questions with lettered options, answered by a letter."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, ClassVar, Literal, Self

import msgspec

from kurabe.core.case import Case, Fields, Language, Profile
from kurabe.core.text import as_text, fold, normalise
from kurabe.data.source import Columns
from kurabe.reading.choices import option_named, read_choice
from kurabe.reading.statements import Scanned
from kurabe.tasks.base import Baseline, Reply, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.options import MAX_OPTIONS, listed, options_of, with_letters
from kurabe.tasks.questions import Question, bad_expected, split_working

Digits = Literal["from 0", "from 1", "text"]

_FEWEST_UNSEEN = 4
_LETTER = re.compile(r"\(?([a-z])[.)]?")


class Choice(Question, frozen=True, kw_only=True):
    """Answers are capital letters, whether a reply gave the letter or the option's text."""

    name: ClassVar[str] = "choice"
    column_kinds: ClassVar[Columns] = Columns(options=True)
    display: ClassVar[Display] = Display(exact=True)
    instructions: ClassVar[dict[Language, str]] = {
        "en": "Answer the multiple-choice question. Exactly one of its options is right.",
        "ja": "選択式の問題に答えてください。正しい選択肢は一つだけです。",
    }
    answer_is: ClassVar[dict[Language, str]] = {
        "en": "the letter of the right option",
        "ja": "正しい選択肢のアルファベット",
    }

    letters: str = ascii_uppercase[:_FEWEST_UNSEEN]
    """The possible answers to a case that does not show its options."""
    digits_are: Digits = "from 0"
    """What an expected answer such as 2 means."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        shown = [(as_text(case.expected), options_of(case.fields)) for case in profile.sample]
        used = [ascii_uppercase.index(mark) + 1 for mark in map(letter_in, profile.values) if mark]
        count = max([_FEWEST_UNSEEN, *(len(each) for _, each in shown), *used])
        digits = _meaning_of_digits(profile, shown)
        return cls(language=options.language, letters=ascii_uppercase[:count], digits_are=digits)

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        found = listed(case.fields)
        if found and len(found.texts) > MAX_OPTIONS:
            fault = f"is one of {len(found.texts)} options, and letters run out at {MAX_OPTIONS}"
            raise bad_expected(case, f"{fault}; use --task classify or qa")
        written = fold(as_text(case.expected)).strip()
        if found and written in found.marks:
            letter: str | None = ascii_uppercase[found.marks.index(written)]
        else:
            letter = self._letter(case.expected, self._options(case.fields))
        if letter is None:
            raise bad_expected(case, self._fault(case.fields))
        return msgspec.structs.replace(case, expected=letter)

    def show_input(self, fields: Fields) -> str:
        if not listed(fields):
            return with_letters(super().show_input(fields))
        rest = {name: value for name, value in fields.items() if name != "choices"}
        lines = [f"{letter}. {text}" for letter, text in options_of(fields).items()]
        return "\n".join([super().show_input(rest), *lines]).lstrip()

    def candidates(self, fields: Fields) -> Sequence[str]:
        return tuple(self._options(fields))

    def answer_schema(self, fields: Fields) -> dict[str, Any]:
        return {"type": "string", "enum": list(self._options(fields))}

    def find_answer(self, scanned: Scanned, reply: Reply) -> str | None:
        return read_choice(scanned, self._options(reply.fields))

    def is_only(self, written: str, answer: str) -> bool:
        return letter_in(written.removesuffix(".")) == answer

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        if not profile.values:
            return None
        letter = max(sorted(profile.values), key=profile.values.__getitem__)
        return Baseline(f"always {letter}", lambda fields: letter)

    def _options(self, fields: Fields) -> dict[str, str]:
        return options_of(fields) or dict.fromkeys(self.letters, "")

    def _letter(self, expected: Any, options: dict[str, str]) -> str | None:
        if self.digits_are != "text" and (number := _index(expected)) is not None:
            index = number - (self.digits_are == "from 1")
            if 0 <= index < len(options):
                return ascii_uppercase[index]
        return option_named(as_text(expected), options)

    def _fault(self, fields: Fields) -> str:
        if not (options := options_of(fields)):
            return (
                "is not a letter, and the case has no options: list them in a `choices` column,"
                " or use --task classify or qa"
            )
        last, count = max(options), len(options)
        return (
            f"is not a letter from A to {last}, an index from 0 to {count - 1}, or an option's text"
        )


def letter_in(written: str) -> str | None:
    """The capital of a text that is only a letter, such as "b" or "(B)"."""
    letter = _LETTER.fullmatch(normalise(written))
    return letter[1].upper() if letter else None


def _index(value: Any) -> int | None:
    digits = re.fullmatch(r"([0-9]{1,9})(?:\.0)?", as_text(value).strip())
    return int(digits[1]) if digits else None


def _meaning_of_digits(profile: Profile, shown: list[tuple[str, dict[str, str]]]) -> Digits:
    """An index from 0, unless the data as a whole rules that out and fits another meaning."""
    if all((index := _index(value)) is not None and index < len(each) for value, each in shown):
        return "from 0"
    if all(value in each.values() for value, each in shown):
        return "text"
    most = max(len(each) for _, each in shown)
    every_place = set(map(_index, profile.values)) == set(range(1, most + 1))
    # In a small file, a stray number past the last option is more likely a mistake.
    return "from 1" if every_place and profile.count >= 5 * most else "from 0"
