"""Concurrent work that ends tidily."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Any, Self, TypeVar

from kurabe.calls.budget import BudgetReached

T = TypeVar("T")
R = TypeVar("R")


class Crew:
    """Tasks that do not outlive their block.

    If the block ends well or at a budget they finish, since what was sent is paid for and must be
    stored. Any other failure cancels them.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Awaitable[T]) -> asyncio.Task[T]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and not isinstance(error, BudgetReached):
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever awaits it sees the failure; else it no longer matters.


async def all_of(work: Iterable[Awaitable[None]]) -> None:
    """Run all at once, and raise the first failure."""
    async with Crew() as crew:
        await asyncio.gather(*[crew.start(each) for each in work])


async def in_order(
    items: Iterable[T], work: Callable[[T], Awaitable[R]], window: int
) -> AsyncGenerator[R, None]:
    """Each item's result in turn, with up to `window` of them under way."""
    ahead: deque[asyncio.Task[R]] = deque()
    async with Crew() as crew:
        for item in items:
            ahead.append(crew.start(work(item)))
            if len(ahead) >= window:
                yield await ahead.popleft()
        while ahead:
            yield await ahead.popleft()
