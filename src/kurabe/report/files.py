"""Writing a run's report in the format of a file's suffix, and its tables as text."""

import csv
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from kurabe.analysis.summary import Summary
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.files import refuse_to_overwrite, write_text
from kurabe.core.run import RunInfo
from kurabe.core.table import ReportTable
from kurabe.core.text import encodable
from kurabe.data.cells import guard
from kurabe.report.pages import report_page
from kurabe.report.rendering import render
from kurabe.report.tables import tables_of
from kurabe.store.store import Store

_PAGES, _TABLES, _CHARTS = (".html", ".htm"), (".md", ".csv", ".tex"), (".svg", ".png")
_FORMATS = {"md": "md", "markdown": "md", "csv": "csv", "tex": "tex", "latex": "tex"}


def write_report(
    store: Store,
    info: RunInfo,
    summary: Summary,
    path: str | Path,
    chart: str | None = None,
    table: str | None = None,
) -> list[Path]:
    """Write a page, a table or a chart, or into a folder all of them. Returns the files."""
    target, suffix = Path(path), Path(path).suffix.lower()
    if target.is_dir() or str(path).endswith(("/", os.sep)) or not (suffix or target.exists()):
        from kurabe.report.charts import charts_of  # matplotlib is slow to import.

        everything = not (chart or table)
        written = write_report(store, info, summary, target / "report.html") if everything else []
        for name in tables_of(summary) if everything else filter(None, [table]):
            for end in _TABLES:
                written += write_report(store, info, summary, target / (name + end), table=name)
        for name in charts_of(summary) if everything else filter(None, [chart]):
            for end in _CHARTS:
                written += write_report(store, info, summary, target / (name + end), chart=name)
        return written
    if suffix not in (*_PAGES, *_TABLES, *_CHARTS):
        raise KurabeError(
            f"{path}: the name must end in .html, .md, .csv, .tex, .svg or .png, or be a folder."
        )
    refuse_to_overwrite(target, info.experiment)
    if chart and suffix not in _CHARTS:
        raise KurabeError(f"{path}: a chart is written as .svg or .png.")
    if table and suffix not in _TABLES:
        raise KurabeError(f"{path}: a table is written as .md, .csv or .tex.")
    if suffix in _PAGES:
        write_text(target, report_page(store, info, summary))
    elif suffix in _TABLES:
        write_table(target, table_text(summary, suffix, table), suffix)
    else:
        _write_chart(summary, chart or "scores", target)
    return [target]


def _write_chart(summary: Summary, name: str, path: Path) -> None:
    from kurabe.report.charts import charts_of, write_chart

    if not (charts := charts_of(summary)):
        raise KurabeError(f"Run {summary.run} has no scored case, so there is nothing to draw.")
    if name == "confusion" and f"confusion-{summary.leader or 0}" in charts:
        name = f"confusion-{summary.leader or 0}"
    if name not in charts:
        raise KurabeError(
            f"Run {summary.run} has no chart {name!r}. {suggest(name, charts, most=20)}"
        )
    write_chart(charts[name], path)


def table_text(summary: Summary, format: str, name: str | None = None) -> str:
    """The named table as `md`, `csv` or `tex`; else the scores, and the differences if not CSV."""
    tables = tables_of(summary)
    if name is not None and name not in tables:
        raise KurabeError(f"Run {summary.run} has no table {name!r}. {suggest(name, tables)}")
    chosen = [
        tables[key] for key in ([name] if name else ["scores", "differences"]) if key in tables
    ]
    return tables_text(chosen, format, summary, whole=not name)


def tables_text(
    tables: list[ReportTable], format: str, summary: Summary | None = None, *, whole: bool = False
) -> str:
    """Tables as `md` or `tex`, after a run's warnings; or the first of them as `csv`."""
    if (kind := _FORMATS.get(format.lower().lstrip("."))) is None:
        raise KurabeError(f"There is no table format {format!r}. Choose from: md, csv, tex.")
    if kind == "csv":
        return _csv(tables[0])
    return render(f"tables.{kind}", summary=summary, tables=tables, whole=whole)


def write_table(path: Path, text: str, format: str) -> None:
    """Write a table's text. Without a byte order mark, Excel misreads a CSV file's Japanese."""
    write_text(path, "\ufeff" * (format.lstrip(".") == "csv") + text)


def _csv(table: ReportTable) -> str:
    """Unrounded fractions. What is unknown is an empty cell."""
    rows = [dict(_flat(msgspec.to_builtins(row.values))) for row in table.rows]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    # A figure that one row lacks is None under its own name; others spread it over columns.
    empty = {key for key in columns if all(row.get(key) is None for row in rows)}
    columns = [key for key in columns if not (key in empty and f"{key}_p" in columns)]
    writer = csv.writer(text := io.StringIO())
    lines: list[list[Any]] = [columns, *([row.get(key) for key in columns] for row in rows)]
    for cells in lines:
        writer.writerow(guard(encodable(c)) if isinstance(c, str) else c for c in cells)
    return text.getvalue()


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values by column: {"f1": {"value": 1, "low": 0}} gives `f1` and `f1_low`."""
    for key, value in values.items():
        name = prefix if prefix and key == "value" else "_".join(filter(None, (prefix, key)))
        if isinstance(value, dict):
            yield from _flat(value, name)
        elif not isinstance(value, list | tuple):
            yield name, value
