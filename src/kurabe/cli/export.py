"""`kurabe export`."""

from pathlib import Path

import click

from kurabe.cli import options as flags


@click.command("export")
@click.argument("run", default="last")
@click.option(
    "-o",
    "--out",
    metavar="FILE",
    type=Path,
    help=".jsonl, .csv, .tsv, .parquet, or .conllu for tagging; else JSONL on stdout.",
)
@click.option("--arm", metavar="ARM", help="Only this arm, by index or name.")
@flags.flag("otlp")
@flags.flag("langfuse")
@flags.store_flag
def command(
    run: str, out: Path | None, arm: str | None, otlp: str | None, langfuse: bool, store: str | None
) -> None:
    """Write a run's rows, or send its traces."""
    from kurabe.api.functions import load
    from kurabe.api.progress_bar import ProgressBar
    from kurabe.api.workflow import send_traces
    from kurabe.cli import output

    result = load(run, store=store)
    if otlp or langfuse:
        send_traces(result, otlp, langfuse, ProgressBar())
    if out:
        result.export(out, arm=arm)
    elif not (otlp or langfuse):
        for row in result.rows(arm=arm):
            output.print_json(row, indent=0)
