"""Reading and writing Parquet, with the label names that the Hugging Face Hub stores in it."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.formats.base import Row, Table
from kurabe.data.formats.jsonl import cleaned
from kurabe.data.local import File

_JSON_COLUMNS = b"kurabe.json_columns"
"""The metadata key that lists the columns whose values kurabe wrote as JSON text."""
_GROUP_BYTES = 8_000_000
_LARGEST_EXACT = 2**53


def open_parquet(file: File) -> Table:
    """Stream a file's rows."""
    with _opened(file) as source:
        schema = source.schema_arrow
    metadata = schema.metadata or {}
    columns = tuple(name for name in schema.names if not name.startswith("__index_level_"))

    def rows() -> Iterator[Row]:
        number = 0
        with _opened(file) as source:
            encoded = json.loads(metadata.get(_JSON_COLUMNS, b"[]"))
            for batch in source.iter_batches(batch_size=1024, columns=list(columns)):
                by_column = [_values(batch.column(name), name in encoded) for name in columns]
                large = batch.nbytes > limits.ROW_CHARS
                for values in zip(*by_column, strict=True):
                    number += 1
                    place = f"{file.name}, row {number}"
                    if large and sum(len(str(value)) for value in values) > limits.ROW_CHARS:
                        raise limits.too_long(place)
                    yield Row(dict(zip(columns, values, strict=True)), place)

    return Table(file.name, "parquet", columns, rows, label_names(schema))


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    file.check_unchanged()
    try:
        with pq.ParquetFile(file.path) as source:
            yield source
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise KurabeError(f"{file.name}: this is not a readable Parquet file: {error}") from error


def label_names(schema: Any) -> dict[str, tuple[str, ...]]:
    """The names of each ClassLabel column's integers, from an Arrow schema's metadata."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: tuple(map(str, feature["names"]))
            for column, feature in zip(features, map(_item_of, features.values()), strict=True)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _item_of(feature: Any) -> Any:
    """The feature of a list's items, in any of the ways that `datasets` has written it."""
    if isinstance(feature, list) and len(feature) == 1:
        return feature[0]
    return feature.get("feature", feature) if isinstance(feature, dict) else feature


def _values(column: Any, encoded: bool) -> list[Any]:
    if pa.types.is_float32(column.type):  # By way of text, so that 0.1 does not gain digits.
        column = column.cast(pa.string()).cast(pa.float64())
    values: list[Any] = column.to_pylist()
    if encoded:
        return [value and json.loads(value) for value in values]
    if pa.types.is_string(column.type) or pa.types.is_integer(column.type):
        return values
    if pa.types.is_map(column.type):
        values = [value if value is None else dict(value) for value in values]
    return list(cleaned(values))


def write_parquet(path: Path, lines: Iterable[bytes], columns: Sequence[str]) -> None:
    """Write rows given as lines of JSON. A nested or mixed column is stored as JSON text.

    A column's type is known only after its last row, so the rows go to a temporary file first.
    """
    kinds: dict[str, set[type]] = {column: set() for column in columns}
    with tempfile.TemporaryFile() as spool:
        for line in lines:
            spool.write(line)
            for column, value in msgspec.json.decode(line).items():
                huge = type(value) is int and abs(value) > _LARGEST_EXACT
                kinds[column].add(object if huge else type(value))
        types = {column: _arrow_type(found - {type(None)}) for column, found in kinds.items()}
        encoded = [column for column, kind in types.items() if kind is None]
        schema = pa.schema(
            [(column, pa.string() if kind is None else kind) for column, kind in types.items()],
            metadata={_JSON_COLUMNS: msgspec.json.encode(encoded)},
        )
        spool.seek(0)
        with path.open("wb") as stream, pq.ParquetWriter(stream, schema) as writer:
            while group := spool.readlines(_GROUP_BYTES):
                rows = [_with_json(msgspec.json.decode(line), encoded) for line in group]
                writer.write_table(pa.Table.from_pylist(rows, schema))


def _arrow_type(kinds: set[type]) -> Any:
    if kinds <= {str}:
        return pa.string()
    if kinds == {bool}:
        return pa.bool_()
    if kinds == {int}:
        return pa.int64()
    return pa.float64() if kinds <= {int, float} else None


def _with_json(row: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    for column in columns:
        if row[column] is not None:
            row[column] = msgspec.json.encode(row[column]).decode()
    return row
