"""What a Dask worker does for a run: hold its models, and answer its calls."""

import asyncio
import os
import threading
from contextlib import suppress
from functools import cache

from distributed import secede
from msgspec import Struct

from kurabe.core.blocking import LoopThread
from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, Request
from kurabe.core.secrets import scrub
from kurabe.models.base import (
    Adapted,
    CallError,
    Capabilities,
    Model,
    ModelSettings,
    PromptTooLong,
    SourceError,
    TransientError,
)
from kurabe.models.registry import build_model
from kurabe.runner.plugins import load_plugins

_EXPECTED = (TransientError, CallError, PromptTooLong, Adapted, KurabeError)


class ModelSpec(Struct, frozen=True):
    """How to build a model. `token` tells one run's copy from another's."""

    token: str
    name: str
    settings: ModelSettings
    plugins: tuple[str, ...]
    folder: str


class ModelInfo(Struct, frozen=True):
    """What a worker's copy of a model says of itself."""

    name: str
    identity: str
    capabilities: Capabilities
    concurrency: int
    holds_weights: bool
    reusable: bool
    thinking_tokens: int
    priced_as: tuple[str, str] | None


_loading: dict[str, "asyncio.Task[Model]"] = {}
_starting = threading.Lock()


def describe(spec: ModelSpec) -> ModelInfo | Exception:
    """Failures are returned, not raised, since Dask would log them with their arguments."""
    try:
        model = _build(spec)
        return ModelInfo(*(getattr(model, name) for name in ModelInfo.__struct_fields__))
    except KurabeError as error:
        return KurabeError(scrub(str(error)))


def complete(
    spec: ModelSpec, identity: str, request: Request
) -> tuple[Completion | Exception, Capabilities | None]:
    """One call's result, and what the model can do after it."""
    secede()  # Waiting takes no thread of the worker's, so the engine can batch many calls.
    return _loop().wait_for(_complete(spec, identity, request))


def release(token: str) -> None:
    """Free a run's model."""

    async def close() -> None:
        if loading := _loading.pop(token, None):
            with suppress(KurabeError):
                await (await loading).close()

    asyncio.run_coroutine_threadsafe(close(), _loop().loop)


async def _complete(
    spec: ModelSpec, identity: str, request: Request
) -> tuple[Completion | Exception, Capabilities | None]:
    model = None
    try:
        if spec.token not in _loading:
            _loading[spec.token] = asyncio.create_task(_load(spec, identity))
        model = await _loading[spec.token]
        return await model.complete(request), model.capabilities
    except _EXPECTED as error:
        error.args = (scrub(str(error)),)
        return error.with_traceback(None), model.capabilities if model else None


async def _load(spec: ModelSpec, identity: str) -> Model:
    model = _build(spec)
    if model.identity != identity:
        raise SourceError(
            f"The workers differ: one runs {identity}, and another {model.identity}. Give them the"
            " same files and hardware, or choose one engine with --engine."
        )
    await model.open()
    return model


def _build(spec: ModelSpec) -> Model:
    with suppress(OSError):  # Without a shared file system, the worker's own folder must do.
        os.chdir(spec.folder)
    load_plugins(spec.plugins)
    return build_model(spec.name, spec.settings)


def _loop() -> LoopThread:
    # Not the worker's loop, which must keep sending heartbeats while a model loads.
    with _starting:
        return _started_loop()


_started_loop = cache(LoopThread)
