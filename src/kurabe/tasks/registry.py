"""Finding a task: by its name, by what other options imply, or from a stored run."""

from typing import Any

import msgspec

from kurabe.core.errors import KurabeError
from kurabe.core.registry import Registry
from kurabe.tasks.base import Task
from kurabe.tasks.display import Display

TASKS = Registry(
    "task",
    {
        "classify": "kurabe.tasks.classify:Classify",
        "choice": "kurabe.tasks.choice:Choice",
        "number": "kurabe.tasks.number:Number",
        "qa": "kurabe.tasks.qa:QA",
        "tag": "kurabe.tasks.tag:Tag",
        "multilabel": "kurabe.tasks.multilabel:Multilabel",
        "extract": "kurabe.tasks.extract:Extract",
        "entities": "kurabe.tasks.entities:Entities",
        "math": "kurabe.tasks.math.task:Math",
        "rating": "kurabe.tasks.rating:Rating",
        "generate": "kurabe.tasks.generate:Generate",
        "checks": "kurabe.tasks.checks:Checks",
        "play": "kurabe.tasks.play:Play",
    },
)
# The task to use when the user names none.
FOR_WORLDS = "play"
FOR_CHECKS = "checks"
FOR_LABELS = "classify"
FOR_A_QUESTION = "qa"
TASK_OPTIONS = {"schema": "extract", "tolerance": "number", "scale": "rating"}
"""The options that only some tasks read, each with the task that it implies."""


def restore_task(name: str, settings: dict[str, Any]) -> Task:
    """The task that a stored run or saved arm used."""
    try:
        task: Task = msgspec.convert(settings, TASKS[name])
    except msgspec.ValidationError as error:
        raise KurabeError(f"The saved settings of the {name} task are damaged: {error}.") from None
    return task


def display_of(name: str) -> Display:
    """How reports show a task's results. A plugin that is not loaded gets the default."""
    display = TASKS[name].display if name in TASKS else None
    return display if isinstance(display, Display) else Display()  # A plugin may use the name.
