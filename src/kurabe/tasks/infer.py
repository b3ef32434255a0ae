"""Inferring the task from the data, and asking where a wrong guess could change a score."""

import re
from collections.abc import Sequence
from typing import Literal

from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, normalise, shorten
from kurabe.data.columns import QUESTIONS, find, listing
from kurabe.reading.choices import option_named
from kurabe.tasks.choice import letter_in
from kurabe.tasks.infer_graded import rating_reason, reference_reason
from kurabe.tasks.infer_structure import Guess, infer_structure
from kurabe.tasks.number import expected_number, has_unit_in_words
from kurabe.tasks.options import listed, options_of, separate_options
from kurabe.tasks.qa import accepted, overlapping_lists

Role = Literal["label", "answer"]

_LABEL_COLUMN = re.compile(
    r"label|class|categor|sentiment|rating|intent|stars|polarity|topic|emotion|verdict"
    r"|ラベル|分類|カテゴリ|評価|感情|判定"
)
_ANSWER_COLUMN = re.compile(r"answer|solution|答")
_ASKS = re.compile(r"[?？]|=\s*\Z|(?:ですか|ますか|でしょうか?|なさい|求めよ)。?\s*\Z")
_NOT_A_UNIT = re.compile(r"\d(?: ?[ap]\.?m\b| ?(?:BC|AD)| [A-Z][a-z]{2}|[a-fij]\Z)")
"""What follows the number in 5 pm, 44 BC, 3 March or 2i is part of the answer."""
_TRUTH_VALUES = {"yes", "no", "true", "false", "はい", "いいえ"}
_LONGEST_LABEL = 80
_LONGEST_ANSWER = 300
_TINY = 20
"""Up to this many cases, values that never repeat may still be labels."""
_MOST_UNREPEATED = 200
_MOST = 0.9
"""The share of values that decides the task, which then refuses any odd row by its place."""


def infer_task(profile: Profile, *, has_labels: bool) -> Guess | None:
    """The task's name and a few words on why, or None where the data does not make it plain.

    Where it is known why two tasks both fit, a `KurabeError` says so.
    """
    if profile.format == "conllu":
        return "tag", "the file is CoNLL-U"
    if profile.has_checks:
        return "checks", "the cases have checks"
    cases = profile.sample
    if _mostly(["choices" in case.fields and bool(listed(case.fields)) for case in cases]):
        return "choice", "the cases list their options"
    if _picks_options(profile):
        return "choice", "the questions have lettered options"
    role, named = _role(profile), has_labels or bool(profile.label_names)
    labels, answers = named or role == "label", role == "answer" and not named
    if profile.values and (guess := infer_structure(profile, labels=labels, answers=answers)):
        return guess
    if has_labels:
        return "classify", "labels were given"
    if profile.label_names:
        return "classify", "the file names its labels"
    return _from_values(profile) if profile.values and cases else None


def _from_values(profile: Profile) -> Guess | None:
    cases = profile.sample
    if _mostly(list(map(_points_to_a_column, cases))):
        return "choice", "each option has a column"
    if _mostly([isinstance(case.expected, str) and "####" in case.expected for case in cases]):
        ends = [as_text(case.expected).rpartition("####")[2] for case in cases]
        numeric = _mostly([expected_number(end.strip()) is not None for end in ends])
        return "number" if numeric else "qa", "the answers are worked solutions"
    if _role(profile) != "answer" and not _asks(cases):
        if reason := rating_reason(profile):
            return "rating", reason
        if _role(profile) is None and (reason := reference_reason(profile)):
            return "generate", reason
    numbers = [expected_number(case.expected) for case in cases]
    if _mostly([number is not None for number in numbers]):
        odd = [case for case in cases if _NOT_A_UNIT.search(as_text(case.expected))]
        if len(odd) > (1 - _MOST) * len(cases):
            raise _number_or_text(odd[0])
        return _from_numbers(profile, [number for number in numbers if number is not None])
    return _from_texts(profile)


def _points_to_a_column(case: Case) -> bool:
    """Whether the answer is the place or the text of an option such as `option1` or `A`."""
    options, value = separate_options(case.fields), as_text(case.expected).removesuffix(".0")
    places = map(str, range(len(options) + 1))
    named = bool(listed(case.fields) and (value in options or letter_in(value)))
    return bool(options) and (value in places or named)


def _number_or_text(case: Case) -> KurabeError:
    return KurabeError(
        f"{case.place}: is {shorten(as_text(case.expected), 40)!r} a number with a unit? "
        "--task number compares the number alone, and --task qa all the words."
    )


def _picks_options(profile: Profile) -> bool:
    """Options that are the same for every case, and are answered by name, are only labels."""
    shown = [(as_text(case.expected), options_of(case.fields)) for case in profile.sample]
    if _mostly([bool(listed(case.fields)) for case in profile.sample]):
        return profile.expected is None  # Numbered columns, for which --labels comes first.
    if not _mostly([bool(options) for _, options in shown]):
        return False
    if profile.expected is None or _mostly([letter_in(value) is not None for value, _ in shown]):
        return True
    named = [value.isdigit() or bool(option_named(value, options)) for value, options in shown]
    return _mostly(named) and len({tuple(options.values()) for _, options in shown}) > 1


def _from_numbers(profile: Profile, numbers: Sequence[str]) -> Guess | None:
    role, distinct = _role(profile), len(profile.values)
    labels = "classify", f"the expected values are {distinct} integer labels"
    number = "number", "the expected answers are numbers"
    if not all(re.fullmatch(r"-?\d+", each) for each in numbers):
        if role != "label":
            # Scores on a short scale, such as similarities, are seldom matched exactly.
            scale = profile.count >= _TINY and all(0 <= float(each) <= 5 for each in numbers)
            return None if scale and role is None and not _asks(profile.sample) else number
        few = _repeats(profile, 10) and distinct <= 10
        return ("classify", "a few values repeat") if few else None
    values = {int(each) for each in numbers}
    if values == {0, 1} and profile.count >= (8 if role == "answer" else 2):
        return labels
    if role == "answer":
        return number
    numbered = min(values) >= -2 and max(values) < max(2 * distinct, 10)
    if role == "label":
        # A sample of a large label set has gaps, but its codes stay small.
        coded = min(values) >= -2 and max(values) < 1000 and not _asks(profile.sample)
        return labels if numbered or coded or _repeats(profile, 4) else number
    may_be_codes = numbered and _repeats(profile, 2)
    if _asks(profile.sample):  # A few codes may just as well be the kinds of the questions.
        return None if may_be_codes and distinct <= 10 and 0 in values else number
    if may_be_codes:
        return labels
    return None if numbered else number


def _from_texts(profile: Profile) -> Guess | None:
    role, cases = _role(profile), profile.sample
    values = {normalise(value) for value in profile.values}
    labels = "classify", f"the expected values are {len(values)} labels"
    lists = [
        case
        for case in cases
        if isinstance(case.expected, list) or len(accepted(case.expected)) > 1
    ]
    if lists or any(isinstance(case.expected, dict) for case in cases):
        return _from_lists(profile, role, lists)
    if len(values) > 1 and values <= _TRUTH_VALUES:
        return labels
    letters = [letter_in(value) for value in values]
    in_brackets = all(value.startswith("(") for value in values)
    if all(letters) and (in_brackets or (role == "answer" and max(map(str, letters)) <= "E")):
        unused = list(cases[0].extra)
        if unused and cases[0].fields and not separate_options(cases[0].fields):
            raise KurabeError(
                f"{cases[0].place}: the expected answers are letters, but no options were found. "
                f"If they are among {listing(unused)}, name the input with --input. "
                "If the question holds them, give --task choice."
            )
        return "choice", "the expected answers are options' letters"
    if max(map(len, values)) <= _LONGEST_LABEL and _are_labels(profile, role, len(values)):
        return labels
    counted = [case for case in cases if has_unit_in_words(case.expected)]
    numeric = [case in counted or bool(expected_number(case.expected)) for case in cases]
    if counted and _mostly(numeric):
        raise _number_or_text(counted[0])
    short = _mostly([len(as_text(case.expected)) <= _LONGEST_ANSWER for case in cases])
    if short and (role == "answer" or _asks(cases)):
        return "qa", "the expected answers are short texts"
    return None


def _from_lists(profile: Profile, role: Role | None, lists: Sequence[Case]) -> Guess | None:
    """A list may hold the ways to write one answer, or several labels that are all needed."""
    cases = profile.sample
    answers_questions = role == "answer" or (role is None and _asks(cases))
    if lists and (overlapping_lists(cases) or not answers_questions):
        shown = max(lists, key=lambda case: len(accepted(case.expected)) > 1)
        raise KurabeError(
            f"{shown.place}: the expected answer {shorten(as_text(shown.expected), 60)} is a list."
            " If any one item is a right answer, give --task qa. If all of them are needed, give"
            " --task multilabel for labels, or --task extract for free text."
        )
    several = role != "label" and _mostly([bool(accepted(case.expected)) for case in cases])
    return ("qa", "the cases list their accepted answers, and any one counts") if several else None


def _are_labels(profile: Profile, role: Role | None, distinct: int) -> bool:
    if role == "label":
        # One case for each label is enough, if they look like names and there are not too many.
        names = distinct <= _MOST_UNREPEATED and all(len(v.split()) <= 3 for v in profile.values)
        unrepeated = (profile.count <= _TINY or names) and not _asks(profile.sample)
        return unrepeated or _repeats(profile, 1.2)
    if role == "answer" or _asks(profile.sample):
        return distinct > 1 and _repeats(profile, 5) and (distinct <= 10 or role is None)
    return distinct > 1 and _repeats(profile, 1.5)


def _role(profile: Profile) -> Role | None:
    """What the names of the columns say that the expected values are."""
    column = normalise(profile.expected or "")
    if _ANSWER_COLUMN.search(column):
        return "answer"
    if _LABEL_COLUMN.search(column):
        return "label"
    return "answer" if find(profile.inputs, QUESTIONS) else None


def _repeats(profile: Profile, times: float) -> bool:
    """Whether a value occurs this often on average, and the profile holds them all."""
    seen = sum(profile.values.values())
    distinct = len({normalise(value) for value in profile.values})
    return seen >= times * distinct and seen >= _MOST * profile.count


def _asks(cases: Sequence[Case]) -> bool:
    texts = [[v for v in case.fields.values() if isinstance(v, str)] for case in cases]
    return sum(any(map(_ASKS.search, each)) for each in texts) >= 0.7 * len(cases)


def _mostly(facts: Sequence[bool]) -> bool:
    return bool(facts) and sum(facts) >= _MOST * len(facts)
