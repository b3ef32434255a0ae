"""CSV and TSV. The separator, and whether a TSV file uses quoting, are detected."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from typing import Any

from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.data import limits
from kurabe.data.encoding import TextFile
from kurabe.data.formats.base import Table
from kurabe.data.formats.grid import Hints, Line, grid_table

_SEPARATORS = "\t;,|"  # The least likely inside a cell first, which breaks ties.
_QUOTED = re.compile(r'(?<![^\n,;|\t]) ?"(?:[^"]|"")*+"(?= *[\n,;|\t])')
_ALL_QUOTED = re.compile(r'"[^"\t\n]*"(\t"[^"\t\n]*")+\n')
_R_TABLE = re.compile(r'"[^"\n]++"(?:([ \t,;])"[^"\n]++")++\n(?:"|\d)')
_R_CELL = re.compile(r'"(?:\\"|[^"])*+"')
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)


def open_delimited(text: TextFile, hints: Hints, usual: str) -> Table:
    """Read a file whose name suggests that its separator is `usual`."""
    declared = _DECLARED.match(text.head(100))
    by_r = _written_by_r(text.head())
    separator = declared[1] if declared else by_r or _find_separator(text, hints, usual)
    quoted = separator != "\t" or _uses_quoting(text)

    def read() -> Iterator[tuple[int, list[str]]]:
        if by_r:
            return _r_records(text, separator)
        return _quoted_records(text, separator) if quoted else _unquoted_records(text)

    row_names = _has_row_names([cells for _, cells in islice(read(), 50) if any(cells)], by_r)

    def lines() -> Iterator[Line]:
        records = read()
        if row_names:
            records = ((number, cells[bool(i) :]) for i, (number, cells) in enumerate(records))
        for number, cells in islice(records, bool(declared), None):
            cells = [cell.rstrip("\0\x1a").strip() for cell in cells]
            if any(cells):
                yield Line(number, cells)

    format = "tsv" if separator == "\t" else "csv"
    table = grid_table(text.name, format, lines, hints, f"{text.name}, line ")
    return replace(table, notes=text.notes + table.notes)


def _written_by_r(head: str) -> str:
    """The separator of a table that R's `write.table` wrote; else ""."""
    if not (found := _R_TABLE.match(head)):
        return ""
    header, row = _R_CELL.sub("x", head).split("\n")[:2]
    named = row.count(found[1]) == header.count(found[1]) + 1
    return found[1] if named or found[1] == " " else ""


def is_r_table(head: str) -> bool:
    return bool(_written_by_r(head))


def _has_row_names(rows: list[list[str]], by_r: str) -> bool:
    """Whether each row starts with a name that the header has no cell for, as in R's tables."""
    if len(rows) < 2 or any(len(row) != len(rows[0]) + 1 or not row[-1] for row in rows[1:3]):
        return False
    names = [row[0] for row in rows[1:]]
    numbered = all(map(str.isdigit, names)) and len(rows[0]) > 1 and not rows[0][0].isdigit()
    return len(set(names)) == len(names) and bool(by_r or (numbered and len(names) > 1))


def _r_records(text: TextFile, separator: str) -> Iterator[tuple[int, list[str]]]:
    # R writes a quote mark in a cell as \", and leaves other backslashes alone.
    mark = re.escape(separator)
    inner = re.compile(rf'\\"(?!{mark}["\d]|{mark}(?:NA|TRUE|FALSE)\b|\r?$)')
    lines = (inner.sub('""', line) for line in text.lines())
    return ((first, cells) for first, _, cells in csv_records(text, lines, delimiter=separator))


def has_header(line: str, hints: Hints) -> bool:
    """Whether a line is several known names of columns, under some separator."""
    return any(hints.count(line.replace('"', "").split(mark)) > 1 for mark in _SEPARATORS)


def _find_separator(text: TextFile, hints: Hints, usual: str) -> str:
    """Ask `csv.Sniffer` about the header, or else about the rows below any title.

    Quoted cells and apostrophes are left out, as it takes what stands beside one for a separator.
    """
    head = text.head(1_000_000)
    lines = [line for line in _QUOTED.sub("x", head).split("\n") if line.strip()][:60]
    headers = [line for line in head.split("\n")[:30] if has_header(line, hints)]
    headers += [line for line in lines[:1] if hints.count([line])]
    sample = re.sub("[\"']", "", "\n".join(headers[:1] or lines[(len(lines) + 1) // 3 :]))
    sniffer = csv.Sniffer()
    # Of two marks that are equally regular, one that a space always follows is punctuation.
    tight = re.sub("[,;] ", "", sample)
    sniffer.preferred = sorted(_SEPARATORS, key=lambda mark: mark not in tight)
    try:
        return sniffer.sniff(sample, _SEPARATORS).delimiter
    except csv.Error:
        return usual


def _uses_quoting(text: TextFile) -> bool:
    """Whether a TSV file's quote marks are quoting, as a spreadsheet's are, or part of its text."""
    if not any('"' in line for line in text.lines()):
        return False
    if _ALL_QUOTED.match(text.head()):
        return True
    lines, copy = tee(text.lines())
    whole: set[bool] = set()
    try:
        for first, last, cells in csv_records(text, lines, delimiter="\t"):
            taken = [line for line in islice(copy, last - first + 1) if line.strip()]
            if len(taken) > 1:
                # Two stray marks would swallow the rows between them, each of which is whole.
                whole.add(all(line.count("\t") >= max(len(cells) - 1, 1) for line in taken))
    except KurabeError:
        return False
    return whole != {True}


def _unquoted_records(text: TextFile) -> Iterator[tuple[int, list[str]]]:
    return enumerate((line.split("\t") for line in text.lines()), 1)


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
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARS))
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
