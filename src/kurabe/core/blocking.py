"""Running a coroutine from ordinary code, even inside a notebook's event loop."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from kurabe.core.memory import collecting_seldom

T = TypeVar("T")


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """The coroutine's result. An interrupt cancels it, and waits for it to clean up."""
    with collecting_seldom(), _runner() as runner:
        if _loop_is_running():
            return _in_own_thread(runner.get_loop(), work)
        try:
            return runner.run(work, context=contextvars.copy_context())
        finally:
            runner.run(_cancel_others())


class LoopThread:
    """An event loop in a thread of its own, on which any other thread can run coroutines."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self, after: Coroutine[Any, Any, None]) -> None:
        """Run a last coroutine, and end the thread."""
        try:
            self.wait_for(after)
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()


@contextmanager
def _runner() -> Iterator[asyncio.Runner]:
    """The same loop each time, since a user's async client is tied to the first that it met."""
    runner, lock = _shared(os.getpid())
    if lock.acquire(blocking=False):
        try:
            yield runner
        finally:
            lock.release()
        return
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    try:
        yield runner
    finally:
        with ThreadPoolExecutor(1) as thread:  # Closing runs the loop, and one may be running here.
            thread.submit(runner.close)


@cache
def _shared(process: int) -> tuple[asyncio.Runner, threading.Lock]:
    runner, lock = asyncio.Runner(loop_factory=asyncio.new_event_loop), threading.Lock()
    # Not `runner.close`, which starts a thread, and none may start while Python exits.
    atexit.register(lambda: os.getpid() != process or lock.locked() or runner.get_loop().close())
    return runner, lock


async def _cancel_others() -> None:
    """End the tasks that a run left behind, so that none wakes in the next."""
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_own_thread(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(loop.run_until_complete, task)
        thread.submit(loop.run_until_complete, _cancel_others())
        try:
            wait([future])
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
    return future.result()
