"""The commands that ask a model or score replies, and keep or apply the best arm."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kurabe.cli import GATE_FAILED, INCOMPLETE, output
from kurabe.cli import options as flags
from kurabe.core.text import inert

if TYPE_CHECKING:
    from kurabe.config.experiment import Experiment


@click.command(cls=flags.GroupedCommand)
@click.argument("source")
@flags.flags_of("run")
def run(source: str, **given: Any) -> int:
    """Run arms over cases, and say which is best.

    SOURCE is a data file, hf:OWNER/DATASET[/CONFIG][:SPLIT], or an experiment YAML.
    The same command resumes where it stopped.
    """
    from kurabe.api.workflow import Workflow, estimate_experiment
    from kurabe.config.parse import read_suite
    from kurabe.runner.progress import ProgressBar

    experiment, *others = read_suite(source, given)
    if experiment.name:
        return _run_suite([experiment, *others])
    if experiment.dry_run:
        with output.stdout_kept_clear():
            estimate = estimate_experiment(experiment, ProgressBar())
        return output.print_estimate(estimate, as_json=experiment.json)
    with output.stdout_kept_clear():
        result = Workflow(experiment, ProgressBar(), output.command_line()).result()
    return output.print_result(result, as_json=experiment.json)


@click.command(cls=flags.GroupedCommand)
@click.argument("data")
@flags.flags_of("score")
def score(data: str, **given: Any) -> int:
    """Analyse replies that were produced elsewhere, with no model.

    DATA is a file of cases, or a stored run to read and score again.
    """
    from kurabe.api.workflow import Workflow
    from kurabe.config.parse import read_experiment
    from kurabe.runner.progress import ProgressBar

    experiment = read_experiment(data, given)
    with output.stdout_kept_clear():
        result = Workflow(experiment, ProgressBar(), output.command_line(), scoring=True).result()
    return output.print_result(result, as_json=experiment.json)


@click.command(cls=flags.GroupedCommand)
@click.argument("question")
@flags.flags_of("ask")
def ask(question: str, **given: Any) -> int:
    """Answer one question, showing the steps as they happen."""

    from msgspec.structs import asdict

    from kurabe.api.workflow import ask_question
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


@click.command()
@click.argument("run")
@click.option("--arm", metavar="ARM", help="Its index or name; else the recommended arm.")
@click.option(
    "--threshold",
    type=float,
    metavar="X",
    help="Mark answers below this confidence for review; else the one --target-error found.",
)
@click.option("-o", "--out", required=True, metavar="FILE", type=Path, help="The file to write.")
@flags.store_flag
def save(run: str, arm: str | None, threshold: float | None, out: Path, store: str) -> None:
    """Keep an arm for use with `predict`."""
    from kurabe.api.functions import load

    print(inert(load(run, store=store).save(out, arm=arm, threshold=threshold)))


@click.command(cls=flags.GroupedCommand)
@click.argument("data")
@click.option("--using", required=True, metavar="FILE", type=Path, help="From `kurabe save`.")
@click.option(
    "-o", "--out", metavar="FILE", type=Path, help=".jsonl, .csv, .tsv or .parquet; else stdout."
)
@flags.flags_of("predict")
def predict(data: str, using: Path, out: Path | None, json: bool, **given: Any) -> int:
    """Apply a saved arm to unlabelled data.

    Each row keeps its columns and gains answer, confidence, status and review.
    The same command resumes where it stopped.
    """
    from kurabe.api.workflow import predict_rows
    from kurabe.core.files import refuse_to_overwrite
    from kurabe.data.output import check_output_path, write_rows
    from kurabe.runner.progress import ProgressBar

    if out:
        check_output_path(out)
        refuse_to_overwrite(out, {"data": [data, str(using)]})
    progress = ProgressBar()
    with output.stdout_kept_clear() as stdout:
        emit = None if out else partial(output.print_json, indent=0, to=stdout)
        predictions = predict_rows(data, using, given, progress, emit)
    if out:
        write_rows(out, predictions.rows(), predictions.columns)
        if json:
            output.print_json({"complete": predictions.complete, "counts": predictions.counts})
    progress.say(predictions.sentence())
    return 0 if predictions.complete else INCOMPLETE


def _run_suite(experiments: "list[Experiment]") -> int:
    from kurabe.api.workflow import estimate_experiment, run_together
    from kurabe.runner.progress import PartProgress, ProgressBar

    first, progress = experiments[0], ProgressBar()
    if first.dry_run:
        with output.stdout_kept_clear():
            estimates = [
                estimate_experiment(e, PartProgress(progress, e.name)) for e in experiments
            ]
        if first.json:
            output.print_json({"runs": estimates})
            return 0
        for experiment, estimate in zip(experiments, estimates, strict=True):
            print(f"\n== {inert(experiment.name)} ==")
            output.print_estimate(estimate, as_json=False)
        return 0
    with output.stdout_kept_clear():
        results = run_together(experiments, progress, output.command_line())
    if first.json:
        output.print_json({"runs": [result.to_dict() for result in results]})
    for result in results:
        if first.json:
            for text in (*result.summary.warnings, *(result.gate.reasons if result.gate else ())):
                progress.say(f"{result.info.name}: {text}")
        else:
            print(f"== {inert(result.info.name)} ==")
            output.print_result(result, as_json=False)
            print()
    if not first.json:
        from kurabe.api.table import print_table

        print_table(results, output.console())
        store = ["--store", str(first.store)] if first.store else []
        again = shlex.join(["kurabe", "table", *(result.id for result in results), *store])
        print(f"\nFor a paper: {inert(again)} -o table.tex")
    if not all(result.complete for result in results):
        return INCOMPLETE
    return 0 if all(result.passed for result in results) else GATE_FAILED
