"""The `Strategy` base class, and the problem that a strategy is given."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import NODEFAULT, Struct
from msgspec.structs import FieldInfo, astuple, fields, replace

from kurabe.calls.context import MOST_CALLS, Context
from kurabe.core.case import Case, Fields, Language
from kurabe.core.errors import KurabeError
from kurabe.core.objects import object_name, state_hash
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, encode_canonical, shorten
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
        """Have the task read a reply that was asked for in this style."""
        return read_completion(self.task, self.fields, completion, style)


class ArmSetup(Struct, frozen=True):
    """An arm's models and one of its problems, which `Strategy.check` examines."""

    problem: Problem
    model: Model
    models: Mapping[str, Model]


class Strategy(Struct, frozen=True, dict=True):
    """A way of asking a model. Its fields are its arguments, and it prints as an expression.

    Example:
        class Retry(kurabe.Strategy, frozen=True):
            inner: kurabe.Strategy

            async def solve(self, problem, context):
                outcome = await self.inner(problem, context)
                if outcome.status == "answered":
                    return outcome
                return await self.inner(problem, context.sample(1, temperature=0.7))

        kurabe.run("cases.jsonl", models=[model], strategies=["cot", Retry("cot")])
    """

    name: ClassVar[str]
    """Its name in expressions and reports; by default the class's."""
    positional: ClassVar[int] = 0
    """How many leading arguments print without their names."""
    always_shown: ClassVar[tuple[str, ...]] = ()
    """Arguments that print even at their default."""
    vote_temperature: ClassVar[float] = 0.6
    """The default temperature of a vote over it."""
    acts: ClassVar[bool] = False
    """It can play an interactive task."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # An inherited name would make the subclass print as its parent does.
        own = cls.__module__.startswith("kurabe.") or "name" in vars(cls)
        if not own and isinstance(getattr(cls, "name", ""), str):
            cls.name = cls.__name__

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
        if not isinstance(outcome, Outcome):
            raise KurabeError(
                f"{self}: solve must return an Outcome, as problem.read(completion, style) does,"
                f" but it returned {type(outcome).__name__}."
            )
        inner.step.status = outcome.status
        inner.step.note = inner.step.note or outcome.cause
        if outcome.answer is not None:
            inner.step.output = shorten(as_text(outcome.answer), 2000)
        return replace(outcome, strategy=inner.step.name)

    def parts(self) -> Sequence["Strategy"]:
        """The strategies among its arguments, those in lists and mappings included."""
        return list(_strategies_in(astuple(self)))

    def walk(self) -> Iterator["Strategy"]:
        """Itself, and every strategy within it."""
        yield self
        for part in self.parts():
            yield from part.walk()

    def check(self, setting: ArmSetup) -> None:
        """Raise `KurabeError` with the reason if it cannot work in this setting."""
        check_calls(self)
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
        return self._expression

    def __hash__(self) -> int:
        return hash(self._expression)  # A field may be a list, which has no hash.

    @cached_property
    def _expression(self) -> str:
        arguments = []
        for index, field in enumerate(fields(self)):
            value = getattr(self, field.name)
            if index < self.positional:
                arguments.append(_argument(value))
            elif value != _default(field) or field.name in self.always_shown:
                arguments.append(f"{field.name}={_argument(value)}")
        return scrub(f"{self.name}({', '.join(arguments)})") if arguments else self.name


@cache
def wording(language: Language) -> dict[str, Any]:
    """The strategies' own prompts and built-in worked examples, from prompts/LANGUAGE.toml."""
    file = Path(__file__).parent / "prompts" / f"{language}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


def check_calls(strategy: Strategy) -> None:
    """Refuse a strategy that could make more than `MOST_CALLS` calls in one attempt."""
    if (most := strategy.calls()[1]) > MOST_CALLS:
        raise KurabeError(
            f"One attempt could make {most:,} model calls, and the limit is {MOST_CALLS:,}."
            " Nested counts multiply: lower n, steps or rounds."
        )


def _strategies_in(value: Any) -> Iterator[Strategy]:
    if isinstance(value, Strategy):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strategies_in(item)


def _default(field: FieldInfo) -> Any:
    return field.default if field.default_factory is NODEFAULT else field.default_factory()


def _argument(value: Any) -> str:
    """An argument as an expression writes it: a plain word or a round number stays short."""
    if isinstance(value, str) and re.fullmatch("(?!(true|false|null)$)[a-z]+", value):
        return str(value)
    if isinstance(value, float):
        return f"{value:g}" if float(f"{value:g}") == value else repr(value)
    return _literal(value)


def _literal(value: Any) -> str:
    """JSON, except for the strategies and functions in it. Raises `TypeError` for other objects."""
    if isinstance(value, Strategy):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_literal(k)}:{_literal(v)}" for k, v in value.items()) + "}"
    if callable(value):
        return f"{object_name(value)}#{state_hash(value)[:8]}"
    if isinstance(value, PurePath):
        return _literal(str(value))
    return encode_canonical(value).decode()
