"""A run's page: as a file that holds its cases, as the viewer serves it, or in a notebook."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import Any

from msgspec import Struct

from kurabe.analysis.gate import GateResult
from kurabe.analysis.summary import Summary
from kurabe.core.outcome import STATUSES
from kurabe.core.run import RunInfo
from kurabe.core.table import ConfusionMatrix
from kurabe.report.charts import plots_of
from kurabe.report.diff_text import gate_sentence
from kurabe.report.formatting import judge_spending, shown, spending
from kurabe.report.html.grid import cell_mark, pack_cases, tag_mark
from kurabe.report.html.rendering import render, render_page
from kurabe.report.tables import matrices_of, pivot, tables_of
from kurabe.store.store import Store

_SCRIPTS = ("sources.js", "sheet.js", "grid.js", "run.js")
_MOST_DRAWN_LABELS = 24
_MOST_LISTED_CONFUSIONS = 30
_SHADES = 5


class MatrixCell(Struct, frozen=True):
    count: int
    row: str
    column: str
    right: bool
    shade: int
    """Its share of its row, from 0 to 5."""
    mark: str


def notebook_html(summary: Summary, gate: GateResult | None = None) -> str:
    """The gate's decision, the verdict and the main tables, with no script or colours."""
    decision = gate_sentence(gate) if gate else ""
    return render("notebook.html", summary=summary, tables=tables_of(summary), gate=decision)


def report_page(store: Store, info: RunInfo, summary: Summary) -> str:
    """A page that opens offline."""
    return _page(info, summary, {}, packed=pack_cases(store, info, summary), served=False)


def served_page(info: RunInfo, summary: Summary, revision: str, eval_sets: Sequence[Path]) -> str:
    """A page that asks the viewer for its cases, and for news if the run is unfinished."""
    settings = {
        "address": f"/runs/{info.id}",
        "revision": revision,
        "following": info.state != "complete",
        "evalSets": [shown(str(path)) for path in eval_sets],
    }
    return _page(info, summary, settings, packed=None, served=True)


def data_name(info: RunInfo) -> str:
    return ", ".join(name if name.startswith("hf:") else Path(name).name for name in info.data)


def _page(info: RunInfo, summary: Summary, settings: dict[str, Any], **values: Any) -> str:
    from kurabe.report.drawing import inline_chart  # matplotlib is slow to import.

    tables, plots = tables_of(summary), plots_of(summary)
    tags = pivot(tables["tags"], "axis", "value") if "tags" in tables else {}
    spent = judge_spending(summary)
    if summary.spent:
        sent = spending(summary.spent) if summary.spent.calls else "no new call"
        spent.append(f"The latest invocation really sent {sent}.")
    return render_page(
        "run.html",
        _SCRIPTS,
        info=info,
        summary=summary,
        data=data_name(info),
        done=sum(sum(arm.counts.values()) for arm in summary.arms),
        tables=tables,
        plots={name: (plot, inline_chart(name, plot)) for name, plot in plots.items()},
        matrices=[each for each in map(_matrix_cells, matrices_of(summary)) if any(each[1:])],
        tags={tag_mark(*tag): rows for tag, rows in tags.items()},
        filters=_filters(summary, running=settings.get("following", False)),
        spending=spent,
        settings=settings
        | {"arms": [shown(arm.name) for arm in summary.arms], "repeats": summary.repeats},
        **values,
    )


def _matrix_cells(
    matrix: ConfusionMatrix,
) -> tuple[ConfusionMatrix, list[list[MatrixCell]], list[MatrixCell]]:
    """A matrix with either its rows of cells or, if it is too large, its commonest mistakes."""
    size, columns = len(matrix.labels), matrix.columns
    totals = {y: sum(row) for y, row in enumerate(matrix.counts) if any(row)}

    def cell(y: int, x: int) -> MatrixCell:
        count, row, column = matrix.counts[y][x], columns[y], columns[x]
        mark = cell_mark(matrix.name.arm, row, column if x < size else None)
        return MatrixCell(count, row, column, x == y, ceil(_SHADES * count / totals[y]), mark)

    if size <= _MOST_DRAWN_LABELS:
        width = size + any(row[-1] for row in matrix.counts)
        return matrix, [[cell(y, x) for x in range(width)] for y in totals], []
    mistakes = [(y, x) for y in totals for x, n in enumerate(matrix.counts[y]) if n and x != y]
    mistakes.sort(key=lambda place: -matrix.counts[place[0]][place[1]])
    return matrix, [], [cell(*place) for place in mistakes[:_MOST_LISTED_CONFUSIONS]]


def _filters(summary: Summary, *, running: bool) -> dict[str, str]:
    """The grid's filters: the kinds of case that the run has, or may yet have if `running`."""
    filters = {"": "All", "wrong": "Wrong"}
    if len(summary.arms) > 1:
        filters["disagree"] = "Arms disagree"
    for status in STATUSES[1:]:
        if running or any(arm.counts[status] for arm in summary.arms):
            filters[status] = status.capitalize()
    if summary.repeats > 1:
        filters["flaky"] = "Flaky"
    return filters
