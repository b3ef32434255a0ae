"""`kurabe prune`."""

import time

import click

from kurabe.cli import options as flags
from kurabe.core.errors import KurabeError


@click.command("prune")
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
def command(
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
    from kurabe.analysis.wording import counted
    from kurabe.core.text import inert, shorten
    from kurabe.store import prune
    from kurabe.store.store import Store

    if not runs and keep is None and older_than is None:
        raise KurabeError("Name the runs to delete, or choose them with --keep or --older-than.")
    with Store(store, create=False) as opened:
        named, before = set(map(opened.run_id, runs)), time.time() - (older_than or 0) * 86_400
        listed = prune.listed_runs(opened)[keep or 0 :]
        chosen = [r for r in listed if r.touched <= before and (r.id in named or not named)]
        if not (ids := [run.id for run in chosen]):
            print("No run is chosen, so nothing was deleted.")
            return
        print(f"This deletes {counted(len(ids), 'run')} from {inert(str(opened.folder))}:")
        for run in chosen:
            day = time.strftime("%Y-%m-%d", time.localtime(run.touched))
            what = inert(shorten(" ".join(run.command.split()), 60))
            print(f"  {run.id}  {day}  {counted(run.records, 'record')}  {what}")
        if calls:
            own = counted(prune.count_calls(opened, ids), "stored call")
            print(f"and {own} that no other run used, which would have to be paid for again.")
        else:
            print("Stored calls are kept, and cost nothing to use again; --calls deletes them too.")
        if dry_run or not (yes or _confirmed()):
            print("Nothing was deleted.")
            return
        prune.delete_runs(opened, ids, calls=calls)
        print("Deleted.")


def _confirmed() -> bool:
    try:
        return click.confirm("Go on?")
    except click.Abort:
        raise KurabeError("Nothing was deleted. Add --yes to delete without being asked.") from None
