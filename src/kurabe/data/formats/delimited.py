"""CSV and TSV. The separator, and whether a TSV file uses quoting, are detected."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Table
from kurabe.data.formats.grid import SAMPLE_ROWS, Hints, Line, grid_table

_SEPARATORS = "\t|;,"  # The rarest in prose first, which breaks ties.
_ALL_QUOTED = re.compile(r'"[^"\t\n]*"(\t"[^"\t\n]*")+\n')
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)


def open_delimited(text: TextFile, hints: Hints, usual: str) -> Table:
    """Read a file whose name suggests that its separator is `usual`."""
    _allow_long_cells()
    declared = _DECLARED.match(text.head(100))
    separator = declared[1] if declared else _find_separator(text, hints, usual)
    quoted = separator != "\t" or _uses_quoting(text)

    def lines() -> Iterator[Line]:
        records = _quoted_records(text, separator) if quoted else _unquoted_records(text)
        for number, cells in islice(records, bool(declared), None):
            cells = [cell.rstrip("\0\x1a").strip() for cell in cells]
            if any(cells):
                yield Line(number, cells)

    format = "tsv" if separator == "\t" else "csv"
    table = grid_table(text.name, format, lines, hints, f"{text.name}, line ")
    return replace(table, notes=text.notes + table.notes)


def _allow_long_cells() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARS))


def has_header(line: str, hints: Hints) -> bool:
    """Whether a line is several known names of columns, under some separator."""
    return any(hints.count(line.replace('"', "").split(mark)) > 1 for mark in _SEPARATORS)


def _find_separator(text: TextFile, hints: Hints, usual: str) -> str:
    """The separator that gives the most known column names, then the most rows of one width.

    `csv.Sniffer` fails on prose: it takes the commas inside a TSV file's reviews for separators.
    """
    sample = [line[:200_000] for line in islice(text.lines(), SAMPLE_ROWS)]

    def rank(separator: str) -> tuple[int, float, bool]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(filter(any, csv.reader(sample, delimiter=separator, skipinitialspace=True)))
        if separator == "\t" == usual:
            rows = [line.split("\t") for line in sample if line.strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        regular = max(widths.values(), default=0) / max(len(rows), 1)
        if separator != usual and regular < 0.5:
            return 0, 0, False
        names = max((hints.count(row) for row in rows[:30] if len(row) > 1), default=0)
        if separator == usual and rows and len(rows[0]) == 1:
            names = max(names, hints.count(rows[0]))
        if not regular:
            return names, 0, separator == usual
        prose = all(f"{separator} " in line for line in sample if separator in line)
        return names, round(regular, 1), separator == "\t" or not prose

    return max(_SEPARATORS, key=rank)


def _uses_quoting(text: TextFile) -> bool:
    """Whether a TSV file's quote marks are quoting, as a spreadsheet's are, or part of its text."""
    if not any('"' in line for line in text.lines()):
        return False
    if _ALL_QUOTED.match(text.head()):
        return True
    taken: list[str] = []

    def recorded_lines() -> Iterator[str]:
        for line in text.lines():
            taken.append(line)
            yield line

    try:
        for cells in csv.reader(recorded_lines(), delimiter="\t", strict=True):
            whole_rows = sum(line.count("\t") >= max(len(cells) - 1, 1) for line in taken)
            if whole_rows > 1 and whole_rows == sum(bool(line.strip()) for line in taken):
                return False  # Two stray marks would swallow the rows between them.
            taken.clear()
    except csv.Error:
        return False
    return True


def _unquoted_records(text: TextFile) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.lines(), 1):
        yield number, line.split("\t")


def _quoted_records(text: TextFile, separator: str) -> Iterator[tuple[int, list[str]]]:
    # People leave spaces after a closing quote, which a strict reader would refuse.
    mark = re.escape(separator)
    padding = re.compile(f'(?<=[^" {mark}])((?:"")*") +(?={mark}|$)')
    lines = (padding.sub(r"\1", line) if '" ' in line else line for line in text.lines())
    records = csv_records(text, lines, delimiter=separator, skipinitialspace=separator not in "\t ")
    return ((first, cells) for first, _, cells in records)


def csv_records(
    text: TextFile, lines: Iterable[str], **dialect: Any
) -> Iterator[tuple[int, int, list[str]]]:
    """The numbers of each record's first and last lines, and its cells."""
    _allow_long_cells()
    reader = csv.reader(lines, strict=True, **dialect)
    number = 1
    try:
        for cells in reader:
            yield number, reader.line_num, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long(text.place(number)) from error
        raise KurabeError(
            f"{text.place(number)}: a cell that opens with a quote mark does not end with one. "
            'Put quotes around the whole cell, and write each " inside it twice.'
        ) from error
