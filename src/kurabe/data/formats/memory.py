"""Rows that the user holds in memory, as a table. No data frame library is imported here."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from datetime import date, timedelta
from enum import Enum
from pathlib import PurePath
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.columns import USUAL, column_key
from kurabe.data.formats.base import Row, Table
from kurabe.data.formats.jsonl import cleaned, table_of

_ACCEPTED = (
    "Give a file's name, a list of dictionaries, a dictionary of columns, a pandas or Polars "
    "frame, an Arrow table or a Hugging Face Dataset."
)


def memory_table(data: Any, name: str) -> Table:
    """Copy rows, columns, a data frame or a Hugging Face dataset into a table.

    Each row is kept as JSON, so it reads as it would from a JSON Lines file, and later changes
    to `data` do not reach it. A key that some rows lack is None in those rows.
    """
    notes: list[str] = []
    items = enumerate(_items(data, name, notes), 1)
    lines = [_json_row(item, f"{name}, row {number}") for number, item in items]
    if not lines:
        used = " A generator can be read only once." if isinstance(data, Iterator) else ""
        raise KurabeError(f"{name}: it holds no rows.{used}")

    def rows(columns: Iterable[str] = ()) -> Iterator[Row]:
        blank = dict.fromkeys(columns)
        for number, line in enumerate(lines, 1):
            yield Row(blank | msgspec.json.decode(line), f"{name}, row {number}")

    table = table_of(name, "jsonl", rows, tuple(notes))
    return replace(table, rows=lambda: rows(table.columns), label_names=_label_names(data))


def _is(value: Any, library: str, *classes: str) -> bool:
    """`isinstance` for a class of a library that may not be installed."""
    return any(
        kind.__name__ in classes and kind.__module__.partition(".")[0] == library
        for kind in type(value).__mro__
    )


def _label_names(data: Any) -> dict[str, tuple[str, ...]]:
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        items = {
            column: feature[0]
            if isinstance(feature, list)
            else getattr(feature, "feature", feature)
            for column, feature in (data.features or {}).items()
        }
        return {
            column: tuple(feature.names)
            for column, feature in items.items()
            if _is(feature, "datasets", "ClassLabel")
        }
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        from kurabe.data.formats.parquet import label_names

        return label_names(data.schema)
    return {}


def _items(data: Any, name: str, notes: list[str]) -> Any:
    """An iterable with one object for each row."""
    if _is(data, "pandas", "DataFrame"):
        return _pandas_rows(data, name, notes)
    if _is(data, "polars", "DataFrame", "LazyFrame"):
        return data.lazy().collect().iter_rows(named=True)
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        _refuse_repeats(data.column_names, name)
        return data.to_pylist()
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise KurabeError(
            f"{name}: this DatasetDict has the splits {', '.join(map(str, data))}. "
            f"Give one of them, as in dataset[{str(next(reversed(data), 'test'))!r}]."
        )
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        transformed = getattr(data, "format", {}).get("type") == "custom"
        return data if transformed else data.with_format(None)
    if isinstance(data, Mapping):
        return _transposed(data, name)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise KurabeError(f"{name}: {_a(data)} cannot be read as rows. {_ACCEPTED}")
    return data


def _pandas_rows(frame: Any, name: str, notes: list[str]) -> Any:
    """A named index is a column if it has a usual name, such as `id`; else a note says so."""
    for level in frame.index.names:
        if level is None or level in frame.columns:
            continue
        if column_key(str(level)) in USUAL:
            frame = frame.reset_index(level)
        else:
            notes.append(f"{name}: its index {level!r} is not read. To use it, call reset_index().")
    _refuse_repeats(frame.columns, name)
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _refuse_repeats(columns: Iterable[Any], name: str) -> None:
    for column, count in Counter(map(_column_name, columns)).items():
        if count > 1:
            raise KurabeError(f"{name}: two columns are named {column!r}. Rename one.")


def _transposed(columns: Mapping[Any, Any], name: str) -> Iterator[dict[Any, Any]]:
    for key, column in columns.items():
        one_value = isinstance(column, str | bytes | Mapping | set) or hasattr(column, "columns")
        if one_value or not isinstance(column, Sized):
            raise KurabeError(
                f"{name}: in a dictionary of columns each value is a list, but {key!r} is "
                f"{_a(column)}. If the dictionary is one row, put it in a list."
            )
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{key!r} has {len(column):,}" for key, column in columns.items())
        raise KurabeError(f"{name}: its columns differ in length: {lengths}.")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _json_row(item: Any, place: str) -> bytes:
    fields = _fields(item, place)
    row = {_column_name(key): value for key, value in fields.items()}
    if len(row) < len(fields):
        _refuse_repeats(fields, place)
    try:
        line = json_bytes(row)
    except RecursionError:
        raise limits.too_deep(place) from None
    except (TypeError, ValueError) as error:
        raise KurabeError(
            f"{place}: {error}. Values may be text, numbers, dates, lists and dictionaries."
        ) from None
    if len(line) > limits.ROW_CHARS and len(line.decode()) > limits.ROW_CHARS:
        raise limits.too_long(place)
    if line.count(b"[") + line.count(b"{") > limits.DEPTH:
        limits.check_depth(msgspec.json.decode(line), place)
    return line


def _fields(item: Any, place: str) -> Mapping[Any, Any]:
    """The named fields of a mapping, named tuple, dataclass, or msgspec or Pydantic object."""
    if callable(getattr(item, "keys", None)):  # Also a pandas Series or an SQLite row.
        return dict(item)
    if isinstance(item, msgspec.Struct):
        return msgspec.structs.asdict(item)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    if as_dict := getattr(item, "_asdict", None) or getattr(item, "model_dump", None):
        return dict(as_dict())
    raise KurabeError(f"{place}: a row must have named fields, not be {_a(item)}. {_ACCEPTED}")


def _column_name(key: Any) -> str:
    if type(key) is str:
        return key
    if isinstance(key, tuple):  # pandas' columns in several levels.
        return "_".join(filter(None, map(_column_name, key)))
    return str(key.value if isinstance(key, Enum) else key)


def json_bytes(value: Any) -> bytes:
    """A value as JSON. NaN and pandas' NA become null, and a lone surrogate becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(cleaned(msgspec.to_builtins(value, enc_hook=_plain)))


def _plain(value: Any) -> Any:
    """A stand-in for a value that msgspec cannot encode."""
    if _is(value, "pandas", "NAType", "NaTType"):
        return None
    for method in ("tolist", "as_py", "model_dump"):  # NumPy, Arrow and Pydantic.
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return "".join(value)  # `str` may give the subclass back.
    if isinstance(value, PurePath | timedelta) or _is(value, "pandas", "Period", "Interval"):
        return str(value)
    raise TypeError(f"it holds {_a(value)}")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def _a(value: Any) -> str:
    return f"an object of type {type(value).__name__}"
