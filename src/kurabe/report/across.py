"""The table of several runs, with arms down and data sets across, as text."""

from typing import Any

from kurabe.analysis.table import Cell, Table
from kurabe.core.table import ReportRow, ReportTable, RowName
from kurabe.report import formatting as fmt
from kurabe.report.files import tables_text


def across_text(table: Table, format: str) -> str:
    """The table as `md`, `csv` or `tex`."""
    return tables_text([across_table(table)], format)


def across_table(table: Table, *, terminal: bool = False) -> ReportTable:
    """The table with its figures written out. A terminal's has stars in place of bold."""
    rows = []
    for name in table.rows:
        cells = {heading: column.get(name) for heading, column in table.columns.items()}
        best = {index for index, cell in enumerate(cells.values()) if cell and cell.best}
        texts = [
            ("* " if terminal and index in best else "") + _text(cell)
            for index, cell in enumerate(cells.values())
        ]
        values = {"arm": name, **{heading: _values(cell) for heading, cell in cells.items()}}
        rows.append(ReportRow([RowName(name)], texts, values, bold=frozenset(best)))
    every = [cell for column in table.columns.values() for cell in column.values() if cell.score]
    legend = {
        f"{'A star' if terminal else 'Bold'} marks the arms that no other in their column is "
        "shown to beat, by paired tests with Holm's adjustment; undecided is not equal.": "best",
        "† Errors or an early stop left some cases unscored, and a defeat that those could reverse "
        "counts as undecided.": "missing",
        "‡ Dropped from a race, so scored on fewer cases.": "dropped",
        "Arms with noise are not ranked.": "noisy",
    }
    used = (text for text, mark in legend.items() if any(getattr(cell, mark) for cell in every))
    units = fmt.units(cell.scale for cell in every)
    lower = [
        heading
        for heading, column in table.columns.items()
        if any(not cell.scale.higher_is_better for cell in column.values())
    ]
    notes = [f"{units}, with 95% intervals.", *fmt.lower_is_better(lower), *used, *table.notes]
    return ReportTable("Scores", "arm", list(table.columns), rows, " ".join(notes))


def _text(cell: Cell | None) -> str:
    if cell is None or cell.score is None:
        return "no score" if cell else "-"
    score, interval = fmt.estimate(cell.score, cell.scale)
    marks = "†" * (cell.missing > 0) + "‡" * cell.dropped
    return f"{score}{marks} ({interval or 'no interval'})"


def _values(cell: Cell | None) -> dict[str, Any]:
    values = dict.fromkeys(("value", "low", "high", "cases", "best", "missing", "dropped"))
    for source in (cell, cell and cell.score):
        values |= {key: getattr(source, key) for key in values if hasattr(source, key)}
    return values
