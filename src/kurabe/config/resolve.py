"""Turning the names among an experiment's options into objects, and checking those given."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from msgspec import Struct

from kurabe.calls.session import CallSettings
from kurabe.config.experiment import Experiment, ModelEntry
from kurabe.config.prompts import build_renderer
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, missing_extra, suggest, wrong_kind
from kurabe.core.objects import object_name
from kurabe.core.prompt import Prompt
from kurabe.data.noise import NOISE_KINDS
from kurabe.models.base import Model, ModelSettings
from kurabe.models.function import FunctionModel, InstanceModel
from kurabe.models.registry import build_model
from kurabe.runner.arms import Arm, Setup
from kurabe.scoring.base import Scorer
from kurabe.strategies.base import Pool, Strategy
from kurabe.strategies.composite import Using
from kurabe.strategies.expression import parse_strategies, validated
from kurabe.tasks.base import Task
from kurabe.tasks.prompt import Renderer
from kurabe.tasks.scorer import build_scorer

MOST_ARMS = 500


def call_settings(experiment: Experiment) -> CallSettings:
    given: dict[str, Any] = vars(experiment) | {"prices": experiment.price}
    return CallSettings(**{k: given[k] for k in CallSettings.__struct_fields__ if k in given})


def resolve_strategies(given: Iterable[Any]) -> list[Strategy]:
    """The strategies that some expressions and objects stand for, without repeats."""
    found: dict[str, Strategy] = {}
    for item in given:
        for strategy in parse_strategies(item) if isinstance(item, str) else [validated(item)]:
            if found.setdefault(str(strategy), strategy) != strategy:
                raise KurabeError(f"Two different strategies are both called {strategy}.")
    return list(found.values())


def build_setup(
    experiment: Experiment, task: Task, pool: Sequence[Case], strategies: Sequence[Strategy]
) -> Setup:
    """Build the scorer, models and environments that an experiment names. Nothing is loaded."""
    entries = {entry.name: entry for entry in experiment.models}
    if len(entries) < len(experiment.models):
        raise KurabeError(
            "The same model is named twice. Give each object its own name, and write"
            " openai:NAME@URL for two servers."
        )
    for name in models_used(strategies):
        entries.setdefault(name, ModelEntry(name))
    judge = experiment.judge
    if isinstance(judge, str):
        entries.setdefault(judge, ModelEntry(judge))
    elif judge is not None:
        name = f"judge {object_name(judge)}"
        entries[name], judge = ModelEntry(name, object=judge), name
    models = {name: _model(entry, experiment) for name, entry in entries.items()}
    instances = [model.identity for model in models.values() if isinstance(model, InstanceModel)]
    if twice := next((each for each in instances if instances.count(each) > 1), None):
        raise KurabeError(f"Two models have the identity {twice!r}, so they would share replies.")
    environments = None
    if experiment.tools or experiment.corpus or experiment.env:
        from kurabe.environments.load import load_environments

        environments = load_environments(
            tools=experiment.tools,
            corpus=experiment.corpus,
            env=experiment.env,
            language=task.language,
            interactive=task.interactive,
        )
    scorer = build_scorer(task, experiment.checks, experiment.metric, has_judge=bool(judge))
    seed = experiment.seed
    return Setup(
        task, scorer, Pool(task, pool, seed), seed, models, models.get(judge), environments
    )


def models_used(strategies: Iterable[Strategy]) -> list[str]:
    """The models that `using` names within some strategies."""
    return [part.model for each in strategies for part in each.walk() if isinstance(part, Using)]


def build_arms(
    experiment: Experiment,
    setup: Setup,
    prompts: Sequence[Prompt],
    strategies: Sequence[Strategy],
    sample: Sequence[Case],
) -> list[Arm]:
    """Every model with every prompt, strategy and noise, each checked on the first case."""
    if not experiment.models:
        raise KurabeError("Name a model with -m, such as hf:HuggingFaceTB/SmolLM2-360M-Instruct.")
    for kind in experiment.noise:
        if kind not in NOISE_KINDS:
            raise KurabeError(f"There is no noise {kind!r}. {suggest(kind, NOISE_KINDS)}")
    if experiment.noise and experiment.race:
        raise KurabeError("--noise needs every arm on every case, so it cannot go with --race.")
    if experiment.noise and not setup.task.takes_noise:
        raise KurabeError(f"Noise would change the right answers of the {setup.task.name} task.")
    models = [setup.models[entry.name] for entry in experiment.models]
    strategies = strategies or _default_strategies(setup, models, sample[0])
    noises = [None, *dict.fromkeys(experiment.noise)]
    if (count := len(models) * len(prompts) * len(strategies) * len(noises)) > MOST_ARMS:
        raise KurabeError(f"That makes {count:,} arms, and a run may have {MOST_ARMS}.")
    renderers = {prompt: build_renderer(setup.task, prompt, sample) for prompt in prompts}
    arms = [
        Arm(model, strategy, prompt, renderers[prompt], noise, index)
        for index, (model, prompt, strategy, noise) in enumerate(
            product(models, dict.fromkeys(prompts), strategies, noises)
        )
    ]
    for arm in arms:
        setup.check(arm, sample[0])
    return arms


def may_change_unseen(model: Model) -> bool:
    """Whether it is a plugin's model that leaves unsaid what its stored replies depend on."""
    own = [kind for kind in type(model).__mro__ if not kind.__module__.startswith("kurabe.")]
    said = {*vars(model), *(name for kind in own for name in vars(kind))} & {"identity", "reusable"}
    return type(model) in own and not said


def _default_strategies(setup: Setup, models: Sequence[Model], case: Case) -> list[Strategy]:
    """The task's usual strategies, less those that one of the models cannot serve."""
    expressions = list(setup.task.default_strategies)
    if not setup.task.interactive:
        # An application or a person is to be measured as it is, not prompted in five ways.
        if not all(model.reusable for model in models):
            expressions = ["zero"]
        # Whether a server gives log-probabilities is not known until it is asked.
        elif all(model.holds_weights for model in models):
            expressions.append("logprob(calibrate=batch)")
        if setup.environments:
            expressions.append("react")
    strategies, fitting = resolve_strategies(expressions), []
    for strategy in strategies:
        with suppress(KurabeError):
            for model in models:
                setup.check(Arm(model, strategy, Prompt(), Renderer(setup.task)), case)
            fitting.append(strategy)
    return fitting or strategies[:1]


def _model(entry: ModelEntry, experiment: Experiment) -> Model:
    settings = ModelSettings(
        base_urls=entry.base_url or experiment.base_url,
        engine=entry.engine or experiment.engine,
        timeout=entry.timeout or experiment.timeout,
        context_size=entry.context_size or experiment.context_size,
        raw=experiment.raw if entry.raw is None else entry.raw,
        shorten=experiment.shorten,
        options=experiment.model_option | entry.model_option,
    )
    if (given := entry.object) is not None:
        if experiment.cluster:
            raise KurabeError(f"{entry.name} is an object, and a cluster's workers need a name.")
        if isinstance(given, Model):
            if not inspect.iscoroutinefunction(given.complete):
                raise KurabeError(f"{entry.name}.complete must be defined with `async def`.")
            return InstanceModel(entry.name, given)
        if inspect.isclass(given) or isinstance(given, Struct | Scorer) or not callable(given):
            fits = "a name such as 'openai:NAME', a function, or an instance of kurabe.Model"
            raise wrong_kind("model", given, fits)
        return FunctionModel(entry.name, given, settings)
    if not experiment.cluster or entry.name == "human":
        return build_model(entry.name, settings)
    try:
        from kurabe.runner.cluster import ClusterModel
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None
    return ClusterModel(experiment.cluster, entry.name, settings, experiment.plugins)
