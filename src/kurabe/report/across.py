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
        cells = {heading: column.get(name) for heading, column in table.columns}
        best = {index for index, cell in enumerate(cells.values()) if cell and cell.best}
        texts = [
            ("* " if terminal and index in best else "") + _text(cell)
            for index, cell in enumerate(cells.values())
        ]
        values = {"arm": name, **{heading: _values(cell) for heading, cell in cells.items()}}
        rows.append(ReportRow([RowName(name)], texts, values, bold=frozenset(best)))
    every = [column.get(name) for _, column in table.columns for name in table.rows]
    legend = {
        f"{'A star' if terminal else 'Bold'} marks a column's best arm and those that cannot be "
        "told from it, by paired tests with Holm's adjustment. Undecided is not equal.": any(
            cell and cell.best for cell in every
        ),
        "A dash is an arm that did not run.": None in every,
        "† Some results are missing.": any(cell and cell.score and cell.missing for cell in every),
        "‡ Dropped from a race, so scored on fewer cases.": any(c and c.dropped for c in every),
    }
    notes = ["Out of 100, with 95% intervals.", *filter(legend.get, legend), *table.notes]
    headings = [heading for heading, _ in table.columns]
    return ReportTable("Scores", "arm", headings, rows, " ".join(notes))


def _text(cell: Cell | None) -> str:
    if cell is None or cell.score is None:
        return "no score" if cell else "-"
    score, interval = fmt.estimate(cell.score)
    return f"{score}{'†' * (cell.missing > 0)}{'‡' * cell.dropped} ({interval})"


def _values(cell: Cell | None) -> dict[str, Any]:
    values = dict.fromkeys(("value", "low", "high", "cases", "best", "missing", "dropped"))
    for source in (cell, cell and cell.score):
        values |= {key: getattr(source, key) for key in values if hasattr(source, key)}
    return values
