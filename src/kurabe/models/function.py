"""The user's own application as the model: a function, or an instance of `Model`."""

import asyncio
import inspect
import re
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from kurabe.core import usercode
from kurabe.core.case import Fields
from kurabe.core.conversation import TURNS
from kurabe.core.objects import object_hash
from kurabe.core.output import Output
from kurabe.core.request import Completion, Request
from kurabe.core.secrets import scrub
from kurabe.core.text import digest, encodable, shorten
from kurabe.core.usermodules import is_library
from kurabe.data.columns import column_key
from kurabe.models.base import (
    CallError,
    Capabilities,
    Model,
    ModelSettings,
    SourceError,
    TransientError,
)
from kurabe.models.plain import plain_text
from kurabe.models.reported import plain_value, reported

DEFAULT_TIMEOUT = 300.0
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def build(name: str, target: str, settings: ModelSettings) -> Model:
    """The model that calls the function `target` names."""
    function, place = usercode.load_object(target), target.rpartition(":")[0]
    if not place.endswith(".py"):
        return FunctionModel(name, function, settings)
    return FunctionModel(name, function, settings, Path(place).resolve())


class Application(Model):
    """The user's own program, which is given a case's fields and may change unseen."""

    capabilities = Capabilities(fields=True, plain=True, prefill=True)
    reusable = False
    reads_prompts = True
    """False once it is seen to take only the case's fields."""
    deployed = False
    """It runs elsewhere, so nothing here can show that it is unchanged."""
    plays_turns = False
    """It takes a case's `turns` whole, and holds the conversation itself."""

    def check_case(self, fields: Fields, extra: Fields) -> None:
        """Raise `KurabeError` if it could not be given a case with these columns."""


class FunctionModel(Application):
    """Calls a function, sync or async, with a case's fields as keyword arguments."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        settings: ModelSettings,
        file: Path | None = None,
    ) -> None:
        super().__init__(name, settings)
        self.file = file
        """The file that it was named by, if it was."""
        self._function = function
        self.code_hash = f"code hash {object_hash(function)[:12]}"
        self._version = f"file hash {digest(file.read_bytes())[:12]}" if file else self.code_hash
        try:
            self._signature = inspect.signature(self._function)
        except ValueError as error:
            raise SourceError(f"{name} has no signature. Wrap it in a function.") from error
        parameters = self._signature.parameters.values()
        self._named = {each.name for each in parameters if each.kind in _BY_NAME}
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self.plays_turns = TURNS in self._named

    @property
    def identity(self) -> str:
        return f"{self.name}, {self._version}"

    def check_case(self, fields: Fields, extra: Fields) -> None:
        self._arguments(Request((), fields=fields, extra=extra))
        self.reads_prompts = bool(self._named & {"prompt", "messages"} - {*fields, *extra})

    async def complete(self, request: Request) -> Completion:
        arguments = self._arguments(request)
        seconds = self.settings.timeout or DEFAULT_TIMEOUT
        try:
            async with asyncio.timeout(seconds) as timeout:
                value, taken = await usercode.timed_call(partial(self._function, **arguments))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise  # The run is stopping. Any other cancellation is the function's own failure.
            if timeout.expired():
                late = f"{self.name} did not return within {seconds:g} s (see --timeout)."
                raise TransientError(late) from None
            raise CallError(self._describe(error)) from None
        if not isinstance(value, Output):
            return Completion(self._as_reply(value), seconds=taken)
        try:
            text = self._as_reply(value.answer)
            reply = reported(text, value.context, value.tool_calls, value.usage)
        except ValueError as error:
            raise CallError(f"{self.name} returned an Output whose {error}") from None
        return msgspec.structs.replace(reply, seconds=taken)

    def _arguments(self, request: Request) -> dict[str, Any]:
        extra, fields = self._as_parameters(request.extra), self._as_parameters(request.fields)
        own = {name: value for name, value in extra.items() if name in self._named} | fields
        asked: dict[str, Any] = {}
        if "prompt" in self._named and "prompt" not in own:
            asked["prompt"] = plain_text(request)
        if "messages" in self._named and "messages" not in own:
            asked["messages"] = [{"role": m.role, "content": m.content} for m in request.messages]
        if asked and not self._takes_any:  # The prompt already shows the fields.
            own = {name: value for name, value in own.items() if name in self._named}
        arguments = own | asked
        try:
            self._signature.bind(**arguments)
        except TypeError as error:
            given = ", ".join(request.fields) or "none"
            raise SourceError(
                f"{self.name} cannot take this case's input fields ({given}): {error}. "
                "Name its parameters after the fields, take `prompt` or `messages`, add **fields,"
                " or choose the fields with --input."
            ) from None
        # A function that changes its lists in place must not change the case for other arms.
        copy: dict[str, Any] = msgspec.to_builtins(arguments)
        return copy

    def _as_parameters(self, fields: Fields) -> Fields:
        """A column such as `Review Text` goes to a parameter `review_text`."""
        free = self._named - fields.keys()
        return {
            key if name not in self._named and (key := column_key(name)) in free else name: value
            for name, value in fields.items()
        }

    def _as_reply(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return scrub(encodable(str.__str__(value or "")))
        if isinstance(value, bytes):
            return scrub(value.decode(errors="replace"))
        try:
            return scrub(msgspec.json.encode(value, enc_hook=plain_value).decode())
        except (TypeError, ValueError, RecursionError) as error:
            raise CallError(
                f"{self.name} returned a {type(value).__name__}, which is not text or JSON data: "
                f"{error}"
            ) from None

    def _describe(self, error: BaseException) -> str:
        frames = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
        own = [f" ({Path(file).name}, line {n})" for file, n in frames if not is_library(file)]
        place = own[-1] if own else ""
        said = shorten(scrub(encodable(usercode.describe(error))), 500)
        if re.search("to a different (event )?loop", str(error)):
            return (
                f"{self.name} uses a client of another event loop{place}: await kurabe.arun there"
            )
        return f"{self.name} raised {said}{place}"


class InstanceModel(Model):
    """The user's `Model` instance, under a name that is unique in its run.

    Its replies are stored for other runs only if its class says what decides them, in `identity`.
    """

    def __init__(self, name: str, model: Model) -> None:
        super().__init__(
            name, model.settings if isinstance(model.settings, ModelSettings) else None
        )
        self._model = model
        self.reusable = model.reusable and type(model).identity is not Model.identity
        self.capabilities, self.concurrency = model.capabilities, model.concurrency
        self.holds_weights, self.thinking_tokens = model.holds_weights, model.thinking_tokens
        self.priced_as = model.priced_as
        if not hasattr(model, "name"):  # Its own `__init__` need not call ours.
            model.name = name

    @property
    def identity(self) -> str:
        if self.reusable:
            return self._model.identity
        return f"{self.name}, code hash {object_hash(self._model)[:12]}"

    async def open(self) -> None:
        await self._model.open()

    async def close(self) -> None:
        await self._model.close()

    async def complete(self, request: Request) -> Completion:
        completion = await self._model.complete(request)
        if not isinstance(completion, Completion):
            raise SourceError(
                f"{self.name}.complete returned a {type(completion).__name__}."
                " Return kurabe.Completion(text)."
            )
        return completion
