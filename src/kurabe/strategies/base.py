"""The `Strategy` base class, and what it is given: a problem and a pool of examples."""

import re
import tomllib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec import NODEFAULT, Struct
from msgspec.structs import FieldInfo, astuple, fields, replace

from kurabe.calls.context import MOST_CALLS, Context
from kurabe.core.case import Case, Fields, Language, input_text
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.objects import object_name, state_hash
from kurabe.core.outcome import Outcome
from kurabe.core.request import Completion
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, digest, encode_canonical, normalise, shorten
from kurabe.models.base import Model, PromptTooLong
from kurabe.tasks.base import Style, Task
from kurabe.tasks.options import listed
from kurabe.tasks.prompt import MAIN, Renderer

if TYPE_CHECKING:
    from kurabe.environments.base import Environment
    from kurabe.strategies.similarity import SimilarityIndex

Pick = Literal["balanced", "random", "rotate", "nearest", "subject"]
PROVISIONAL = "provisional"
"""A key of what `fit` returns when some of its calls failed, so that a rerun fits again."""


class Problem(Struct, frozen=True):
    """One input and how to pose it. The expected answer is not here."""

    task: Task
    prompt: Renderer
    pool: "Pool"
    fields: Fields
    extra: Fields = {}
    position: int = 0
    environment: "Callable[[], Environment] | None" = None
    """Makes a fresh environment: the run's tools, or this case's world."""
    original: Fields | None = None
    """The input before noise was added to it."""
    subject: str = ""

    def read(self, completion: Completion, style: Style) -> Outcome:
        """Have the task read a reply that was asked for in this style."""
        return self.prompt.read(self.fields, completion, style)


class Pool:
    """Few-shot examples. A case is never its own example, however its copy is laid out.

    Seeded draws rank each example by its own hash, so the same examples come out of any part of
    the pool that holds them. That is how a saved arm needs only a few.
    """

    def __init__(self, task: Task, cases: Sequence[Case] = (), seed: int = 0) -> None:
        self.cases = [case for case in cases if not case.by_row_only]
        self._every = cases
        self._task = task
        self._seed = seed
        self._groups: dict[tuple[Pick, int], list[list[int]]] = {}
        self._keys_of_rows: dict[int, list[Hashable]] = {}
        self._drawn: dict[tuple[int, Pick, int], tuple[set[int], list[Case]]] = {}

    def draw(self, k: int, pick: Pick, draw: int, problem: Problem) -> Sequence[Case]:
        """`k` examples for a problem, in the order to show them."""
        if not k:
            return ()
        if pick == "subject" and (pool := self.of_subject(problem.subject, k)).cases[k:]:
            return pool.draw(k, "balanced", draw, problem)
        if pick == "subject":  # Just enough, so they keep their order, as MMLU's do.
            return pool.draw(k, "rotate", draw, replace(problem, position=0))
        keys = duplicate_keys(problem.original or problem.fields)
        own = {index for key in keys for index in self._by_key.get(key, ())}
        if pick == "rotate":
            size = len(self.cases)
            order = ((k * problem.position + step) % size for step in range(size))
        elif pick == "nearest":
            order = (index for index in self._index.nearest(input_text(problem.fields)))
        else:
            return self._seeded(k, pick, draw, own)
        chosen = [self.cases[i] for i in islice((i for i in order if i not in own), k)]
        return chosen[::-1] if pick == "nearest" else chosen  # The nearest goes next to the input.

    @cached_property
    def rows(self) -> dict[int, Case]:
        """Every example, by its row, from 1."""
        return {case.position + 1: case for case in self._every}

    def at_rows(self, rows: Sequence[int], problem: Problem) -> Sequence[Case]:
        """The examples at some rows, but for any that is the problem itself."""
        own = set(duplicate_keys(problem.original or problem.fields))
        for row in rows:
            if row not in self._keys_of_rows:
                self._keys_of_rows[row] = duplicate_keys(self.rows[row].fields)
        return [self.rows[row] for row in rows if own.isdisjoint(self._keys_of_rows[row])]

    def reachable(self, k: int, pick: Pick, draw: int) -> Sequence[Case]:
        """Every example that `draw` could give for any input."""
        if k and pick in ("rotate", "nearest", "subject"):
            return self.cases
        groups = self._ranked(pick, draw) if k else []
        return [self.cases[index] for index in _round_robin(groups, k + len(groups))]

    def of_subject(self, subject: str, k: int) -> "Pool":
        """One subject's examples. Raises `KurabeError` unless there are `k` of them."""
        if not subject:
            raise KurabeError("pick=subject needs each case's subject: give --subject COL.")
        if "" in self._subjects:
            raise KurabeError("pick=subject needs the --subject column in the --train file too.")
        pool = self._subjects.get(normalise(subject))
        if pool is None or len(pool.cases) < k:
            hint = "" if pool else f" {suggest(normalise(subject), self._subjects)}"
            raise KurabeError(
                f"pick=subject needs {k} examples of each subject, and the pool has "
                f"{len(pool.cases) if pool else 'none'} of {shorten(subject, 60)!r}.{hint}"
            )
        return pool

    @cached_property
    def _subjects(self) -> dict[str, "Pool"]:
        members: dict[str, list[Case]] = {}
        for case in self.cases:
            members.setdefault(normalise(case.subject), []).append(case)
        return {name: Pool(self._task, cases, self._seed) for name, cases in members.items()}

    def _seeded(self, k: int, pick: Pick, draw: int, own: set[int]) -> list[Case]:
        usual = self._drawn.get((k, pick, draw))
        if usual is None:
            indices = _round_robin(self._ranked(pick, draw), k)
            usual = set(indices), self._shuffled(indices, draw)
            self._drawn[k, pick, draw] = usual
        if own.isdisjoint(usual[0]):
            return usual[1]
        groups = [[i for i in g[: k + len(own)] if i not in own] for g in self._ranked(pick, draw)]
        return self._shuffled(_round_robin(groups, k), draw)

    def _ranked(self, pick: Pick, draw: int) -> list[list[int]]:
        """The distinct examples in seeded order: one list for each label, or one for all."""
        if (pick, draw) not in self._groups:
            by_label = pick == "balanced" and bool(self._task.candidates(self.cases[0].fields))
            first_of = {text: index for index, text in reversed(list(enumerate(self._texts)))}
            groups: dict[Hashable, list[int]] = {}
            for text in sorted(first_of, key=lambda text: digest(self._seed, draw, text)):
                label = self._task.key(self.cases[first_of[text]].expected) if by_label else None
                groups.setdefault(label, []).append(first_of[text])
            labels = sorted(groups, key=lambda label: digest(self._seed, draw, str(label)))
            self._groups[pick, draw] = [groups[label] for label in labels]
        return self._groups[pick, draw]

    def _shuffled(self, indices: list[int], draw: int) -> list[Case]:
        # Labels that alternate would teach the model a pattern instead of the task.
        indices.sort(key=lambda index: digest(self._seed, draw, "order", self._texts[index]))
        return [self.cases[index] for index in indices]

    @cached_property
    def _texts(self) -> list[str]:
        return [input_text(case.fields) for case in self.cases]

    @cached_property
    def _by_key(self) -> dict[Hashable, list[int]]:
        indices: dict[Hashable, list[int]] = {}
        for index, case in enumerate(self.cases):
            for key in duplicate_keys(case.fields):
                indices.setdefault(key, []).append(index)
        return indices

    @cached_property
    def _index(self) -> "SimilarityIndex":
        from kurabe.strategies.similarity import SimilarityIndex

        return SimilarityIndex(self._texts)


def duplicate_keys(fields: Fields) -> list[Hashable]:
    """Two inputs are the same if they share a key: their columns and options may be reordered."""
    if len(fields) < 2:
        return [input_text(fields)]
    options = listed(fields)
    texts = {name: normalise(as_text(value)) for name, value in fields.items()}
    if options:
        texts["choices"] = "\n".join(sorted(map(normalise, options.texts)))
    return [input_text(fields), frozenset(texts.items())]


def _round_robin(groups: Sequence[Sequence[int]], count: int) -> list[int]:
    merged = chain.from_iterable(zip_longest(*groups))
    return list(islice((index for index in merged if index is not None), count))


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
    """Its name in expressions and reports; by default the class's, in lower case if built in."""
    positional: ClassVar[int] = 0
    """How many leading arguments print without their names."""
    always_shown: ClassVar[tuple[str, ...]] = ()
    """Arguments that print even at their default."""
    vote_temperature: ClassVar[float] = 0.6
    """The default temperature of a vote over it."""
    acts: ClassVar[bool] = False
    """It can play an interactive task."""
    uses_tools: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # An inherited name would make the subclass print as its parent does.
        if "name" not in vars(cls) and isinstance(getattr(cls, "name", ""), str):
            built_in = cls.__module__.startswith("kurabe.")
            cls.name = cls.__name__.lower() if built_in else cls.__name__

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

    def prompt_roles(self) -> Sequence[str]:
        """The roles of a prompt in which it asks, apart from those of its parts."""
        return () if self.parts() else (MAIN,)

    def check(self, setting: ArmSetup) -> None:
        """Raise `KurabeError` with the reason if it cannot work in this setting."""
        check_calls(self)
        if setting.problem.task.interactive and not (self.acts or self.parts()):
            raise KurabeError("an interactive task needs a strategy that acts, such as react")
        can = setting.model.capabilities
        for role in self.prompt_roles():
            setting.problem.prompt.check_source(
                role,
                setting.model.name,
                prefill=can.prefill or not can.chat,
                plain=can.plain or not can.chat,
            )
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


def object_schema(**members: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object with exactly these members."""
    schema = {"type": "object", "properties": members, "required": list(members)}
    return schema | {"additionalProperties": False}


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
