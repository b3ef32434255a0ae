"""The command that searches for a better way to ask."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kurabe.cli import INTERRUPTED, output
from kurabe.cli import options as flags
from kurabe.core.text import counted, inert

if TYPE_CHECKING:
    from kurabe.search.dry_run import SearchEstimate


@click.command(cls=flags.GroupedCommand)
@click.argument("source")
@click.option(
    "-o", "--out", metavar="FILE", type=Path, help="Save the recommended arm here, for `predict`."
)
@flags.flags_of("optimize")
def optimize(source: str, out: Path | None, **given: Any) -> int:
    """Search for a better prompt, and check it on cases that the search never saw.

    SOURCE is a data file, hf:OWNER/DATASET[/CONFIG][:SPLIT], or an experiment YAML.
    --max-calls (1,000) covers the search and the check. The same command resumes.
    """
    from kurabe.api.optimize import run_search
    from kurabe.config.parse import read_experiment
    from kurabe.core.files import refuse_to_overwrite
    from kurabe.runner.progress import ProgressBar

    experiment, progress = read_experiment(source, given), ProgressBar()
    refuse_to_overwrite(out, {"data": source})
    if experiment.dry_run:
        from kurabe.search.dry_run import estimate_search
        from kurabe.search.plan import plan_search

        with output.stdout_kept_clear():
            estimate = estimate_search(plan_search(experiment, progress))
        if experiment.json:
            output.print_json(estimate)
        else:
            print(inert(_described(estimate)))
        return 0
    with output.stdout_kept_clear():
        result = run_search(experiment, progress, out, output.command_line())
    code = output.print_result(result, as_json=experiment.json)
    if result.info.state != "interrupted":
        return code
    progress.say("Interrupted. What was done is stored: the same command resumes.")
    return INTERRUPTED


def _described(estimate: "SearchEstimate") -> str:
    e = estimate
    groups = f" in {counted(e.held_out_groups, 'group')}" if e.held_out_groups else ""
    lines = [
        f"The first prompt of the start, {e.start.strategy} on {e.start.model}:",
        output.first_call(e.start),
        f"\nSplit: {counted(e.search_cases, 'case')} to search on, and {e.held_out:,}{groups}"
        " held out.",
        f"Calls: at most {e.calls:,}, of which {e.check_calls:,} are kept for the check.",
        *([f"Proposals: at most {e.proposals:,}, counted apart."] if e.proposals else []),
        f"Cost: {output.dollars(e.dollars)}, at the start's length. Examples, a longer instruction,"
        " a judge and a proposer add to it, up to any --max-cost."
        if e.dollars
        else "Cost: unknown; --price gives the model's price.",
        f"The held-out cases would show a gain of {e.smallest_gain * 100:.0f} points in a pass"
        " rate four times in five, and may miss a smaller one. --held-out N changes that.",
        "Nothing was sent.",
    ]
    return "\n".join(lines)
