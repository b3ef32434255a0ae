"""Splits whose labels are withheld, as many a benchmark's test split is."""

from itertools import islice

from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.data import columns as names
from kurabe.data.cells import is_empty
from kurabe.data.formats.base import Table
from kurabe.data.parallel import open_source
from kurabe.data.source import Source

_SAMPLE_ROWS = 1000


def open_labelled(source: Source) -> tuple[Table, Source]:
    """Open a source to score against. Of a Hub dataset, that is a split that shows its labels."""
    table, opened = open_source(source)
    if source.table is not None or not source.path.startswith("hf:"):
        return table, opened
    if not _hides_labels(table, opened):
        return table, opened
    from kurabe.data.hub import other_splits

    for reference in other_splits(source.path):
        other, as_opened = open_source(replace(source, path=reference))
        if not _hides_labels(other, as_opened):
            if table.name == source.path:  # The user named that split.
                raise KurabeError(
                    f"{table.name}: this split's labels are hidden, so it cannot be scored. "
                    f"{reference} has them; `kurabe predict` needs none."
                )
            note = f"{table.name} has its labels hidden, so {reference} was read."
            return replace(other, notes=(note, *other.notes)), as_opened
    return table, opened


def _hides_labels(table: Table, source: Source) -> bool:
    """Whether the column of expected answers is missing, or all blank or -1."""
    columns = table.columns
    usual = [*filter(names.is_expected, columns), *names.find(columns, names.EXPECTED)]
    path = names.locate(columns, source.expected) if source.expected else (*usual[:1],)
    if not path:  # A set of checks needs none, but then no other split has any.
        return True
    values = (names.pick(row.values, path) for row in islice(table, _SAMPLE_ROWS))
    return all(is_empty(value) or value in (-1, "-1") for value in values)
