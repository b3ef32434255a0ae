"""What an agent acts on: a set of tools, or a world."""

import asyncio
import tomllib
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

from kurabe.calls.context import Context
from kurabe.core.case import Case, Language
from kurabe.core.errors import KurabeError
from kurabe.core.request import ToolSpec
from kurabe.core.text import as_text, encodable
from kurabe.core.usercode import call, describe
from kurabe.models.base import CallError, TransientError
from kurabe.reading.steps import Action

MOST_OBSERVATION_CHARS = 100_000
"""What is traced and stored of one observation. An agent shows its model less."""


class StepResult(NamedTuple):
    """The result of an action. A plain tuple of the three values also works."""

    observation: str
    done: bool = False
    reward: float = 0.0
    """The episode's score, from 0 to 1. Only that of the step that is `done` counts."""


class ToolInputError(Exception):
    """A tool cannot take what it was given. The message is written for the model."""


class Environment:
    """One attempt's world. A subclass writes `step`, and usually `reset` and `instruction`.

    `reset`, `step` and `close` may be plain or async; a plain one runs in a thread of its own.
    Several attempts run at once, each with its own instance. Building one must be cheap: load in
    `reset`, and keep what episodes share in a cached function.

    An exception in `step` becomes an observation. `TransientError` is retried instead,
    `CallError` makes the record an `error`, and `KurabeError` stops the run.
    """

    instruction: str = ""
    """The rules and the form of each action. It may be a property that reads `self.language`."""
    example: str = ""
    """Worked episodes, separated by `---` lines: the opening, then `Thought:`, `Action:` and
    `Observation:` lines. `act` leaves out the thoughts, and `thoughts=monologue` shows `Subgoal:`
    lines in their place. It may be a property that picks by `self.case.tags["kind"]`."""
    steps: int = 30
    """How many model calls an agent gets, unless its own `steps` says."""
    timeout: float | None = 30.0
    """Seconds for one step; None to wait for ever, as for a person."""
    tools: Sequence[ToolSpec] = ()
    """The actions, where each is a function. A world's are free text, and it leaves this empty."""
    reusable: ClassVar[bool] = False
    """The same actions always give the same results, so finished episodes can be kept."""
    version: ClassVar[int] = 1
    """Raised when a reusable world's behaviour changes."""

    def __init__(self, case: Case, language: Language = "en") -> None:
        self.case = case
        """The model is shown `fields`. In the play task, `expected` can hold a hidden goal."""
        self.language = language

    @classmethod
    def episodes(cls, source: Path) -> Iterable[Case] | None:
        """The cases in `source`, or None if it is an ordinary file of cases.

        Give each a `kind` tag. Put what decides its result, such as a digest of a game's file, in
        `checks`, and where to find it in `extra`, so that moving a folder changes no case.
        """
        return None

    def reset(self) -> str | Awaitable[str]:
        """Begin, and return the first observation. The model sees it after the case's input."""
        return ""

    def step(self, action: Action) -> tuple[str, bool, float] | Awaitable[tuple[str, bool, float]]:
        """Take an action, and return the observation, whether the episode is over, and its reward.

        `action.text` is the whole line; `search[red hat]` also has a `name` and an `input`.
        """
        raise NotImplementedError

    def close(self) -> Awaitable[None] | None:
        """Free what `reset` took. It is called however the attempt ended."""
        return None

    async def begin(self) -> str:
        """Call `reset` for an agent. An exception in it makes the record an `error`."""
        try:
            return encodable(as_text(await call(self.reset) or ""))
        except (CallError, KurabeError):
            raise
        except Exception as error:
            raise CallError(f"{type(self).__name__}.reset failed: {describe(error)}") from error

    async def perform(self, action: Action, tracer: Context) -> StepResult:
        """Call `step` for an agent, traced and timed. Its result is never taken from the store."""
        result = StepResult("")

        async def run() -> str:
            nonlocal result
            result = self._checked(await result_or_error(call(self.step, action), self.timeout))
            return result.observation

        observation = await tracer.use_tool(type(self).__name__.lower(), action.text, run)
        return result._replace(observation=observation)

    async def end(self) -> None:
        """Call `close` for an agent, within the time limit."""
        if type(self).close is not Environment.close:
            with suppress(TransientError):
                await result_or_error(call(self.close), self.timeout)

    def _checked(self, value: Any) -> StepResult:
        if isinstance(value, str):
            value = (value, False, 0.0)
        where = f"{type(self).__name__}.step"
        try:
            observation, done, reward = value
            result = StepResult(as_observation(observation), bool(done), float(reward))
        except (TypeError, ValueError):
            raise KurabeError(f"{where} must return (observation, done, reward).") from None
        if result.done and not 0 <= result.reward <= 1:
            raise KurabeError(f"{where} gave the reward {reward}; it must be from 0 to 1.")
        return result


class PerLoopSemaphore:
    """A semaphore for each event loop, so that one object can serve runs on different loops."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._by_loop: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    def current(self) -> asyncio.Semaphore:
        return self._by_loop.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._count))


@cache
def wording(part: str, language: Language) -> dict[str, str]:
    """One table of wording.toml."""
    text = Path(__file__).with_name("wording.toml").read_text(encoding="utf-8")
    return dict(tomllib.loads(text)[part][language])


@cache
def worked_episode(name: str) -> str:
    """The text of `worked/NAME.txt`, a built-in world's worked example."""
    return (Path(__file__).parent / "worked" / f"{name}.txt").read_text(encoding="utf-8")


async def result_or_error(work: Awaitable[Any], seconds: float | None) -> Any:
    """Await `work`. If it raises or times out, return an observation that says so."""
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await work
    except (CallError, TransientError, KurabeError):
        raise
    except ToolInputError as error:
        return f"Error: {error}"
    except Exception as error:
        if limit.expired():
            return f"Error: no result within {seconds:g} seconds."
        return f"Error: {describe(error)}"


def as_observation(value: Any) -> str:
    """Any value as an observation: text as it is, data as JSON, anything else as it prints."""
    try:
        text = as_text(value) if isinstance(value, dict | list | tuple) else str(value)
    except (TypeError, ValueError, RecursionError):
        text = f"{value!r}"
    return encodable(text[:MOST_OBSERVATION_CHARS])
