"""Tables as Markdown, CSV and LaTeX. Whatever users or models wrote stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import msgspec

from kurabe.analysis.summary import Summary
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.table import ReportTable
from kurabe.core.text import encodable
from kurabe.data.cells import guard
from kurabe.report.formatting import about, one_line
from kurabe.report.tables import tables_of

_FORMATS = {"md": "md", "markdown": "md", "csv": "csv", "tex": "tex", "latex": "tex"}
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$]")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    # After a line break, a bracket or a star would be read as its argument.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


def table_text(summary: Summary, format: str, name: str | None = None) -> str:
    """The named table as `md`, `csv` or `tex`; else the scores, and the differences if not CSV."""
    if (kind := _FORMATS.get(format.lower().lstrip("."))) is None:
        raise KurabeError(f"There is no table format {format!r}. Choose from: md, csv, tex.")
    tables = tables_of(summary)
    if name is not None and name not in tables:
        raise KurabeError(f"Run {summary.run} has no table {name!r}. {suggest(name, tables)}")
    if kind == "csv":
        return _csv(tables[name or "scores"])
    chosen = [
        tables[key] for key in ([name] if name else ["scores", "differences"]) if key in tables
    ]
    # The warnings go with the table, because it will be pasted elsewhere.
    if kind == "md":
        said = [*([] if name else _conclusions(summary)), *summary.warnings]
        return "\n".join([*(f"{_markdown_text(s)}\n" for s in said if s), *map(_markdown, chosen)])
    comments = ["Needs \\usepackage{booktabs,graphicx}.", *summary.verdict, *summary.warnings]
    return "\n".join([*(f"% {one_line(line)}" for line in comments), *map(_latex, chosen)])


def _conclusions(summary: Summary) -> list[str]:
    advice = summary.recommendation.sentence if summary.recommendation else ""
    return [" ".join(summary.verdict), advice, f"Run {summary.run}: {', '.join(about(summary))}."]


def _lines(table: ReportTable, escape: Callable[[str], str]) -> list[list[str]]:
    """The header and the rows, escaped. The rows' notes are a last column."""
    noted = any(row.note for row in table.rows)
    lines = [[table.corner, *table.headers, *["note"] * noted]]
    lines += ([table.label(row), *row.cells, *[row.note] * noted] for row in table.rows)
    return [[escape(cell) for cell in line] for line in lines]


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))


def markdown_table(title: str, lines: Sequence[Sequence[str]], right: Container[int]) -> list[str]:
    """A heading and a table, from its header and rows, which must be escaped already.

    `right` holds the indices of the right-aligned columns.
    """
    header, *rows = lines
    rule = ["--:" if index in right else ":--" for index in range(len(header))]
    return [f"### {title}", "", *(f"| {' | '.join(line)} |" for line in (header, rule, *rows)), ""]


def _markdown(table: ReportTable) -> str:
    figures = range(1, len(table.headers) + 1)
    lines = markdown_table(_markdown_text(table.title), _lines(table, _markdown_text), figures)
    return "\n".join([*lines, _markdown_text(table.note), ""] if table.note else lines)


def _latex_text(text: str) -> str:
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", one_line(text).translate(_LATEX))


def _stacked(header: str) -> str:
    """A heading of several words on two lines, which keeps its column narrow."""
    top, _, bottom = header.rpartition(" ")
    return rf"\shortstack[r]{{{top}\\{bottom}}}" if top else header


def _latex(table: ReportTable) -> str:
    header, *rows = _lines(table, _latex_text)
    columns = f"l{'r' * len(table.headers)}l"[: len(header)]
    lines = [
        r"\begin{table}[ht]",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(_stacked, header)) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{_latex_text(f'{table.title}. {table.note}')}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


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
