"""What every format's reader returns."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct


class Row(Struct, gc=False):
    """One row's values by column, as JSON-like data."""

    values: dict[str, Any]
    place: str
    """Where it is, for messages: "reviews.csv, line 7"."""


class Table(Struct, frozen=True):
    """A file's rows. Each iteration streams them afresh."""

    name: str
    format: str
    """One of jsonl, json, csv, tsv, xlsx, parquet, yaml, conllu and text."""
    columns: tuple[str, ...]
    rows: Callable[[], Iterator[Row]]
    label_names: dict[str, tuple[str, ...]] = {}
    """For each column of integer labels that the file names, the names in order."""
    headerless: bool = False
    """Its columns are named "1", "2" and so on."""
    notes: tuple[str, ...] = ()
    """Warnings about guesses made in reading it."""

    def __iter__(self) -> Iterator[Row]:
        return map(self._with_unlabelled, self.rows()) if self.label_names else self.rows()

    def _with_unlabelled(self, row: Row) -> Row:
        """In a column that has label names, -1 means that the row has no label."""
        for column in self.label_names:
            if row.values.get(column) in (-1, "-1"):
                row.values[column] = None
        return row

    @property
    def is_spreadsheet(self) -> bool:
        """Whether every cell is text, so that lists and mappings are written as text too."""
        return self.format in ("csv", "tsv", "xlsx")
