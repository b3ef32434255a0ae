"""Finding a multiple-choice case's options, in its `choices`, its columns or its question."""

import re
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from msgspec import Struct

from kurabe.core.case import Fields
from kurabe.core.text import as_text, fold_width
from kurabe.data.columns import option_columns

MAX_OPTIONS = len(ascii_uppercase)
_LETTERED = re.compile(
    r"(?:^[ \t]{0,8}+(?:- )?([A-Za-z])[.):]|(?:(?<![A-Za-z0-9])|(?=\([A-Z]))\(([A-Za-z])\)"
    r"|(?<=\s)([A-Z])[.)](?=\s))",
    re.MULTILINE,
)
_BULLETED = re.compile(r"^(?:options|choices|選択肢):[ \t]*+((?:\r?\n[-*・] ?.++)++)", re.I | re.M)
_NUMBERED = re.compile(r"(?:^[ \t]{0,8}+|(?<=\s)(?=\())\(?(\d{1,2})[.):] ?(?=\S)", re.MULTILINE)
_LINE_START = re.compile(r"^[ \t-]*+\Z", re.MULTILINE)
_OWN_LETTER = re.compile(r"\(?([A-Za-z])[.):] ?(?=\S)")


class Listed(Struct, frozen=True):
    """Options that a case has apart from its question."""

    texts: list[str]
    fields: list[str]
    """The fields that hold them."""
    marks: tuple[str, ...]
    """The data's own names for them, such as ARC's "1" to "4"."""


def options_of(fields: Fields) -> dict[str, str]:
    """Each option's text by its letter; empty if the case shows none."""
    found = listed(fields)
    texts = found.texts if found else _in_question(fields)
    if texts and not found and option_columns(fields):  # Then those marks are the question's own.
        texts = separate_options(fields)
    return dict(zip(ascii_uppercase, texts, strict=False))


def listed(fields: Fields) -> Listed | None:
    """The options in `choices`, as a list, a mapping or one text, or in numbered columns."""
    columns = _numbered_columns(tuple(fields))
    value = fields.get("choices") or [fields[name] for name in columns]
    if isinstance(value, str):
        value = _lettered(value) or re.split(r"\r?\n|\|", value.strip())
    marks: Any = ()
    if isinstance(value, dict):
        columnar = isinstance(value.get("text"), list)
        marks = value.get("label", ()) if columnar else list(value)
        value = value["text"] if columnar else list(value.values())
    if not isinstance(value, list) or len(value) < 2:
        return None
    if all(isinstance(item, dict) and "text" in item for item in value):
        marks = [item.get("label") for item in value]
        value = [item["text"] for item in value]
    if not isinstance(marks, list) or len(marks) != len(value):
        marks = ()
    names = ["choices"] if "choices" in fields else columns
    return Listed(_without_own_letters(value), names, tuple(as_text(m).lower() for m in marks))


@lru_cache(maxsize=256)
def _numbered_columns(names: tuple[str, ...]) -> list[str]:
    """Those such as `option1` and `option2`, in order. Unlike `A` and `B`, they need letters."""
    marks = option_columns(names)
    return sorted((name for name in marks if marks[name].isdigit()), key=marks.__getitem__)


def separate_options(fields: Fields) -> list[str]:
    """The texts of the options that are apart from the question, in lettered columns too."""
    if found := listed(fields):
        return found.texts
    marks = option_columns(fields)
    return [as_text(fields[name]).strip() for name in sorted(marks, key=marks.__getitem__)]


def option_texts(fields: Fields) -> dict[str, str]:
    """Each option's text by its letter, wherever the case has them. Blank ones are left out."""
    texts = separate_options(fields) or _in_question(fields)
    return {letter: text for letter, text in zip(ascii_uppercase, texts, strict=False) if text}


def numbered(fields: Fields, options: dict[str, str]) -> dict[str, str]:
    """Each number's letter, where the question itself shows the options as 1, 2, 3."""
    for value in reversed(fields.values()):
        if isinstance(value, str) and "1" in value:
            text = fold_width(value)
            marks = list(_NUMBERED.finditer(text))[-len(options) :]
            while marks and marks[0][1] != "1":
                del marks[0]
            pairs = list(zip(marks, options, strict=False))
            if len(pairs) > 1 and all(
                int(mark[1]) == number and text.startswith(fold_width(options[letter]), mark.end())
                for number, (mark, letter) in enumerate(pairs, 1)
            ):
                return {mark[1]: letter for mark, letter in pairs}
    return {}


def with_letters(text: str) -> str:
    """A question whose options are a bulleted list, with letters in place of the bullets."""
    if not (block := _BULLETED.search(text)) or _lettered(text):
        return text
    items = zip(ascii_uppercase, _bullets(block[1]), strict=False)
    lines = "".join(f"\n{letter}. {item}" for letter, item in items)
    return text[: block.start(1)] + lines + text[block.end(1) :]


def _without_own_letters(items: list[Any]) -> list[str]:
    texts = [as_text(item).strip() for item in items]
    heads = [_OWN_LETTER.match(text) for text in texts]
    if "".join(head[1].upper() for head in heads if head) != ascii_uppercase[: len(texts)]:
        return texts
    return [_OWN_LETTER.sub("", text, count=1) for text in texts]


def _in_question(fields: Fields) -> list[str]:
    for value in reversed(fields.values()):
        if isinstance(value, str):
            if texts := _lettered(value):
                return texts
            if block := _BULLETED.search(value):
                return _bullets(block[1])
    return []


def _lettered(question: str) -> list[str]:
    """The texts of the last run of marks that goes A, B, C..., all written alike.

    A run whose marks each open a line wins, since options may speak of "(A)" themselves.
    """
    text = fold_width(question)
    marks = list(_LETTERED.finditer(text))
    opening = [m for m in marks if _LINE_START.search(text, max(0, m.start() - 12), m.start())]
    best, by_line = _last_run(marks), _last_run(opening)
    # Unless the options come after those lines, or go on along them: "A. x  B. y".
    if (
        by_line
        and (not best or best[0].start() < _line_end(text, by_line[-1].end()))
        and len(by_line) >= len(best)
    ):
        best = by_line
    ends = [*(mark.start() for mark in best[1:]), len(text)]
    spans = zip(best, ends, strict=False)
    return [text[mark.end() : end].strip().partition("\n")[0].strip(" ,;\r") for mark, end in spans]


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


def _last_run(marks: list[re.Match[str]]) -> list[re.Match[str]]:
    runs: dict[str, list[re.Match[str]]] = {}
    best: list[re.Match[str]] = []
    for mark in marks:
        letter = mark[1] or mark[2] or mark[3]
        shape = f"{mark[0][-1]}{letter.isupper()}{bool(mark[2])}"
        run = runs.setdefault(shape, [])
        if letter.upper() == "A":
            runs[shape] = [mark]
        elif ascii_uppercase.find(letter.upper()) == len(run):
            run.append(mark)
            best = run
    return best


def _bullets(block: str) -> list[str]:
    return [line[1:].strip() for line in block.strip().split("\n")]
