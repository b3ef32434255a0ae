"""`kurabe show`."""

import click

from kurabe.cli import options as flags


@click.command("show")
@click.argument("run", default="last")
@click.argument("case", required=False)
@click.option("--arm", metavar="ARM", help="Only this arm's mistakes or trace, by index or name.")
@click.option("--mistakes", default=5, metavar="N", help="How many to show for each arm (5).")
@flags.store_flag
@flags.json_flag
def command(
    run: str, case: str | None, arm: str | None, mistakes: int, store: str | None, json: bool
) -> None:
    """Show a run in detail, or with CASE that case's prompts, replies and steps."""
    from kurabe.api.functions import load
    from kurabe.cli import output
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
            print_mistakes(opened, info, names, mistakes, output.console())
