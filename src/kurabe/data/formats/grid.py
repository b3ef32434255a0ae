"""Finding the table in a grid of cells, which CSV, TSV and workbooks share."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from string import ascii_uppercase
from typing import Any, NamedTuple

from kurabe.core.errors import KurabeError
from kurabe.core.text import fold
from kurabe.data import limits
from kurabe.data.columns import USUAL, column_key
from kurabe.data.formats.base import Row, Table

_SAMPLE_ROWS = 200
_TITLE_ROWS = 30
_NUMBER = re.compile(r"[-+−]?[$€£¥]?\d[\d,. ]*%?")
_NAME = re.compile(r"[^\s.!?。、！？,]{1,30}( [^\s.!?。、！？,]{1,20}){0,2}")


class Line(NamedTuple):
    """A row of a grid that is not blank, with its cells trimmed."""

    number: int
    cells: list[str]


class Hints(NamedTuple):
    """What the user has said about a file."""

    header: bool | None = None
    names: Sequence[str] = ()
    encoding: str | None = None

    def count(self, cells: Sequence[str]) -> int:
        """How many of these cells are the name of a column."""
        named = {column_key(name) for name in self.names if not name.isdigit()}
        keys = {column_key(cell) for cell in cells if len(cell) < 500}
        return len(keys & (USUAL | named))


def grid_table(
    name: str, format: str, lines: Callable[[], Iterator[Line]], hints: Hints, prefix: str
) -> Table:
    """Find where the table starts and what its columns are. `prefix` starts each row's place."""
    sample = list(islice(lines(), _SAMPLE_ROWS))
    if not sample:
        return Table(name, format, (), lambda: iter(()))
    start, header, sure = _find_start(sample, hints)
    top, body = sample[start], sample[start + header :]
    if len(top.cells) > limits.COLUMNS:
        raise limits.too_wide(f"{prefix}{top.number}")
    width = _extent(top.cells) if header else _width(body)
    left = min(next(i for i, cell in enumerate(line.cells) if cell) for line in sample[start:])
    left = left if header or format == "xlsx" else 0
    heading = top.cells[left:width] if header else [""] * (width - left)
    columns = _column_names(heading, hints, f"{prefix}{top.number}")
    first = top.number + header

    def rows() -> Iterator[Row]:
        for number, cells in lines():
            if number < first:
                continue
            if len(cells) < width:
                cells = cells + [""] * (width - len(cells))
            elif len(cells) > width and format != "xlsx" and any(cells[width:]):
                raise KurabeError(
                    f"{prefix}{number}: this row has {_extent(cells)} cells, but the table has "
                    f"{width}. Put double quotes around text that holds the separator."
                )
            cells = cells[left:width]
            repeated = cells == heading and len(cells) > 1  # As when exports are joined.
            if any(cells) and not repeated:
                yield Row(dict(zip(columns, cells, strict=True)), f"{prefix}{number}")

    reading = "a header, not as a case" if header else "a case, not as a header"
    notes = () if sure else (f"{prefix}{top.number} was read as {reading}.",)
    return Table(name, format, columns, rows, headerless=not header, notes=notes)


def is_exam(rows: Sequence[Sequence[Any]]) -> bool:
    """Whether each row is a question, three or more options, and the right one's letter."""
    width = len(rows[0]) if rows else 0
    letters = list(ascii_uppercase[: max(0, width - 2)])
    if not 5 <= width <= 12 or any(len(row) != width for row in rows):
        return False
    # One faulty answer is then refused by its place. A first column of ids is no question.
    lettered = sum(row[-1] in letters for row in rows)
    asks = sum(" " in str(row[0]) or not str(row[0]).isascii() for row in rows)
    return rows[0][-1] in letters and lettered >= 0.9 * len(rows) and 2 * asks > len(rows)


def _extent(cells: list[str]) -> int:
    """How many cells there are, up to the last that is filled."""
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _width(lines: list[Line]) -> int:
    """How many columns are in use. Rows longer than the commonest length do not count."""
    length = Counter(len(line.cells) for line in lines).most_common(1)[0][0]
    return max(_extent(line.cells) for line in lines if len(line.cells) <= length)


def _find_start(sample: list[Line], hints: Hints) -> tuple[int, bool, bool]:
    """The index of the table's first line, whether that is a header, and whether that is sure."""
    typical = Counter(map(_filled, reversed(sample))).most_common(1)[0][0]
    if not hints.header and is_exam([line.cells for line in sample]):
        return 0, False, True  # An option may well be a word that names a column.
    titles = 0
    while titles < len(sample) - 1 and _is_title(sample[titles], typical):
        titles += 1
    if hints.header is not False:
        for index, line in enumerate(sample[:_TITLE_ROWS]):
            enough = 1 if index <= titles and (_filled(line) > 1 or typical == 1) else 2
            if hints.count(line.cells) >= enough and not _recurs(line, sample[index + 1 :]):
                return index, True, True
        if hints.count(sample[0].cells) and _filled(sample[0]) == 1:
            return 0, True, True
    top, below = sample[titles], sample[titles + 1 :]
    header = _looks_like_header(top, below, hints) if hints.header is None else hints.header
    if header:
        return titles, True, hints.header is not None
    # With no header to mark the start, a short first row may be a case that lacks its label.
    set_apart = titles > 0 and top.number > sample[titles - 1].number + 1
    comments = all(line.cells[0].startswith("#") for line in sample[:titles])
    return titles if set_apart or comments else 0, False, header is False


def _is_title(line: Line, typical: int) -> bool:
    return typical > 1 and (_filled(line) == 1 or _filled(line) * 2 < typical)


def _column(lines: list[Line], index: int) -> list[str]:
    return [fold(cells[index]) for _, cells in lines if index < len(cells) and cells[index]]


def _recurs(line: Line, below: list[Line]) -> bool:
    """Whether a usual name in this line is a value of its column, as the label `question` is."""
    others = [other for other in below if other.cells != line.cells]
    usual = [index for index, cell in enumerate(line.cells) if column_key(cell) in USUAL]
    return bool(usual) and all(fold(line.cells[i]) in _column(others, i) for i in usual)


def _looks_like_header(top: Line, below: list[Line], hints: Hints) -> bool | None:
    """Whether a line with no known name is a header, by how it differs; None if unclear."""
    stands_out = False
    for index, cell in enumerate(top.cells):
        values = _column(below, index)
        if cell and (_NUMBER.fullmatch(cell) or fold(cell) in values):
            return False
        if cell and values:
            numeric = all(_NUMBER.fullmatch(value) for value in values)
            stands_out |= numeric or len(values) >= 10 * len(set(values))
    names = all(_NAME.fullmatch(cell) for cell in top.cells if cell)
    like_the_rest = all(_NAME.fullmatch(cell) for line in below for cell in line.cells if cell)
    signs = stands_out, names and (stands_out or not like_the_rest)
    # Someone who gives columns by number probably has no header, so one sign is not enough.
    by_number = any(name.isdigit() for name in hints.names)
    return (all(signs) if by_number else any(signs)) or None


def _column_names(heading: list[str], hints: Hints, place: str) -> tuple[str, ...]:
    """A blank name becomes the column's number, and a repeated one gains it."""
    names: list[str] = []
    seen: set[str] = set()
    for number, cell in enumerate(heading, 1):
        name = cell.replace("\ufeff", "") or str(number)
        if column_key(name) in seen:
            if hints.count([name]):
                raise KurabeError(f"{place}: two columns are named {name!r}. Rename one.")
            name = f"{name} ({number})"
        seen.add(column_key(name))
        names.append(name)
    return tuple(names)
