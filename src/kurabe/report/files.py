"""Writing a run's report in the format of a file's suffix."""

import os
from pathlib import Path

from kurabe.analysis.summary import Summary
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.files import refuse_to_overwrite, write_text
from kurabe.core.run import RunInfo
from kurabe.report.charts import charts_of
from kurabe.report.tables import tables_of
from kurabe.report.text import table_text
from kurabe.store.store import Store

_PAGES, _TABLES, _CHARTS = (".html", ".htm"), (".md", ".csv", ".tex"), (".svg", ".png")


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
        from kurabe.report.html.run_page import report_page

        write_text(target, report_page(store, info, summary))
    elif suffix in _TABLES:
        mark = "\ufeff" if suffix == ".csv" else ""  # Without it, Excel misreads Japanese.
        write_text(target, mark + table_text(summary, suffix, table))
    else:
        _write_chart(summary, chart or "scores", target)
    return [target]


def _write_chart(summary: Summary, name: str, path: Path) -> None:
    from kurabe.report.drawing import write_chart

    if not (charts := charts_of(summary)):
        raise KurabeError(f"Run {summary.run} has no scored case, so there is nothing to draw.")
    if name == "confusion" and f"confusion-{summary.leader or 0}" in charts:
        name = f"confusion-{summary.leader or 0}"
    if name not in charts:
        raise KurabeError(
            f"Run {summary.run} has no chart {name!r}. {suggest(name, charts, most=20)}"
        )
    write_chart(charts[name], path)
