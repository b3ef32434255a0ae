"""Sending a request to a model, and the retry loop that models and tools share."""

import math
import random
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from kurabe.calls.limits import Budget, ModelLoader, RateLimit, Slots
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

T = TypeVar("T")


class Retrier:
    """Retries the calls to one service, with exponential backoff and jitter."""

    def __init__(
        self, name: str, retries: int, budget: Budget, note: Callable[[str], None]
    ) -> None:
        self.name = name
        self.gives_up = True
        """Whether a long run of failed calls stops the run."""
        self._retries = retries
        self._budget = budget
        self._note = note
        self._reached = False
        self._unreachable_since: float | None = None
        self._failures_in_a_row = 0

    async def __call__(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """The attempt's result, or `CallError` once the retries are used up."""
        failures = adaptations = 0
        while True:
            try:
                result = await attempt()
            except Adapted as adapted:
                self._note(f"{self.name}: {adapted}")
                if (adaptations := adaptations + 1) > _MOST_ADAPTATIONS:
                    raise SourceError(f"{self.name} keeps refusing: {adapted}") from None
            except TransientError as error:
                failures += not error.unreachable
                if failures > self._retries:
                    tries = f" (tried {failures} times)" if failures > 1 else ""
                    raise self._give_up(f"{error}{tries}") from None
                await self._budget.sleep(self._wait_after(error, failures))
            except CallError as error:
                raise CallError(scrub(str(error))) from None
            else:
                self._reached, self._unreachable_since, self._failures_in_a_row = True, None, 0
                return result

    def _wait_after(self, error: TransientError, failures: int) -> float:
        if error.unreachable:
            self._unreachable_since = since = self._unreachable_since or time.monotonic()
            if time.monotonic() - since > (
                LOST_SECONDS if self._reached else NEVER_REACHED_SECONDS
            ):
                raise SourceError(
                    f"{self.name}: {scrub(str(error)).rstrip('.')}. Check that the server is"
                    " running at that address, then run the same command again."
                )
            return random.uniform(0.3, 0.6)
        self._unreachable_since = None
        if (error.retry_after or 0) > LONGEST_RETRY_AFTER:
            raise SourceError(
                f"{self.name} asks for a pause of {error.retry_after:.0f} seconds"
                f" ({scrub(str(error))}). Run the same command again after that."
            )
        backoff: float = min(LONGEST_WAIT, FIRST_WAIT * 2 ** min(failures - 1, 16))
        return max(error.retry_after or 0.0, backoff / 2) + random.uniform(0, backoff / 2)

    def _give_up(self, cause: str) -> Exception:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= FAILURES_IN_A_ROW and self.gives_up:
            return SourceError(
                f"{self.name}: {FAILURES_IN_A_ROW} calls in a row have failed, the last with:"
                f" {scrub(cause)}. Run the same command again once the service works."
            )
        return CallError(scrub(cause))


class Sender:
    """Applies the run's concurrency, rate limit, budget and retries to one model."""

    def __init__(
        self,
        model: Model,
        *,
        pricing: Pricing,
        slots: Slots,
        rate: RateLimit,
        budget: Budget,
        loader: ModelLoader,
        retrier: Retrier,
    ) -> None:
        self.model = model
        self.pricing = pricing
        self.slots = slots
        self.retrier = retrier
        self.other_requests = 0
        """Those that gave no completion of their own: failures, and the parts of a call."""
        self.share = 1.0
        """Of its price, what an arm is said to pay: the same for stored calls as for new ones."""
        can = model.capabilities
        self.may_think = (
            model.reusable and can.chat and not can.fields and not model.thinking_tokens
        )
        """Whether to watch its replies for reasoning that nothing foretold."""
        self.thinks = False
        """Its replies have shown such reasoning, in this run or an earlier one."""
        self._rate = rate
        self._budget = budget
        self._loader = loader
        model.before_further_request = self._further_request

    def send(self, request: Request) -> Awaitable[Completion]:
        """The model's reply, or `CallError` once the retries are used up."""
        return self.retrier(partial(self._attempt, request))

    async def _attempt(self, request: Request) -> Completion:
        await self.slots.take()
        try:
            costed = self._budget.max_cost is not None
            at_most = (costed and self.pricing.at_most(request)) or 0.0
            held, cost = await self._budget.reserve(self.model.name, at_most), None
            try:
                await self._rate.wait(self._budget.sleep)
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
        await self._rate.wait(self._budget.sleep)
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
                self._rate.hold(min(error.retry_after or 0.0, LONGEST_RETRY_AFTER))
            raise
        finally:
            self._loader.leave(self.model)
        self.slots.succeeded()
        seconds = time.monotonic() - started if completion.seconds is None else completion.seconds
        return replace(finite(completion), seconds=round(seconds, 6))


def finite(completion: Completion) -> Completion:
    """A completion whose log-probabilities JSON can hold."""
    if not completion.logprobs:
        return completion
    logprobs = tuple(p if math.isfinite(p) else UNSEEN for p in completion.logprobs)
    return replace(completion, logprobs=logprobs)
