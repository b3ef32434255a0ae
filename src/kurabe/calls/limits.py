"""The limits on a run's calls: budget, concurrency, rate, and which model is loaded."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from kurabe.models.base import Model

_IDLE_SECONDS = 0.05


class BudgetReached(Exception):
    """No more calls may be sent. Those in flight finish, and the run is incomplete."""


class Deferred(BaseException):
    """A call waits for a batch, and its attempt will be run again.

    Like a cancellation it is no `Exception`, so that no strategy takes it for a failure.
    """


class Budget:
    """What one invocation may send. Every attempt counts as a call, retries included."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        self.max_calls = max_calls
        self.max_cost = max_cost
        self._calls = 0
        self._spent = 0.0
        self._reserved = 0.0
        self._open = 0
        self._dearest: dict[str, float] = {}
        self._settled = asyncio.Event()
        self._halted = asyncio.Event()
        self._halted_by: Exception | None = None

    def halt(self, error: Exception) -> None:
        """Send nothing more: each call that has not left yet raises this error."""
        self._halted_by = self._halted_by or error
        self._halted.set()

    def check(self) -> None:
        """Raise if the run has been halted."""
        if self._halted_by:
            raise self._halted_by

    async def sleep(self, seconds: float) -> None:
        """Wait before a call, unless the run is halted meanwhile."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._halted.wait(), seconds)
        self.check()

    async def reserve(self, model: str, at_most: float) -> float:
        """Claim one call that should cost `at_most` dollars, and return the sum set aside."""
        held = 0.0
        while self.max_cost is not None:
            # A service may count more tokens than we foresee, so a model's first call goes alone
            # and later ones are assumed to be as dear as its dearest so far.
            held = max(at_most, self._dearest.get(model, 0.0))
            fits = self._spent + self._reserved + held <= self.max_cost
            if not self._open and not fits:
                raise BudgetReached(f"The next call could pass --max-cost {self.max_cost:g}.")
            if not self._open or (fits and model in self._dearest):
                break
            self._settled.clear()
            await self._settled.wait()
        self.count_call()
        self._open += 1
        self._reserved += held
        return held

    def reserve_now(self, model: str, at_most: float, share: float) -> float:
        """Claim one call of a batch, which is charged this share of a direct call's price."""
        held = max(at_most, share * self._dearest.get(model, 0.0))
        if self.max_cost is not None and self._spent + self._reserved + held > self.max_cost:
            raise BudgetReached(f"The next call could pass --max-cost {self.max_cost:g}.")
        self.count_call()
        self._reserved += held
        return held

    def hold(self, calls: int, dollars: float) -> None:
        """Count a batch that an earlier command submitted."""
        self._calls += calls
        self._reserved += dollars

    def release(self, dollars: float) -> None:
        self._reserved -= dollars

    def charge(self, dollars: float) -> None:
        self._spent += dollars

    def count_call(self) -> None:
        self.check()
        if self.max_calls is not None and self._calls >= self.max_calls:
            raise BudgetReached(f"--max-calls {self.max_calls} was reached.")
        self._calls += 1

    def settle(self, model: str, held: float, cost: float | None) -> None:
        """Replace a reservation by what the call really cost; None if it failed."""
        self._open -= 1
        self._reserved -= held
        if cost is not None:
            self._spent += cost
            self._dearest[model] = max(cost, self._dearest.get(model, 0.0))
        self._settled.set()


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


class ModelLoader:
    """Keeps track of which models are open, and which one's weights are in use."""

    def __init__(self) -> None:
        self._open: list[Model] = []
        self._calls_on_weights = 0
        self._changing = asyncio.Lock()

    async def enter(self, model: Model) -> None:
        """Make a model ready for one call."""
        while model not in self._open:
            async with self._changing:
                if model not in self._open:
                    if model.holds_weights:
                        await self._evict()
                    await model.open()
                    self._open.append(model)
        self._calls_on_weights += model.holds_weights

    def leave(self, model: Model) -> None:
        self._calls_on_weights -= model.holds_weights

    async def close(self) -> None:
        while self._open:
            await self._open.pop().close()

    async def _evict(self) -> None:
        for resident in [model for model in self._open if model.holds_weights]:
            # Loading is slow, so wait until the resident stays idle, not just between two calls.
            idle = 0
            while idle < 2:
                await asyncio.sleep(_IDLE_SECONDS)
                idle = 0 if self._calls_on_weights else idle + 1
            self._open.remove(resident)
            await resident.close()
