"""Paragraphs and tables that fit the terminal. Nothing is cut, and control codes are spelt out."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from kurabe.core.table import ReportRow, ReportTable
from kurabe.core.text import inert

_STYLES = {"winner": "bold green", "faint": "dim", "worse": "red"}
_ABBREVIATIONS = {
    "anytime 95% interval": "anytime 95%",
    "mean confidence": "mean conf.",
    "correlation": "corr.",
    "calibration error": "calib. error",
    **{f"{kind}precision": f"{kind}P" for kind in ("", "macro ", "aligned ")},
    **{f"{kind}recall": f"{kind}R" for kind in ("", "macro ", "aligned ")},
}


def say(console: Console, text: str, style: str = "", *, indent: int = 0, hang: int = 0) -> None:
    """Print a paragraph, with `hang` more spaces before each line but the first."""
    lines = Text(_one_line(text)).wrap(console, max(console.width - indent - hang, 10))
    for number, line in enumerate(lines):
        margin = " " * (indent + (hang if number else 0))
        console.print(Text(margin + line.plain.rstrip(), style), soft_wrap=True)


def heading(console: Console, text: str) -> None:
    """Print a blank line, then bold text."""
    console.print()
    say(console, text, "bold")


def section(console: Console, title: str, sentences: Sequence[str]) -> None:
    """Print some sentences under a heading, or nothing if there are none."""
    if sentences:
        heading(console, title)
    for sentence in sentences:
        say(console, sentence, indent=2, hang=2)


def print_table(console: Console, table: ReportTable | None) -> None:
    """Print a table that has rows, without its empty columns.

    If it is too wide, headings are abbreviated and rows with several names give arms by number.
    Columns that still do not fit follow as another block.
    """
    if not (table and table.rows):
        return
    if table.title:
        heading(console, table.title)
    table = table.without(table.empty_columns())
    names, columns, widths = _measured(table, short=False)
    if _width(names) + sum(widths) + len(widths) > console.width:
        names, columns, widths = _measured(table, short=True)
    room = console.width - 3
    if sum(widths) + len(widths) > room:
        room = console.width - min(_width(names), console.width * 2 // 5)
    start = 0
    for end in range(1, len(columns) + 1):
        if end == len(columns) or sum(widths[start : end + 1]) + end + 1 - start > room:
            if start:
                console.print()
            _print_block(console, table, names, columns[start:end], notes=not start)
            start = end
    if table.note:
        say(console, table.note, "dim")


def _measured(table: ReportTable, *, short: bool) -> tuple[list[str], list[list[str]], list[int]]:
    """The corner and the rows' names; each column's heading and cells; and the columns' widths."""

    def name(row: ReportRow) -> str:
        numbered = "arm {0.arm}" if short and len(row.names) > 1 else "{0.arm} {0.text}"
        parts = (each.text if each.arm is None else numbered.format(each) for each in row.names)
        return _one_line(f" {table.joiner} ".join(parts))

    columns = []
    for index, header in enumerate(map(_one_line, table.headers)):
        # East Asian terminals draw an en dash two cells wide.
        cells = [_one_line(row.cells[index]).replace("–", "-") for row in table.rows]
        if short:
            header = _ABBREVIATIONS.get(header, header)
        if cell_len(header) > _width(cells):
            header = "\n".join(header.rsplit(" ", 1))
        columns.append([header, *cells])
    return [_one_line(table.corner), *map(name, table.rows)], columns, list(map(_width, columns))


def _print_block(
    console: Console, table: ReportTable, names: list[str], columns: list[list[str]], *, notes: bool
) -> None:
    """Rich's cells cannot span columns, so long names and notes are printed between its lines."""
    figures = sum(map(_width, columns))
    gap = 2 if _width(names) + figures + 2 * len(columns) <= console.width else 1
    room = console.width - figures - gap * len(columns)
    inline = [name if cell_len(name) <= room else "" for name in names]
    grid = Table(Column(Text(inline[0])), box=None, padding=(0, 0, 0, gap), pad_edge=False)
    for header, *_ in columns:
        grid.add_column(Text(header), justify="right", overflow="fold")
    # Each column is one cell of many lines, because Rich measures and renders cells slowly.
    grid.add_row(*(Text("\n".join(column[1:])) for column in (inline, *columns)))
    lines = ["".join(part.text for part in line).rstrip() for line in console.render_lines(grid)]
    if cell_len(names[0]) > room:
        say(console, names[0], "dim")
    for line in lines[: -len(table.rows)]:
        if line:
            console.print(Text(line, "dim"), soft_wrap=True)
    for row, name, line in zip(table.rows, names[1:], lines[-len(table.rows) :], strict=True):
        style = _STYLES.get(row.tone, "")
        if cell_len(name) > room:
            say(console, name, style, hang=2)
        console.print(Text(line, style), soft_wrap=True)
        if row.note and notes:
            say(console, row.note, "dim", indent=4)


def _width(texts: Iterable[str]) -> int:
    return max(cell_len(line) for text in texts for line in text.split("\n"))


def _one_line(text: str) -> str:
    return " ".join(inert(text).replace("\t", " ").splitlines())
