"""Turning the names among an experiment's options into objects, and checking those given."""

import dataclasses
import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kurabe.calls.session import CallSettings
from kurabe.config.experiment import Experiment, ModelEntry
from kurabe.config.judging import chosen_metric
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


def model_entries(experiment: Experiment) -> dict[str, ModelEntry]:
    """Each model under its name. Only `arms` may have one name with several sets of options."""
    entries: dict[str, ModelEntry] = {}
    for number, entry in enumerate(experiment.models, 1):
        if entry.name in entries and not experiment.arms:
            raise KurabeError(
                "The same model is named twice. Give each object its own name, and write"
                " openai:NAME@URL for two servers."
            )
        key = f"{entry.name}#{number}" if entry.name in entries else entry.name
        entries[key] = entry if entry.object is None else replace(entry, name=key)
    return entries


def build_setup(
    experiment: Experiment,
    task: Task,
    pool: Sequence[Case],
    strategies: Sequence[Strategy],
    built: dict[str, Model] | None = None,
) -> Setup:
    """Build the scorer, models and environments that an experiment names. Nothing is loaded.

    `built` holds the models that the runs of a suite share.
    """
    entries, built = model_entries(experiment), {} if built is None else built
    for name in models_used(strategies):
        entries.setdefault(name, ModelEntry(name))
    models = {name: _shared_model(entry, experiment, built) for name, entry in entries.items()}
    judge = None
    if experiment.judge_option and experiment.judge is None:
        raise KurabeError("--judge-option needs a --judge.")
    if experiment.judge is not None:
        judge = add_helper(
            models, "judge", experiment.judge, experiment.judge_option, experiment, built
        )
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
    scorer = build_scorer(
        task,
        experiment.checks,
        chosen_metric(experiment),
        has_judge=judge is not None,
        pairwise=experiment.pairwise,
    )
    seed = experiment.seed
    return Setup(task, scorer, Pool(task, pool, seed), seed, models, judge, environments)


def add_helper(
    models: dict[str, Model],
    role: str,
    given: Any,
    options: dict[str, Any],
    experiment: Experiment,
    built: dict[str, Model],
) -> Model:
    """Build a judge or a proposer, and add it to a run's models unless it is one of them."""
    experiment = _for_helper(experiment, options)
    if isinstance(given, str):
        entry = model_entries(experiment).get(given, ModelEntry(given))
    else:
        entry = ModelEntry(f"{role} {object_name(given)}", object=given)
    model, name = _shared_model(entry, experiment, built), entry.name
    models[name if models.get(name, model) is model else f"{role} {name}"] = model
    return model


def _for_helper(experiment: Experiment, options: dict[str, Any]) -> Experiment:
    """A helper is reached as the models are, but takes none of the settings under test."""
    tested = {arm.model for arm in experiment.arms} or range(len(experiment.models))
    models = tuple(
        replace(entry, model_option={}, raw=None) if index in tested else entry
        for index, entry in enumerate(experiment.models)
    )
    own: dict[str, Any] = {"model_option": options, "raw": False, "shorten": False}
    return dataclasses.replace(experiment, models=models, **own)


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
    """The arms listed, or else the full product, with each noise; each checked on a case."""
    if not experiment.models:
        raise KurabeError("Name a model with -m, such as hf:HuggingFaceTB/SmolLM2-360M-Instruct.")
    for kind in experiment.noise:
        if kind not in NOISE_KINDS:
            raise KurabeError(f"There is no noise {kind!r}. {suggest(kind, NOISE_KINDS)}")
    if experiment.noise and experiment.race:
        raise KurabeError("--noise needs every arm on every case, so it cannot go with --race.")
    if experiment.noise and not setup.task.takes_noise:
        raise KurabeError(f"Noise would change the right answers of the {setup.task.name} task.")
    models = list(setup.models.values())[: len(experiment.models)]
    ways: Iterable[tuple[str, Model, Prompt, Strategy]]
    renderers = {prompt: build_renderer(setup.task, prompt, sample) for prompt in prompts}
    if experiment.arms:
        ways = _listed_arms(experiment, models, prompts)
    else:
        usual = strategies or _default_strategies(setup, models, sample[0])
        suited = {
            prompt: strategies or resolve_strategies(renderer.default_strategies()) or usual
            for prompt, renderer in renderers.items()
        }
        ways = [("", m, p, strategy) for m in models for p in suited for strategy in suited[p]]
    noises = [None, *dict.fromkeys(experiment.noise)]
    if len(ways := list(ways)) * len(noises) > MOST_ARMS:
        count = len(ways) * len(noises)
        raise KurabeError(f"That makes {count:,} arms, and a run may have {MOST_ARMS}.")
    arms = [
        Arm(model, strategy, prompt, renderers[prompt], noise, index, name=name)
        for index, ((name, model, prompt, strategy), noise) in enumerate(product(ways, noises))
    ]
    for arm in arms:
        setup.check(arm, sample[0])
    return arms


def may_change_unseen(model: Model) -> bool:
    """Whether it is a plugin's model that leaves unsaid what its stored replies depend on."""
    own = [kind for kind in type(model).__mro__ if not kind.__module__.startswith("kurabe.")]
    said = {*vars(model), *(name for kind in own for name in vars(kind))} & {"identity", "reusable"}
    return type(model) in own and not said


def _listed_arms(
    experiment: Experiment, models: Sequence[Model], prompts: Sequence[Prompt]
) -> Iterator[tuple[str, Model, Prompt, Strategy]]:
    seen: dict[tuple[str, Prompt, Strategy], int] = {}
    for number, entry in enumerate(experiment.arms, 1):
        model, prompt = models[entry.model], prompts[entry.prompt]
        strategy, *more = resolve_strategies([experiment.strategies[entry.strategy]])
        if more:
            raise KurabeError(f"Entry {number} of `arms` sweeps over strategies. List each apart.")
        if (first := seen.setdefault((model.identity, prompt, strategy), number)) != number:
            raise KurabeError(f"Entries {first} and {number} of `arms` would ask in the same way.")
        yield entry.name, model, prompt, strategy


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


def _shared_model(entry: ModelEntry, experiment: Experiment, built: dict[str, Model]) -> Model:
    settings = ModelSettings(
        base_urls=entry.base_url or experiment.base_url,
        engine=entry.engine or experiment.engine,
        timeout=entry.timeout or experiment.timeout,
        context_size=entry.context_size or experiment.context_size,
        raw=experiment.raw if entry.raw is None else entry.raw,
        shorten=experiment.shorten,
        options=experiment.model_option | entry.model_option,
    )
    key = repr((entry.name, id(entry.object), settings, experiment.cluster))
    if key not in built:
        built[key] = _model(entry, settings, experiment)
    return built[key]


def _model(entry: ModelEntry, settings: ModelSettings, experiment: Experiment) -> Model:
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
