"""Report tables and confusion matrices as plain values, which tasks and reports both build."""

from collections.abc import Container
from itertools import compress
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace


class RowName(Struct, frozen=True):
    """What a row or a chart's series is about. `arm` is the arm's index, if it is one."""

    text: str
    arm: int | None = None

    def __str__(self) -> str:
        return self.text if self.arm is None else f"{self.arm}: {self.text}"


class Interval(Struct, frozen=True):
    """A value to plot, with its confidence interval if it has one."""

    value: float
    low: float | None = None
    high: float | None = None


class ReportRow(Struct, frozen=True):
    """One row of a `ReportTable`."""

    names: list[RowName]
    cells: list[str]
    values: dict[str, Any] = {}
    """The row's unrounded figures, by CSV column."""
    interval: Interval | None = None
    """The first two cells, as numbers to plot."""
    note: str = ""
    tone: Literal["", "winner", "faint", "better", "worse", "undecided"] = ""
    bold: frozenset[int] = frozenset()
    """The cells to stress, by index."""


class ReportTable(Struct, frozen=True):
    """A table of formatted figures, for the terminal, HTML, Markdown, CSV and LaTeX writers."""

    title: str
    corner: str
    """The heading over the rows' names."""
    headers: list[str]
    rows: list[ReportRow]
    note: str = ""
    joiner: str = "/"
    """What stands between a row's names."""
    signed: bool = False
    """Its intervals are differences, to be plotted against zero."""
    percent: bool = True
    """Its intervals are plotted out of 100, and not in their own units."""

    def label(self, row: ReportRow) -> str:
        return f" {self.joiner} ".join(map(str, row.names))

    def empty_columns(self) -> set[int]:
        return {i for i in range(len(self.headers)) if not any(row.cells[i] for row in self.rows)}

    def without(self, columns: Container[int]) -> Self:
        kept = [index not in columns for index in range(len(self.headers))]
        rows = [replace(row, cells=list(compress(row.cells, kept))) for row in self.rows]
        return replace(self, headers=list(compress(self.headers, kept)), rows=rows)

    def text_rows(self) -> list[list[str]]:
        """The header and then each row. If any row has a note, the notes are a last column."""
        noted = any(row.note for row in self.rows)
        rows = ([self.label(row), *row.cells, *[row.note] * noted] for row in self.rows)
        return [[self.corner, *self.headers, *["note"] * noted], *rows]


class ConfusionMatrix(Struct, frozen=True):
    """One arm's counts by expected label (rows) and answer (columns)."""

    name: RowName
    labels: list[str]
    counts: list[list[int]]
    """Each row has a last column, `other`, for what is none of the labels."""
    other: str = "no answer"
    row_title: str = "expected"
    column_title: str = "answered"
    note: str = ""

    @property
    def columns(self) -> list[str]:
        return [*self.labels, self.other]


def hundredths(fraction: float) -> str:
    """A fraction out of 100, to one decimal. Only a perfect score reads as 100."""
    return f"{min(fraction, 0.999) * 100:.1f}" if fraction < 1 - 1e-9 else f"{fraction * 100:.1f}"
