"""The strategies that ask once: zero-shot, few-shot, chain of thought and log-probabilities."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta
from msgspec.structs import replace

from kurabe.calls.context import Context, together
from kurabe.core.case import Case
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.request import UNSEEN, Request
from kurabe.core.text import as_text
from kurabe.models.base import CallError, PromptTooLong
from kurabe.strategies.base import PROVISIONAL, ArmSetup, Pick, Pool, Problem, Strategy
from kurabe.tasks.base import Style

Shots = Annotated[int, Meta(ge=0, le=10_000)]
Temperature = Annotated[float, Meta(ge=0, le=10)]


class WithExamples(Strategy, frozen=True, kw_only=True):
    """A strategy whose prompt may start with examples from the pool."""

    pick: Pick = "balanced"
    draw: int = 0
    """Another number gives another seeded draw of examples."""

    def count(self) -> int:
        """How many examples it shows."""
        return 0

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        size = len(setting.problem.pool.cases)
        if self.count() and not size:
            raise KurabeError("it needs examples: name a file of them with --train")
        if self.count() > size:
            raise KurabeError(f"it needs {self.count()} examples, and --train has only {size}")

    def examples(self, pool: Pool) -> Sequence[Case]:
        return pool.reachable(self.count(), self.pick, self.draw)

    def request(self, problem: Problem, context: Context, style: Style) -> Request:
        """A request that holds only the problem's messages, examples included."""
        wanted = self.count()
        examples = problem.pool.draw(wanted, self.pick, self.draw, problem)
        if len(examples) < wanted:
            context.note(
                f"{self} showed some cases fewer than {wanted} examples: the pool has no more once"
                " its duplicates and the case itself are left out."
            )
        messages = problem.prompt.messages(problem.fields, problem.extra, style, examples)
        varying = 2 * len(examples) if self.pick in ("rotate", "nearest") else 0
        return Request(messages, shared=len(messages) - 1 - varying)


class Asking(WithExamples, frozen=True, kw_only=True):
    """One prompt and one reply, read by the task."""

    constrained: bool = False
    """Constrain decoding to the task's JSON Schema or regular expression."""
    early: bool = False
    """Stop generating once the answer is complete."""
    temperature: Temperature | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None

    def style(self) -> Style:
        return Style(constrained=self.constrained)

    def check(self, setting: ArmSetup) -> None:
        super().check(setting)
        task, model = setting.problem.task, setting.model
        if self.early and not task.answer_end(self.style()):
            raise KurabeError(f"the {task.name} task cannot tell that an answer is complete")
        if self.early and not model.capabilities.until:
            raise KurabeError(f"{model.name} cannot be stopped early; an hf: model can")
        if not self.constrained:
            return
        constraint = task.constraint(setting.problem.fields, self.style())
        if constraint is None:
            raise KurabeError(f"the {task.name} task has no fixed form to hold this reply to")
        if constraint.schema and not model.capabilities.schema:
            raise KurabeError(f"{model.name} cannot hold a reply to a JSON Schema")
        if constraint.pattern and not model.capabilities.pattern:
            raise KurabeError(f"{model.name} cannot hold a reply to a pattern; an hf: model can")

    async def solve(self, problem: Problem, context: Context) -> Outcome:
        task, style = problem.task, problem.prompt.style(self.style())
        constraint = task.constraint(problem.fields, style) if self.constrained else None
        until = task.answer_end(style) if self.early else None
        if until and context.sender.model.thinking_tokens:  # A draft among thoughts is no answer.
            until = rf"</think>[\s\S]*?{until}"
        prompt = self.request(problem, context, style)
        request = Request(
            prompt.messages,
            shared=prompt.shared,
            max_tokens=self.max_tokens,
            temperature=self.temperature,
            stop=task.stop(style),
            until=until,
            schema=constraint.schema if constraint else None,
            pattern=constraint.pattern if constraint else None,
        )
        completion = await context.ask(request, tokens=task.max_tokens(problem.fields, style))
        outcome = problem.read(completion, style)
        # Whether the rest would have kept the format is not known.
        return replace(outcome, formatted=None) if self.early else outcome


class Zero(Asking, frozen=True):
    """Ask, with no examples."""


class Few(Asking, frozen=True):
    """Show `k` examples, then ask."""

    positional: ClassVar[int] = 1

    k: Shots

    def count(self) -> int:
        return self.k


class Cot(Asking, frozen=True):
    """Ask for reasoning and then the answer; unless `visible`, for the answer alone."""

    shots: Shots = 0
    visible: bool = True

    def count(self) -> int:
        return self.shots

    def style(self) -> Style:
        return Style("visible" if self.visible else "silent", constrained=self.constrained)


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
