"""Applying a saved arm to unlabelled data."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from kurabe.calls.budget import BudgetReached
from kurabe.calls.session import Session
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.outcome import STATUSES, Outcome
from kurabe.core.text import digest
from kurabe.data.cases import CaseSet, open_cases
from kurabe.data.columns import locate
from kurabe.data.tables import open_table
from kurabe.models.base import SourceError
from kurabe.runner.arms import Arm, build_bench, build_prompts
from kurabe.runner.attempts import Attempts
from kurabe.runner.crew import in_order
from kurabe.runner.experiment import Experiment, ModelEntry
from kurabe.runner.grid import width
from kurabe.runner.material import hash_cases
from kurabe.runner.options import read_experiment
from kurabe.runner.plan import new_id
from kurabe.runner.plugins import load_plugins
from kurabe.runner.progress import Progress
from kurabe.runner.records import answer_of
from kurabe.runner.saved import Review, SavedArm, read_arm
from kurabe.store.store import Store
from kurabe.strategies.expression import parse_strategies
from kurabe.tasks.registry import TASKS, restore_task

ADDED_COLUMNS = ("answer", "confidence", "status", "review")
# How to read the data and reach the model. What is asked of it was fixed when the arm was saved.
_OPTIONS = (
    *("input", "header", "store", "base_url", "engine", "context_size", "raw", "shorten"),
    *("model_option", "timeout", "concurrency", "cluster", "rpm", "retries", "max_calls"),
    *("max_cost", "price", "fresh"),
)


@dataclass
class Predictions:
    """The user's rows with the arm's answers added. They wait on disk, not in memory."""

    columns: list[str]
    counts: Counter[str]
    """Rows by status, and under "review" those marked for it."""
    stopped: str
    """Why some rows have no answer yet, if a budget or the service stopped the work."""
    _lines: IO[bytes]

    @property
    def complete(self) -> bool:
        return not (self.stopped or self.counts["error"])

    def sentence(self) -> str:
        counts = ", ".join(f"{self.counts[s]:,} {s}" for s in STATUSES if self.counts[s])
        again = "" if self.complete else "The same command sends only what is missing."
        said = (f"{counts}; {self.counts['review']:,} marked for review.", self.stopped, again)
        return " ".join(filter(None, said))

    def keep(self, row: dict[str, Any]) -> None:
        self._lines.write(msgspec.json.encode(row) + b"\n")

    def rows(self) -> Iterator[dict[str, Any]]:
        """Stream the rows, once."""
        with self._lines:
            self._lines.seek(0)
            yield from map(msgspec.json.decode, self._lines)


async def predict(
    data: str,
    using: Path,
    given: Mapping[str, Any],
    progress: Progress,
    emit: Callable[[Any], None] | None = None,
) -> Predictions:
    """Answer every row. Each call is stored, so the same command resumes.

    With `emit`, each row goes to it as soon as its turn comes, instead of being kept.
    """
    saved = read_arm(using)
    experiment = _experiment(data, saved, given)
    cases = _open(experiment, saved)
    strategy = parse_strategies(saved.strategy)[0]
    task = restore_task(saved.task, saved.task_settings)
    bench = build_bench(experiment, task, saved.examples, [strategy])
    prompt = build_prompts(task, saved.prompt, cases.profile.sample)[0]
    arm = Arm(experiment.models[0].name, prompt, strategy)
    if objection := bench.objection(arm, cases.profile.sample[0]):
        raise KurabeError(f"{using}: {objection}")
    if (engine := bench.models[arm.model].identity) != saved.engine:
        progress.say(f"The arm was measured on {saved.engine}, and now runs on {engine}.")
    added = [f"kurabe_{name}" if name in cases.columns else name for name in ADDED_COLUMNS]
    result = Predictions([*cases.columns, *added], Counter(), "", TemporaryFile())  # noqa: SIM115

    with Store(experiment.store) as store:
        fingerprint = digest(saved, hash_cases(cases), engine)
        scope = store.begin_prediction(fingerprint, new_id())
        session = Session(store, bench.models, experiment.call_settings(), run_id=scope)
        attempts = Attempts(bench, [arm], session, {0: saved.fitted})

        async def answer(pair: tuple[Case, dict[str, Any]]) -> dict[str, Any]:
            outcome = await _outcome(attempts, pair[0], result)
            review = _needs_review(outcome, saved.review)
            result.counts.update([outcome.status, *["review"] * review])
            progress.advance(outcome.status)
            values = (answer_of(outcome), outcome.confidence, outcome.status, review)
            return pair[1] | dict(zip(added, values, strict=True))

        progress.start(len(cases), 0)
        answers = in_order(cases.with_rows(), answer, 4 * width(attempts, arm.model))
        try:
            async with session, aclosing(answers):
                async for row in answers:
                    (emit or result.keep)(row)
        finally:
            progress.stop()
            if bench.environments:
                await bench.environments.close()
        if result.complete:
            store.end_prediction(fingerprint)
    for note in session.notes:
        progress.say(note)
    return result


def _experiment(data: str, saved: SavedArm, given: Mapping[str, Any]) -> Experiment:
    given = {key: value for key, value in given.items() if value not in (None, ())}
    for key in given.keys() - _OPTIONS:
        raise KurabeError(f"`predict` has no option {key!r}. {suggest(key, _OPTIONS, most=20)}")
    experiment = read_experiment(None, {**saved.options, "data": data, **given})
    own, *others = experiment.models or [ModelEntry(saved.model)]
    own = replace(own, name=saved.model)
    if given.get("base_url"):
        own = replace(own, name=re.sub("@(?=https?://).*", "", own.name), base_url=())
    experiment = replace(experiment, models=(own, *others))
    load_plugins(experiment.plugins)
    return experiment


def _open(experiment: Experiment, saved: SavedArm) -> CaseSet:
    source = experiment.data[0]
    table = open_table(source.path, header=source.header, names=saved.inputs)
    if not source.input and all(locate(table.columns, name) for name in saved.inputs):
        source = replace(source, input=saved.inputs)
    lone_input = saved.inputs[0] if len(saved.inputs) == 1 else None
    cases = open_cases(
        [source], task=TASKS[saved.task].column_kinds, labelled=False, input_name=lone_input
    )
    if set(cases.profile.inputs) != set(saved.inputs):
        raise KurabeError(
            f"{source.path}: the arm reads {', '.join(saved.inputs)}, but the input here is"
            f" {', '.join(cases.profile.inputs)}. Name the columns with --input."
        )
    return cases


async def _outcome(attempts: Attempts, case: Case, result: Predictions) -> Outcome:
    if all(value in ("", None) for value in case.fields.values()):
        return Outcome("unreadable", cause="the input is empty")
    if not result.stopped:
        try:
            return (await attempts.solve(0, case))[0]
        except BudgetReached as error:
            result.stopped = str(error)
        except SourceError as error:
            if not attempts.session.answered.calls:
                raise
            result.stopped = str(error)
    return Outcome("error", cause=result.stopped)


def _needs_review(outcome: Outcome, review: Review | None) -> bool:
    if outcome.status != "answered":
        return True
    if review is None:
        return False
    if outcome.confidence is None or review.source not in (None, outcome.confidence_source):
        return True
    return outcome.confidence < review.threshold
