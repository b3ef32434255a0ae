"""The commands that list, show, export and delete stored runs."""

import sys
import time
from pathlib import Path

import click

from kurabe.cli import options as flags
from kurabe.cli import output
from kurabe.core.errors import KurabeError
from kurabe.core.text import counted, excerpt, inert


@click.command()
@flags.store_flag
@flags.json_flag
def runs(store: str | None, json: bool) -> None:
    """List the stored runs, the latest first."""
    from kurabe.report.terminal.summary import print_runs, run_listing
    from kurabe.store.store import Store

    runs = Store.runs_in(store)
    if json:
        output.print_json([run_listing(info) for info in runs])
    else:
        print_runs(runs, output.console())


@click.command()
@click.argument("run", default="last")
@click.argument("case", required=False)
@click.option("--arm", metavar="ARM", help="Only this arm's mistakes or trace, by index or name.")
@click.option("--mistakes", default=5, metavar="N", help="How many to show for each arm (5).")
@flags.store_flag
@flags.json_flag
def show(
    run: str, case: str | None, arm: str | None, mistakes: int, store: str | None, json: bool
) -> None:
    """Show a run in detail, or with CASE that case's prompts, replies and steps."""
    from kurabe.api.functions import load
    from kurabe.report.case import case_sheet, view_case
    from kurabe.report.terminal.cases import print_case, print_mistakes
    from kurabe.store.store import Store

    result = load(run, store=store)
    info, names = result.info, {i: result.summary.arms[i].name for i in result.arms(arm)}
    with Store(store) as opened:
        view = case and view_case(opened, info, opened.case_named(info.data_hash, case), names)
        if json:
            output.print_json(view or result.to_dict())
        elif view:
            print_case(case_sheet(view, info.task), names, output.console())
        else:
            output.print_summary(result, details=True)
            if info.judging and info.judging.only_pairwise:
                names.pop(0, None)  # It only ties with itself.
            print_mistakes(opened, info, names, mistakes, output.console())


@click.command()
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
def export(
    run: str, out: Path | None, arm: str | None, otlp: str | None, langfuse: bool, store: str | None
) -> None:
    """Write a run's rows, or send its traces."""
    from kurabe.api.functions import load
    from kurabe.api.workflow import send_traces
    from kurabe.runner.progress import ProgressBar

    result = load(run, store=store)
    if otlp or langfuse:
        send_traces(result, otlp, langfuse, ProgressBar())
    if out:
        result.export(out, arm=arm)
    elif not (otlp or langfuse):
        for row in result.rows(arm=arm):
            output.print_json(row, indent=0)


@click.command()
@click.argument("run", default="last")
@click.option(
    "-o",
    "--out",
    metavar="FILE",
    default="report.html",
    help=".html (the default is report.html), .md, .csv, .tex, .svg, .png, or FOLDER/.",
)
@click.option("--chart", metavar="NAME", help="For .svg and .png: scores (the default), cost, ...")
@click.option("--table", metavar="NAME", help="For .md, .csv and .tex: differences, tags, ...")
@click.option("--baseline", metavar="RUN", help="Write the page of what changed since this run.")
@click.option("--arm", "arms", metavar="ARM", multiple=True, help="With --baseline, as for diff.")
@flags.store_flag
def report(
    run: str,
    out: str,
    chart: str | None,
    table: str | None,
    baseline: str | None,
    arms: tuple[str, ...],
    store: str | None,
) -> None:
    """Write a run as a page, a table or a chart. A folder gets all of them."""
    from kurabe.report.files import write_report
    from kurabe.runner.summary import stored_summary
    from kurabe.store.store import Store

    if arms and not baseline:
        raise KurabeError("--arm chooses the arms to compare with --baseline, which is missing.")
    with Store(store, create=False) as opened:
        if baseline:
            from kurabe.core.files import write_text
            from kurabe.viewer.pages import comparison_page

            if chart or table or Path(out).suffix.lower() not in (".html", ".htm"):
                raise KurabeError(f"{out}: --baseline writes a page. Name an .html file.")
            write_text(Path(out), comparison_page(opened, baseline, run, arms))
            written = [Path(out)]
        else:
            info = opened.run(run)
            written = write_report(opened, info, stored_summary(opened, info), out, chart, table)
    for path in written:
        click.echo(inert(f"Wrote {path}"), err=True)


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option(
    "--format", metavar="md|csv|tex", help="Else the file's suffix, or md if not to a terminal."
)
@click.option("-o", "--out", metavar="FILE", type=Path, help="Write it here.")
@click.option("--metric", metavar="NAME", help="What every column shows; else each run's own.")
@flags.store_flag
def table(
    runs: tuple[str, ...],
    format: str | None,
    out: Path | None,
    metric: str | None,
    store: str | None,
) -> None:
    """Set runs side by side: arms down, data sets across, and the best in bold."""
    from kurabe.api import table as api
    from kurabe.api.result import load_result
    from kurabe.core.files import refuse_to_overwrite
    from kurabe.report.files import write_table

    results = [load_result(run, store) for run in runs]
    if out:
        for result in results:
            refuse_to_overwrite(out, result.info.experiment)
        format = (format or out.suffix[1:] or "md").lower()
        write_table(out, api.table(results, format, metric=metric), format)
        click.echo(inert(f"Wrote {out}"), err=True)
    elif format or not sys.stdout.isatty():
        print(api.table(results, format or "md", metric=metric), end="")
    else:
        api.print_table(results, output.console(), metric)


@click.command()
@click.argument("run", required=False)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help="Else 7575, or any free port if that is taken.",
)
@click.option(
    "--cases",
    metavar="FILE",
    type=Path,
    multiple=True,
    help="An eval set that failed cases may be added to. It may be new. Repeats.",
)
@click.option("--open", "launch", is_flag=True, help="Open it in your browser.")
@flags.store_flag
def view(
    run: str | None, port: int | None, cases: tuple[Path, ...], launch: bool, store: str | None
) -> None:
    """Browse the store's runs at 127.0.0.1, until Ctrl-C."""
    from kurabe.viewer.pages import Pages
    from kurabe.viewer.server import serve

    def announce(url: str) -> None:
        click.echo(url)
        click.echo("Press Ctrl-C to stop.", err=True)
        if launch:
            click.launch(url)

    pages = Pages(store, cases)
    serve(pages, port, pages.address(run), announce)


@click.command()
@click.argument("runs", nargs=-1)
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Choose all but the latest N.")
@click.option(
    "--older-than",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Choose those last run before then.",
)
@click.option("--calls", is_flag=True, help="Also delete the stored calls that only they used.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@flags.store_flag
def prune(
    runs: tuple[str, ...],
    keep: int | None,
    older_than: float | None,
    calls: bool,
    dry_run: bool,
    yes: bool,
    store: str | None,
) -> None:
    """Delete runs from the store, after saying what goes.

    RUNS are ids, `last` or `previous`. A run goes if it meets every condition given.
    """
    from kurabe.store.prune import count_calls, delete_runs, listed_runs
    from kurabe.store.store import Store

    if not runs and keep is None and older_than is None:
        raise KurabeError("Name the runs to delete, or choose them with --keep or --older-than.")
    with Store(store, create=False) as opened:
        named, before = set(map(opened.run_id, runs)), time.time() - (older_than or 0) * 86_400
        listed = listed_runs(opened)[keep or 0 :]
        chosen = [r for r in listed if r.touched <= before and (r.id in named or not named)]
        if not (ids := [run.id for run in chosen]):
            print("No run is chosen, so nothing was deleted.")
            return
        print(f"This deletes {counted(len(ids), 'run')} from {inert(str(opened.folder))}:")
        for run in chosen:
            day = time.strftime("%Y-%m-%d", time.localtime(run.touched))
            what = inert(excerpt(run.command, 60))
            print(f"  {run.id}  {day}  {counted(run.records, 'record')}  {what}")
        if calls:
            own = counted(count_calls(opened, ids), "stored call")
            print(f"and {own} that no other run used, which would have to be paid for again.")
            print("A search or a prediction may have used them too: those keep no trace.")
        else:
            print("Stored calls are kept, and cost nothing to use again; --calls deletes them too.")
        if dry_run or not (yes or _confirmed()):
            print("Nothing was deleted.")
            return
        delete_runs(opened, ids, calls=calls)
        print("Deleted.")


def _confirmed() -> bool:
    try:
        return click.confirm("Go on?")
    except click.Abort:
        raise KurabeError("Nothing was deleted. Add --yes to delete without being asked.") from None
