"""`kurabe score`."""

from typing import Any

import click

from kurabe.cli import options as flags


@click.command("score", cls=flags.GroupedCommand)
@click.argument("data")
@flags.flags_of("score")
def command(data: str, **given: Any) -> int:
    """Analyse replies that were produced elsewhere, with no model.

    DATA is a file of cases, or a stored run to read and score again.
    """
    from kurabe.api.progress_bar import ProgressBar
    from kurabe.api.workflow import Workflow
    from kurabe.cli import output
    from kurabe.config.parse import read_experiment

    experiment = read_experiment(data, given)
    with output.stdout_kept_clear():
        result = Workflow(experiment, ProgressBar(), output.command_line(), scoring=True).result()
    return output.print_result(result, as_json=experiment.json)
