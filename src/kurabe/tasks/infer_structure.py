"""Inferring the tasks whose answers have a structure: entities, records, sets and formulas."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kurabe.core.case import Case, Profile
from kurabe.core.text import as_text, normalise
from kurabe.data.cells import structured
from kurabe.reading.entities import Passage, entities_in, placed
from kurabe.tasks.number import expected_number
from kurabe.tasks.qa import _symbolic_kind, accepted, overlapping_lists

Guess = tuple[str, str]
_MOST = 0.9
_FEWEST_SETS = 4
_LONGEST_LABEL = 80
_BIO_WORDS = re.compile(r"_[BSU]-[\w-]+(?:\||\Z)")
_CHAT_KEYS = {"role", "content", "from", "value", "tool_calls"}


def infer_structure(profile: Profile, *, labels: bool, answers: bool) -> Guess | None:
    """The task that the expected values' structure leaves no doubt of, if any.

    `labels` and `answers` are what the options and the columns' names say that the values are.
    """
    cases = [case for case in profile.sample if case.expected is not None]
    values = [structured(case.expected, case.place) for case in cases]
    if _share([isinstance(value, list | dict) for value in values]) < _MOST:
        texts = [value for value in values if isinstance(value, str)]
        if any(map(_BIO_WORDS.search, texts)) and _share(["_" in x for x in texts]) == 1:
            return "tag", "the words have BIO tags"
        return None if labels else _from_formulas(profile)
    if _are_entities(cases, values):
        return "tag", "the expected answers mark entities"
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if _share([isinstance(item, dict) for item in items]) >= _MOST:
        records = [item for item in items if isinstance(item, dict)]
        return _from_records(records, answers=answers, labels=labels)
    if answers or not all(isinstance(item, str | int) for item in items):
        return None
    several = any(isinstance(value, list) and len(value) != 1 for value in values)
    uses = Counter(normalise(as_text(item)) for item in items)
    recur = len(overlapping_lists(cases)) >= _FEWEST_SETS and uses.total() >= 2 * len(uses)
    if several and max(map(len, uses), default=0) <= _LONGEST_LABEL and (labels or recur):
        return "multilabel", "the cases list their labels"
    return None


def _are_entities(cases: Sequence[Case], values: Sequence[Any]) -> bool:
    """Whether the values are BIO tags, or spans whose offsets fit the text."""
    fits = []
    for case, value in zip(cases, values, strict=True):
        passage = Passage(case.fields.get("text", next(iter(case.fields.values()), "")))
        found = entities_in(value, passage) if isinstance(value, list) else None
        fits += [False] if found is None else [_has_place(each, passage) for each in found]
    return _share(fits) >= _MOST


def _has_place(entity: dict[str, Any], passage: Passage) -> bool:
    return "start" in (placed(entity, passage, "characters") or {})


def _from_records(
    records: Sequence[dict[str, Any]], *, answers: bool, labels: bool
) -> Guess | None:
    keys = {key for record in records for key in record}
    is_squad = "text" in keys and all(key == "text" or "answer" in key for key in keys)
    if is_squad or (answers and all(map(accepted, records))) or {"value", "aliases"} <= keys:
        return None
    if ("role" in keys or "from" in keys) and keys <= _CHAT_KEYS:
        return None
    if all(value in (True, False) for record in records for value in record.values()):
        # As a record, each false would count as a right answer.
        return ("multilabel", "each label is marked true or false") if labels else None
    return "extract", "the expected answers are JSON records"


def _from_formulas(profile: Profile) -> Guess | None:
    texts = [as_text(case.expected) for case in profile.sample]
    if _share(["\\boxed" in text for text in texts]) >= _MOST:
        return "math", "the answers are in boxes"
    worded = [text for text in texts if expected_number(text.rpartition("####")[2].strip()) is None]
    formulas = [text for text in worded if len(text) < 300 and _symbolic_kind(text) == "formulas"]
    # Words in which a formula stands, and a few that repeat as labels do, are not mathematics.
    pure = [
        text for text in formulas if not re.search(r"(?<![\\{A-Za-z])[A-Za-z]{4}|[ぁ-ん]", text)
    ]
    repeat = 3 * len(profile.values) <= profile.count
    if 2 * len(pure) > len(worded) and not repeat:
        return "math", "the expected answers are formulas"
    return None


def _share(facts: Sequence[bool]) -> float:
    return sum(facts) / max(len(facts), 1)
