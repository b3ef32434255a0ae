"""Compare ways of asking a language model: which works best, is it real, and what does it cost?

The names in `__all__` are the whole public API. Everything else is private, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kurabe.core.version import VERSION

if TYPE_CHECKING:
    from kurabe.api.functions import arun, ask, diff, load, optimize, predict, run, run_suite, score
    from kurabe.api.predictor import Predictor
    from kurabe.api.result import Result
    from kurabe.api.table import table
    from kurabe.calls.context import Context
    from kurabe.core.case import Case
    from kurabe.core.errors import KurabeError
    from kurabe.core.outcome import Outcome
    from kurabe.core.output import Output
    from kurabe.core.prompt import Prompt
    from kurabe.core.request import Completion, Message, Request, Usage
    from kurabe.environments.base import Environment
    from kurabe.evalsets.feedback import log_feedback
    from kurabe.models.base import CallError, Model, PromptTooLong, TransientError
    from kurabe.scoring.base import Metric, Score, Scorer, ScoringContext, ScoringError
    from kurabe.strategies.base import Problem, Strategy
    from kurabe.tasks.base import Reading, Reply, Style, Task

__version__ = VERSION
__all__ = [
    "CallError",
    "Case",
    "Completion",
    "Context",
    "Environment",
    "KurabeError",
    "Message",
    "Metric",
    "Model",
    "Outcome",
    "Output",
    "Predictor",
    "Problem",
    "Prompt",
    "PromptTooLong",
    "Reading",
    "Reply",
    "Request",
    "Result",
    "Score",
    "Scorer",
    "ScoringContext",
    "ScoringError",
    "Strategy",
    "Style",
    "Task",
    "TransientError",
    "Usage",
    "arun",
    "ask",
    "diff",
    "load",
    "log_feedback",
    "optimize",
    "predict",
    "run",
    "run_suite",
    "score",
    "table",
]

# Imported on first use, so that `kurabe --help` and an application's logging call start at once.
_HOMES = {
    "api.functions": (
        "arun",
        "ask",
        "diff",
        "load",
        "optimize",
        "predict",
        "run",
        "run_suite",
        "score",
    ),
    "api.predictor": ("Predictor",),
    "api.result": ("Result",),
    "api.table": ("table",),
    "calls.context": ("Context",),
    "core.case": ("Case",),
    "core.errors": ("KurabeError",),
    "core.outcome": ("Outcome",),
    "core.output": ("Output",),
    "core.prompt": ("Prompt",),
    "core.request": ("Completion", "Message", "Request", "Usage"),
    "environments.base": ("Environment",),
    "evalsets.feedback": ("log_feedback",),
    "models.base": ("CallError", "Model", "PromptTooLong", "TransientError"),
    "strategies.base": ("Problem", "Strategy"),
    "scoring.base": ("Score", "Scorer", "ScoringContext", "ScoringError", "Metric"),
    "tasks.base": ("Reading", "Reply", "Style", "Task"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"kurabe.{module}"), name)
    raise AttributeError(f"module 'kurabe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
