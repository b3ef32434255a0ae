"""Excel workbooks. Cells are read as text, as they are from the same sheet saved as CSV."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

import openpyxl
from msgspec.structs import replace

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import encodable, normalise
from kurabe.data import limits
from kurabe.data.formats.base import Table
from kurabe.data.formats.grid import Hints, Line, grid_table
from kurabe.data.local import File

_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f])_")
_WORKBOOK_BYTES = 1_000_000_000


def open_workbook(file: File, hints: Hints, sheet: str | None) -> Table:
    """Read the named sheet, else the first visible one with the most known column names."""
    with _opened(file) as book:
        titles = [page.title for page in book.worksheets]
        if sheet:
            pages = [page for page in book.worksheets if normalise(page.title) == normalise(sheet)]
        else:
            pages = [page for page in book.worksheets if page.sheet_state == "visible"]
        if sheet and not pages:
            raise KurabeError(f"{file.name} has no sheet {sheet!r}. {suggest(sheet, titles)}")
        ranks = {
            page.title: _rank(top, hints)
            for page in pages
            if (top := list(islice(_lines(page, file.name), 30)))
        }
    title = max(ranks, key=ranks.__getitem__, default=None)

    def lines() -> Iterator[Line]:
        if title is not None:
            with _opened(file) as book:
                yield from _lines(book[title], file.name)

    name = file.name if len(titles) == 1 else f"{file.name}#{title}"
    table = grid_table(name, "xlsx", lines, hints, f"{name}, row ")
    others = [other for other in ranks if other != title and ranks[other] == ranks[title]]
    if not others:
        return table
    note = f"{file.name}: only the sheet {title!r} was read. For another: {file.name}#{others[0]}"
    return replace(table, notes=(note, *table.notes))


def _rank(top: list[Line], hints: Hints) -> tuple[int, bool]:
    """Known column names come first, then having several columns, which a cover sheet lacks."""
    names = max(hints.count(line.cells) for line in top)
    return min(2, names), any(sum(map(bool, line.cells)) > 1 for line in top)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    file.check_unchanged()
    try:
        with zipfile.ZipFile(file.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _WORKBOOK_BYTES:
                raise limits.too_large(file.name, _WORKBOOK_BYTES, "an unpacked workbook")
        with file.path.open("rb") as stream:
            with warnings.catch_warnings(action="ignore"):  # About styles, which are not used.
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            with closing(book):
                yield book
    except KurabeError:
        raise
    except Exception as error:  # openpyxl passes on whatever a damaged file makes it meet.
        raise KurabeError(
            f"{file.name}: this is not a readable .xlsx workbook ({error}). Save it again."
        ) from error


def _lines(page: Any, name: str) -> Iterator[Line]:
    page.reset_dimensions()  # Some programs state the sheet's size wrongly.
    for number, row in enumerate(page.iter_rows(), 1):
        cells = [_cell_text(cell) for cell in row]
        if sum(map(len, cells)) > limits.ROW_CHARS:
            raise limits.too_long(f"{name}, row {number}")
        if any(cells):
            yield Line(number, cells)


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        return encodable(text).replace("\r\n", "\n").strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number_text(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _number_text(value: float, style: str) -> str:
    if style.endswith("%"):
        return f"{value * 100:.15g}%"
    if value != int(value):
        return f"{value:.15g}"  # Excel's own precision, which hides binary rounding.
    return str(int(value)).zfill(len(style) if set(style) == {"0"} else 0)
