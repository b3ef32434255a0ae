"""What every format's reader returns."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.data import limits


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
        return self.rows()

    @property
    def is_spreadsheet(self) -> bool:
        """Whether every cell is text, so that lists and mappings are written as text too."""
        return self.format in ("csv", "tsv", "xlsx")


def columns_of(rows: Iterable[Row]) -> tuple[str, ...]:
    """Every key that any row has, in the order first seen."""
    seen: dict[str, Any] = {}
    for row in rows:
        seen.update(row.values)
        if len(seen) > limits.COLUMNS:
            raise KurabeError(f"{row.place}: there are more than {limits.COLUMNS:,} columns.")
    return tuple(seen)
