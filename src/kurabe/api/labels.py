"""Giving a stored run labels from a file, and writing its labels to one."""

from pathlib import Path

from kurabe.core.files import refuse_to_overwrite
from kurabe.core.run import RunInfo
from kurabe.data.formats.base import Table
from kurabe.data.human_labels import read_labels
from kurabe.data.output import check_output_path, write_rows
from kurabe.runner.labels import LABEL_COLUMNS, label_rows, place_labels, take_labels
from kurabe.runner.summary import judges_summary
from kurabe.store.store import Store


def import_labels(store: Store, info: RunInfo, source: str | Table) -> None:
    """Replace the labels that a run was given with a file's."""
    placed, warnings = place_labels(store, info, read_labels(source))
    take_labels(store, info, judges_summary(store, info).metric, placed, warnings)


def export_labels(store: Store, info: RunInfo, path: Path) -> int:
    """Write a run's labels as `--human-labels` reads them, and say how many there are."""
    check_output_path(path)
    refuse_to_overwrite(path, info.experiment)
    rows = list(label_rows(store, info, judges_summary(store, info).metric))
    write_rows(path, rows, LABEL_COLUMNS)
    return len(rows)
