"""Running attempts concurrently, so that a failure throws no paid reply away."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Any, Self, TypeVar

from kurabe.calls.limits import Budget

T = TypeVar("T")
R = TypeVar("R")


class TaskGroup:
    """Tasks that do not outlive their block.

    Unlike asyncio's group, a failure does not cancel them. It stops further calls, and those in
    flight finish, since they are paid for and must be stored. Only an interrupt cancels them.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Awaitable[T]) -> asyncio.Task[T]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self._budget.halt(error)
        elif error:
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever awaits it sees the failure; else it no longer matters.


async def all_of(work: Iterable[Awaitable[None]], budget: Budget) -> None:
    """Run all at once, and raise the first failure."""
    async with TaskGroup(budget) as group:
        await asyncio.gather(*[group.start(each) for each in work])


async def in_order(
    items: Iterable[T], work: Callable[[T], Awaitable[R]], window: int, budget: Budget
) -> AsyncGenerator[R, None]:
    """Each item's result in turn, with up to `window` of them under way."""
    ahead: deque[asyncio.Task[R]] = deque()
    async with TaskGroup(budget) as group:
        for item in items:
            if window == 1:  # No task is needed.
                yield await work(item)
                continue
            ahead.append(group.start(work(item)))
            if len(ahead) >= window:
                yield await ahead.popleft()
        while ahead:
            yield await ahead.popleft()
