"""What each option takes in Python, for editors, type checkers and `help`."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

from kurabe.config.experiment import ALIASES, OPTIONS, Experiment
from kurabe.core.prompt import Prompt
from kurabe.models.base import Model
from kurabe.scoring.base import Metric, Scorer
from kurabe.strategies.base import Strategy
from kurabe.tasks.base import Task

if TYPE_CHECKING:
    from kurabe.api.result import Result

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Some: TypeAlias = T | Sequence[T]
File: TypeAlias = str | PathLike[str]
Function: TypeAlias = Callable[..., Any]
Data: TypeAlias = File | Iterable[Any]
"""A file, an `hf:` data set, or the rows themselves: a list, a data frame or a `Dataset`."""
AnyModel: TypeAlias = str | Function | Model | Mapping[str, Any]
_HELP = {name: option.help for name, option in OPTIONS.items()} | {
    "arms": "In place of the product: mappings of name, model, strategy and prompt."
}


class StoreOptions(TypedDict, total=False):
    store: File | None


class ServiceOptions(StoreOptions, total=False):
    base_url: Some[str]
    engine: str
    context_size: int
    timeout: float
    concurrency: int
    rpm: float
    retries: int
    max_calls: int
    max_cost: float
    price: Mapping[str, Any] | Some[str | float]
    fresh: bool


class CallOptions(ServiceOptions, total=False):
    raw: bool
    shorten: bool
    model_option: Mapping[str, Any] | Some[str]
    cluster: str


class BatchOptions(TypedDict, total=False):
    batch: bool
    cancel_batch: bool


class FileOptions(TypedDict, total=False):
    input: Some[str]
    header: bool
    encoding: str


class TaskOptions(TypedDict, total=False):
    task: str | Task | type[Task]
    train: Data | None
    labels: Some[str] | Mapping[str, str]
    describe: Mapping[str, str]
    schema: File | Mapping[str, Any] | type
    scale: str | Sequence[float]
    language: Literal["en", "ja"]
    example_chars: int
    seed: int
    plugins: Some[File | type]


class AskOptions(TaskOptions, CallOptions, total=False):
    models: Some[AnyModel]
    model: Some[AnyModel]
    strategies: Some[str | Strategy]
    strategy: Some[str | Strategy]
    prompts: Some[File | Prompt]
    prompt: Some[File | Prompt]
    temperature: float
    max_tokens: int
    stop: Some[str]
    tools: Some[str | Function]
    corpus: Data
    env: str | Function


class ScoringOptions(TaskOptions, FileOptions, StoreOptions, total=False):
    expected: File
    limit: int | None
    label_map: Mapping[Any, str]
    tolerance: float
    tags: Some[str]
    id: str
    group: str
    subject: str
    checks: Some[str | Function | Scorer | Mapping[str, Any]]
    judge: str | Function | Model
    judge_option: Mapping[str, Any] | Some[str]
    metric: str | Metric
    margin: float


class VerdictOptions(ScoringOptions, total=False):
    pairwise: str | None
    human_labels: Data | None
    target_error: float
    baseline: Result | Data | None
    gate: Literal["broken", "significant", "none"]
    min_score: float | None
    max_score: float | None
    max_p95: float | None
    min_passes: int | None
    out: File
    junit: File
    markdown: File


class RunOptions(AskOptions, VerdictOptions, BatchOptions, total=False):
    arms: Sequence[Mapping[str, Any]]
    noise: Some[str]
    repeats: int
    race: bool
    otlp: str
    langfuse: bool


class ScoreOptions(VerdictOptions, ServiceOptions, BatchOptions, total=False):
    pred: Some[Result | Data]
    pred_id: str


class OptimizeOptions(AskOptions, ScoringOptions, total=False):
    proposer: str | Function | Model | None
    proposer_option: Mapping[str, Any] | Some[str]
    instruction: str | None
    held_out: int


class PredictOptions(FileOptions, CallOptions, BatchOptions, total=False):
    pass


def documented(options: Any) -> Callable[[F], F]:
    """Spell out a function's `**options` in its signature and at the end of its docstring."""

    def decorate(function: F) -> F:
        signature, defaults = inspect.signature(function), Experiment()
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        names = [name for name in _HELP if name in options.__annotations__]
        for name in [*names, *(alias for alias, name in ALIASES.items() if name in names)]:
            default, kind = getattr(defaults, name, None), inspect.Parameter.KEYWORD_ONLY
            hint = options.__annotations__[ALIASES.get(name, name)].__forward_arg__
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=hint))
        listed = "\n".join(f"{name}: {_HELP[name]}" for name in names)
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = (
            f"{inspect.getdoc(function)}\n\nOptions:\n{textwrap.indent(listed, '    ')}"
        )
        return function

    return decorate
