"""`fallback` and `using`: passing a problem to another strategy or another model."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from kurabe.calls.context import Context
from kurabe.core.outcome import Outcome
from kurabe.strategies.base import ArmSetup, Problem, Strategy


class Fallback(Strategy, frozen=True):
    """Run `first`, then `second` if `first` has no answer or a confidence under `below`."""

    name: ClassVar[str] = "fallback"
    positional: ClassVar[int] = 2

    first: Strategy
    second: Strategy
    below: Annotated[float, Meta(ge=0, le=1)] | None = None

    def calls(self) -> tuple[int, int]:
        fewest, most = self.first.calls()
        return fewest, most + self.second.calls()[1]

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        first = await self.first(problem, context)
        if first.status == "answered" and (first.confidence or 0.0) >= (self.below or 0.0):
            return replace(first, children=(first,))
        second = await self.second(problem, context)
        # A doubtful answer is still better than none.
        kept = first if first.status == "answered" and second.status != "answered" else second
        return replace(kept, children=(first, second))


class Using(Strategy, frozen=True):
    """Run `inner` on another model."""

    name: ClassVar[str] = "using"
    positional: ClassVar[int] = 2

    model: Annotated[str, Meta(min_length=1)]
    inner: Strategy

    def check(self, setting: ArmSetup) -> None:
        self.inner.check(replace(setting, model=setting.models[self.model]))

    async def fit(self, sample: Sequence[tuple[Problem, Context]]) -> dict[str, Any]:
        return await self.inner.fit([(p, context.using(self.model)) for p, context in sample])

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        outcome = await self.inner(problem, context.using(self.model))
        return replace(outcome, children=(outcome,))
