"""`kurabe ask`."""

from typing import Any

import click

from kurabe.cli import INCOMPLETE
from kurabe.cli import options as flags


@click.command("ask", cls=flags.GroupedCommand)
@click.argument("question")
@flags.flags_of("ask")
def command(question: str, **given: Any) -> int:
    """Answer one question, showing the steps as they happen."""
    from functools import partial

    from msgspec.structs import asdict

    from kurabe.api.workflow import ask_question
    from kurabe.cli import output
    from kurabe.config.parse import read_experiment
    from kurabe.report.terminal.cases import print_answer, print_live_step

    experiment = read_experiment(None, given)
    steps = output.console(stderr=True)
    with output.stdout_kept_clear():
        answer, notes = ask_question(question, experiment, partial(print_live_step, steps))
    if experiment.json:
        more = {"trace": answer.trace, "spend": answer.spend, "notes": notes}
        output.print_json(asdict(answer.outcome) | more)
    else:
        print_answer(answer.outcome, notes, output.console(), steps)
    return INCOMPLETE if answer.outcome.status == "error" else 0
