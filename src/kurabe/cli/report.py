"""`kurabe report`."""

from pathlib import Path

import click

from kurabe.cli import options as flags
from kurabe.core.errors import KurabeError


@click.command("report")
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
def command(
    run: str,
    out: str,
    chart: str | None,
    table: str | None,
    baseline: str | None,
    arms: tuple[str, ...],
    store: str | None,
) -> None:
    """Write a run as a page, a table or a chart. A folder gets all of them."""
    from kurabe.core.text import inert
    from kurabe.report.files import write_report
    from kurabe.runner.summary import stored_summary
    from kurabe.store.store import Store

    if arms and not baseline:
        raise KurabeError("--arm chooses the arms to compare with --baseline, which is missing.")
    with Store(store, create=False) as opened:
        if baseline:
            from kurabe.core.files import write_text
            from kurabe.viewer.compare import comparison_page

            if chart or table or Path(out).suffix.lower() not in (".html", ".htm"):
                raise KurabeError(f"{out}: --baseline writes a page. Name an .html file.")
            write_text(Path(out), comparison_page(opened, baseline, run, arms))
            written = [Path(out)]
        else:
            info = opened.run(run)
            written = write_report(opened, info, stored_summary(opened, info), out, chart, table)
    for path in written:
        click.echo(inert(f"Wrote {path}"), err=True)
