"""The `choice` task: questions with lettered options, answered by a letter."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from string import ascii_uppercase
from typing import Any, ClassVar, Literal, Self

import msgspec
from msgspec import UNSET, UnsetType

from kurabe.core.case import Case, Fields, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold, normalise
from kurabe.data.cells import structured
from kurabe.data.source import Columns
from kurabe.reading.choices import find_choice, find_choices, option_named, options_named
from kurabe.reading.found import Found
from kurabe.reading.statements import Scanned
from kurabe.tasks.base import Baseline, Reply, Style, TaskOptions
from kurabe.tasks.display import Display
from kurabe.tasks.options import (
    MAX_OPTIONS,
    listed,
    numbered,
    option_texts,
    options_of,
    separate_options,
    with_letters,
)
from kurabe.tasks.questions import Question, bad_expected, split_working

Digits = Literal["from 0", "from 1", "text"]

_FIRST: dict[Digits, int] = {"from 0": 0, "from 1": 1}
_FEWEST_UNSEEN = 4
_LETTER = re.compile(r"\(?([a-z])[.)]?")


class Choice(Question, frozen=True, kw_only=True):
    """Answers are capital letters, whether a reply gave the letter or the option's text."""

    name: ClassVar[str] = "choice"
    column_kinds: ClassVar[Columns] = Columns(options=True)
    display: ClassVar[Display] = Display(exact=True)
    section: ClassVar[str] = "choice"

    letters: str = ascii_uppercase[:_FEWEST_UNSEEN]
    """The possible answers to a case that does not show its options."""
    digits_are: Digits = "from 0"
    """What an expected answer such as 2 means."""
    several: bool | UnsetType = UNSET
    """Some cases have several right options, and a reply must name them all: "A, C"."""

    @classmethod
    def from_data(cls, profile: Profile, options: TaskOptions) -> Self:
        shown = [len(options_of(case.fields)) for case in profile.sample]
        used = [ascii_uppercase.index(mark) + 1 for mark in map(letter_in, profile.values) if mark]
        count = max([_FEWEST_UNSEEN, *shown, *used])
        digits = _meaning_of_digits(profile)
        task = cls(language=options.language, letters=ascii_uppercase[:count], digits_are=digits)
        plain = all(letter_in(value) or _index(value) is not None for value in profile.values)
        cases = () if plain else chain(profile.sample, options.cases)
        several = any("," in (task._letters(case) or "") for case in cases)
        return msgspec.structs.replace(task, several=True) if several else task

    def prepare(self, case: Case) -> Case:
        case = split_working(case)
        found = listed(case.fields)
        if found and len(found.texts) > MAX_OPTIONS:
            fault = f"is one of {len(found.texts)} options, and letters run out at {MAX_OPTIONS}"
            raise bad_expected(case, f"{fault}; use --task classify or qa")
        letters = self._letters(case)
        if letters is None or ("," in letters and not self.several):
            raise bad_expected(case, self._fault(case.fields))
        return msgspec.structs.replace(case, expected=letters)

    def remarks(self, profile: Profile) -> Iterator[str]:
        if self.several:
            yield "Some cases have several right options, and a reply must name them all."

    def instruction(self) -> str:
        return str(self.words["choices"]["instruction"]) if self.several else super().instruction()

    def show_input(self, fields: Fields) -> str:
        if not (found := listed(fields)):
            return with_letters(super().show_input(fields))
        rest = {name: value for name, value in fields.items() if name not in found.fields}
        lines = [f"{letter}. {text}" for letter, text in options_of(fields).items()]
        return "\n".join([super().show_input(rest), *lines]).lstrip()

    def reply_format(self, style: Style) -> str:
        if self.several:
            one, all_of = (self.words[table]["answer_is"] for table in ("choice", "choices"))
            return super().reply_format(style).replace(one, all_of)
        if not style.option_text:
            return super().reply_format(style)
        return str(self.words["bare"].format(what=self.words[self.section]["text_is"]))

    def show_answer(self, case: Case, style: Style) -> str:
        text = option_texts(case.fields).get(case.expected) if style.option_text else None
        return text or super().show_answer(case, style)

    def candidates(self, fields: Fields) -> Sequence[str]:
        return () if self.several else tuple(self._options(fields))

    def answer_schema(self, fields: Fields) -> dict[str, Any]:
        if self.several:
            return {"type": "string"}
        return {"type": "string", "enum": list(self._options(fields))}

    def find_answer(self, scanned: Scanned, reply: Reply) -> Found | None:
        options = self._options(reply.fields)
        if self.several:
            return find_choices(scanned, options)
        return find_choice(scanned, options, numbered(reply.fields, options))

    def is_only(self, written: str, answer: str) -> bool:
        letters = [letter_in(part) or "" for part in written.removesuffix(".").split(",")]
        return ", ".join(sorted(letters)) == answer

    def baseline(self, profile: Profile, pool: Sequence[Case]) -> Baseline | None:
        if not profile.values:
            return None
        letter = max(sorted(profile.values), key=profile.values.__getitem__)
        return Baseline(f"always {letter}", lambda fields: letter)

    def _letters(self, case: Case) -> str | None:
        """The letter of the expected option, or those of several, in order."""
        found = listed(case.fields)
        options = _all_options(case.fields) or self._options(case.fields)

        def letter(value: Any) -> str | None:
            written = fold(as_text(value)).strip()
            if found and written in found.marks[:MAX_OPTIONS]:
                return ascii_uppercase[found.marks.index(written)]
            return _letter(value, options, self.digits_are)

        items = _items(case.expected)
        if len(items) != 1 and (one := letter(case.expected)):
            return one
        if not items:
            return options_named(as_text(case.expected), options)
        letters = {letter(item) or "" for item in items}
        return ", ".join(sorted(letters)) if all(letters) else None

    def _options(self, fields: Fields) -> dict[str, str]:
        return options_of(fields) or dict.fromkeys(self.letters, "")

    def _fault(self, fields: Fields) -> str:
        if not (options := _all_options(fields)):
            return (
                "is not a letter, and the case has no options: list them in a `choices` column,"
                " or use --task classify or qa"
            )
        first = int(self.digits_are == "from 1")
        return (
            f"is not a letter from A to {max(options)}, an index from {first} to "
            f"{first + len(options) - 1}, or an option's text"
        )


def letter_in(written: str) -> str | None:
    """The capital of a text that is only a letter, such as "b" or "(B)"."""
    letter = _LETTER.fullmatch(normalise(written))
    return letter[1].upper() if letter else None


def _items(value: Any) -> list[Any]:
    """The items of an expected answer that is a list, or a cell such as "1, 3"."""
    if isinstance(value, str) and re.fullmatch(r"\d+(?: ?[,;|] ?\d+)+", value):
        return re.split(" ?[,;|] ?", value)
    value = structured(value, "")
    return value if isinstance(value, list) else []


def _index(value: Any) -> int | None:
    digits = re.fullmatch(r"([0-9]{1,9})(?:\.0)?", as_text(value).strip())
    return int(digits[1]) if digits else None


def _all_options(fields: Fields) -> dict[str, str]:
    return dict(zip(ascii_uppercase, separate_options(fields), strict=False)) or options_of(fields)


def _letter(expected: Any, options: dict[str, str], digits: Digits) -> str | None:
    number = _index(expected)
    if digits in _FIRST and number is not None and 0 <= number - _FIRST[digits] < len(options):
        return ascii_uppercase[number - _FIRST[digits]]
    return option_named(as_text(expected), options)


def _meaning_of_digits(profile: Profile) -> Digits:
    """What expected answers such as 2 mean. Each source must prove it, and all must agree."""
    several = len(profile.values_by_source) > 1
    sources = profile.values_by_source if several else {"": profile.values}
    meanings: dict[Digits, str] = {}
    for name, values in sources.items():
        cases = [case for case in profile.sample if not name or case.tags.get("source") == name]
        if meaning := _proven_meaning(cases, values):
            meanings[meaning] = name
    if len(meanings) > 1:
        said = ", ".join(f"{name} {meaning}" for meaning, name in meanings.items())
        raise KurabeError(
            f"The sources number their options differently ({said}). Give each a `label_map` to "
            "letters, such as {1: A, 2: B}."
        )
    return next(iter(meanings), "from 0")


def _proven_meaning(sample: Sequence[Case], values: dict[str, int]) -> Digits | None:
    """The only meaning that fits every digit, or None if there is no digit to read."""
    if (singles := [one for case in sample for one in _each_right_option(case)]) != list(sample):
        sample = singles
        values = {as_text(one): 1 for value in values for one in _items(value) or [value]}
    answers = [(as_text(case.expected), _all_options(case.fields)) for case in sample]
    digits = [answer for case, answer in zip(sample, answers, strict=True) if _needs_meaning(case)]
    if not digits:
        return None
    if len(digits) < len(answers) and all(value in shown.values() for value, shown in answers):
        return "text"
    numbers = sorted({number for number in map(_index, values) if number is not None})
    most = max(len(options) or MAX_OPTIONS for _, options in answers)
    advice: dict[Digits, str] = {}
    readings: set[tuple[str | None, ...]] = set()
    for meaning, first in _FIRST.items():
        letters = {n + first: letter for n, letter in enumerate(ascii_uppercase[:most])}
        fits = all((_index(value) or 0) - first < (len(shown) or most) for value, shown in digits)
        if fits and all(number in letters for number in numbers):
            pairs = ",".join(f"{number}={letters[number]}" for number in numbers)
            advice[meaning] = f"If they count {meaning}, give --label-map {pairs}."
            readings.add(tuple(letters.get(_index(value) or 0) for value, _ in digits))
    if all(value in shown.values() for value, shown in digits):
        advice["text"] = "If they are the options' texts, write letters in their place."
        readings.add(tuple(option_named(value, shown) for value, shown in digits))
    if len(readings) > 1:
        raise KurabeError(
            f"{sample[0].place}: the data does not show which options its numbered answers mean. "
            + " ".join(advice.values())
        )
    # Where nothing fits, `prepare` names the first row that does not.
    return next(iter(advice), "from 0" if 0 in numbers else "from 1")


def _each_right_option(case: Case) -> list[Case]:
    """A case for each option that the expected answer lists, unless it is one option's text."""
    items = _items(case.expected)
    if not items or (
        len(items) > 1 and option_named(as_text(case.expected), _all_options(case.fields))
    ):
        return [case]
    return [msgspec.structs.replace(case, expected=item) for item in items]


def _needs_meaning(case: Case) -> bool:
    """Whether the expected answer is a number that is not an option's own mark, as ARC's are."""
    marks = found.marks if (found := listed(case.fields)) else ()
    return _index(case.expected) is not None and as_text(case.expected) not in marks
