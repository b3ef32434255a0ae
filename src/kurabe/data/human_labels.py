"""Reading a file of people's scores: rows of `id`, `score` and, with several arms, `arm`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold, shorten
from kurabe.data.cells import is_empty, plain_text, unguard
from kurabe.data.columns import IDS, column_key, find, listing, pick
from kurabe.data.formats.base import Table
from kurabe.data.tables import open_table

Scale = tuple[int, int] | None
_SCORES = ("score", "grade", "human_score", "human", "label", "rating", "評価")
_WORDS = {
    **dict.fromkeys(("true", "pass", "yes", "y", "win", "合格", "はい", "○"), 1.0),
    **dict.fromkeys(("false", "fail", "no", "n", "loss", "不合格", "いいえ", "×"), 0.0),
    "tie": 0.5,
}
_NUMBER = re.compile(r"-?(?:\d{1,9}(?:[.,]\d{1,20})?|\.\d{1,20})(?:e-\d\d?)?")


class LabelRow(NamedTuple):
    """One person's score of one reply, as it was written."""

    place: str
    id: str
    arm: str
    """An arm's name or number; "" if the row gives none."""
    repeat: int
    value: float
    is_grade: bool | None
    """Whether it is on the rubric's scale, as against from 0 to 1. None if the row does not say."""
    output: str | None
    """The reply that was scored, if the row has it."""


def read_labels(source: str | Table) -> list[LabelRow]:
    """The rows that have a score."""
    table = source if isinstance(source, Table) else open_table(source, names=["id", "score"])
    ids, scores = find(table.columns, (*IDS, "case_id")), find(table.columns, _SCORES)
    if not (ids and scores):
        raise KurabeError(
            f"{table.name}: labels need the columns `id` and `score`, and with several arms `arm`."
            f" It has {listing(table.columns) or 'none'}."
        )
    if len(scores) > 1:
        raise KurabeError(
            f"{table.name}: any of {listing(scores)} may hold a person's scores. Keep one of them."
        )
    if not (rows := list(_rows(table, ids[0], scores[0]))):
        raise KurabeError(f"{table.name}: no row has a score.")
    return rows


def fractions(rows: Sequence[LabelRow], scales: Sequence[Scale]) -> list[float]:
    """Each label from 0 to 1, given the scale of the rubric that it is about."""
    unsaid = [
        (row, scale)
        for row, scale in zip(rows, scales, strict=True)
        if scale and row.is_grade is None
    ]
    graded = any(row.value > 1 for row, _ in unsaid)
    either = all(row.value in (low, 1) for row, (low, _) in unsaid)
    if either and (doubtful := next((row for row, _ in unsaid if row.value == 1), None)):
        raise KurabeError(
            f"{doubtful.place}: is the score 1 a grade, or full marks? For grades, call the column"
            " `grade`. For full marks, write pass."
        )
    found = []
    for row, scale in zip(rows, scales, strict=True):
        low, high = (
            scale if scale and (graded if row.is_grade is None else row.is_grade) else (0, 1)
        )
        if not low <= row.value <= high:
            why = "" if scale else " For grades, give the rubric a `scale`."
            raise KurabeError(
                f"{row.place}: the score {row.value:g} is not from {low} to {high}.{why}"
            )
        found.append((row.value - low) / (high - low))
    return found


def _rows(table: Table, id_column: str, score_column: str) -> Iterator[LabelRow]:
    for row in table:
        id_, arm, repeat, score, output = (
            pick(row.values, (name,))
            for name in (id_column, "arm", "repeat", score_column, "output")
        )
        if is_empty(score):
            continue
        if is_empty(id_):
            raise KurabeError(f"{row.place}: this label has no id.")
        if not re.fullmatch("[0-9]{0,9}", _cell(repeat)):
            raise KurabeError(
                f"{row.place}: the repeat {shorten(_cell(repeat), 40)!r} is no count."
            )
        word = fold(as_text(score)).strip()
        is_grade = False if word in _WORDS else column_key(score_column) == "grade" or None
        if word in _WORDS:
            value = _WORDS[word]
        elif _NUMBER.fullmatch(word):
            value = float(word.replace(",", "."))
        else:
            raise KurabeError(
                f"{row.place}: the score {shorten(as_text(score), 40)!r} is neither a number nor"
                " pass or fail."
            )
        reply = None if is_empty(output) else _cell(output)
        yield LabelRow(
            row.place, _cell(id_), _cell(arm), int(_cell(repeat) or 0), value, is_grade, reply
        )


def _cell(value: Any) -> str:
    return "" if is_empty(value) else unguard(plain_text(value))
