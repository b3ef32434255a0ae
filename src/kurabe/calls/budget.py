"""Limits on calls and money, reserved before each call so that concurrency cannot overshoot."""

import asyncio
from contextlib import suppress


class BudgetReached(Exception):
    """No more calls may be sent. Those in flight finish, and the run is incomplete."""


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
