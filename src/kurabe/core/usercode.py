"""Importing and calling the user's own code."""

import asyncio
import importlib.util
import inspect
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from kurabe.core import usermodules
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import digest


def load_module(path: Path) -> ModuleType:
    """Import a user's file, once for each version of its text. It may import its neighbours."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise KurabeError(f"{path}: cannot read it: {error.strerror}") from error
    usermodules.enter(path.resolve().parent)
    name = usermodules.LOADED_PREFIX + digest(str(path.resolve()), source)
    if name in sys.modules:
        return sys.modules[name]
    loader = usermodules.FreshLoader(name, str(path.resolve()))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with redirect_stdout(sys.stderr), usermodules.watching_reads():
            loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        hint = ". Name it as PACKAGE.MODULE:NAME." if "relative import" in str(error) else ""
        raise KurabeError(f"{path}: importing it failed: {describe(error)}{hint}") from error
    finally:
        usermodules.imported_files()
    return module


def load_object(reference: str) -> Any:
    """The function or class that `FILE.py:NAME` or `PACKAGE.MODULE:NAME` names."""
    file, _, name = reference.rpartition(":")
    if not name or not (file.endswith(".py") or all(map(str.isidentifier, file.split(".")))):
        raise KurabeError(f"{reference!r} is not of the form FILE.py:NAME.")
    module = load_module(Path(file)) if file.endswith(".py") else import_named(file)
    if not callable(found := getattr(module, name, None)):
        known = [key for key, value in vars(module).items() if callable(value)]
        raise KurabeError(f"{file} has no function {name!r}. {suggest(name, known)}")
    return found


def import_named(name: str) -> ModuleType:
    """Import an installed module, or one in the working folder."""
    usermodules.enter(Path.cwd())
    try:
        with redirect_stdout(sys.stderr), usermodules.watching_reads():
            return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise KurabeError(f"{name}: importing it failed: {describe(error)}") from error
    finally:
        usermodules.imported_files()


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async, without blocking the event loop."""
    return (await timed_call(partial(function, *args, **kwargs)))[0]


async def timed_call(function: Callable[[], Any]) -> tuple[Any, float]:
    """A function's result, and the seconds that it took, less any wait for a thread or the loop."""
    if inspect.iscoroutinefunction(function):
        value, seconds = function(), 0.0
    else:
        result: Future[tuple[Any, float]] = Future()
        # A daemon thread, not a pool's: a function that hangs must not keep the process alive.
        threading.Thread(target=_work, args=(function, result), daemon=True).start()
        value, seconds = await asyncio.wrap_future(result)
    if inspect.isawaitable(value):
        with usermodules.watching_reads():
            started = time.perf_counter()
            return await value, seconds + time.perf_counter() - started
    return value, seconds


def _work(function: Callable[[], Any], result: Future[tuple[Any, float]]) -> None:
    if result.set_running_or_notify_cancel():
        try:
            with usermodules.watching_reads():
                started = time.perf_counter()
                result.set_result((function(), time.perf_counter() - started))
        except (SystemExit, StopIteration) as error:  # Neither can pass through a future.
            result.set_exception(RuntimeError(describe(error)))
        except BaseException as error:
            result.set_exception(error)


def describe(error: BaseException) -> str:
    """An exception's type and message on one line."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
