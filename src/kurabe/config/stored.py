"""What is stored of an experiment, with a name in the place of each object."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.calls.prices import Price
from kurabe.config.dataset import TaskData
from kurabe.config.experiment import COLUMN_OPTIONS, OPTIONS, ArmEntry, Experiment, ModelEntry
from kurabe.config.resolve import model_entries, models_used
from kurabe.core.errors import KurabeError
from kurabe.core.objects import import_reference, object_name
from kurabe.core.prompt import Prompt
from kurabe.core.run import ArmInfo, RunInfo
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text
from kurabe.core.version import VERSION
from kurabe.data.formats.base import Table
from kurabe.data.source import Source
from kurabe.runner.arms import Arm, Setup
from kurabe.runner.plan import Dataset, new_id
from kurabe.strategies.asking import subject_examples
from kurabe.strategies.base import Strategy
from kurabe.tasks.base import Task

_DEFAULTS = vars(Experiment())


def describe_run(
    experiment: Experiment, data: TaskData, dataset: Dataset, arms: Sequence[ArmInfo], command: str
) -> RunInfo:
    """What is stored about a run as it starts."""
    try:
        settings = msgspec.to_builtins(data.task)
    except TypeError as error:
        raise KurabeError(
            f"The fields of the {data.task.name} task must be JSON: {error}"
        ) from None
    return RunInfo(
        id=new_id(),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        task=data.task.name,
        task_settings=settings,
        arms=scrubbed_arms(arms),
        data=[source.path for source in experiment.data],
        name=experiment.name,
        data_hash=dataset.hash,
        pool_hash=Dataset(data.pool).hash if data.pool else None,
        cases=dataset.count,
        repeats=experiment.repeats,
        seed=experiment.seed,
        margin=experiment.margin,
        target_error=experiment.target_error,
        command=scrub(command),
        versions={"kurabe": VERSION, "python": sys.version.split()[0]},
        notes=list(data.warnings),
        experiment=_scrubbed(stored_options(experiment)),
    )


def scrubbed_arms(arms: Sequence[ArmInfo]) -> list[ArmInfo]:
    """Arms as they are stored, with no key in them."""
    return msgspec.convert(_scrubbed(arms), list[ArmInfo])


def stored_options(experiment: Experiment) -> dict[str, Any]:
    """The options that were given, as JSON data."""
    given = {key: _named(value) for key, value in vars(experiment).items()}
    skipped = {*COLUMN_OPTIONS, *(key for key in given if given[key] == _named(_DEFAULTS[key]))}
    return {key: value for key, value in given.items() if key not in skipped}


def describe_arm(
    experiment: Experiment, options: Mapping[str, Any], setup: Setup, arm: Arm
) -> ArmInfo:
    """An arm with the options that would build it again, or the reason why none would."""
    entries = model_entries(experiment)
    own = next(name for name, model in setup.models.items() if model is arm.model)
    info, given = arm.describe(), experiment.models[list(entries).index(own)]
    if sum(entry.name == given.name for entry in experiment.models) > 1:
        # Rows, diffs and tables tell arms apart by their model, whatever their order.
        info = replace(info, model=f"{given.name} ({arm.name or own.partition('#')[2] or 1})")
    names = dict.fromkeys([own, *models_used([arm.strategy])])
    kept = {key: value for key, value in options.items() if key in OPTIONS and OPTIONS[key].kept}
    if subject_examples(arm.strategy):
        kept["subject"] = experiment.data[0].subject
    try:
        if isinstance(experiment.corpus, Table):
            raise KurabeError("its corpus was given as rows, not as a file")
        if any(entries[name].object is not None for name in list(names)[1:] if name in entries):
            raise KurabeError("`using` refers to a model that was given as an object")
        kept["models"] = [_importable(entries[name]) for name in names if name in entries]
        kept["tools"] = [t if isinstance(t, str) else import_reference(t) for t in experiment.tools]
        if any(map(callable, _arguments(arm.strategy))):
            raise KurabeError("an argument of its strategy is a function")
        plugins = [*experiment.plugins, *_own_classes(experiment, setup.task, arm.strategy)]
        kept["plugins"] = list(dict.fromkeys(map(_plugin_reference, plugins)))
    except KurabeError as error:
        return replace(info, unsavable=str(error))
    return replace(info, options={k: v for k, v in kept.items() if v != []})


def user_objects(experiment: Experiment) -> dict[str, Any]:
    """The user's own code among the options, by what messages call each."""

    def objects() -> Iterator[Any]:
        e = experiment
        yield from (entry.object for entry in e.models)
        yield from (p for s in e.strategies if isinstance(s, Strategy) for p in s.walk())
        yield from (e.task, e.env, e.judge, e.metric, *e.tools, *e.plugins, *e.checks, e.proposer)

    own = [each for each in objects() if each is not None and not isinstance(each, str)]
    own = [each for each in own if not type(each).__module__.startswith("kurabe.")]
    return {f"{object_name(each)} (object {number})": each for number, each in enumerate(own, 1)}


def _importable(entry: ModelEntry) -> Any:
    if entry.object is not None:
        entry = replace(entry, name=f"python:{import_reference(entry.object)}")
    return _named(entry)


def _arguments(strategy: Strategy) -> Iterator[Any]:
    values = (value for part in strategy.walk() for value in msgspec.structs.astuple(part))
    return (value for value in values if not isinstance(value, Strategy))


def _own_classes(experiment: Experiment, task: Task, strategy: Strategy) -> list[type]:
    """The classes of an arm's task and strategies that the user passed as objects."""
    used: list[Any] = [] if isinstance(experiment.task, str) else [task]
    if any(str(given) == str(strategy) for given in experiment.strategies if callable(given)):
        used += strategy.walk()
    return [type(each) for each in used if not type(each).__module__.startswith("kurabe.")]


def _plugin_reference(plugin: Any) -> str:
    if isinstance(plugin, str):
        return plugin
    place = import_reference(plugin).rpartition(":")[0]
    return place if place.endswith(".py") else f"{place}:"


def _named(value: Any) -> Any:
    if isinstance(value, Source):
        return msgspec.to_builtins(replace(value, table=None))
    if isinstance(value, ModelEntry):
        return msgspec.to_builtins(replace(value, object=None))
    if isinstance(value, Table | Prompt | Task):
        return value.name
    if isinstance(value, Strategy):
        return str(value)
    if isinstance(value, list | tuple):
        return [_named(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _named(item) for key, item in value.items()}
    plain = value is None or isinstance(value, str | int | float | Price | ArmEntry)
    return msgspec.to_builtins(value) if plain else object_name(value)


def _scrubbed(value: Any) -> Any:
    return msgspec.json.decode(scrub(as_text(value)))
