"""`kurabe diff`."""

from pathlib import Path
from typing import Any

import click

from kurabe.cli import options as flags


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option(
    "--arm",
    "arms",
    metavar="ARM",
    multiple=True,
    help="An arm's index or name. Given twice: the old arm, then the new.",
)
@click.option(
    "--gate",
    type=click.Choice(["broken", "significant", "none"]),
    default="broken",
    help="Exit 1 on any broken case (the default), only on a significant drop, or never.",
)
@click.option("--min-score", metavar="X", type=float, help="Also exit 1 if NEW scores below this.")
@click.option("--junit", metavar="FILE", help="Write JUnit XML.")
@click.option("--markdown", metavar="FILE", help="Write Markdown for a pull request.")
@click.option("-o", "--out", "html", metavar="FILE", type=Path, help="Write a page of the changes.")
@flags.store_flag
@flags.json_flag
def command(
    old: str,
    new: str,
    arms: tuple[str, ...],
    html: Path | None,
    store: str | None,
    json: bool | None,
    **gate: Any,
) -> int:
    """Show the cases that a change broke and fixed.

    OLD and NEW are each a run's id, `last`, `previous`, or a rows file.
    """
    from kurabe.cli import output
    from kurabe.core.files import refuse_to_overwrite
    from kurabe.evalsets.gate import Gate, check, load_results
    from kurabe.report.terminal.diff import print_gate

    for written in (html, gate["junit"], gate["markdown"]):
        refuse_to_overwrite(written, {"data": [old, new]})
    result = check(load_results(old, store), load_results(new, store), Gate(old, **gate), arms)
    assert result.diff is not None
    if html:
        from kurabe.report.html import write_diff_page

        write_diff_page(result.diff, html, store, result.gaps)
    if json:
        output.print_json(result.diff)
    if result.exit_code or not json:
        print_gate(result, output.console(stderr=bool(json)))
    return result.exit_code
