"""Loading the user's own strategies, tasks, scorers, metrics and model sources."""

from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from kurabe.core.errors import KurabeError
from kurabe.core.usercode import import_named, load_module
from kurabe.models.base import Model
from kurabe.models.registry import SOURCES
from kurabe.scoring.base import METRICS, SCORERS, Metric, Scorer
from kurabe.strategies.base import Strategy
from kurabe.strategies.expression import STRATEGIES
from kurabe.tasks.base import Task
from kurabe.tasks.registry import TASKS


def load_plugins(plugins: Iterable[Any]) -> None:
    """Make the classes that these files or modules define, or these classes, usable by name."""
    for plugin in plugins:
        found = load_plugin(plugin) if isinstance(plugin, str) else plugin
        if not register(vars(found).values() if isinstance(found, ModuleType) else [found]):
            raise KurabeError(
                f"{plugin} defines no Strategy, Task, Scorer or Metric with a `name`, and no Model"
                " with a `source`."
            )


def load_plugin(reference: str) -> ModuleType:
    """Import a file, or a package's module as `save` names one: `PACKAGE.MODULE:`."""
    return import_named(reference[:-1]) if reference.endswith(":") else load_module(Path(reference))


def register(values: Iterable[Any]) -> int:
    """Make each extension class among these usable by name, and say how many there were."""
    values = list(values)
    return (
        STRATEGIES.add_subclasses(values, Strategy, "name")
        + TASKS.add_subclasses(values, Task, "name")
        + SOURCES.add_subclasses(values, Model, "source")
        + SCORERS.add_subclasses(values, Scorer, "name")
        + METRICS.add_subclasses(values, Metric, "name")
    )
