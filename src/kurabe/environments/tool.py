"""The `Tool` base class, and the environment that offers a set of tools."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from kurabe.calls.context import Context
from kurabe.core.case import Case, Language
from kurabe.core.request import ToolSpec
from kurabe.core.text import digest, fold, shorten
from kurabe.environments.base import (
    Environment,
    StepResult,
    ToolInputError,
    as_observation,
    result_or_error,
)
from kurabe.models.base import CallError, TransientError
from kurabe.reading.jsontext import strict_json
from kurabe.reading.steps import Action

Arguments = dict[str, Any]
History = Sequence[tuple[str, Arguments]]
"""The calls made so far in one attempt: each tool's name, and its arguments."""
_JAPANESE_NAMES = {
    "検索": "search",
    "計算": "calculator",
    "計算機": "calculator",
    "電卓": "calculator",
}


class Tool:
    """One function that an agent can call. All the attempts of a run share it."""

    spec: ToolSpec
    identity: str = ""
    """Changes when its results could, for the same arguments. It is part of their key."""
    reusable: bool = True
    """False for the user's code or objects, whose results serve only to resume the same run."""
    remote: bool = False
    """It calls a service, whose timeout is an error to retry and not an observation."""

    @cached_property
    def called(self) -> set[str]:
        """The hashes of the calls that this run has really made, kept for a remote tool."""
        return set()

    def arguments(self, action: Action) -> Arguments:
        """The named arguments that an action gives. By default there is one, of text."""
        (name,) = self.spec.parameters["properties"]
        named = strict_json(action.input) if action.arguments is None else action.arguments
        value = action.input
        if isinstance(named, dict):
            value = named.get(name, next(iter(named.values())) if len(named) == 1 else "")
        if value is None or not (text := str(value).strip()):
            raise ToolInputError(
                f"{self.spec.name} needs an input, as in {self.spec.name}[{name}]."
            )
        return {name: text}

    def depends_on(self, history: History) -> History:
        """The earlier calls that affect its result."""
        return ()

    async def run(self, arguments: Arguments, history: History) -> Any:
        """Make one attempt. The result may depend only on the arguments, history and `identity`."""
        raise NotImplementedError

    async def open(self) -> None:
        """Get ready, outside the time limit of any call. Every attempt calls it."""

    async def close(self) -> None:
        """Free what the run's attempts shared."""


def text_spec(name: str, parameter: str, description: str) -> ToolSpec:
    """The description of a tool that takes one text."""
    properties = {parameter: {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": [parameter]}
    return ToolSpec(name, description, schema)


class Toolbox(Environment):
    """Sends each action to the tool that it names. It is never `done`: the agent says when."""

    steps = 7

    def __init__(self, language: Language, tools: Sequence[Tool] = ()) -> None:
        super().__init__(Case("", {}), language)  # Tools see only what the model gives them.
        self.tools = [tool.spec for tool in tools]
        self._by_name = {fold(tool.spec.name): tool for tool in tools}
        self._history: list[tuple[str, Arguments]] = []

    async def reset(self) -> str:
        for tool in self._by_name.values():
            await tool.open()
        return ""

    async def step(self, action: Action) -> StepResult:
        try:
            return await self.perform(action, None)
        except TransientError as error:  # Only a context can retry.
            raise CallError(str(error)) from None

    async def perform(self, action: Action, tracer: Context | None) -> StepResult:
        try:
            tool, action = self._find(action)
            arguments = tool.arguments(action)
        except ToolInputError as error:
            complaint = f"Error: {error}"

            async def complain() -> str:
                return complaint

            if tracer:
                await tracer.use_tool(
                    shorten(action.name, 64), action.input, complain, rejected=True
                )
            return StepResult(complaint)
        name, history = tool.spec.name, tool.depends_on(self._history)
        # The user's function may keep state, so every earlier call is part of its key.
        earlier = history if tool.reusable else self._history
        turn = None if tool.reusable else len(earlier)
        key = (tool.identity, self.language, self.timeout, arguments, tuple(earlier), turn)
        self._history.append((name, arguments))

        async def run() -> str:
            if tool.remote:
                tool.called.add(digest(key))
            limit = None if tool.remote else self.timeout
            return as_observation(await result_or_error(tool.run(arguments, history), limit))

        if tracer is None:
            return StepResult(await run())
        result = await tracer.use_tool(
            name, action.input, run, key=key, reusable=tool.reusable, args=arguments
        )
        if tool.remote and digest(key) not in tool.called:
            tracer.note(f"Some results of {name} were stored earlier; --fresh would ask again.")
        return StepResult(result)

    def _find(self, action: Action) -> tuple[Tool, Action]:
        if action.text == action.name and (spaced := re.match(r"(\w+)[:：\s]+(.+)", action.text)):
            action = Action.of(spaced[1], spaced[2])
        name = fold(action.name).removeprefix("functions.")
        if tool := self._by_name.get(name) or self._by_name.get(_JAPANESE_NAMES.get(name, "")):
            return tool, action
        known = ", ".join(spec.name for spec in self.tools)
        raise ToolInputError(
            f"there is no tool {shorten(action.name, 64)!r}. Use one of: {known}, finish."
        )
