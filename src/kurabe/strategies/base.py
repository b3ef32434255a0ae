"""What a strategy is, and what it is given."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import fields, replace

from kurabe.calls.context import Context
from kurabe.core.case import Case, Fields
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, shorten
from kurabe.models.base import Model, PromptTooLong
from kurabe.strategies.pool import Pool
from kurabe.tasks.base import Style, Task
from kurabe.tasks.outcomes import read_completion
from kurabe.tasks.prompt import Renderer

if TYPE_CHECKING:
    from kurabe.environments.base import Environment

PROVISIONAL = "provisional"
"""A key of what `fit` returns when some of its calls failed, so that a rerun fits again."""


class Problem(Struct, frozen=True):
    """One input and how to pose it. The expected answer is not here."""

    task: Task
    prompt: Renderer
    pool: Pool
    fields: Fields
    extra: Fields = {}
    position: int = 0
    environment: "Callable[[], Environment] | None" = None
    """Makes a fresh environment: the run's tools, or this case's world."""
    original: Fields | None = None
    """The input before noise was added to it."""

    def read(self, completion: Completion, style: Style) -> Outcome:
        """What the task makes of a reply that was asked for in this style."""
        return read_completion(self.task, self.fields, completion, style)


class Setting(Struct, frozen=True):
    """What an arm has to work with, for refusing it before any call."""

    problem: Problem
    """A typical one."""
    model: Model
    models: Mapping[str, Model]


class Strategy(Struct, frozen=True):
    """A way of asking: a frozen value whose fields are its arguments and which prints as itself."""

    name: ClassVar[str]
    positional: ClassVar[int] = 0
    """How many leading arguments print without their names."""
    always_shown: ClassVar[tuple[str, ...]] = ()
    vote_temperature: ClassVar[float] = 0.6
    """What a vote over it samples at, unless told."""
    acts: ClassVar[bool] = False
    """It can play an interactive task."""

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        """Make one attempt."""
        raise NotImplementedError

    async def __call__(self, problem: Problem, context: Context) -> Outcome:
        """Solve a problem as one step of the trace. This is how a strategy runs its parts."""
        with context.within(str(self), "strategy") as inner:
            try:
                outcome = await self.solve(problem, inner)
            except PromptTooLong as error:
                outcome = Outcome("truncated", cause=scrub(str(error)))
        inner.step.status = outcome.status
        inner.step.note = inner.step.note or outcome.cause
        if outcome.answer is not None:
            inner.step.output = shorten(as_text(outcome.answer), 2000)
        return replace(outcome, strategy=inner.step.name)

    def parts(self) -> Sequence["Strategy"]:
        """The strategies among its arguments."""
        return [value for value in msgspec.structs.astuple(self) if isinstance(value, Strategy)]

    def walk(self) -> Iterator["Strategy"]:
        """Itself, and every strategy within it."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def check(self, setting: Setting) -> None:
        """Raise `KurabeError` with the reason if it cannot work in this setting."""
        if setting.problem.task.interactive and not (self.acts or self.parts()):
            raise KurabeError("an interactive task needs a strategy that acts, such as react")
        for part in self.parts():
            part.check(setting)

    async def fit(self, sample: Sequence[tuple[Problem, Context]]) -> dict[str, Any]:
        """Learn from a seeded, unlabelled sample. `context.attempt.fitted` gives it back."""
        fitted: dict[str, Any] = {}
        for part in self.parts():
            fitted |= await part.fit(sample)
        return fitted

    def calls(self) -> tuple[int, int]:
        """The fewest and the most model calls that one attempt can make."""
        counts = [part.calls() for part in self.parts()] or [(1, 1)]
        return sum(low for low, _ in counts), sum(high for _, high in counts)

    def examples(self, pool: Pool) -> Sequence[Case]:
        """The part of the pool that it can ever show, which is saved with the arm."""
        parts = self.parts()
        return [case for part in parts for case in part.examples(pool)] if parts else pool.cases

    def files(self) -> Sequence[str]:
        """The files that it reads, so that editing one makes a new run."""
        return ()

    def __str__(self) -> str:
        return _expression(self)


@cache
def _expression(strategy: Strategy) -> str:
    arguments = []
    for index, field in enumerate(fields(strategy)):
        value = getattr(strategy, field.name)
        if index < strategy.positional:
            arguments.append(_literal(value))
        elif value != field.default or field.name in strategy.always_shown:
            arguments.append(f"{field.name}={_literal(value)}")
    return scrub(f"{strategy.name}({', '.join(arguments)})") if arguments else strategy.name


def _literal(value: Any) -> str:
    if isinstance(value, Strategy) or (isinstance(value, str) and re.fullmatch("[a-z]+", value)):
        return str(value)
    return f"{value:g}" if isinstance(value, float) else msgspec.json.encode(value).decode()
