"""The strategy that scores each possible answer by its likelihood."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from msgspec.structs import replace

from kurabe.calls.context import Context, together
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import UNSEEN
from kurabe.core.text import as_text
from kurabe.models.base import CallError, PromptTooLong
from kurabe.strategies.asking import Shots, WithExamples
from kurabe.strategies.base import PROVISIONAL, ArmSetup, Problem
from kurabe.tasks.base import Style


class Logprob(WithExamples, frozen=True):
    """Score every possible answer as the reply, and take the likeliest.

    With `calibrate=batch`, each answer's mean score over a sample of the inputs is taken off
    first, which removes the model's bias towards a label (batch calibration).
    """

    calibrate: Literal["none", "batch"] = "none"
    shots: Shots = 0

    def count(self) -> int:
        return self.shots

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        task = setting.problem.task
        if not task.candidates(setting.problem.fields):
            raise KurabeError(f"the {task.name} task has no list of possible answers to score")
        if not setting.model.capabilities.logprobs:
            raise KurabeError(f"{setting.model.name} gives no log-probabilities")

    async def fit(self, sample: Sequence[tuple[Problem, Context]]) -> dict[str, Any]:
        if self.calibrate == "none":
            return {}
        seen: dict[str, list[float]] = {}
        batch = await together(self._scores_unless_failed(*pair) for pair in sample)
        for scores in filter(None, batch):
            # An answer that a service left out was no likelier than the least that it named.
            floor = min(score for score in scores.values() if score > UNSEEN / 2)
            for answer, score in scores.items():
                seen.setdefault(answer, []).append(max(score, floor))
        means = {answer: fmean(scores) for answer, scores in seen.items()}
        return {self._key(sample[0][1]): means} | ({PROVISIONAL: True} if None in batch else {})

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        scores = await self._scores(problem, context)
        if not scores:
            return Outcome("unreadable", cause="the model gave no possible answer a likelihood")
        if self.calibrate == "batch":
            if (means := context.attempt.fitted.get(self._key(context))) is None:
                raise KurabeError(f"{self} has not been calibrated for this model. Run it first.")
            scores = _normalised({a: score - means.get(a, 0.0) for a, score in scores.items()})
        best = max(scores.values())
        answer = context.random("tie").choice([a for a, score in scores.items() if score == best])
        return Outcome(
            "answered",
            answer,
            as_text({a: round(math.exp(score), 4) for a, score in scores.items()}),
            confidence=math.exp(best),
            confidence_source="logprob",
        )

    async def _scores(self, problem: Problem, context: Context) -> dict[str, float]:
        """Each answer's log-probability among the possible ones; empty if none was scored."""
        answers = tuple(problem.task.candidates(problem.fields))
        if not answers:
            return {}
        request = replace(self.request(problem, context, Style(bare=True)), candidates=answers)
        logprobs = (await context.ask(request)).logprobs
        if max(logprobs, default=UNSEEN) <= UNSEEN:
            return {}
        return _normalised(dict(zip(answers, logprobs, strict=True)))

    async def _scores_unless_failed(
        self, problem: Problem, context: Context
    ) -> dict[str, float] | None:
        try:
            return await self._scores(problem, context)
        except PromptTooLong:
            return {}
        except CallError:
            return None

    def _key(self, context: Context) -> str:
        return f"{self} on {context.sender.model.name.partition('@')[0]}"


def _normalised(scores: dict[str, float]) -> dict[str, float]:
    best = max(scores.values())
    total = best + math.log(sum(math.exp(score - best) for score in scores.values()))
    return {answer: score - total for answer, score in scores.items()}
