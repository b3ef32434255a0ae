"""Finding the rows in nested data, which JSON and YAML share."""

from collections.abc import Callable, Iterator
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, shorten
from kurabe.data.columns import USUAL, column_key, find
from kurabe.data.formats.base import Row, Table, columns_of

_WRAPPERS = ("cases", "data", "rows", "examples", "records", "items", "predictions", "results")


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
    columns = columns_of(rows())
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
