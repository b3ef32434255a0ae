"""What a scorer is, what it is given and what it returns."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct

from kurabe.core.case import Case
from kurabe.core.registry import Registry
from kurabe.core.request import Completion, Request
from kurabe.scoring.metrics import Mean, Metric

SCORERS = Registry("scorer", {})
Judge = Callable[[Request], Awaitable[Completion]]


class Score(Struct, frozen=True):
    """How good an answer is. The fields are those of `Record`."""

    value: float
    counts: dict[str, float] = {}
    detail: dict[str, Any] = {}


class ScoringError(Exception):
    """An answer could not be scored, so the result is missing rather than wrong."""


class ScoringContext(Struct, frozen=True):
    """What a scorer may use besides the answer and the case."""

    judge: Judge | None = None
    """Calls the run's judging model, if it has one."""
    final: bool = True
    """False for a vote's sample or a fallback's part, on which no judge is called."""
    output: str = ""
    """The raw reply that the answer was read from, if there was one."""


class Scorer:
    """Scores one answer. It is the only part that sees the expected answer."""

    name: str
    reusable: bool = False
    """Whether it runs no code of the user's, so that a finished run's scores may be replayed."""

    @property
    def identity(self) -> Any:
        """JSON data that changes when it could score differently."""
        return None

    def validate(self, case: Case) -> None:
        """Raise `KurabeError` if it could not score this case. Called before any model is."""

    async def __call__(self, answer: Any, case: Case, context: ScoringContext) -> Score:
        """Score an answer from 0 to 1. It is None when the arm gave none."""
        raise NotImplementedError

    def metrics(self) -> Sequence[Metric]:
        """What to report. Arms are compared on the first."""
        return (Mean(self.name),)
