"""Getting one request through to one model, despite faults."""

import asyncio
import math
import random
import time
from collections.abc import Callable

from msgspec.structs import replace

from kurabe.calls.budget import Budget
from kurabe.calls.limits import Pace, Slots
from kurabe.calls.loading import ModelLoader
from kurabe.calls.prices import Pricing
from kurabe.core.request import UNSEEN, Completion, Request
from kurabe.core.secrets import scrub
from kurabe.models.base import Adapted, CallError, Model, SourceError, TransientError

FIRST_WAIT = 0.25
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 300.0
NEVER_REACHED_SECONDS = 1.0
LOST_SECONDS = 6.0
FAILURES_IN_A_ROW = 200
_MOST_ADAPTATIONS = 12


class Sender:
    """Applies the run's concurrency, pace, budget and retries to one model."""

    def __init__(
        self,
        model: Model,
        *,
        pricing: Pricing,
        slots: Slots,
        pace: Pace,
        budget: Budget,
        loader: ModelLoader,
        retries: int,
        note: Callable[[str], None],
    ) -> None:
        self.model = model
        self.pricing = pricing
        self.slots = slots
        self._pace = pace
        self._budget = budget
        self._loader = loader
        self._retries = retries
        self._note = note
        self.gives_up = True
        """Whether a long run of failed calls stops the run."""
        self.other_requests = 0
        """Those that gave no completion of their own: failures, and the parts of a call."""
        model.before_further_request = self._further_request
        self._reached = False
        self._unreachable_since: float | None = None
        self._failures_in_a_row = 0

    async def send(self, request: Request) -> Completion:
        """The model's reply, or `CallError` once the retries are used up."""
        failures = adaptations = 0
        while True:
            try:
                completion = await self._attempt(request)
            except Adapted as adapted:
                self._note(f"{self.model.name}: {adapted}")
                if (adaptations := adaptations + 1) > _MOST_ADAPTATIONS:
                    raise SourceError(f"{self.model.name} keeps refusing: {adapted}") from None
            except TransientError as error:
                failures += not error.unreachable
                if failures > self._retries:
                    tries = f" (tried {failures} times)" if failures > 1 else ""
                    raise self._give_up(f"{error}{tries}") from None
                await asyncio.sleep(self._wait_after(error, failures))
            except CallError as error:
                raise CallError(scrub(str(error))) from None
            else:
                self._reached, self._unreachable_since, self._failures_in_a_row = True, None, 0
                return completion

    async def _attempt(self, request: Request) -> Completion:
        await self.slots.take()
        try:
            costed = self._budget.max_cost is not None
            at_most = (costed and self.pricing.at_most(request)) or 0.0
            held, cost = await self._budget.reserve(self.model.name, at_most), None
            try:
                await self._pace.wait()
                completion = await self._complete(request)
                if costed:
                    spent = self.pricing.spend(completion).cost
                    cost = held if spent is None else spent
                return completion
            finally:
                self._budget.settle(self.model.name, held, cost)
        finally:
            self.slots.give_back()

    async def _further_request(self) -> None:
        self._budget.count_call()
        await self._pace.wait()
        self.other_requests += 1

    async def _complete(self, request: Request) -> Completion:
        await self._loader.enter(self.model)
        started = time.monotonic()
        try:
            completion = await self.model.complete(request)
        except Exception as error:
            self.other_requests += 1
            if isinstance(error, TransientError) and error.throttled:
                self.slots.throttled(started)
                self._pace.hold(min(error.retry_after or 0.0, LONGEST_RETRY_AFTER))
            raise
        finally:
            self._loader.leave(self.model)
        self.slots.succeeded()
        seconds = time.monotonic() - started if completion.seconds is None else completion.seconds
        logprobs = tuple(p if math.isfinite(p) else UNSEEN for p in completion.logprobs)
        return replace(completion, seconds=round(seconds, 6), logprobs=logprobs)

    def _wait_after(self, error: TransientError, failures: int) -> float:
        if error.unreachable:
            self._unreachable_since = since = self._unreachable_since or time.monotonic()
            if time.monotonic() - since > (
                LOST_SECONDS if self._reached else NEVER_REACHED_SECONDS
            ):
                raise SourceError(
                    f"{self.model.name}: {scrub(str(error)).rstrip('.')}. Check that the server is"
                    " running at that address, then run the same command again."
                )
            return random.uniform(0.3, 0.6)
        self._unreachable_since = None
        if (error.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise SourceError(
                f"{self.model.name} asks for a pause of {error.retry_after:.0f} seconds"
                f" ({scrub(str(error))}). Run the same command again after that."
            )
        backoff: float = min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(failures - 1, 16))
        return max(error.retry_after or 0.0, backoff / 2) + random.uniform(0, backoff / 2)

    def _give_up(self, cause: str) -> Exception:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= FAILURES_IN_A_ROW and self.gives_up:
            return SourceError(
                f"{self.model.name}: {FAILURES_IN_A_ROW} calls in a row have failed, the last with:"
                f" {scrub(cause)}. Run the same command again once the service works."
            )
        return CallError(scrub(cause))
