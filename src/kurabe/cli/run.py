"""`kurabe run`."""

from typing import Any

import click

from kurabe.cli import options as flags


@click.command("run", cls=flags.GroupedCommand)
@click.argument("source")
@flags.flags_of("run")
def command(source: str, **given: Any) -> int:
    """Run arms over cases, and say which is best.

    SOURCE is a data file, hf:OWNER/DATASET[/CONFIG][:SPLIT], or an experiment YAML.
    The same command resumes where it stopped.
    """
    from kurabe.api.progress_bar import ProgressBar
    from kurabe.api.workflow import Workflow, estimate_experiment
    from kurabe.cli import output
    from kurabe.config.parse import read_experiment

    experiment = read_experiment(source, given)
    if experiment.dry_run:
        with output.stdout_kept_clear():
            estimate = estimate_experiment(experiment, ProgressBar())
        return output.print_estimate(estimate, as_json=experiment.json)
    with output.stdout_kept_clear():
        result = Workflow(experiment, ProgressBar(), output.command_line()).result()
    return output.print_result(result, as_json=experiment.json)
