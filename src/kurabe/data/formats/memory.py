"""Rows that the user holds in memory, as a table."""

from typing import Any

from kurabe.data.formats.base import Row, Table, columns_of


def memory_table(data: Any, name: str) -> Table:
    """A table of dictionaries, a pandas or Polars frame, or a Hugging Face data set."""
    if hasattr(data, "to_dict"):  # A data frame, whose missing values are NaN.
        data = data.astype(object).where(data.notna(), None).to_dict("records")
    rows = [Row(dict(row), f"{name}, row {number}") for number, row in enumerate(data, 1)]
    return Table(name, "jsonl", columns_of(rows), lambda: iter(rows))
