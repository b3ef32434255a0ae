"""What all local models have in common."""

import asyncio
from abc import abstractmethod
from itertools import count
from typing import TYPE_CHECKING, Any

import msgspec

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.request import Completion, Request
from kurabe.core.usercode import call
from kurabe.models.base import CallError, Capabilities, Model, ModelSettings, TransientError
from kurabe.models.local.checkpoint import Checkpoint
from kurabe.models.local.jobs import Load
from kurabe.models.local.process import EngineProcess

if TYPE_CHECKING:
    from kurabe.models.local.prompts import Prompter

_THINKING_TOKENS = 2048


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    """The options that every local model takes. Each engine adds its own."""

    revision: str | None = None
    chat_template_kwargs: dict[str, Any] = {}


def check_options(name: str, given: dict[str, Any], kind: type[Options]) -> dict[str, Any]:
    """Every option's value, refusing any that is unknown or of the wrong type."""
    for option in given:
        if option not in kind.__struct_fields__:
            hint = suggest(option, kind.__struct_fields__)
            raise KurabeError(f"{name} has no option {option!r}. {hint}")
    try:
        return msgspec.structs.asdict(msgspec.convert(given, kind, strict=False))
    except msgspec.ValidationError as error:
        raise KurabeError(f"{name}: bad option: {str(error).replace('$.', '')}") from error


class LocalModel(Model):
    """Turns requests into jobs for an engine in a child process."""

    holds_weights = True
    module: str
    """The module of this package that holds the engine."""
    options: dict[str, Any]

    def __init__(
        self, name: str, settings: ModelSettings, checkpoint: Checkpoint, *, constraints: bool
    ) -> None:
        super().__init__(name, settings)
        self.checkpoint = checkpoint
        self.capabilities = Capabilities(
            schema=constraints,
            pattern=constraints,
            logprobs=True,
            until=self.module != "vllm_engine",  # The others see each token as it comes.
            chat=bool(checkpoint.chat_template) and not settings.raw,
        )
        variables = settings.options.get("chat_template_kwargs")
        silenced = isinstance(variables, dict) and variables.get("enable_thinking") is False
        if self.capabilities.chat and "<think>" in str(checkpoint.chat_template) and not silenced:
            self.thinking_tokens = _THINKING_TOKENS
        self._opened: tuple[Prompter, EngineProcess] | None = None
        self._opening = asyncio.Lock()
        self._ids = count()

    @property
    def identity(self) -> str:
        settings = self.settings
        parts = [f"{self.name} on {self.engine}", self.checkpoint.version]
        if settings.raw and self.checkpoint.chat_template:
            parts.append("raw")
        if settings.context_size:
            parts.append(f"window {settings.context_size}")
        if settings.shorten:
            parts.append("long inputs shortened")
        variables = sorted(settings.options.get("chat_template_kwargs", {}).items())
        return ", ".join(parts + [f"{name}={value}" for name, value in variables])

    @property
    @abstractmethod
    def engine(self) -> str:
        """The engine and its precision, in words."""

    async def open(self) -> None:
        from kurabe.models.local.prompts import Prompter

        async with self._opening:
            if self._opened:
                return
            prompter = await call(Prompter, self.checkpoint, self.settings)
            load = Load(
                f"kurabe.models.local.{self.module}",
                str(self.checkpoint.folder),
                prompter.tokenizer.source,
                prompter.end_tokens,
                prompter.window,
                self.options | await call(self._prepare, prompter),
            )
            process = EngineProcess(self.name, load)
            await process.ready()
            self._opened = prompter, process

    async def close(self) -> None:
        if self._opened:
            self._opened[1].stop()
        self._opened = None
        self._opening = asyncio.Lock()  # It may next be opened on another event loop.

    async def complete(self, request: Request) -> Completion:
        if not self._opened:
            await self.open()
        assert self._opened is not None
        prompter, process = self._opened
        job, note = prompter.job(next(self._ids), request)
        try:
            async with asyncio.timeout(self.settings.timeout):
                result = await process.run(job)
        except TimeoutError:
            raise TransientError(f"{self.name}: no reply in {self.settings.timeout:g} s") from None
        if result.error:
            raise (TransientError if result.abandoned else CallError)(
                f"{self.name}: {result.error}"
            )
        return prompter.completion(job, result, note)

    def _prepare(self, prompter: "Prompter") -> dict[str, Any]:
        """Get the files that the engine needs, and return any further options for it."""
        self.checkpoint.fetch_weights()
        return {}
