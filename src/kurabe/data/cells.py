"""Reading the lists, tags and flags that people write in one cell."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold
from kurabe.data import limits
from kurabe.data.columns import MISSING

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@－＝＋＠])")
_ITEM = re.compile(r"[^,;|、，；\s][^,;|、，；\n]*")
_SIGNED_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_TOTAL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?totals?:?|sum:?|average:?|mean:?|count:?|accuracy:?"
    r"|(?:合|総|小)?計|総合計|平均|件数",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[-+]?[$€£¥]?\d[\d,. /]*[%件]?|=.*")
ERRORS = frozenset(
    (
        "#N/A",
        "#REF!",
        "#VALUE!",
        "#DIV/0!",
        "#NAME?",
        "#NUM!",
        "#NULL!",
        "#SPILL!",
        "#CALC!",
        "#ERROR!",
    )
)
"""What a spreadsheet shows for a formula that failed."""


def is_total(row: Iterable[Any]) -> bool:
    """Whether a sheet's row is a word such as "Total", and then only figures."""
    filled = filter(None, row)
    if not (isinstance(first := next(filled, None), str) and _TOTAL.fullmatch(first)):
        return False
    return all(isinstance(cell, str) and _FIGURE.fullmatch(cell) for cell in filled)


def is_empty(value: Any) -> bool:
    """Whether a value is missing, blank or an empty collection. Zero and false are not."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value is MISSING or value in ([], {})


def is_set(value: Any) -> bool:
    """Whether a flag such as `draft` is on, however a file spells it."""
    if isinstance(value, str):
        return fold(value).strip() not in ("", "false", "no", "off", "0")
    return bool(value)


def plain_text(value: Any) -> str:
    """An id, tag or label as text. Tables with gaps store the integer 7 as 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return as_text(value).strip()


def structured(cell: Any, place: str) -> Any:
    """The list or mapping that a cell spells as JSON or as pandas writes it; else the cell."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    value = cell
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        try:
            value = msgspec.json.decode(cell)
        except msgspec.DecodeError:
            if not re.search(r"""['"]\s+['"]""", cell):  # Python would join NumPy's ['a' 'b'].
                with warnings.catch_warnings(action="ignore"):
                    value = msgspec.json.decode(msgspec.json.encode(ast.literal_eval(cell)))
    limits.check_depth(value, place)
    return value


def map_items(value: Any, rename: Callable[[Any], Any], place: str) -> Any:
    """A list, or a cell that lists some labels, with each one renamed."""
    if isinstance(listed := structured(value, place), list):
        return [item if isinstance(item, list | dict) else rename(item) for item in listed]
    if not isinstance(value, str) or rename(value) != value:
        return value if isinstance(value, dict) else rename(value)
    return _ITEM.sub(lambda item: as_text(rename(item[0])), value)


def read_tags(value: Any, place: str) -> dict[str, str]:
    """Tags from a mapping, a list, or text such as `topic=price; hard`. A bare word means yes."""
    value = structured(value, place)
    if isinstance(value, dict):
        return {axis.strip(): tag_value(tag) for axis, tag in value.items() if not is_empty(tag)}
    items = value if isinstance(value, list) else re.split("[,;、，；\n]", plain_text(value))
    tags: dict[str, str] = {}
    for item in items:
        if isinstance(item, dict):
            tags |= read_tags(item, place)
        elif not is_empty(item):
            axis, *rest = map(str.strip, re.split("[=:＝：]", plain_text(item), maxsplit=1))
            if not axis:
                raise KurabeError(f"{place}: the tag {item!r} has no axis. Write axis=value.")
            if tag := rest[0] if rest else "yes":
                tags[axis] = tag
    return tags


def tag_value(value: Any) -> str:
    """A tag as text; a list's items are joined with commas."""
    return ", ".join(map(plain_text, value)) if isinstance(value, list) else plain_text(value)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
