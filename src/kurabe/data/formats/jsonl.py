"""JSON Lines and JSON, and finding the rows in nested data, which YAML shares.

msgspec reads JSON Lines. The standard library reads JSON, and any line that msgspec refuses,
because it takes what Python programs write: NaN, lone surrogates and raw tabs.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, encodable, shorten
from kurabe.data import limits
from kurabe.data.columns import USUAL, column_key, find
from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Row, Table

_decode = msgspec.json.Decoder().decode
_raw_decode = json.JSONDecoder(strict=False).raw_decode
_GAP = re.compile(r"(?:[\s,\ufeff\x1a]|(?://|#).*)*+")
_NEEDS_CLEANING = re.compile(r"\\u[dD]|NaN|Infinity|[eE]\+?[0-9]{3}")
_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])')
_PADDING = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_WRAPPERS = ("cases", "data", "rows", "examples", "records", "items", "predictions", "results")


def open_json(text: TextFile) -> Table:
    """Either suffix is often given to the other format, so the content decides."""
    if _is_json_lines(text):
        return table_of(text.name, "jsonl", lambda: jsonl_rows(text), text.notes)
    return table_of(text.name, "json", lambda: _document_rows(text), text.notes)


def _is_json_lines(text: TextFile) -> bool:
    head = text.head()
    first, _, rest = head[_skip_gap(head, 0) :].partition("\n")
    named_so = text.file.suffix != ".json" and not first.startswith("[")
    if not rest.strip():
        return named_so
    try:
        json.loads(first.strip().removesuffix(","), strict=False)
    except (ValueError, RecursionError):
        return named_so and rest.startswith("{")
    return True


def _skip_gap(source: str, at: int) -> int:
    """The offset after any white space, commas and comments."""
    return gap.end() if (gap := _GAP.match(source, at)) else at


def jsonl_rows(text: TextFile) -> Iterator[Row]:
    """A row for each line that is not blank or a comment."""
    prefix = f"{text.name}, line "
    for number, line in enumerate(text.lines(), 1):
        place = f"{prefix}{number}"
        try:
            item = _decode(line)
        except (ValueError, RecursionError):
            line = line.strip(_PADDING).removesuffix(",")
            if not line or line.startswith(("#", "//")):
                continue
            with _decoding(text, number):
                item = cleaned(json.loads(_LAST_COMMA.sub(r"\1", line), strict=False))
        if type(item) is not dict or "[" in line or line.find("{", 1) > 0:
            _check_nesting(item, line, place)
            yield as_row(item, place)
        else:
            yield Row(item, place)


def _check_nesting(item: Any, source: str, place: str) -> None:
    """Refuse deep nesting, without walking a value whose source has too few brackets for it."""
    if source.count("[") + source.count("{") > limits.DEPTH:
        limits.check_depth(item, place)


def cleaned(value: Any) -> Any:
    """A copy that the store can hold: NaN and infinities become None, lone surrogates U+FFFD."""
    source = json.dumps(value, ensure_ascii=False, default=_stand_in)
    return json.loads(encodable(source), parse_constant=lambda _: None)


def _stand_in(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


@contextmanager
def _decoding(text: TextFile, line: int, first_line: int | None = None) -> Iterator[None]:
    """Report a fault in the value on `line`, of a source that starts there or on `first_line`."""
    try:
        yield
    except RecursionError:
        raise limits.too_deep(text.place(line)) from None
    except json.JSONDecodeError as error:
        place = f"{text.place((first_line or line) + error.lineno - 1)}, column {error.colno}"
        cause = re.sub("( starting)? at$", "", error.msg)
        raise KurabeError(f"{place}: this is not valid JSON: {cause}.") from error
    except ValueError as error:
        raise KurabeError(f"{text.place(line)}: this is not valid JSON: {error}.") from error


def _document_rows(text: TextFile) -> Iterator[Row]:
    """Rows from an array, from one object, or from several in a row, as `jq` prints them."""
    head = text.head()
    array = head.startswith("[", _skip_gap(head, 0))
    if not array and text.file.size > limits.DOCUMENT_BYTES:
        raise limits.too_large(text.name, limits.DOCUMENT_BYTES, "JSON that is not an array")
    if array:
        for number, (item, place) in enumerate(_values(text, array=True), 1):
            yield as_row(item, f"{place}, row {number}")
    elif len(values := list(_values(text, array=False))) == 1:
        for number, item in enumerate(items_of(values[0][0], text.name), 1):
            yield as_row(item, f"{text.name}, row {number}")
    else:
        yield from (as_row(item, place) for item, place in values)


def _values(text: TextFile, *, array: bool) -> Iterator[tuple[Any, str]]:
    """Each value at the top of a file, or in its array, with its place."""
    source = text.read()
    end = _skip_gap(source, 0) + 1 if array else 0
    start, line = 0, 1
    while (at := _skip_gap(source, end)) < len(source) and source[at] != "]":
        start, line = at, line + source.count("\n", start, at)
        place = text.place(line)
        with _decoding(text, line, first_line=1):
            value, end = _raw_decode(source, start)
        if array and end - start > limits.ROW_CHARS:
            raise limits.too_long(place)
        _check_nesting(value, source[start:end], place)
        yield cleaned(value) if _NEEDS_CLEANING.search(source, start, end) else value, place
    rest = _skip_gap(source, at + array)
    if array != source.startswith("]", at) or rest < len(source):
        place = text.place(line + source.count("\n", start, rest))
        raise KurabeError(f"{place}: this is not valid JSON: a ']' is missing, or text follows it.")


def as_row(item: Any, place: str) -> Row:
    """An object is a row; a string is a row's text, and an array its numbered columns."""
    if isinstance(item, dict):
        return Row(item, place)
    if isinstance(item, str):
        return Row({"text": item}, place)
    if isinstance(item, list):
        return Row({str(number): value for number, value in enumerate(item, 1)}, place)
    raise KurabeError(
        f"{place}: a row must have named fields, but this is {shorten(as_text(item), 40)}."
    )


def table_of(
    name: str, format: str, rows: Callable[[], Iterator[Row]], notes: tuple[str, ...]
) -> Table:
    """A table whose columns are found by reading its rows once."""
    seen: dict[str, Any] = {}
    for row in rows():
        seen.update(row.values)
        if len(seen) > limits.COLUMNS:
            raise limits.too_wide(row.place)
    columns = tuple(seen)
    numbered = columns == tuple(str(number + 1) for number in range(len(columns)))
    return Table(name, format, columns, rows, headerless=numbered, notes=notes)


def items_of(data: Any, name: str) -> list[Any]:
    """The list of rows in a whole document, in any of the shapes that exports have."""
    if data is None or isinstance(data, list):
        return data or []
    if not isinstance(data, dict):
        raise KurabeError(f"{name}: it holds a single value, not a list of rows.")
    if isinstance(data.get("columns"), list) and _is_list_of(data.get("data"), list):
        return [dict(zip(map(as_text, data["columns"]), row, strict=False)) for row in data["data"]]
    lists = [key for key, value in data.items() if _is_list_of(value, dict)]
    usual = any(column_key(key) in USUAL and key not in lists for key in data)
    if wrappers := find(lists, _WRAPPERS) or ([] if usual else lists):
        if len(wrappers) > 1:
            raise KurabeError(
                f"{name}: it holds several lists of rows ({', '.join(wrappers)}). "
                "Put each in a file of its own."
            )
        items: list[Any] = data[wrappers[0]]
        return items
    return _by_column(data) if usual else _by_id(data)


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _by_column(data: dict[str, Any]) -> list[Any]:
    """Rows from `{column: [values]}` or pandas' `{column: {index: value}}`; else one row."""
    columns = list(data.values())
    if _is_list_of(columns, list) and len(set(map(len, columns))) == 1:
        return [dict(zip(data, row, strict=True)) for row in zip(*columns, strict=True)]
    if _is_list_of(columns, dict) and all(column.keys() == columns[0].keys() for column in columns):
        return [{name: column[key] for name, column in data.items()} for key in columns[0]]
    return [data]


def _by_id(data: dict[str, Any]) -> list[Any]:
    """Rows from `{id: row}` or `{id: text}`; else one row."""
    if _is_list_of(list(data.values()), dict):
        return [{"id": key} | row for key, row in data.items()]
    if _is_list_of(list(data.values()), str):
        return [{"id": key, "text": text} for key, text in data.items()]
    return [data]
