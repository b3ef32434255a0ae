"""`kurabe predict`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from kurabe.cli import INCOMPLETE
from kurabe.cli import options as flags


@click.command("predict", cls=flags.GroupedCommand)
@click.argument("data")
@click.option("--using", required=True, metavar="FILE", type=Path, help="From `kurabe save`.")
@click.option(
    "-o", "--out", metavar="FILE", type=Path, help=".jsonl, .csv, .tsv or .parquet; else stdout."
)
@flags.flags_of("predict")
def command(data: str, using: Path, out: Path | None, json: bool, **given: Any) -> int:
    """Apply a saved arm to unlabelled data.

    Each row keeps its columns and gains answer, confidence, status and review.
    The same command resumes where it stopped.
    """
    from kurabe.api.progress_bar import ProgressBar
    from kurabe.api.workflow import predict_rows
    from kurabe.cli import output
    from kurabe.core.files import refuse_to_overwrite
    from kurabe.data.output import check_output_path, write_rows

    if out:
        check_output_path(out)
        refuse_to_overwrite(out, {"data": [data, str(using)]})
    progress = ProgressBar()
    with output.stdout_kept_clear() as stdout:
        emit = None if out else partial(output.print_json, indent=0, to=stdout)
        predictions = predict_rows(data, using, given, progress, emit)
    if out:
        write_rows(out, predictions.rows(), predictions.columns)
        if json:
            output.print_json({"complete": predictions.complete, "counts": predictions.counts})
    progress.say(predictions.sentence())
    return 0 if predictions.complete else INCOMPLETE
