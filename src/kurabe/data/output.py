"""Writing rows to a file, and reading them back with the same values and types.

In CSV and TSV, text is always quoted; numbers, booleans and null (an empty cell) never are. A list
or mapping is quoted JSON followed by one space, which tells it from a reply that is JSON.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, tee
from pathlib import Path
from typing import Any

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.files import check_writable, replacing
from kurabe.data.cells import guard, unguard
from kurabe.data.encoding import TextFile, text_file
from kurabe.data.formats.delimited import csv_records
from kurabe.data.formats.grid import Hints
from kurabe.data.formats.jsonl import jsonl_rows
from kurabe.data.formats.memory import json_bytes
from kurabe.data.local import local_file
from kurabe.data.tables import open_file

SUFFIXES = (".jsonl", ".csv", ".tsv", ".parquet")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_LIKE_NESTED = re.compile(r"'*[\[{].*[\]}] ", re.DOTALL)
_BARE_NAME = re.compile(r"(?!true$|false$)[^\W\d]\w*")
_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def check_output_path(path: Path) -> None:
    """Refuse, before any work is done, a path that `write_rows` could not write."""
    check_writable(path)
    if path.suffix.lower() not in SUFFIXES and (path.is_file() or not path.exists()):
        raise KurabeError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")


def write_rows(path: Path, rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> int:
    """Write these columns of each row, atomically, and return how many rows there were."""
    check_output_path(path)
    suffix = path.suffix.lower()
    count = 0

    def lines() -> Iterator[bytes]:
        nonlocal count
        for row in rows:
            count += 1
            yield json_bytes({column: row.get(column) for column in columns}) + b"\n"

    with replacing(path) as scratch:
        if suffix in _SEPARATORS:
            _write_csv(scratch, map(msgspec.json.decode, lines()), columns, _SEPARATORS[suffix])
        elif suffix == ".parquet":
            from kurabe.data.formats.parquet import write_parquet

            write_parquet(scratch, lines(), columns)
        else:
            with scratch.open("wb") as stream:
                stream.writelines(lines())
    return count


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    """The rows of a file that `write_rows` wrote, with the values and types that it was given."""
    file = local_file(path)
    if file.suffix in _SEPARATORS:
        return _read_csv(text_file(file))
    rows = jsonl_rows(text_file(file)) if file.suffix == ".jsonl" else open_file(file, Hints())
    return (row.values for row in rows)


def _write_csv(
    path: Path, rows: Iterable[dict[str, Any]], columns: Sequence[str], separator: str
) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        heading = (name if _BARE_NAME.fullmatch(name) else _cell(name) for name in columns)
        stream.write(separator.join(heading) + "\r\n")
        for row in rows:
            stream.write(separator.join(map(_cell, row.values())) + "\r\n")


def _cell(value: Any) -> str:
    """Before Python 3.12, `csv.writer` cannot write None and "" differently."""
    if value is None:
        return ""
    if isinstance(value, str):
        text = f"'{value}" if _LIKE_NESTED.fullmatch(value) else guard(value)
    elif isinstance(value, dict | list):
        text = msgspec.json.encode(value).decode() + " "
    else:
        return msgspec.json.encode(value).decode()
    return '"' + text.replace('"', '""') + '"'


def _read_csv(text: TextFile) -> Iterator[dict[str, Any]]:
    heading = re.sub('"[^"]*"', "", text.head()).partition("\n")[0]
    separator = max(",\t;", key=heading.count)  # A spreadsheet may have saved it again.
    lines, copy = tee(text.lines(""))
    columns: list[str] = []
    for first, last, cells in csv_records(text, lines, delimiter=separator):
        values = list(_typed(cells or [""], "".join(islice(copy, last - first + 1))))
        if not columns:
            columns = list(map(str, values))
        elif len(values) == len(columns):
            yield dict(zip(columns, values, strict=True))
        elif cells:
            raise KurabeError(
                f"{text.place(first)}: this row has {len(values)} cells, "
                f"but the header has {len(columns)}."
            )


def _typed(cells: list[str], record: str) -> Iterator[Any]:
    """Each cell's value. `csv` does not say which were quoted, so look at the record's text."""
    at = 0
    for cell in cells:
        quoted = record.startswith('"', at)
        yield _quoted(cell) if quoted else _bare(cell)
        at += len(cell) + 1 + (2 + cell.count('"') if quoted else 0)


def _bare(cell: str) -> Any:
    if _SCALAR.fullmatch(cell):
        with suppress(ValueError):
            return msgspec.json.decode(cell)
    return _quoted(cell) if cell else None


def _quoted(cell: str) -> Any:
    if not _LIKE_NESTED.fullmatch(cell):
        return unguard(cell)
    with suppress(ValueError, RecursionError):
        return cell[1:] if cell.startswith("'") else msgspec.json.decode(cell)
    return cell
