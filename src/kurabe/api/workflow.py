"""Each command's steps from start to finish, which the command line and the API share."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import asdict

from kurabe.analysis.summary import Summary
from kurabe.api.result import Result
from kurabe.calls.limits import BudgetReached
from kurabe.calls.session import SharedLimits, Watcher
from kurabe.config import plans
from kurabe.config.dataset import load_data
from kurabe.config.experiment import Experiment
from kurabe.config.parse import read_experiment
from kurabe.config.resolve import call_settings
from kurabe.config.stored import stored_options
from kurabe.core.blocking import wait_for
from kurabe.core.errors import KurabeError
from kurabe.core.files import check_writable, refuse_to_overwrite
from kurabe.core.memory import collecting_seldom
from kurabe.core.outcome import Outcome
from kurabe.data.output import check_output_path
from kurabe.evalsets.history import too_easy
from kurabe.models.base import Model
from kurabe.runner.concurrency import all_of
from kurabe.runner.evaluator import Answer, Evaluator
from kurabe.runner.execute import Execution
from kurabe.runner.plan import new_id
from kurabe.runner.progress import PartProgress, Progress
from kurabe.runner.resume import model_changes
from kurabe.runner.summary import summarise_run, with_labels
from kurabe.store.store import Store, store_folder
from kurabe.tasks.registry import display_of

if TYPE_CHECKING:
    from kurabe.analysis.gate import GateResult
    from kurabe.runner.dry_run import Estimate
    from kurabe.runner.predict import Predictions


class Workflow:
    """A run or a scoring in three steps, of which only `evaluate` needs an event loop."""

    def __init__(
        self,
        experiment: Experiment,
        progress: Progress,
        command: str = "",
        *,
        scoring: bool = False,
        gated: bool = False,
    ) -> None:
        e = self._experiment = experiment
        self._progress, self._command, self._scoring = progress, command, scoring
        limited = e.min_score is not None or e.max_score is not None or e.max_p95 or e.min_passes
        asked = e.baseline or limited or e.junit or e.markdown or e.gate != "broken"
        self._has_gate, self._gated = bool(asked), bool(asked or gated)
        self._held, self._started = ExitStack(), time.time()
        self._baseline_id: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def result(self) -> Result:
        """Take all three steps."""
        with collecting_seldom(), self:
            self.prepare()
            wait_for(self.evaluate())
            return self.finish()

    def prepare(self, built: dict[str, Model] | None = None) -> None:
        """Check all that can be checked before a call is paid for, and store the cases."""
        e, progress = self._experiment, self._progress
        if e.dry_run and not self._scoring:
            raise KurabeError("A dry run gives no result; use `kurabe run --dry-run`.")
        if not self._scoring:  # Planned first, so that bad input leaves no store behind.
            self._plan = plans.plan_run(e, progress, self._command, gated=self._gated, built=built)
        self._store = store = self._held.enter_context(Store(e.store))
        if self._scoring:
            self._plan = plans.plan_scoring(e, store, progress, self._command)
        self._check_outputs()
        if (e.min_passes or 0) > (repeats := self._plan.info.repeats):
            raise KurabeError(
                f"--min-passes {e.min_passes} needs that many --repeats, and there are {repeats}."
            )
        if self._has_gate:
            from kurabe.evalsets.gate import Gate, load_baseline

            self._gate = Gate(**{name: getattr(e, name) for name in Gate.__struct_fields__})
            self._baseline = load_baseline(store, self._gate)
            self._baseline_id = self._baseline.name.removeprefix("run ") if self._baseline else None
        store.save_cases(self._plan.dataset.hash, self._plan.dataset)
        if pool_hash := self._plan.info.pool_hash:
            store.save_cases(pool_hash, self._plan.setup.pool.cases)
        if e.human_labels is not None:
            from kurabe.data.human_labels import read_labels
            from kurabe.runner.labels import place_labels

            self._labels = place_labels(store, self._plan.info, read_labels(e.human_labels))
        self.execution = Execution(self._plan, store, progress)

    async def evaluate(self) -> None:
        """Make every record that is missing."""
        await self.claim()
        await self.execution.run()

    async def claim(self) -> None:
        await self.execution.claim(self._held)

    def finish(self) -> Result:
        """Summarise the run, apply its gate, and write its outputs."""
        e, store, info, setup = self._experiment, self._store, self._plan.info, self._plan.setup
        summary = summarise_run(store, info, setup.task, setup.scorer)
        changes = list(model_changes(store, info, self._started, self._baseline_id))
        summary.warnings += [*(text for text, _ in changes), *self._judge_unused(summary)]
        summary.warnings += filter(None, [too_easy(store, info)])
        gate: GateResult | None = None
        try:
            if self._has_gate:
                from kurabe.evalsets.gate import check_run

                gaps = [text for text, outdated in changes if outdated]
                gate = check_run(store, info.id, self._gate, self._baseline, gaps)
        finally:
            store.save_run(info, self.execution.fingerprint, asdict(summary) | {"gate": gate})
        if e.human_labels is not None:
            from kurabe.runner.labels import take_labels

            take_labels(store, info, summary.metric, *self._labels)
        result = Result(store.folder, info, with_labels(store, info, summary), gate)
        self._held.close()
        own_baseline = isinstance(e.baseline, str) and _same_file(e.out, e.baseline)
        if own_baseline and not result.passed:
            self._progress.say(
                f"{e.out} is the baseline, and was left as it is since the gate did not pass."
            )
        elif e.out:
            result.export(e.out)
        if e.otlp or e.langfuse:
            send_traces(result, e.otlp, e.langfuse, self._progress)
        return result

    def _check_outputs(self) -> None:
        e = self._experiment
        outputs = [output for output in (e.out, e.junit, e.markdown) if output]
        for index, output in enumerate(outputs):
            check_writable(Path(output))
            refuse_to_overwrite(output, stored_options(e))
            others = [*outputs[:index], *([e.baseline] if output != e.out else [])]
            if any(isinstance(other, str) and _same_file(output, other) for other in others):
                raise KurabeError(f"{output}: two options name this file. Give each its own.")
        if e.out and display_of(self._plan.info.task).writer(Path(e.out)) is None:
            check_output_path(Path(e.out))
        if e.otlp or e.langfuse:
            from kurabe.tracing.export import check_export

            check_export(otlp=e.otlp, langfuse=e.langfuse)

    def _judge_unused(self, summary: Summary) -> list[str]:
        if self._plan.setup.judge is None or any(arm.judge_spend for arm in summary.arms):
            return []
        return ["--judge was never called, and graded nothing: only a `rubric` check uses it."]


def run_together(
    experiments: Sequence[Experiment], progress: Progress, command: str = ""
) -> list[Result]:
    """Make a suite's runs under one budget. They go side by side, so each model loads once."""
    for key in ("out", "junit", "markdown", "baseline"):
        given = [value for e in experiments if isinstance(value := getattr(e, key), str)]
        if len(set(given)) < len(given):
            raise KurabeError(f"A suite's runs cannot share `{key}`. Give each entry its own.")
    flows = [Workflow(e, PartProgress(progress, e.name), command) for e in experiments]

    async def evaluate() -> None:
        # In one order everywhere, so that two suites never wait for each other.
        for flow in sorted(flows, key=lambda flow: flow.execution.fingerprint):
            await flow.claim()
        shared = SharedLimits(call_settings(experiments[0]))
        try:
            await all_of((flow.execution.run(shared) for flow in flows), shared.budget)
        finally:
            progress.stop()
            await shared.loader.close()

    with ExitStack() as opened:
        built: dict[str, Model] = {}
        names: dict[str, str] = {}
        for experiment, flow in zip(experiments, flows, strict=True):
            try:
                opened.enter_context(flow).prepare(built)
            except KurabeError as error:
                raise KurabeError(f"In the suite's {experiment.name!r}: {error}") from None
            if (
                first := names.setdefault(flow.execution.fingerprint, experiment.name)
            ) != experiment.name:
                raise KurabeError(
                    f"The suite's {first!r} and {experiment.name!r} are the same run."
                )
        wait_for(evaluate())
        return [flow.finish() for flow in flows]


def _same_file(first: str | None, second: str) -> bool:
    if first is None or (Path(first).exists() and not Path(first).is_file()):
        return False
    return Path(first).resolve() == Path(second).resolve()


def api_experiment(source: Any, options: Mapping[str, Any]) -> Experiment:
    """The experiment of a call from Python, where a `Result` stands for its run."""

    def run_id(value: Any) -> Any:
        if isinstance(value, list | tuple) and any(isinstance(item, Result) for item in value):
            return [run_id(item) for item in value]
        return value.id if isinstance(value, Result) else value

    given = {key: run_id(value) for key, value in options.items()}
    if isinstance(baseline := options.get("baseline"), Result):
        elsewhere = baseline.store != store_folder(options.get("store")).resolve()
        given["baseline"] = list(baseline.rows()) if elsewhere else baseline.id
    return read_experiment(run_id(source), given)


def run_gated(source: Any, options: Mapping[str, Any]) -> Result:
    """Run for a caller that passes or fails by the result, whatever the options say."""
    given = {key: value for key, value in options.items() if key != "progress"}
    return Workflow(api_experiment(source, given), Progress(), gated=True).result()


def case_ids(source: Any, options: Mapping[str, Any]) -> list[str]:
    """The ids of the cases that a run would have. No model is built or called."""
    experiment = api_experiment(source, {k: v for k, v in options.items() if k != "progress"})
    plans.load_code(experiment)
    return [case.id for case in load_data(experiment, shows_examples=False).cases()]


def estimate_experiment(experiment: Experiment, progress: Progress) -> "Estimate":
    """What running an experiment would take."""
    from kurabe.runner.dry_run import estimate

    return wait_for(estimate(plans.plan_run(experiment, progress, gated=False)))


def ask_question(
    question: str, experiment: Experiment, watcher: Watcher | None = None
) -> tuple[Answer, list[str]]:
    """The answer to one question, and any notes on how it was asked."""
    from kurabe.config.single_arm import arm_for_question

    setup, arm, case = arm_for_question(question, experiment)
    if experiment.env == "human":  # That world shows each action itself, as it asks.
        watcher = None

    async def ask(store: Store) -> tuple[Answer, list[str]]:
        async with Evaluator(setup, store, call_settings(experiment), new_id(), watcher) as one:
            try:
                answer = await one.answer(arm, case)
            except BudgetReached as error:
                answer = Answer(Outcome("error", cause=str(error)), None, one.session.spent)
            return answer, one.session.notes

    with Store(experiment.store) as store:
        return wait_for(ask(store))


def predict_rows(
    data: Any,
    using: Any,
    options: Mapping[str, Any],
    progress: Progress,
    emit: Callable[[Any], None] | None = None,
) -> "Predictions":
    """Apply a saved arm to every row of some data."""
    from kurabe.config.single_arm import LoadedArm
    from kurabe.runner.predict import PredictionJob

    loaded = LoadedArm(using, data, options)
    if len(loaded.experiment.data) != 1:
        raise KurabeError("`predict` takes one file or one set of rows.")
    cases = loaded.cases(loaded.experiment.data[0])
    arm, calls = loaded.arm(cases.profile.sample), call_settings(loaded.experiment)
    for text in filter(None, [loaded.warning]):
        progress.say(text)
    job = PredictionJob(loaded.saved, loaded.setup, arm, calls, cases)
    with Store(loaded.experiment.store) as store:
        return wait_for(job.run(store, progress, emit))


def send_traces(result: Result, otlp: str | None, langfuse: bool, progress: Progress) -> None:
    """Export a run's traces. A collector that fails gives a warning, and no more."""
    from kurabe.tracing.export import export_traces

    with Store(result.store) as store:
        for warning in export_traces(store, result.id, otlp=otlp, langfuse=langfuse):
            progress.say(warning)
