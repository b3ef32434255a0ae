"""Building an experiment's arms, and refusing those that cannot work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, missing_extra, suggest
from kurabe.core.run import ArmInfo
from kurabe.core.text import seed_from
from kurabe.data.encoding import read_text
from kurabe.data.noise import NOISE_KINDS, add_noise
from kurabe.models.base import Model
from kurabe.models.registry import build_model
from kurabe.runner.experiment import Experiment, ModelEntry
from kurabe.strategies.base import Problem, Setting, Strategy
from kurabe.strategies.expression import parse_strategies
from kurabe.strategies.pool import Pool
from kurabe.strategies.routing import Using
from kurabe.tasks.base import Task
from kurabe.tasks.prompt import Renderer, TemplateRenderer

if TYPE_CHECKING:
    from kurabe.environments.load import Environments

MOST_ARMS = 500


@dataclass(frozen=True)
class Arm:
    """One way of asking."""

    model: str
    """The key of its model in the bench's."""
    prompt: Renderer
    strategy: Strategy
    noise: str | None = None


@dataclass(frozen=True)
class Bench:
    """What all the arms of a run have to work with."""

    task: Task
    models: Mapping[str, Model]
    """Under the names that the user wrote."""
    pool: Pool
    environments: "Environments | None"
    seed: int
    judge: str | None = None

    def problem(self, arm: Arm, case: Case) -> Problem:
        """A case as an arm meets it, without its expected answer."""
        fields = case.fields
        if arm.noise:
            fields = add_noise(fields, arm.noise, seed_from(self.seed, fields, arm.noise))
        return Problem(
            self.task,
            arm.prompt,
            self.pool,
            fields,
            case.extra,
            case.position,
            partial(self.environments.open, case) if self.environments else None,
            case.fields if arm.noise else None,
        )

    def describe(self, arm: Arm) -> ArmInfo:
        model = self.models[arm.model]
        return ArmInfo(model.name, str(arm.strategy), arm.prompt.name, arm.noise, model.identity)

    def objection(self, arm: Arm, case: Case) -> str | None:
        """Why an arm cannot work, if it cannot."""
        try:
            arm.strategy.check(
                Setting(self.problem(arm, case), self.models[arm.model], self.models)
            )
        except KurabeError as error:
            return f"{arm.strategy} cannot run here: {str(error).rstrip('.')}."
        return None


def build_bench(
    experiment: Experiment, task: Task, pool: Sequence[Case], strategies: Sequence[Strategy]
) -> Bench:
    """Build the models and environments that an experiment names. Nothing is loaded yet."""
    if not experiment.models:
        raise KurabeError("Name a model with -m, such as hf:HuggingFaceTB/SmolLM2-360M-Instruct.")
    entries = {entry.name: entry for entry in experiment.models}
    if len(entries) < len(experiment.models):
        raise KurabeError("The same model is named twice. Write openai:NAME@URL for two servers.")
    parts = (part for strategy in strategies for part in strategy.walk())
    for name in (*(part.model for part in parts if isinstance(part, Using)), experiment.judge):
        if name:
            entries.setdefault(name, ModelEntry(name))
    models = {name: _model(e, experiment) for name, e in entries.items()}
    environments = None
    if experiment.tools or experiment.corpus or experiment.env:
        from kurabe.environments.load import load_environments

        environments = load_environments(
            tools=experiment.tools,
            corpus=experiment.corpus,
            env=experiment.env,
            language=task.language,
        )
    seed = experiment.seed
    return Bench(task, models, Pool(task, pool, seed), environments, seed, experiment.judge)


def _model(entry: ModelEntry, experiment: Experiment) -> Model:
    settings = experiment.model_settings(entry)
    if not experiment.cluster or entry.name == "human":
        return build_model(entry.name, settings)
    try:
        from kurabe.runner.cluster import ClusterModel
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None
    return ClusterModel(experiment.cluster, entry.name, settings, experiment.plugins)


def read_strategies(experiment: Experiment) -> list[Strategy]:
    parsed = (strategy for text in experiment.strategies for strategy in parse_strategies(text))
    return list(dict.fromkeys(parsed))


def read_templates(experiment: Experiment) -> dict[str, str]:
    """Each prompt file's text, under its name; under its path where two have the same name."""
    paths = [Path(file) for file in dict.fromkeys(experiment.prompts)]
    unique = len({path.name for path in paths}) == len(paths)
    return {path.name if unique else str(path): read_text(path) for path in paths}


def build_prompts(
    task: Task, templates: Mapping[str, str], sample: Sequence[Case]
) -> list[Renderer]:
    inputs = list(dict.fromkeys(key for case in sample for key in case.fields))
    others = list(dict.fromkeys(key for case in sample for key in case.extra))
    own = [TemplateRenderer(task, name, text, inputs, others) for name, text in templates.items()]
    return [*own] or [Renderer(task)]


def build_arms(
    experiment: Experiment,
    bench: Bench,
    prompts: Sequence[Renderer],
    strategies: Sequence[Strategy],
    case: Case,
) -> list[Arm]:
    """Every model with every prompt, strategy and noise, in the order given."""
    for kind in experiment.noise:
        if kind not in NOISE_KINDS:
            raise KurabeError(f"There is no noise {kind!r}. {suggest(kind, NOISE_KINDS)}")
    if experiment.noise and experiment.race:
        raise KurabeError("--noise needs every arm on every case, so it cannot go with --race.")
    if experiment.noise and bench.task.name in ("tag", "play"):
        raise KurabeError(f"Noise would change the right answers of the {bench.task.name} task.")
    models = [entry.name for entry in experiment.models]
    noises = [None, *dict.fromkeys(experiment.noise)]
    if (count := len(models) * len(prompts) * len(strategies) * len(noises)) > MOST_ARMS:
        raise KurabeError(f"That makes {count:,} arms, and a run may have {MOST_ARMS}.")
    arms = [Arm(*parts) for parts in product(models, prompts, strategies, noises)]
    for arm in arms:
        if objection := bench.objection(arm, case):
            raise KurabeError(objection)
    return arms
