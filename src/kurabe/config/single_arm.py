"""Building the one arm that `ask`, `predict` and a `Predictor` use."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UnsetType
from msgspec.structs import asdict, replace

from kurabe.config import resolve
from kurabe.config.dataset import find_task, set_up, train_source
from kurabe.config.experiment import OPTIONS, Experiment, ModelEntry
from kurabe.config.parse import read_experiment
from kurabe.config.plans import load_code
from kurabe.config.prompts import build_renderer, is_exact, resolve_prompts
from kurabe.core.case import Case, Profile
from kurabe.core.errors import KurabeError, suggest, wrong_kind
from kurabe.core.prompt import PromptText
from kurabe.core.text import encodable
from kurabe.data.cases import CaseSet, open_cases
from kurabe.data.columns import locate
from kurabe.data.source import Source
from kurabe.data.tables import open_table
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.saved import read_arm
from kurabe.strategies.asking import subject_examples
from kurabe.strategies.base import Strategy
from kurabe.strategies.composite import Vote
from kurabe.strategies.logprob import Logprob
from kurabe.tasks.registry import FOR_A_QUESTION, FOR_LABELS, FOR_WORLDS, TASK_OPTIONS, restore_task

# How to read the data and reach the model. What is asked of it was fixed when the arm was saved.
_PREDICT_OPTIONS = [k for k, o in OPTIONS.items() if "predict" in o.commands and k != "json"]


def arm_for_question(question: str, experiment: Experiment) -> tuple[Setup, Arm, Case]:
    """One model with one strategy: ReAct if it has tools, else reasoning."""
    e = experiment
    if not isinstance(question, str):
        raise wrong_kind("question", question, "a string")
    if not question.strip():
        raise KurabeError("The question is empty.")
    if e.dry_run:
        raise KurabeError("`ask` has no dry run.")
    load_code(e)
    acts = e.tools or e.corpus or e.env
    strategy, *more = resolve.resolve_strategies(e.strategies or ["react" if acts else "cot"])
    if more or len(e.models) > 1 or len(e.prompts) > 1:
        raise KurabeError("`ask` takes one model, strategy and prompt; `run` compares several.")
    if any(isinstance(part, Logprob) and part.calibrate != "none" for part in strategy.walk()):
        raise KurabeError("Calibration needs a batch of inputs: use `run`, `save` and `predict`.")
    implied = (task for name, task in TASK_OPTIONS.items() if getattr(e, name) is not None)
    usual = next(implied, FOR_LABELS if e.labels else FOR_A_QUESTION)
    kind = find_task(e.task or (FOR_WORLDS if e.env else usual))
    case = Case("question", {kind.input_name: encodable(question)})
    task = set_up(kind, Profile.of([case]), e)
    if task.free_text and all(isinstance(s, str) and "merge" not in s for s in e.strategies):
        strategy = _merging_by_model(strategy)
    pool, prompts = [], resolve_prompts(e.prompts)
    if train := train_source(e):
        source = Source(train) if isinstance(train, str) else train
        examples = open_cases([source], task=task.column_kinds, input_name=task.input_name)
        pool = list(
            map(task.prepare, examples.as_written() if is_exact(prompts[0], [case]) else examples)
        )
    setup = resolve.build_setup(e, task, pool, [strategy])
    arms = resolve.build_arms(e, setup, prompts, [strategy], [case])
    return setup, arms[0], case


class LoadedArm:
    """A saved arm, with its task and model built, and the user's options applied."""

    def __init__(self, path: Any, data: Any, given: Mapping[str, Any]) -> None:
        if not isinstance(path, str | Path):
            raise KurabeError("`using` is the file that `Result.save` wrote.")
        self.path, self.saved = path, read_arm(Path(path))
        self.experiment = self._experiment(data, given)
        load_code(self.experiment)
        self._strategy = resolve.resolve_strategies([self.saved.strategy])[0]
        task = restore_task(self.saved.task, self.saved.task_settings)
        self.setup = resolve.build_setup(
            self.experiment, task, self.saved.examples, [self._strategy]
        )
        self.model = self.setup.models[self.experiment.models[0].name]

    @property
    def warning(self) -> str | None:
        """That the arm now runs on another model or engine, if it does."""
        then, now = self.saved.engine, self.model.identity
        # A function that was passed as an object is now imported by name.
        if then == now or then.endswith(getattr(self.model, "code_hash", now)):
            return None
        return f"The arm was measured on {then}, and now runs on {now}."

    def cases(self, source: Source) -> CaseSet:
        """A source's rows, read as the arm's own were."""
        inputs = self.saved.inputs
        table = source.table or open_table(
            source.path, header=source.header, names=inputs, encoding=source.encoding
        )
        if not source.input and all(locate(table.columns, name) for name in inputs):
            source = replace(source, input=inputs)
        kinds, lone_input = self.setup.task.column_kinds, inputs[0] if len(inputs) == 1 else None
        source = replace(source, subject=self.experiment.subject)
        cases = open_cases([source], task=kinds, labelled=False, input_name=lone_input)
        by_subject = subject_examples(self._strategy)
        for case in cases if by_subject else ():
            self.setup.pool.of_subject(case.subject, by_subject)
        if set(cases.profile.inputs) != set(inputs):
            raise KurabeError(
                f"{source.path}: the arm reads {', '.join(inputs)}, but the input here is"
                f" {', '.join(cases.profile.inputs)}. Name the columns with --input."
            )
        return cases

    def arm(self, sample: tuple[Case, ...]) -> Arm:
        """The arm, with its prompt compiled for the columns that some cases have."""
        name, template = next(iter(self.saved.prompt.items()), (None, None))
        own = self.saved.instruction
        instruction = None if isinstance(own, UnsetType) else own
        prompt = PromptText(template, instruction, name, form=self.saved.prompt_form or "")
        renderer = build_renderer(self.setup.task, prompt, sample)
        arm = Arm(self.model, self._strategy, prompt, renderer, fitted=self.saved.fitted)
        try:
            self.setup.check(arm, sample[0])
        except KurabeError as error:
            raise KurabeError(f"{self.path}: {error}") from None
        return arm

    def _experiment(self, data: Any, given: Mapping[str, Any]) -> Experiment:
        given = {key: value for key, value in given.items() if value not in (None, ())}
        for key in given.keys() - _PREDICT_OPTIONS:
            hint = suggest(key, _PREDICT_OPTIONS, most=20)
            raise KurabeError(f"`predict` has no option {key!r}. {hint}")
        options = {**self.saved.options, **given}
        if isinstance(
            data, str | Path
        ):  # As an option, so that no YAML is taken for an experiment.
            data, options = None, options | {"data": data}
        experiment = read_experiment(data, options)
        own, *others = experiment.models or [ModelEntry(self.saved.model)]
        own = replace(own, name=self.saved.model)
        if given.get("base_url"):
            own = replace(own, name=re.sub("@(?=https?://).*", "", own.name), base_url=())
        return dataclasses.replace(experiment, models=(own, *others))


def _merging_by_model(strategy: Strategy) -> Strategy:
    """Free-text answers seldom match letter for letter, so a model finds their majority."""
    parts = {
        k: _merging_by_model(v) for k, v in asdict(strategy).items() if isinstance(v, Strategy)
    }
    if isinstance(strategy, Vote) and strategy.stop == "never":
        return replace(strategy, merge="model", **parts)
    return replace(strategy, **parts)
