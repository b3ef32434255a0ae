"""How many calls may be in flight, and how fast they may start."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable


class Slots:
    """A first-come semaphore that halves when a service pushes back, and then recovers."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.limit = float(most)
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._halved_at = 0.0

    async def take(self) -> None:
        if not self._waiting and self._taken < int(self.limit):
            self._taken += 1
            return
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        self._taken -= 1
        while self._waiting and self._taken < int(self.limit):
            if not (turn := self._waiting.popleft()).done():
                self._taken += 1
                turn.set_result(None)

    def succeeded(self) -> None:
        self.limit = min(self.most, self.limit + 1 / self.limit)

    def throttled(self, sent_at: float) -> None:
        # Calls sent before the last halving report the same overload, not a new one.
        if sent_at >= self._halved_at:
            self.limit = max(1.0, self.limit / 2)
            self._halved_at = time.monotonic()


class RateLimit:
    """Spaces calls evenly, so that no minute holds more than its share."""

    def __init__(self, per_minute: float | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next = 0.0
        self._turn = asyncio.Lock()

    def hold(self, seconds: float) -> None:
        """Start nothing for this long."""
        self._next = max(self._next, time.monotonic() + seconds)

    async def wait(self, sleep: Callable[[float], Awaitable[None]]) -> None:
        if not self._gap and self._next <= time.monotonic():
            return
        async with self._turn:
            while (early := self._next - time.monotonic()) > 0:
                await sleep(early)
            self._next = time.monotonic() + self._gap
